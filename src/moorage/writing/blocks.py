"""Blocks: the prose of one paragraph, heading or cell, and the way back to its source."""

import re
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from moorage.writing.switches import Switch, switches_in

# Stands in the prose for code, math or anything else that reads as a word but is none.
OBJECT = "\ufffc"

# Addresses, paths, names from code, tags and templates. Engines see them, but cannot change them.
_VERBATIM = re.compile(
    r"\]\([^()]{0,500}\)|\{\{.{0,200}?\}\}|\{%.{0,200}?%\}|%%.{0,2000}?%%"
    r"|(?<!\S)(?=\S*?(?:[/\\_@#=<>{}|^`]|\w[.:]+\w|\w\(\)))\S+|(?<!\S)[(\"']?(?:--?|[.$%:~+])[A-Za-z]\S*"
)
# A reader sees nothing of the first kind, and a plain space for the second. The joiners are part
# of the spelling in Persian and other scripts, so they are dropped only after a Latin letter.
_UNSEEN = re.compile(
    r"(?P<invisible>[\u00ad\u034f\u200b\u200e\u200f\u2060-\u2064\ufeff]"
    r"|(?<![^A-Za-z])[\u200c\u200d])|[\u00a0\u2002-\u200a\u202f]"
)
_LETTER = re.compile(r"[^\W\d_]")
_SPACE = re.compile(r"(?<=\S) +(?=\S)")
_LONG_BLOCK = 2000
_LONGEST_BLOCK = 4000


class Run(NamedTuple):
    """A stretch of prose that is the source itself. It has no line ending."""

    prose_start: int
    source_start: int
    length: int


class Block(Struct, frozen=True, cache_hash=True):
    """It does not know its place in the document, so its findings stay good when it moves."""

    source: str
    prose: str
    runs: tuple[Run, ...]
    is_fragment: bool = False  # A heading, list item or cell, which need not be a sentence.

    def editable_runs(self) -> Iterator[Run]:
        """Left until there is a correction: it would be half the cost of scanning a document."""
        gaps = [match.span() for match in _VERBATIM.finditer(self.prose)]
        gap_starts, gap_ends = [gap[0] for gap in gaps], [gap[1] for gap in gaps]
        for start, source_start, length in self.runs:
            end, shift = start + length, source_start - start
            for gap_start, gap_end in gaps[
                bisect_right(gap_ends, start) : bisect_left(gap_starts, end)
            ]:
                if gap_start > start:
                    yield Run(start, start + shift, gap_start - start)
                start = gap_end
            if start < end:
                yield Run(start, start + shift, end - start)


class Placed(NamedTuple):
    start: int
    block: Block


class Chunk(NamedTuple):
    """A part of a document at whose start the scanner has no state. Blocks count from `start`."""

    start: int
    blocks: list[Placed]
    switches: list[Switch]


class _Piece(NamedTuple):
    start: int
    end: int
    reads_as: str | None  # `None` for source that is its own prose, and may be edited.
    is_nested: bool = False


class Projector:
    """What a scanner tells of a text, in order, becomes chunks of blocks."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._chunks = [Chunk(0, [], [])]
        self._switches: list[Switch] = []
        self._pieces: list[_Piece] = []

    def prose(self, start: int, end: int, *, is_nested: bool = False) -> None:
        """Source that may be edited. A long block is never cut where it is nested in markup."""
        if self._pieces and (last := self._pieces[-1]).reads_as is None and last.end == start:
            start = self._pieces.pop().start
        self._pieces.append(_Piece(start, end, None, is_nested))

    def fixed(self, start: int, end: int, reads_as: str = "", *, is_nested: bool = False) -> None:
        self._pieces.append(_Piece(start, end, reads_as, is_nested))

    def comment(self, start: int, end: int) -> None:
        """A comment may turn rules off or on. Comments need not be told in order."""
        self._switches += switches_in(self._text, start, end)

    def end_block(self, *, is_fragment: bool = False) -> None:
        pieces, self._pieces = self._pieces, []
        if not pieces:
            return
        chunk = self._chunks[-1]
        is_long = pieces[-1].end - pieces[0].start > _LONG_BLOCK
        for part in self._cut(pieces) if is_long else [pieces]:
            if block := self._block(part, is_fragment):
                chunk.blocks.append(Placed(part[0].start - chunk.start, block))

    def start_chunk(self, start: int) -> None:
        if start > self._chunks[-1].start:
            self._chunks.append(Chunk(start, [], []))

    def finish(self) -> list[Chunk]:
        self.end_block()
        for switch in sorted(self._switches):
            after = bisect_right(self._chunks, switch.start, key=lambda chunk: chunk.start)
            chunk = self._chunks[after - 1]
            chunk.switches.append(switch.shifted(-chunk.start))
        return self._chunks

    def _block(self, pieces: list[_Piece], is_fragment: bool) -> Block | None:
        origin, at, runs, parts = pieces[0].start, 0, list[Run](), list[str]()
        source = self._text[origin : pieces[-1].end]
        may_hide = "&" in source or not source.isascii()
        for start, end, reads_as, _ in self._as_seen(pieces) if may_hide else pieces:
            if reads_as is None:
                runs.append(Run(at, start - origin, end - start))
            parts.append(self._text[start:end] if reads_as is None else reads_as)
            at += len(parts[-1])
        prose = "".join(parts)
        if not runs or not _LETTER.search(prose):
            return None
        return Block(source, prose, tuple(runs), is_fragment)

    def _as_seen(self, pieces: list[_Piece]) -> Iterator[_Piece]:
        """Invisible characters must not split a word, and no-break spaces must not join two."""
        for start, end, reads_as, _ in pieces:
            if reads_as is not None:
                yield _Piece(start, end, _UNSEEN.sub(_appearance, reads_as))
                continue
            for unseen in _UNSEEN.finditer(self._text, start, end):
                if unseen.start() > start:
                    yield _Piece(start, unseen.start(), None)
                yield _Piece(*unseen.span(), _appearance(unseen))
                start = unseen.end()
            if start < end:
                yield _Piece(start, end, None)

    def _cut(self, pieces: list[_Piece]) -> Iterator[list[_Piece]]:
        """Cut after sentences chosen by their content, so that an edit moves no other cut."""
        part: list[_Piece] = []
        began = pieces[0].start

        def is_cut(at: int) -> bool:
            return at - began > _LONGEST_BLOCK or (
                self._text[at - 1] in ".!?"
                and zlib.crc32(self._text[max(at - 16, began) : at].encode()) % 4 == 0
            )

        for piece in pieces:
            if piece.reads_as is None and not piece.is_nested:
                start = piece.start
                for space in _SPACE.finditer(self._text, piece.start, piece.end):
                    if space.start() > start and is_cut(space.start()):
                        yield [*part, _Piece(start, space.start(), None)]
                        part, began, start = [], space.end(), space.end()
                part.append(_Piece(start, piece.end, None))
            elif piece.reads_as == " " and part and not piece.is_nested and is_cut(piece.start):
                yield part
                part, began = [], piece.end
            else:
                part.append(piece)
        if part:
            yield part


def _appearance(unseen: re.Match[str]) -> str:
    return "" if unseen["invisible"] else " "
