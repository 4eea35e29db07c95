"""A source as blocks. After an edit, only the chunks around it are scanned again."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from moorage.writing.blocks import Chunk, Placed
from moorage.writing.syntax.scanner import Scanner

_STRIDE = 4096


@dataclass(frozen=True)
class Document:
    text: str
    scanner: Scanner
    chunks: list[Chunk]

    @classmethod
    def scan(cls, text: str, scanner: Scanner, earlier: "Document | None" = None) -> "Document":
        body = scanner.body_start(text)
        if earlier and earlier.scanner is scanner and earlier.chunks[0].start == body:
            return earlier if earlier.text == text else cls(text, scanner, earlier._rescan(text))
        return cls(text, scanner, _shifted(scanner.scan(text[body:]), body))

    def blocks(self) -> Iterator[Placed]:
        for start, blocks in self.chunks:
            for offset, block in blocks:
                yield Placed(start + offset, block)

    def _rescan(self, text: str) -> list[Chunk]:
        old, chunks = self.text, self.chunks
        head = _common_prefix(old, text)
        tail = _common_prefix(old[head:][::-1], text[head:][::-1])
        growth = len(text) - len(old)
        starts = [chunk.start for chunk in chunks]
        # One chunk more on each side, since an edit can join a chunk to its neighbour.
        first = max(bisect_right(starts, head) - 2, 0)
        kept = bisect_right(starts, len(old) - tail) + 1
        origin = starts[first]
        if kept + 1 < len(chunks):
            fresh = _shifted(self.scanner.scan(text[origin : starts[kept + 1] + growth]), origin)
            if fresh[-1].start == starts[kept] + growth:  # The scanner is in step again.
                return chunks[:first] + fresh[:-1] + _shifted(chunks[kept:], growth)
        return chunks[:first] + _shifted(self.scanner.scan(text[origin:]), origin)


def _shifted(chunks: list[Chunk], by: int) -> list[Chunk]:
    return [Chunk(start + by, blocks) for start, blocks in chunks] if by else chunks


def _common_prefix(left: str, right: str) -> int:
    at, limit = 0, min(len(left), len(right))
    while at < limit and left[at : at + _STRIDE] == right[at : at + _STRIDE]:
        at += _STRIDE
    while at < limit and left[at] == right[at]:
        at += 1
    return min(at, limit)
