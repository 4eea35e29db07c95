"""Looking up paths, following no link, in a tree that changes meanwhile."""

import os
import stat
from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

from moorage.sandbox.tree import Cursor


class Finder:
    """After `status` has found a path, `cursor` is in that path's directory."""

    def __init__(self, open_cursor: Callable[[], Cursor]) -> None:
        self._open_cursor = open_cursor
        self.cursor = open_cursor()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cursor.__exit__()

    def enter(self, directory: bytes) -> bool:
        """Return whether there is such a directory."""
        try:
            self.cursor.go_to(directory)
        except OSError:  # The directory that it was in may have moved, so start from the top.
            old, self.cursor = self.cursor, self._open_cursor()
            old.__exit__()
            try:
                self.cursor.go_to(directory)
            except (FileNotFoundError, NotADirectoryError):
                return False
        return True

    def status(self, path: bytes) -> os.stat_result | None:
        directory, _, name = path.rpartition(b"/")
        return self.cursor.status(name) if self.enter(directory) else None

    def children(self, directory: bytes) -> list[bytes]:
        names = self.cursor.names() if self.enter(directory) else []
        return [joined(directory, name) for name in names]


def joined(directory: bytes, name: bytes) -> bytes:
    return directory + b"/" + name if directory else name


def parent_of(path: bytes) -> bytes:
    return path.rpartition(b"/")[0]


def name_of(path: bytes) -> bytes:
    return path.rpartition(b"/")[2]


def open_unlocking(directory: int, name: bytes, flags: int) -> int:
    """An `Opener` for when there is no supervisor to ask. It changes modes for a moment."""
    with ExitStack() as restoring:
        if not (mode := stat.S_IMODE(os.fstat(directory).st_mode)) & stat.S_IXUSR:
            os.fchmod(directory, mode | stat.S_IXUSR)
            restoring.callback(os.fchmod, directory, mode)
        if not (mode := os.lstat(name, dir_fd=directory).st_mode) & stat.S_IRUSR:
            os.chmod(name, stat.S_IMODE(mode) | stat.S_IRUSR, dir_fd=directory)
            restoring.callback(os.chmod, name, stat.S_IMODE(mode), dir_fd=directory)
        return os.open(name, flags, dir_fd=directory)
