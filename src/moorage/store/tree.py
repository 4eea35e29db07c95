"""Access to the files below one root, through directory descriptors and never through a link."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol, Self

from moorage.core.blobs import digest_of
from moorage.core.effects import Entry, EntryType
from moorage.core.open_flags import O_PATH
from moorage.store.blobs import digest_of_file

_DIRECTORY_FLAGS = O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
_OPEN_DIRECTORIES = 64
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
ENTRY_TYPES: dict[int, EntryType] = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "directory",
    stat.S_IFLNK: "symlink",
    stat.S_IFIFO: "fifo",
    stat.S_IFSOCK: "socket",
}


def parent_of(path: bytes) -> bytes:
    return path.rpartition(b"/")[0]


def ancestors_of(path: bytes) -> Iterator[bytes]:
    """Nearest first, and without the root."""
    while path := parent_of(path):
        yield path


class Status(Protocol):
    @property
    def st_mode(self) -> int: ...

    @property
    def st_size(self) -> int: ...

    @property
    def st_ctime_ns(self) -> int: ...


class TreeView(Protocol):
    """The reading side of a `Tree`, which files in a database have too."""

    def lstat(self, path: bytes) -> Status | None: ...

    def entry(self, path: bytes) -> Entry | None: ...

    def read(self, path: bytes) -> bytes: ...

    def children(self, path: bytes) -> list[bytes]: ...


class Tree:
    """A directory whose mode shuts out its own owner is opened up until the tree is closed.

    With `as_is`, no mode is changed.
    """

    def __init__(self, root: str, *, writable: bool = False, as_is: bool = False) -> None:
        self.root = root
        self._needed = 0 if as_is else stat.S_IRWXU if writable else stat.S_IRUSR | stat.S_IXUSR
        self._root = os.open(root, _DIRECTORY_FLAGS)
        self._open: dict[bytes, int] = {}
        self._deepest = 0
        self._final_modes: dict[bytes, int] = {}
        self._writable = writable
        # Opening one up changes its mode and its ctime, which a reader must not take for an edit.
        self._as_found: dict[bytes, os.stat_result] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self.settle_modes()
        finally:
            self.forget_directories()
            os.close(self._root)
            self._root = -1  # A later call must fail, and not reach whatever reuses the number.

    def locate(self, path: bytes) -> tuple[int, bytes]:
        """The parent's descriptor, good until the next call, and the last name of `path`."""
        parent, _, name = path.rpartition(b"/")
        if name in (b"", b".", b".."):
            raise OSError(errno.EINVAL, "not a plain relative path", path)
        return self.directory(parent), name

    def directory(self, path: bytes) -> int:
        if (descriptor := self._open.get(path) if path else self._root) is not None:
            return descriptor
        missing = []
        while path and path not in self._open:
            missing.append(path)
            path = parent_of(path)
        for path in reversed(missing):
            descriptor = self._open_directory(path)
        assert descriptor is not None
        return descriptor

    def lstat(self, path: bytes) -> os.stat_result | None:
        if found := self._as_found.get(path):
            return found
        try:
            parent, name = self.locate(path)
            return os.lstat(name, dir_fd=parent)
        except OSError as error:
            if error.errno in _ABSENT:
                return None
            raise

    def entry(self, path: bytes) -> Entry | None:
        """What is at `path` now. This reads a file to the end."""
        status = self.lstat(path)
        if status is None:
            return None
        kind = ENTRY_TYPES.get(stat.S_IFMT(status.st_mode))
        mode = stat.S_IMODE(status.st_mode)
        if kind is None:
            raise OSError(errno.ENOTSUP, "a device file", path)
        if kind == "directory":
            return Entry(kind, self._final_modes.get(path, mode))
        if kind == "symlink":
            parent, name = self.locate(path)
            target = os.readlink(name, dir_fd=parent)
            return Entry(kind, 0o777, len(target), digest_of(target), status.st_mtime_ns)
        if kind == "file":
            with self.open_file(path) as descriptor:
                digest, size = digest_of_file(descriptor)
            return Entry(kind, mode, size, digest, status.st_mtime_ns)
        return Entry(kind, mode)

    @contextmanager
    def open_file(self, path: bytes) -> Iterator[int]:
        parent, name = self.locate(path)
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        try:
            descriptor = os.open(name, flags, dir_fd=parent)
        except PermissionError:
            mode = stat.S_IMODE(os.lstat(name, dir_fd=parent).st_mode)
            os.chmod(name, mode | stat.S_IRUSR, dir_fd=parent)
            try:
                descriptor = os.open(name, flags, dir_fd=parent)
            finally:
                os.chmod(name, mode, dir_fd=parent)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def read(self, path: bytes) -> bytes:
        with self.open_file(path) as descriptor, open(descriptor, "rb", closefd=False) as file:
            return file.read()

    def children(self, path: bytes) -> list[bytes]:
        """The paths directly below a directory."""
        descriptor = os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=self.directory(path))
        try:
            prefix = path + b"/" if path else b""
            return sorted(prefix + os.fsencode(name) for name in os.listdir(descriptor))
        finally:
            os.close(descriptor)

    def remove_directory(self, path: bytes) -> None:
        parent, name = self.locate(path)
        os.rmdir(name, dir_fd=parent)
        self._final_modes.pop(path, None)
        if path in self._open:
            os.close(self._open.pop(path))

    def remove_all(self, paths: list[bytes]) -> None:
        """With all that is below them, whatever its depth and its modes."""
        pending, directories = [*paths], []
        while pending:
            status = self.lstat(path := pending.pop())
            if status and stat.S_ISDIR(status.st_mode):
                directories.append(path)
                pending += self.children(path)
            else:
                parent, name = self.locate(path)
                os.unlink(name, dir_fd=parent)
        for path in reversed(directories):
            self.remove_directory(path)

    def set_directory_mode(self, path: bytes, mode: int) -> None:
        """Takes effect at `settle_modes`, since the mode may forbid the work still to be done."""
        self.directory(path)
        self._final_modes[path] = mode

    def settle_modes(self) -> None:
        while self._final_modes:
            # Deepest first: a parent's mode may bar the way to its children.
            for path in sorted(self._final_modes, reverse=True):
                with suppress(FileNotFoundError, NotADirectoryError):
                    os.chmod(".", self._final_modes[path], dir_fd=self.directory(path))
                del self._final_modes[path]
        self.forget_directories()

    def forget_directories(self, moved: bytes = b"") -> None:
        """Close those at and below a path that has been renamed, or else all of them."""
        if not moved:
            self._deepest = 0
        elif moved not in self._open and len(moved) >= self._deepest:
            return
        for path in [*self._open]:
            if not moved or path == moved or path.startswith(moved + b"/"):
                os.close(self._open.pop(path))

    def _open_directory(self, path: bytes) -> int:
        parent, name = self.locate(path)
        descriptor = os.open(name, _DIRECTORY_FLAGS, dir_fd=parent)
        try:
            status = os.fstat(descriptor)
            mode = stat.S_IMODE(status.st_mode)
            if mode & self._needed != self._needed and status.st_uid == os.geteuid() != 0:
                os.chmod(name, mode | self._needed, dir_fd=parent)
                self._final_modes.setdefault(path, mode)
                if not self._writable:
                    self._as_found.setdefault(path, status)
        except OSError:
            os.close(descriptor)
            raise
        if len(self._open) >= _OPEN_DIRECTORIES:
            self.forget_directories()
        self._open[path], self._deepest = descriptor, max(self._deepest, len(path))
        return descriptor


def remove_tree(path: Path) -> None:
    """Remove a directory that Moorage made, if it is there, whatever its depth and its modes."""
    if not os.path.lexists(path):
        return
    with Tree(str(path), writable=True) as tree:
        tree.remove_all(tree.children(b""))
    path.rmdir()
