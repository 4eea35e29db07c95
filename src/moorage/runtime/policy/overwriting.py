"""Telling an edit from the loss of most of a file. The manual states these thresholds."""

import re
from collections import Counter
from collections.abc import Iterable

FEWEST_LINES = 20
FEWEST_BYTES = 2000
"""Less than both of these is a small file or a small part of one, which may be rewritten freely."""

LARGEST_COMPARED = 16 << 20

_SHORTEST_CUT = 64
_WORD = re.compile(rb"[\w\x80-\xff]+|[^\w\s]{4,}")

Lines = Counter[bytes]


def lines_of(content: bytes) -> Lines:
    return Counter(filter(None, map(bytes.strip, content.splitlines())))


def is_much(lines: Lines) -> bool:
    return lines.total() >= FEWEST_LINES or _size(lines) >= FEWEST_BYTES


def may_be_much(size: int) -> bool:
    """Whether a file of this size has enough in it to need comparing at all."""
    return size >= min(2 * FEWEST_LINES - 1, _SHORTEST_CUT)


def is_cut_short(before: bytes, after: bytes) -> bool:
    """Truncation to under a tenth, which is as good as emptying a file."""
    return (
        len(before) >= _SHORTEST_CUT and len(after) * 10 < len(before) and before.startswith(after)
    )


def is_mostly_lost(work: Lines, kept: Lines, added: Lines) -> bool:
    """Whether over half of `work` is gone. `kept` are its lines that are still there.

    Words are counted, so that reformatting or renaming loses little though it changes every line.
    """
    if not is_much(gone := work - kept):
        return False
    lost, whole = _words(gone.elements()) - _words(added.elements()), _words(work.elements())
    return _size(lost) * 2 > _size(whole)


def _words(lines: Iterable[bytes]) -> Counter[bytes]:
    return Counter(_WORD.findall(b"\n".join(lines).lower()))


def _size(pieces: Counter[bytes]) -> int:
    return sum(len(piece) * count for piece, count in pieces.items())
