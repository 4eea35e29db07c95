"""Between the wire's UTF-16 coordinates (section 7) and Python's code points."""

import re
from bisect import bisect_left
from collections.abc import Sequence

from moorage.protocols.refine.errors import ProtocolError
from moorage.protocols.refine.values import Edit, Range

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


class Coordinates:
    """For one text. Making it reads the text once; each conversion is then a binary search."""

    def __init__(self, text: str) -> None:
        self._pairs = [] if text.isascii() else [m.start() for m in _ASTRAL.finditer(text)]
        self._pair_units = [index + count for count, index in enumerate(self._pairs)]
        self.length = len(text) + len(self._pairs)

    def offset(self, index: int) -> int:
        return index + bisect_left(self._pairs, index)

    def range(self, start: int, end: int) -> Range:
        location = self.offset(start)
        return Range(location, self.offset(end) - location)

    def index(self, offset: int) -> int:
        """Raises `ProtocolError` for an offset past the end or inside a surrogate pair."""
        before = bisect_left(self._pair_units, offset)
        if not 0 <= offset <= self.length or (
            before and self._pair_units[before - 1] == offset - 1
        ):
            raise ProtocolError("range", "a range is outside its source or splits a character")
        return offset - before

    def span(self, wire: Range) -> tuple[int, int]:
        return self.index(wire.location), self.index(wire.end)


def edited(text: str, edits: Sequence[Edit]) -> str | None:
    """`text` after all of an Apply's edits, or `None` if any does not find what it expects."""
    coordinates, pieces, kept_to = Coordinates(text), [], len(text)
    for edit in edits:
        try:
            start, end = coordinates.span(edit.range)
        except ProtocolError:
            return None
        if end > kept_to or text[start:end] != edit.expected_text:
            return None
        pieces += [text[end:kept_to], edit.replacement]
        kept_to = start
    return text[:kept_to] + "".join(reversed(pieces))
