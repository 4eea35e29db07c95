"""A source as blocks. After an edit, only the chunks around it are scanned again."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from moorage.writing.blocks import Chunk, Placed
from moorage.writing.switches import Switches, switches_in
from moorage.writing.syntax.scanner import Scanner

_STRIDE = 4096
_ENDS_SENTENCE = re.compile(
    r"(?:\w[.!?][\"')*_\u2019\u201d]*|^#+ .*|^\\\w*section\b.*)\Z", re.MULTILINE
)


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
        for start, blocks, _ in self.chunks:
            for offset, block in blocks:
                yield Placed(start + offset, block)

    def is_off(self, rule: str, at: int) -> bool:
        """Whether a comment has turned `rule` off at this place."""
        return self._switches.is_off(rule, at)

    def starts_sentence(self, at: int) -> bool:
        """Whether nothing comes before this place, or a heading or a whole sentence does."""
        body = self.chunks[0].start
        before = self.text[max(at - 400, body) : at].rstrip("> \t\r\n")
        return not before or bool(_ENDS_SENTENCE.search(before))

    def count(self, word: str) -> int:
        """In any case, and in code too."""
        word = word.lower()
        if word not in self._counts:
            # With the word first, the search is as quick as one for plain text.
            pattern = rf"{re.escape(word)}(?![a-z])(?<![a-z].{{{len(word)}}})"
            self._counts[word] = len(re.findall(pattern, self._lower_case))
        return self._counts[word]

    @cached_property
    def _counts(self) -> dict[str, int]:
        return {}

    @cached_property
    def _lower_case(self) -> str:
        return self.text.lower()

    @cached_property
    def _switches(self) -> Switches:
        switches = [each.shifted(chunk.start) for chunk in self.chunks for each in chunk.switches]
        # No scanner reads a preamble, but a comment there is meant for the whole document.
        preamble = switches_in(self.text, 0, self.chunks[0].start)
        return Switches(self.text, [*preamble, *switches])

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
    return [Chunk(at + by, blocks, switches) for at, blocks, switches in chunks] if by else chunks


def _common_prefix(left: str, right: str) -> int:
    at, limit = 0, min(len(left), len(right))
    while at < limit and left[at : at + _STRIDE] == right[at : at + _STRIDE]:
        at += _STRIDE
    while at < limit and left[at] == right[at]:
        at += 1
    return min(at, limit)
