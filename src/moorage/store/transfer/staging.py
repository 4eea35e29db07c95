"""Putting an arriving workspace's files into a folder: out of sight first, then in one move."""

import errno
import fcntl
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

_HIDDEN = f".moorage{layout.INCOMING}"
_MOVING = ".moving"


def checked_target(folder: Path, home: Path) -> Path:
    real = Path(os.path.realpath(folder))
    with suppress(OSError):
        _clear_abandoned(real if real.is_dir() else real.parent, real)
    if os.path.lexists(folder) and not (
        os.access(real, os.R_OK) and real.is_dir() and not os.listdir(real)
    ):
        raise UsageError(f"{folder} exists and is not an empty folder.", "Name a new one.")
    layout.check_apart(real, home)
    return real


def _clear_abandoned(directory: Path, target: Path) -> None:
    """Remove what a killed import or fork has left. A live one holds a lock on its own."""
    for hidden in directory.glob(f"{_HIDDEN}*"):
        if hidden.is_symlink() or not hidden.is_dir():
            continue
        with suppress(BlockingIOError), _locked(hidden):
            listing = hidden.with_name(hidden.name + _MOVING)
            if listing.exists():
                if directory != target or not _take_back(listing, hidden):
                    continue
                listing.unlink()
            remove_tree(hidden)


def _take_back(listing: Path, hidden: Path) -> bool:
    """Undo a last move that was cut short, unless someone has worked in what it had moved."""
    names = [os.fsdecode(name) for name in listing.read_bytes().split(b"\0") if name]
    moved = [path for name in names if os.path.lexists(path := hidden.with_name(name))]
    began_ns = listing.stat().st_mtime_ns
    for top in moved:
        below = top.rglob("*") if top.is_dir() and not top.is_symlink() else ()
        if os.path.lexists(hidden / top.name) or any(
            path.lstat().st_mtime_ns > began_ns for path in (top, *below)
        ):
            return False
    for top in moved:
        _move(top, hidden / top.name)
    return True


@contextmanager
def _locked(directory: Path) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def hiding_place(folder: Path, workspace: str) -> Path:
    """Beside the folder or inside it, so that the last move stays on one filesystem."""
    beside = folder if folder.exists() else folder.parent
    return beside / f"{_HIDDEN}{workspace}"


@contextmanager
def made_for_now(directory: Path) -> Iterator[None]:
    """Whatever has not been moved away afterwards is removed, and so are parents made for it."""
    missing = [parent for parent in directory.parents if not parent.exists()]
    try:
        directory.mkdir(parents=True)
        with _locked(directory):
            yield
    finally:
        directory.with_name(directory.name + _MOVING).unlink(missing_ok=True)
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
        children = list(files.iterdir())
        listing = b"\0".join(os.fsencode(child.name) for child in children)
        files.with_name(files.name + _MOVING).write_bytes(listing)
        for child in children:
            _move(child, folder / child.name)
    sync_path(files.parent)


def _move(source: Path, target: Path) -> None:
    try:
        source.rename(target)
    except PermissionError:  # Moving a directory writes to its `..` entry.
        mode = source.stat().st_mode
        source.chmod(0o700)
        source.rename(target).chmod(mode)
