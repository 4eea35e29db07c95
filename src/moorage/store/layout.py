"""Where workspaces live under `MOORAGE_HOME`, and how a folder finds its own."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from moorage.core.blobs import digest_of
from moorage.core.errors import UsageError
from moorage.core.records import new_id, timestamp
from moorage.store.database import explained
from moorage.store.manifest import (
    FORMAT,
    MAJOR,
    MINOR,
    Manifest,
    Version,
    read_manifest,
    write_manifest,
)
from moorage.store.sqlite import SqliteStore


def open_attached(folder: Path, home: Path) -> SqliteStore:
    """Open the workspace of `folder`, making it on first use. The folder itself is not read."""
    folder = checked_folder(folder, home)
    directory = directory_for(folder, home)
    with explained(directory):
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        directory.parent.mkdir(mode=0o700, exist_ok=True)
        directory.mkdir(mode=0o700, exist_ok=True)
        with _locked(directory):
            return SqliteStore(directory, read_manifest(directory) or _create(directory, folder))


def checked_folder(folder: Path, home: Path) -> Path:
    """The real path of a folder that may be attached."""
    real, real_home = Path(os.path.realpath(folder)), Path(os.path.realpath(home))
    if not os.path.exists(real):
        raise UsageError(f"The folder {folder} does not exist.", "Create it, or name another.")
    if not real.is_dir():
        raise UsageError(f"{folder} is not a folder.", "Name the folder that holds it.")
    if not os.access(real, os.R_OK | os.X_OK):
        raise UsageError(f"This user may not read the folder {folder}.", "Check its permissions.")
    if real_home.is_relative_to(real) or real.is_relative_to(real_home / "workspaces"):
        raise UsageError(
            f"The folder {real} overlaps Moorage's own state in {real_home}, so a command could "
            "rewrite its own history and approvals.",
            "Work in a folder of its own, or set MOORAGE_HOME to a place outside this one.",
        )
    return real


def directory_for(folder: Path, home: Path) -> Path:
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", folder.name)[:40].strip("-") or "folder"
    digest = digest_of(os.fsencode(folder))[:16]
    return Path(os.path.realpath(home)) / "workspaces" / f"{name}-{digest}"


def _create(directory: Path, folder: Path) -> Manifest:
    for name in ("blobs", "scratch"):
        (directory / name).mkdir(exist_ok=True)
    manifest = Manifest(FORMAT, Version(MAJOR, MINOR), new_id("w"), timestamp(), str(folder))
    write_manifest(directory, manifest)
    return manifest


@contextmanager
def _locked(directory: Path) -> Iterator[None]:
    """Keep two processes from creating or migrating one workspace at the same time."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
