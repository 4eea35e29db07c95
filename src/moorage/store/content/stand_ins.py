"""Reading an omitted blob from a file of the folder that still holds it. Everything blocks."""

import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from moorage.core.omissions import Omission
from moorage.store.blobs import BLOCK, digest_of_file, not_stored
from moorage.store.content.table import ContentTable
from moorage.store.tree import Tree

_REMEMBERED = 10_000


class StandIns:
    """A file stands in for a blob if it starts with it, as a log that has grown since does."""

    def __init__(self, table: ContentTable, roots: Mapping[str, str]) -> None:
        self._table = table
        self._roots = roots
        self._verified: set[tuple[object, ...]] = set()

    def blocks(self, digest: str, start: int, end: int) -> Iterator[bytes] | None:
        for omission in self._table.omissions(digest):
            with suppress(OSError), self._opened(omission) as descriptor:
                if self._holds(descriptor, omission):
                    return self._read(omission, start, min(end, omission.size))
        return None

    def _read(self, omission: Omission, start: int, end: int) -> Iterator[bytes]:
        with suppress(OSError), self._opened(omission) as descriptor:
            for offset in range(start, end, BLOCK):
                yield os.pread(descriptor, min(BLOCK, end - offset), offset)
            if self._holds(descriptor, omission):
                return
        raise not_stored(omission.digest)

    def _holds(self, descriptor: int, omission: Omission) -> bool:
        """A file is hashed again only if it has been touched since the last time."""
        status = os.fstat(descriptor)
        stamp = omission.digest, status.st_ino, status.st_size, status.st_ctime_ns
        if stamp not in self._verified:
            if digest_of_file(descriptor, omission.size) != (omission.digest, omission.size):
                return False
            if len(self._verified) >= _REMEMBERED:
                self._verified.clear()
            self._verified.add(stamp)
        return True

    @contextmanager
    def _opened(self, omission: Omission) -> Iterator[int]:
        if omission.root not in self._roots:
            raise FileNotFoundError
        with Tree(self._roots[omission.root]) as tree:
            status = tree.lstat(omission.path)
            if not (status and stat.S_ISREG(status.st_mode) and status.st_size >= omission.size):
                raise FileNotFoundError
            with tree.open_file(omission.path) as descriptor:
                yield descriptor
