"""Putting an arriving workspace's files into a folder: out of sight first, then in one move."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from moorage.core.errors import UsageError
from moorage.store import layout
from moorage.store.durable import sync_path
from moorage.store.transfer.builder import given_twice, without_parent
from moorage.store.transfer.members import Member
from moorage.store.tree import Tree, remove_tree


def checked_target(folder: Path, home: Path) -> Path:
    real = Path(os.path.realpath(folder))
    if os.path.lexists(folder) and not (
        os.access(real, os.R_OK) and real.is_dir() and not os.listdir(real)
    ):
        raise UsageError(f"{folder} exists and is not an empty folder.", "Name a new one.")
    layout.check_apart(real, home)
    return real


def hiding_place(folder: Path, workspace: str) -> Path:
    """Beside the folder or inside it, so that the last move stays on one filesystem."""
    beside = folder if folder.exists() else folder.parent
    return beside / f".moorage{layout.INCOMING}{workspace}"


@contextmanager
def made_for_now(directory: Path) -> Iterator[None]:
    """Whatever has not been moved away afterwards is removed, and so are parents made for it."""
    missing = [parent for parent in directory.parents if not parent.exists()]
    try:
        directory.mkdir(parents=True)
        yield
    finally:
        remove_tree(directory)
        with suppress(OSError):
            for parent in missing:
                parent.rmdir()


def place_in(tree: Tree, path: bytes, member: Member) -> None:
    """`Tree` follows no link and nothing here replaces anything, so every write is a new file."""
    mode = stat.S_IMODE(member.mode)
    try:
        parent, name = tree.locate(path)
        if member.type == "directory":
            os.mkdir(name, 0o700, dir_fd=parent)
            tree.set_directory_mode(path, mode)
            return
        if member.type == "symlink":
            os.symlink(member.target, name, dir_fd=parent)
        elif member.type == "fifo":
            os.mkfifo(name, dir_fd=parent)
        else:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(name, flags, 0o600, dir_fd=parent), "wb") as file:
                file.writelines(member.chunks)
    except FileExistsError as error:
        raise given_twice(path) from error
    except (FileNotFoundError, NotADirectoryError) as error:
        raise without_parent(path) from error
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG:
            raise
        raise ValueError(f"a name in {path[:200]!r} is too long for this filesystem") from error
    if member.type != "symlink":
        os.chmod(name, mode & ~(stat.S_ISUID | stat.S_ISGID), dir_fd=parent)
    if member.type != "fifo":
        os.utime(name, ns=(member.mtime_ns,) * 2, dir_fd=parent, follow_symlinks=False)


def move_into(files: Path, folder: Path) -> None:
    if files.parent != folder:
        files.rename(folder)  # This fails if the folder has appeared and is not empty.
    elif os.listdir(folder) != [files.name]:
        raise FileExistsError(f"something else has written to {folder}")
    else:
        # The folder itself stays, since a shell may be standing in it.
        for child in list(files.iterdir()):
            _move(child, folder / child.name)
    sync_path(files.parent)


def _move(source: Path, target: Path) -> None:
    try:
        source.rename(target)
    except PermissionError:  # Moving a directory writes to its `..` entry.
        mode = source.stat().st_mode
        source.chmod(0o700)
        source.rename(target).chmod(mode)
