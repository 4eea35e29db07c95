"""A blob in an archive as the parts that earlier blobs have, and the bytes that they lack.

A delta's first line is the blob's size. Each of its parts is a line `DIGEST OFFSET SIZE`, for bytes
of an earlier blob, or a line `SIZE` and then that many bytes.
"""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from moorage.core.errors import NotFoundError
from moorage.store.blobs import BLOCK, INLINE_LIMIT
from moorage.store.content.chunking import Cutter, hash_of
from moorage.store.content.reading import Blobs, Stream
from moorage.store.transfer.members import DELTAS, Member

_LARGEST = 64 << 30
"""A few lines can stand for any amount of work, so a larger blob travels whole."""

_LINE = re.compile(rb"(?:([0-9a-f]{64}) (\d{1,11}) )?(\d{1,11})\n")
_LONGEST_LINE = 100

ReadRange = Callable[[str, int, int], Iterable[bytes]]


class _Part(NamedTuple):
    digest: str
    offset: int
    size: int


class Deltas:
    """It cuts each blob afresh, so that an archive does not depend on how a store keeps it."""

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._first_seen: dict[bytes, _Part] = {}

    def member(self, digest: str, size: int) -> Member | None:
        """`None` if the blob should travel whole. Either way, later ones may refer to it."""
        if not INLINE_LIMIT < size <= _LARGEST:
            return None
        parts = self._parts(digest, size)
        if all(part.digest == digest for part in parts):
            return None
        own = sum(part.size for part in parts if part.digest == digest)
        lines = b"%d\n" % size, *(_line(part, digest) for part in parts)
        content = self._content(digest, lines, parts)
        return Member(DELTAS + digest.encode(), size=own + sum(map(len, lines)), chunks=content)

    def _parts(self, digest: str, size: int) -> list[_Part]:
        parts: list[_Part] = []
        offset = 0
        for chunk in self._chunks(digest, size):
            here = _Part(digest, offset, len(chunk))
            part = self._first_seen.setdefault(hash_of(chunk), here)
            part, offset = here if part.digest == digest else part, offset + here.size
            last = parts[-1] if parts else None
            if last and (last.digest, last.offset + last.size) == (part.digest, part.offset):
                parts[-1] = last._replace(size=last.size + part.size)
            else:
                parts.append(part)
        return parts

    def _chunks(self, digest: str, size: int) -> Iterator[memoryview]:
        cutter = Cutter(size)
        for block in self._blobs.blocks(digest):
            yield from cutter.cut(block)
        yield from cutter.end()

    def _content(
        self, digest: str, lines: tuple[bytes, ...], parts: list[_Part]
    ) -> Iterator[bytes]:
        yield lines[0]
        for line, part in zip(lines[1:], parts, strict=True):
            yield line
            if part.digest == digest:
                yield from self._blobs.blocks(digest, part.offset, part.offset + part.size)


def _line(part: _Part, own: str) -> bytes:
    words = [part.size] if part.digest == own else part
    return " ".join(map(str, words)).encode() + b"\n"


def expanded(member: Member, read: ReadRange) -> tuple[Iterator[bytes], int]:
    """A delta's content and its size. Either raises `ValueError` for a bad one."""
    stream = io.BufferedReader(Stream(iter(member.chunks)))
    damaged = ValueError(f"{member.name[:80]!r} is damaged")
    first = _LINE.fullmatch(stream.readline(_LONGEST_LINE))
    if not first or first[1] or int(first[3]) > _LARGEST:
        raise damaged

    def blocks(left: int) -> Iterator[bytes]:
        while line := stream.readline(_LONGEST_LINE):
            if not (part := _LINE.fullmatch(line)) or (left := left - int(part[3])) < 0:
                raise damaged
            size, start = int(part[3]), int(part[2] or 0)
            try:
                if part[1]:
                    yield from read(part[1].decode(), start, start + size)
                else:
                    yield from (stream.read(min(BLOCK, size - n)) for n in range(0, size, BLOCK))
            except NotFoundError:
                raise damaged from None

    return blocks(int(first[3])), int(first[3])
