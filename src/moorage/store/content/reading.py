"""Reading blobs back from their rows. Everything blocks."""

import io
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, BinaryIO

from moorage.core.errors import NotFoundError
from moorage.store.blobs import BLOCK, is_digest, is_sound, not_stored
from moorage.store.content.table import ContentTable, Row, chunk_name

if TYPE_CHECKING:
    from moorage.store.content.stand_ins import StandIns


class Blobs:
    """See `BlobSource`. `roots` has the path of each root whose files may stand in for a blob."""

    def __init__(self, table: ContentTable, roots: Mapping[str, str]) -> None:
        self.table = table
        self.roots = roots
        self.taken = 0
        """The bytes that batches were given since the store last looked at its size."""

    def open(self, digest: str) -> BinaryIO:
        return io.BufferedReader(Stream(self.blocks(digest)))

    def read(self, digest: str, offset: int = 0, size: int | None = None) -> bytes:
        return b"".join(self.blocks(digest, offset, sys.maxsize if size is None else offset + size))

    def can_restore(self, digest: str) -> bool:
        return is_sound(self, digest)

    def find(self, digest: str) -> Row | None:
        return self.table.find([digest]).get(digest) if is_digest(digest) else None

    def blocks(self, digest: str, start: int = 0, end: int = sys.maxsize) -> Iterator[bytes]:
        """A blob that is nowhere raises `NotFoundError` at once, and damage when it is reached.

        Reading no bytes asks whether the blob is stored, as an undo does before it deletes a file.
        So no file stands in for that.
        """
        if row := self.find(digest):
            return self.blocks_of(row, start, end)
        if end and is_digest(digest) and (blocks := self.stand_ins.blocks(digest, start, end)):
            return blocks
        raise not_stored(digest)

    def blocks_of(self, row: Row, start: int = 0, end: int = sys.maxsize) -> Iterator[bytes]:
        end = min(end, row.size)
        if row.encoding == "chunks":
            for offset, listed in _windows(row, start, end):
                chunks = self._chunks(row, [name for name, _ in listed])
                if [*map(len, chunks)] != [size for _, size in listed]:
                    raise _damaged(row.name)
                yield b"".join(chunks)[max(start - offset, 0) : end - offset]
        elif row.pack:
            for offset in range(start, end, BLOCK):
                yield self.from_pack(row.pack, offset, min(offset + BLOCK, end))
        else:
            yield decoded(row, row.data or b"")[start:end]

    @cached_property
    def stand_ins(self) -> "StandIns":
        from moorage.store.content.stand_ins import StandIns

        return StandIns(self.table, self.roots)

    def _chunks(self, blob: Row, names: list[str]) -> list[bytes]:
        try:
            return self._read_chunks(blob, names)
        except NotFoundError:  # `gc` may just have moved them to another pack.
            return self._read_chunks(blob, names)

    def _read_chunks(self, blob: Row, names: list[str]) -> list[bytes]:
        from moorage.store.content.chunking import hash_of

        contents = {}
        for run in _runs([*self.table.find(set(names)).values()]):
            first, last = run[0], run[-1]
            data = first.data or b""
            if first.pack:
                data = self.from_pack(first.pack, first.start, last.start + last.length)
            for row in run:
                chunk = decoded(row, data[(start := row.start - first.start) : start + row.length])
                contents[chunk_name(hash_of(chunk))] = chunk
        if not contents.keys() >= set(names):
            raise _damaged(blob.name)
        return [contents[name] for name in names]

    def from_pack(self, pack: str, start: int, end: int) -> bytes:
        try:
            if len(data := self.table.read_pack(pack, start, end)) == end - start:
                return data
        except FileNotFoundError:
            raise NotFoundError(f"The pack {pack} is gone.", "Restore it from a backup.") from None
        raise NotFoundError(f"The pack {pack} is cut short.", "Restore it from a backup.")


def decoded(row: Row, data: bytes) -> bytes:
    if row.encoding == "raw":
        return data
    from moorage.store.content.compression import decompress

    if (content := decompress(data, row.size)) is None or len(content) != row.size:
        raise _damaged(row.name)
    return content


def _damaged(name: str) -> NotFoundError:
    return NotFoundError(f"The content {name[:12]} is damaged.", "Run `moorage fsck`.")


def _windows(blob: Row, start: int, end: int) -> Iterator[tuple[int, list[tuple[str, int]]]]:
    """The chunks that a range touches, about a block of them at a time, with their offset."""
    listed: list[tuple[str, int]] = []
    first = offset = 0
    for name, size in blob.chunks() if start < end else ():
        offset += size
        if offset <= start:
            first = offset
            continue
        listed.append((name, size))
        if offset >= end or offset - first >= BLOCK:
            yield first, listed
            first, listed = offset, []
        if offset >= end:
            return
    if start < end:
        raise _damaged(blob.name)


def _runs(rows: Sequence[Row]) -> list[list[Row]]:
    """Group the rows that lie end to end in a pack, since one read gets them all."""
    runs: list[list[Row]] = []
    for row in sorted(rows, key=lambda row: (row.pack or "", row.start)):
        last = runs[-1][-1] if runs else None
        if last and last.pack and (last.pack, last.start + last.length) == (row.pack, row.start):
            runs[-1].append(row)
        else:
            runs.append([row])
    return runs


class Stream(io.RawIOBase):
    """A file that reads the given blocks."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = filter(None, blocks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size
