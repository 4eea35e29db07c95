"""A folder's files as members, as they are or with some paths put back to an earlier state."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import BinaryIO

from msgspec.structs import replace

from moorage.core.effects import Entry
from moorage.core.errors import StateError
from moorage.core.text import inert_line, listed
from moorage.store.blobs import BlobSource
from moorage.store.transfer.members import CHUNK, FILES, Member
from moorage.store.transfer.point import Point
from moorage.store.tree import ENTRY_TYPES, Tree, parent_of

_SET_ID = stat.S_ISUID | stat.S_ISGID


class Walk:
    """`states` replace what is on disk; `None` leaves a path out, with all that is below it.

    With no `tree`, they are all the files that there are.
    """

    def __init__(
        self,
        tree: Tree | None,
        blobs: BlobSource,
        states: Mapping[bytes, Entry | None],
        point: Point | None,
    ) -> None:
        self._tree = tree
        self._blobs = blobs
        self._states = states
        self._point = point
        self._remarks: dict[str, list[str]] = defaultdict(list)
        self._given: dict[bytes, set[bytes]] = defaultdict(set)
        for path in states:
            self._given[parent_of(path)].add(path)

    @property
    def notes(self) -> list[str]:
        remarks = [f"{remark}: {listed(paths, 50)}." for remark, paths in self._remarks.items()]
        return remarks + (self._point.notes if self._point else [])

    def size(self) -> int:
        """About how many bytes `members` will hold."""
        return sum(1536 + self._size_of(path) for path in self._paths())

    def members(self) -> Iterator[Member]:
        self._remarks.clear()
        for path in self._paths():
            if entry := self._states.get(path):
                yield from self._from_history(path, entry)
            elif self._tree and (status := self._tree.lstat(path)):
                if self._point:
                    self._point.look_at(path, status)
                yield from self._from_disk(self._tree, path, status)

    def _size_of(self, path: bytes) -> int:
        if entry := self._states.get(path):
            return entry.size
        status = self._tree.lstat(path) if self._tree else None
        return status.st_size if status and stat.S_ISREG(status.st_mode) else 0

    def _paths(self) -> Iterator[bytes]:
        pending = self._children(b"")
        while pending:
            path = pending.pop()
            if path in self._states:
                if (entry := self._states[path]) is None:
                    continue
                is_directory = entry.type == "directory"
            else:
                status = self._tree.lstat(path) if self._tree else None
                is_directory = status is not None and stat.S_ISDIR(status.st_mode)
            yield path
            if is_directory:
                pending += self._children(path)

    def _children(self, path: bytes) -> list[bytes]:
        found = set(self._given.get(path, ()))
        try:
            with suppress(FileNotFoundError, NotADirectoryError):
                found.update(self._tree.children(path) if self._tree else ())
        except PermissionError:
            self._remark("Left out, as this user may not read them", path)
        return sorted(found, reverse=True)

    def _from_history(self, path: bytes, entry: Entry) -> Iterator[Member]:
        member = partial(Member, FILES + path, entry.type, self._mode(path, entry.mode, entry.type))
        if entry.digest and not self._blobs.can_restore(entry.digest):
            if self._point and self._tree and self._point.is_omitted(entry):
                if now_at := self._point.present_path(path, entry):
                    for found in self._from_disk(self._tree, *now_at):
                        yield replace(found, name=FILES + path, mode=member().mode)
                return
            raise StateError(
                f"gc has dropped the old content of {inert_line(os.fsdecode(path))}.",
                "Fork from a later turn.",
            )
        if entry.type == "file":
            with self._blobs.open(entry.digest or "") as blob:
                yield member(entry.mtime_ns, entry.size, exactly(blob, entry.size, path))
        elif entry.type == "symlink":
            yield member(entry.mtime_ns, target=self._blobs.read(entry.digest or ""))
        elif entry.type == "socket":
            self._remark("Left out, as they are sockets or devices", path)
        else:
            yield member()

    def _from_disk(self, tree: Tree, path: bytes, status: os.stat_result) -> Iterator[Member]:
        kind = ENTRY_TYPES.get(stat.S_IFMT(status.st_mode))
        if kind is None or kind == "socket":
            self._remark("Left out, as they are sockets or devices", path)
            return
        member = partial(Member, FILES + path, kind, self._mode(path, status.st_mode, kind))
        if kind == "symlink":
            parent, name = tree.locate(path)
            yield member(status.st_mtime_ns, target=os.readlink(name, dir_fd=parent))
        elif kind != "file":
            yield member()
        else:
            try:
                with tree.open_file(path) as fd, open(fd, "rb", 0, closefd=False) as file:
                    self._remark_on_file(path, fd, status)
                    yield member(
                        status.st_mtime_ns, status.st_size, exactly(file, status.st_size, path)
                    )
            except PermissionError:
                self._remark("Left out, as this user may not read them", path)

    def _remark_on_file(self, path: bytes, descriptor: int, status: os.stat_result) -> None:
        if status.st_nlink > 1:
            self._remark("Hard links become separate files", path)
        with suppress(OSError, AttributeError):
            if any(not name.startswith("security.") for name in os.listxattr(descriptor)):
                self._remark("Extended attributes and ACLs are left behind", path)

    def _mode(self, path: bytes, mode: int, kind: str) -> int:
        if kind == "file" and mode & _SET_ID:
            self._remark("Set-user-ID and set-group-ID bits are cleared", path)
            mode &= ~_SET_ID
        return 0o777 if kind == "symlink" else stat.S_IMODE(mode)

    def _remark(self, remark: str, path: bytes) -> None:
        self._remarks[remark].append(path.decode(errors="replace"))


def exactly(file: BinaryIO, size: int, name: bytes) -> Iterator[bytes]:
    """The size was announced before the content, so any other is an error."""
    while size and (chunk := file.read(min(CHUNK, size))):
        size -= len(chunk)
        yield chunk
    if size or file.read(1):
        raise StateError(
            f"{inert_line(os.fsdecode(name))} changed while it was being copied.",
            "Stop what is writing to it, and try again.",
        )
