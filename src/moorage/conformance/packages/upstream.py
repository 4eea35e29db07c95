"""The protocols' upstream packages, which the kit does not ship but can fetch and keep."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from moorage.conformance.packages.git import GitError, git
from moorage.core.errors import MoorageError, UsageError


class Pin(Struct, frozen=True):
    url: str
    commit: str


_NNRP = "https://github.com/NagareWorks/nnrp-conformance"
PINS = {
    "refine": Pin(
        "https://github.com/refine-sh/refine-protocol", "f182082889915b982cc0fe01dd14319efed9fe61"
    ),
    "ripdock": Pin(
        "https://github.com/RipDock/ripdock-protocol", "6fb324d1867cca6b6f74ccf5ca3083bfe6a2e432"
    ),
    "nnrp": Pin(_NNRP, "efb0d965d5a18d0a86fd50cb69efccce0b43c089"),
    "nnrp-develop": Pin(_NNRP, "54f7f6c4ef7484ba67708405bb3a2b319cd995a5"),
}


def cached_root(home: Path, name: str) -> Path:
    return home / "conformance" / name / PINS[name].commit


def pull(home: Path, name: str, source: str | None = None) -> Path:
    """Keep the pinned commit under `home`. A copy that is still intact needs no network."""
    if name not in PINS:
        raise UsageError(f"There is no package {name}.", f"Choose from: {', '.join(PINS)}.")
    commit, root = PINS[name].commit, cached_root(home, name)
    if _is_intact(root, commit):
        return root
    if source and Path(source).exists():
        source = str(Path(source).resolve())
    try:
        root.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root.parent, prefix=".pull-") as scratch:
            fresh = Path(scratch, "fresh")
            _fetch(fresh, source or PINS[name].url, commit)
            if not _is_intact(root, commit):  # Another pull may have finished meanwhile.
                shutil.rmtree(root, ignore_errors=True)
                fresh.rename(root)
    except OSError as error:
        raise MoorageError(f"Cannot write {root}: {error.strerror}.") from None
    except GitError as error:
        raise MoorageError(
            f"Cannot get commit {commit[:7]} of {name}. {error}",
            "Name a clone or mirror that has it with --from.",
        ) from None
    return root


def _fetch(folder: Path, source: str, commit: str) -> None:
    folder.mkdir()
    git(folder, "init", "--quiet", "--template=")
    fetch = ("-c", "fetch.fsckObjects=true", "fetch", "--quiet", "--no-write-fetch-head")
    try:
        git(folder, *fetch, "--depth=1", "--", source, commit)
    except GitError:  # Not every server hands out a commit by its hash.
        git(folder, *fetch, "--", source, "+refs/*:refs/source/*")
    git(folder, "checkout", "--quiet", "--detach", commit)
    if not _is_intact(folder, commit):
        raise GitError("The files do not match the commit.")


def _is_intact(root: Path, commit: str) -> bool:
    if (root / ".git").is_dir():
        with suppress(GitError):
            changes = git(root, "status", "--porcelain", "--ignored", "--untracked-files=all")
            return not changes and git(root, "rev-parse", "HEAD") == commit
    return False
