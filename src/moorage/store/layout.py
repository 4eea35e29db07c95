"""Where workspaces live under `MOORAGE_HOME`, and how a folder finds its own."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from moorage.core.blobs import digest_of
from moorage.core.catalog import WorkspaceInfo
from moorage.core.errors import UsageError
from moorage.core.text import valid_text
from moorage.store.manifest import Manifest

INCOMING = ".incoming-"


def checked_folder(folder: Path) -> Path:
    """The real path of a folder that is there to be attached."""
    if "\0" in str(folder) or not os.path.exists(folder):
        raise UsageError(f"The folder {folder} does not exist.", "Create it, or name another.")
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder.", "Name the folder that holds it.")
    if not os.access(folder, os.R_OK | os.X_OK):
        raise UsageError(f"This user may not read the folder {folder}.", "Check its permissions.")
    return Path(os.path.realpath(folder))


def check_apart(folder: Path, home: Path) -> None:
    if home.is_relative_to(folder) or folder.is_relative_to(home / "workspaces"):
        raise UsageError(
            f"The folder {folder} overlaps Moorage's own state in {home}, so a command could "
            "rewrite its own history and approvals.",
            "Work in a folder of its own, or set MOORAGE_HOME to a place outside this one.",
        )


def directory_for(folder: Path, home: Path) -> Path:
    return home / "workspaces" / f"{_slug(folder.name)}-{digest_of(os.fsencode(folder))[:16]}"


def directory_of(manifest: Manifest, home: Path) -> Path:
    if manifest.folder is None:
        return home / "workspaces" / f"{_slug(manifest.name)}-{manifest.id}"
    return directory_for(Path(manifest.folder), home)


def describe(directory: Path, manifest: Manifest) -> WorkspaceInfo:
    folder = manifest.folder
    is_in_place = directory == directory_of(manifest, directory.parent.parent)
    return WorkspaceInfo(
        id=manifest.id,
        name=valid_text(manifest.name or os.path.basename(folder or "")),
        folder=folder and valid_text(folder),
        created_at=manifest.created_at,
        detached=folder is not None and not (is_in_place and os.path.isdir(folder)),
    )


def make_directory(directory: Path) -> None:
    """Each level is private, since the history holds the content of the user's files."""
    directory.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in (directory.parent, directory, directory / "blobs", directory / "scratch"):
        path.mkdir(mode=0o700, exist_ok=True)


def set_aside(directory: Path) -> Path | None:
    """Keep the history of an earlier folder of the same name, as a detached workspace."""
    if not directory.exists():
        return None
    return directory.rename(directory.with_name(f"{directory.name}-{os.urandom(4).hex()}"))


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Keep out other processes that want to change what a directory holds, as by migrating it."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", name)[:40].strip("-") or "folder"
