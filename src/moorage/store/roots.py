"""Finding the git directory that belongs to a folder but lies outside it."""

import os
import re
from pathlib import Path

from moorage.core.effects import FOLDER, GIT, Root
from moorage.store.manifest import Manifest


def roots_of(directory: Path, manifest: Manifest) -> tuple[Root, ...]:
    if manifest.folder is None:
        return (Root(FOLDER, str(directory / "files")),)
    return attached_roots(Path(manifest.folder), manifest.folder_only)


def attached_roots(folder: Path, folder_only: bool) -> tuple[Root, ...]:
    git = None if folder_only else _outside_git_directory(folder)
    extra = () if git is None or git.is_relative_to(folder) else (Root(GIT, str(git)),)
    return (Root(FOLDER, str(folder)), *extra)


def _outside_git_directory(folder: Path) -> Path | None:
    home = Path(os.path.realpath(os.path.expanduser("~")))
    for top in (folder, *folder.parents):
        # A repository of the whole home folder would show the commands what is in it.
        if home.is_relative_to(top):
            return None
        marker = top / ".git"
        try:
            if marker.is_symlink():
                return None
            if marker.is_file():
                return _linked_directory(marker)
            if marker.is_dir():
                is_ours = marker.stat().st_uid in (os.geteuid(), folder.stat().st_uid)
                return marker if is_ours and (marker / "HEAD").is_file() else None
        except (OSError, ValueError):
            return None
    return None


def _linked_directory(marker: Path) -> Path | None:
    """Follow a `.git` file only if its target points back, since a command can write the file."""
    target = _resolve(marker.parent, _first_line(marker).removeprefix("gitdir: "))
    if target.is_relative_to(marker.parent):
        return None
    if target.parent.name == "worktrees" and (target / "gitdir").is_file():
        points_back = _resolve(target, _first_line(target / "gitdir")) == marker
        return target.parent.parent if points_back else None
    config = os.fsdecode((target / "config").read_bytes())
    submodule = re.search(r"^\s*worktree\s*=\s*(.+?)\s*$", config, re.MULTILINE)
    return target if submodule and _resolve(target, submodule[1]) == marker.parent else None


def _first_line(path: Path) -> str:
    with path.open("rb") as file:
        return os.fsdecode(file.readline(8192).rstrip(b"\r\n"))


def _resolve(base: Path, path: str) -> Path:
    return Path(os.path.realpath(base / path))
