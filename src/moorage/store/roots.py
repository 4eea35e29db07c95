"""Finding the parts of a folder's repository that lie outside it.

Commands can write the files that name them. So such a file is followed only if its target points
back, or if it was there before any command had run.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path

from moorage.core.effects import FOLDER, GIT, Root
from moorage.store.manifest import Manifest

_ALTERNATES = "objects/info/alternates"
_MOST_ALTERNATES = 64


def roots_of(directory: Path, manifest: Manifest) -> tuple[Root, ...]:
    if manifest.folder is None:
        return (Root(FOLDER, str(directory / "files")),)
    return attached_roots(Path(manifest.folder), manifest.folder_only, manifest.git_links or ())


def attached_roots(
    folder: Path, folder_only: bool, git_links: Collection[str] = ()
) -> tuple[Root, ...]:
    git = None
    with suppress(OSError, ValueError):
        if not folder_only and (marker := _marker(folder)):
            git = _git_directory(folder, marker, git_links)
    extra = () if git is None or git.is_relative_to(folder) else (Root(GIT, str(git)),)
    return (Root(FOLDER, str(folder)), *extra)


def borrowed_objects(manifest: Manifest) -> tuple[str, ...]:
    """The object directories of other repositories that git needs to read."""
    return tuple(path for path in manifest.git_links or () if _holds_objects(Path(path)))


def find_git_links(folder: Path, is_users: Callable[[Path], bool]) -> tuple[str, ...]:
    """For `Manifest.git_links`. `is_users` tells that no command can have written a file."""
    found: list[Path] = []
    with suppress(OSError, ValueError):
        if marker := _marker(folder):
            if _is_link(marker) and _is_separate(target := _target(marker)) and is_users(marker):
                found.append(target)
            if git := _git_directory(folder, marker, [*map(str, found)]):
                found += (p for p in _alternates(git, is_users) if not p.is_relative_to(folder))
    return tuple(map(str, found))


def _marker(folder: Path) -> Path | None:
    home = Path(os.path.realpath(os.path.expanduser("~")))
    for top in (folder, *folder.parents):
        # A repository of the whole home folder would show the commands what is in it.
        if home.is_relative_to(top):
            return None
        if os.path.lexists(marker := top / ".git"):
            return marker
    return None


def _git_directory(folder: Path, marker: Path, git_links: Collection[str]) -> Path | None:
    if not _is_link(marker):
        is_ours = marker.stat().st_uid in (os.geteuid(), folder.stat().st_uid)
        return marker if is_ours and (marker / "HEAD").is_file() else None
    if (target := _target(marker)).is_relative_to(folder):
        return None
    if str(target) in git_links:
        return target
    if target.parent.name == "worktrees" and (target / "gitdir").is_file():
        points_back = _resolve(target, _lines(target / "gitdir")[0]) == marker
        return target.parent.parent if points_back else None
    config = "\n".join(_lines(target / "config"))
    named = re.search(r'^\s*worktree\s*=\s*"?(.+?)"?\s*$', config, re.MULTILINE)
    return target if named and _resolve(target, named[1]) == marker.parent else None


def _is_link(marker: Path) -> bool:
    return marker.is_symlink() or marker.is_file()


def _target(marker: Path) -> Path:
    if marker.is_dir():
        return _resolve(marker, ".")
    return _resolve(marker.parent, _lines(marker)[0].removeprefix("gitdir: "))


def _is_separate(directory: Path) -> bool:
    """Whether it is a git directory that is neither bare nor that of another working tree."""
    if not ((directory / "HEAD").is_file() and (directory / "objects").is_dir()):
        return False
    is_taken = directory.name == ".git" and len(os.listdir(directory.parent)) > 1
    config = "\n".join(_lines(directory / "config"))
    return not (is_taken or re.search(r"(?im)^\s*(worktree\s*=|bare\s*=\s*true)", config))


def _alternates(git: Path, is_users: Callable[[Path], bool]) -> Iterator[Path]:
    modules = (
        file for depth in ("*", "*/*") for file in git.glob(f"modules/{depth}/{_ALTERNATES}")
    )
    pending, seen = [git / _ALTERNATES, *modules], set[Path]()
    while pending and len(seen) < _MOST_ALTERNATES:
        if (file := pending.pop()).is_file() and is_users(file):
            for line in filter(None, _lines(file)):
                if (objects := _resolve(file.parents[1], line)) not in seen and _holds_objects(
                    objects
                ):
                    seen.add(objects)
                    pending.append(objects / "info/alternates")
                    yield objects


def _holds_objects(path: Path) -> bool:
    return path.name == "objects" and (path / "pack").is_dir() and _resolve(path, ".") == path


def _lines(path: Path) -> list[str]:
    """It may be a pipe that a command has left there."""
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as file:
        return [*map(os.fsdecode, (file.read(1 << 20) or b"").splitlines())] or [""]


def _resolve(base: Path, path: str) -> Path:
    return Path(os.path.realpath(base / path))
