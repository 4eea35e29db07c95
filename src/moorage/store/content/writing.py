"""Taking the blobs of a coming commit. Everything blocks."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from moorage.core.blobs import digest_of
from moorage.core.omissions import Omission
from moorage.store.blobs import BLOCK, INLINE_LIMIT, chunks_of, digest_of_file
from moorage.store.content.reading import Blobs
from moorage.store.content.table import ContentTable, Row

if TYPE_CHECKING:
    from moorage.store.content.chunking import Streams

_PLAIN_COMMIT = 32 << 10
"""Blobs that come to no more than this are stored as they are, so a small edit pays nothing."""


class Batch:
    """See `BlobBatch` and `OmittingWriter`. It holds blobs of up to `largest_held` bytes.

    `digests` names those that it has stored or omitted ahead of the commit.
    """

    def __init__(self, blobs: Blobs, largest_held: int = INLINE_LIMIT) -> None:
        self.held: dict[str, bytes] = {}
        self.digests: set[str] = set()
        self.blobs = blobs
        self._table = blobs.table
        self._largest_held = largest_held
        self._room = self._full_room = max(BLOCK, 2 * largest_held)

    def put(self, data: bytes) -> str:
        self.blobs.taken += len(data)
        digest = digest_of(data)
        if len(data) > self._largest_held:
            self._store({digest: data})
        elif digest not in self.held:
            self.held[digest] = data
            self._room -= len(data)
            if self._room < 0:
                self.flush()
        return digest

    def put_file(self, descriptor: int) -> tuple[str, int]:
        size = os.fstat(descriptor).st_size
        return self.put_blocks(chunks_of(descriptor, block=BLOCK), size)

    def put_blocks(self, blocks: Iterable[bytes], size: int) -> tuple[str, int]:
        """Keep content of about `size` bytes. It is read once, since it may be changing."""
        if size <= max(BLOCK, self._largest_held):
            return self.put(data := b"".join(blocks)), len(data)
        self.blobs.taken += size
        with self._table.storing():
            row = self._streams.store(blocks, size)
            self._table.add([row])
            self.digests.add(row.name)
        return row.name, row.size

    def measure(self, descriptor: int) -> tuple[str, int]:
        if os.fstat(descriptor).st_size <= BLOCK:
            return digest_of_file(descriptor)
        return self._streams.measure(chunks_of(descriptor, block=BLOCK))

    def omit(self, omissions: Sequence[Omission]) -> None:
        # Where the store holds the files, their content is a blob already.
        if self.blobs.roots:
            self.digests.update(omission.digest for omission in omissions)
            self._table.add_omissions(omissions)

    def read(self, digest: str) -> bytes:
        return self.held[digest] if digest in self.held else self.blobs.read(digest)

    def blocks(self, digest: str, start: int, end: int) -> Iterable[bytes]:
        """A range of a blob, held or stored."""
        if digest in self.held:
            return [self.held[digest][start:end]]
        return self.blobs.blocks(digest, start, end)

    def flush(self) -> None:
        """Store what is held, ahead of the commit."""
        self._store(self.held)
        self.held.clear()
        self._room = self._full_room

    def _store(self, blobs: Mapping[str, bytes]) -> None:
        with self._table.storing():
            self.digests.update(blobs)
            store_ahead(self._table, blobs)

    @cached_property
    def _streams(self) -> "Streams":
        from moorage.store.content.chunking import Streams

        return Streams(self._table)


def store_ahead(table: ContentTable, blobs: Mapping[str, bytes]) -> None:
    """Store blobs of any size before the commit that will name them."""
    small = store_large(table, blobs)
    stored = table.claim(small)
    table.add(rows_of({digest: data for digest, data in small.items() if digest not in stored}))


def store_large(table: ContentTable, blobs: Mapping[str, bytes]) -> Mapping[str, bytes]:
    """Return the small ones, which can ride in the commit."""
    if not (large := {digest for digest, data in blobs.items() if len(data) > INLINE_LIMIT}):
        return blobs
    from moorage.store.content.chunking import store_each

    stored = table.claim(large)
    store_each(table, {d: data for d, data in blobs.items() if d in large and d not in stored})
    return {digest: data for digest, data in blobs.items() if digest not in large}


def are_few(blobs: Mapping[str, bytes]) -> bool:
    return sum(map(len, blobs.values())) <= _PLAIN_COMMIT


def rows_of(small: Mapping[str, bytes]) -> list[Row]:
    if are_few(small):
        return [Row(digest, len(data), "raw", len(data), data) for digest, data in small.items()]
    from moorage.store.content.compression import Compressor

    compressor = Compressor()
    return [compressor.row(digest, data) for digest, data in small.items()]
