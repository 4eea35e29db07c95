"""Moving through an untrusted tree by descriptor, following no link."""

import errno
import os
from collections.abc import Callable
from typing import Self

from moorage.core.open_flags import O_PATH

Opener = Callable[[int, bytes, int], int]
"""Opens a name in a directory, with the given flags, when its mode forbids us to."""

FILE_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_DIRECTORY = os.O_RDONLY | os.O_NOFOLLOW | os.O_DIRECTORY


class Cursor:
    """A current directory. It holds one descriptor however deep it goes."""

    def __init__(self, path: str, opener: Opener) -> None:
        self._opener = opener
        self._above: list[os.stat_result] = []
        self._names: list[bytes] = []
        try:
            self.fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        except PermissionError:
            parent = os.open(os.path.dirname(path), O_PATH)
            try:
                self.fd = opener(parent, os.fsencode(os.path.basename(path)), _DIRECTORY)
            finally:
                os.close(parent)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.fd)

    def enter(self, name: bytes) -> None:
        above = os.fstat(self.fd)
        self._move(name)
        self._above.append(above)
        self._names.append(name)

    def leave(self) -> None:
        self._move(b"..")
        self._names.pop()
        if not os.path.samestat(os.fstat(self.fd), self._above.pop()):
            raise OSError(errno.ESTALE, "a directory was moved while it was being read")

    def go_to(self, directory: bytes) -> None:
        """By the shortest way, to a path below the directory that the cursor began in."""
        names = directory.split(b"/") if directory else []
        while self._names != names[: len(self._names)]:
            self.leave()
        for name in names[len(self._names) :]:
            self.enter(name)

    def names(self) -> list[bytes]:
        return [os.fsencode(name) for name in os.listdir(self.fd)]

    def status(self, name: bytes) -> os.stat_result | None:
        try:
            try:
                return os.lstat(name, dir_fd=self.fd)
            except PermissionError:
                fd = self._opener(self.fd, name, O_PATH | os.O_NOFOLLOW)
        except FileNotFoundError:
            return None
        try:
            return os.fstat(fd)
        finally:
            os.close(fd)

    def link_target(self, name: bytes) -> bytes:
        try:
            return os.readlink(name, dir_fd=self.fd)
        except PermissionError:
            fd = self._opener(self.fd, name, O_PATH | os.O_NOFOLLOW)
        try:
            return os.readlink(b"", dir_fd=fd)
        finally:
            os.close(fd)

    def open(self, name: bytes, flags: int = FILE_FLAGS) -> int:
        try:
            return os.open(name, flags, dir_fd=self.fd)
        except PermissionError:
            return self._opener(self.fd, name, flags)

    def may_enter(self, name: bytes) -> bool:
        return os.access(name, os.R_OK | os.X_OK, dir_fd=self.fd)

    def _move(self, name: bytes) -> None:
        fd = self.open(name, _DIRECTORY)
        os.close(self.fd)
        self.fd = fd
