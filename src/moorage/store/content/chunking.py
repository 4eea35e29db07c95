"""Cutting large content into chunks, and storing those that are new. Everything blocks.

Where a chunk ends depends on the bytes there and not on its offset, so an insertion changes only
the chunks around it. Chunks are named by BLAKE3, which is ten times as fast as SHA-256 on a
processor that has no instructions for that.
"""

import hashlib
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import chain

from blake3 import blake3
from pyfastcdc import FastCDC

from moorage.core.errors import StoreError
from moorage.store.blobs import INLINE_LIMIT
from moorage.store.content.compression import Compressor
from moorage.store.content.table import ContentTable, Row, chunk_name, listing_row

# From this size on, chunks are larger, or the list of them would outweigh a small edit.
_HUGE = 32 << 20
_PACK_SIZE = 8 << 20
_PACKS_AT_ONCE = 3
_BLOCKS_AHEAD = 4

_Listing = list[tuple[bytes, int]]
"""The hash and the size of each chunk."""


def hash_of(chunk: bytes | memoryview) -> bytes:
    return blake3(chunk).digest()


class Cutter:
    """Cuts about `size` bytes of content, a block at a time. `rest` is in no chunk yet."""

    def __init__(self, size: int) -> None:
        self.rest = b""
        self.average = 256 << 10 if size >= _HUGE else 16 << 10
        self._fastcdc = FastCDC(self.average)

    def cut(self, block: bytes) -> list[memoryview]:
        chunks = [chunk.data for chunk in self._fastcdc.cut_buf(self.rest + block)]
        self.rest = bytes(chunks.pop()) if chunks else b""  # The next block may extend it.
        return chunks

    def end(self) -> list[memoryview]:
        return [memoryview(self.rest)] if self.rest else []


class Streams:
    """Hashes or stores one stream of blocks after another.

    It skips the blocks that an earlier stream began with. So the new version of a file that was
    moved or appended to costs little more than reading it, after the old one.
    """

    def __init__(self, table: ContentTable) -> None:
        self._table = table
        self._sha256 = hashlib.sha256()
        # Both are keyed by the hash of all of a stream's blocks so far.
        self._states: dict[bytes, hashlib._Hash] = {}
        self._cuts: dict[tuple[bytes, int], tuple[_Listing, int]] = {}

    def measure(self, blocks: Iterable[bytes]) -> tuple[str, int]:
        size = sum(len(block) for _, block in self._hashing(blocks))
        return self._sha256.hexdigest(), size

    def store(self, blocks: Iterable[bytes], size: int) -> Row:
        """Store the chunks that are new. Return the blob's own row, which is still to be added."""
        cutter, cuts, listed = Cutter(size), dict(self._cuts), _Listing()
        with _Packer(self._table, size) as packer:
            for prefix, block in self._hashing(blocks):
                chunks, rest = cuts.get((prefix, cutter.average)) or ([], sys.maxsize)
                if rest <= len(block):
                    cutter.rest = block[len(block) - rest :]
                else:
                    chunks = packer.take(cutter.cut(block))
                    cuts[prefix, cutter.average] = chunks, len(cutter.rest)
                listed += chunks
            listed += packer.take(cutter.end())
            self._table.add(packer.finish())
        self._cuts = cuts
        return listing_row(self._sha256.hexdigest(), listed)

    def _hashing(self, blocks: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
        """SHA-256 is the slowest part, so it has a thread to itself and is never kept waiting."""
        self._sha256, hasher = hashlib.sha256(), blake3()
        queued: deque[Future[None]] = deque()
        with ThreadPoolExecutor(1) as thread:
            for block in blocks:
                prefix = hasher.update(b"%d\n" % len(block)).update(block).digest()
                queued.append(thread.submit(self._advance, prefix, block))
                if len(queued) > _BLOCKS_AHEAD:
                    queued.popleft().result()
                yield prefix, block
            for hashing in queued:
                hashing.result()

    def _advance(self, prefix: bytes, block: bytes) -> None:
        if prefix not in self._states:
            (state := self._sha256.copy()).update(block)
            self._states[prefix] = state
        self._sha256 = self._states[prefix]


def store_each(table: ContentTable, blobs: Mapping[str, bytes]) -> None:
    """Store large blobs whose digests are known. They share their packs."""
    if blobs:
        with _Packer(table, 0) as packer:
            rows = [listing_row(d, packer.take(_cut_whole(data))) for d, data in blobs.items()]
            table.add([*packer.finish(), *rows])


def _cut_whole(data: bytes) -> list[memoryview]:
    cutter = Cutter(len(data))
    return [*cutter.cut(data), *cutter.end()]


def in_one_pack(table: ContentTable, rows: list[Row]) -> list[Row]:
    """Write the rows' data to a new pack, and return them as they are stored there."""
    pack, start, packed = table.write_pack(b"".join(row.data or b"" for row in rows)), 0, []
    for row in rows:
        packed.append(row._replace(data=None, pack=pack, start=start))
        start += row.length
    return packed


class _Packer:
    """Writes packs while the next is filled. After a failure, it deletes those that it wrote."""

    def __init__(self, table: ContentTable, size: int) -> None:
        self._table = table
        self._compressor = Compressor(level=1 if size >= _HUGE else 3)
        self._seen: set[str] = set()
        self._threads = ThreadPoolExecutor(_PACKS_AT_ONCE)
        self._packs: list[Future[list[Row]]] = []
        self._waiting: list[Row] = []
        self._length = 0
        self._is_finished = False

    def __enter__(self) -> "_Packer":
        return self

    def __exit__(self, *exception: object) -> None:
        self._threads.shutdown()
        # Once rows may name them, only `gc` can tell whether they are in use.
        for pack in () if self._is_finished else self._packs:
            with suppress(StoreError):
                self._table.delete_pack(pack.result()[0].pack or "")

    def take(self, chunks: list[memoryview]) -> _Listing:
        hashes = [hash_of(chunk) for chunk in chunks]
        named = dict(zip(map(chunk_name, hashes), chunks, strict=True))
        self._seen |= self._table.claim(named.keys() - self._seen)
        for name, chunk in named.items():
            if name not in self._seen:
                self._add(self._compressor.row(name, chunk))
        return [*zip(hashes, map(len, chunks), strict=True)]

    def finish(self) -> list[Row]:
        """A small edit is not worth a pack, so its rows keep their data."""
        if sum(row.size for row in self._waiting) > INLINE_LIMIT:
            self._write()
        rows = [*chain.from_iterable(pack.result() for pack in self._packs), *self._waiting]
        self._is_finished = True
        return rows

    def _add(self, row: Row) -> None:
        self._seen.add(row.name)
        self._waiting.append(row)
        self._length += row.length
        if self._length >= _PACK_SIZE:
            self._write()

    def _write(self) -> None:
        if len(self._packs) >= _PACKS_AT_ONCE:
            self._packs[-_PACKS_AT_ONCE].result()
        self._packs.append(self._threads.submit(in_one_pack, self._table, self._waiting))
        self._waiting, self._length = [], 0
