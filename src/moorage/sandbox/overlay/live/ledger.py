"""What a view and its root had at each path of the upper layer when they last agreed."""

import os
import stat
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from moorage.core.effects import Entry
from moorage.sandbox.entries import is_whiteout
from moorage.sandbox.overlay.live.finder import parent_of


class Mark(NamedTuple):
    """Tells one version of a path from another, and is the same for a faithful copy."""

    mode: int
    size: int = 0
    mtime_ns: int = 0


Version = tuple[Mark, int, int]
"""A mark, with the inode and the change time that tell one copy from another."""


class Record(Struct, frozen=True, array_like=True, gc=False):
    """A path that `hides` lets nothing of the root show below it.

    `entry` is the version that was agreed, if its content is in the store.
    """

    view: Version | None
    root: Mark | None
    hides: bool
    entry: Entry | None = None


_Batch = dict[bytes, Record | None]


class Ledger:
    """Its file has a line for each update, so that another process can recover the view."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.records: dict[bytes, Record] = {}
        self._children: defaultdict[bytes, set[bytes]] = defaultdict(set)

    def load(self) -> None:
        with suppress(FileNotFoundError, msgspec.DecodeError):  # The last line may be cut short.
            for line in Path(self.path).read_bytes().splitlines():
                self._take(dict(msgspec.json.decode(line, type=list[tuple[bytes, Record | None]])))

    def children(self, directory: bytes) -> list[bytes]:
        return [*self._children.get(directory, ())]

    def is_hidden(self, path: bytes, newer: Mapping[bytes, Record | None] = {}) -> bool:
        """Whether something above the path keeps the root's version of it from showing."""
        while path := parent_of(path):
            if record := newer.get(path) or self.records.get(path):
                return record.hides
        return False

    def update(self, batch: _Batch) -> None:
        """`None` says that the path is no longer in the upper layer."""
        if batch:
            self._take(batch)
            # Without the line, recovery asks about a path that it could have decided by itself.
            with suppress(OSError), open(self.path, "ab") as file:
                file.write(msgspec.json.encode([*batch.items()]) + b"\n")

    def _take(self, batch: _Batch) -> None:
        for path, record in batch.items():
            if record:
                self.records[path] = record
                self._children[parent_of(path)].add(path)
            elif self.records.pop(path, None):
                self._children[parent_of(path)].discard(path)


def mark_of(status: os.stat_result | None) -> Mark | None:
    if status is None or is_whiteout(status):
        return None
    if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
        return Mark(status.st_mode, status.st_size, status.st_mtime_ns)
    return Mark(status.st_mode)


def version_of(status: os.stat_result | None) -> Version | None:
    if status is None or (mark := mark_of(status)) is None:
        return None
    return mark, status.st_ino, 0 if is_directory(mark) else status.st_ctime_ns


def is_directory(mark: Mark | None) -> bool:
    return mark is not None and stat.S_ISDIR(mark.mode)


def is_file(mark: Mark | None) -> bool:
    return mark is not None and stat.S_ISREG(mark.mode)
