"""Finding the fewest lines to change in one text to get another."""

import io
import itertools
import operator
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

LARGEST_TEXT = 16_000_000
"""In bytes. A larger file is neither compared nor merged by its lines."""
CONTEXT = 3

_SECONDS = 3.0
_NEGATED = bytes.maketrans(b"\0\1", b"\1\0")

Lines = Sequence[bytes]


class Edit(NamedTuple):
    """`old[old_start:old_end]` becomes `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


class LineDiff(NamedTuple):
    """Unless it `is_minimal`, the search was given up, and one edit spans every difference."""

    edits: list[Edit]
    is_minimal: bool = True

    def hunks(self) -> list[list[Edit]]:
        """The edits in groups whose lines of context touch."""
        groups: list[list[Edit]] = []
        for edit in self.edits:
            if groups and edit.old_start - groups[-1][-1].old_end <= 2 * CONTEXT:
                groups[-1].append(edit)
            else:
                groups.append([edit])
        return groups


def lines_of(data: bytes) -> list[bytes]:
    """Each keeps its ending. As in git, only a line feed ends a line."""
    return io.BytesIO(data).readlines()


def with_edits(old: Lines, new: Lines, edits: Iterable[Edit]) -> bytes:
    """`old`, with just these of the edits that lead to `new`."""
    parts, position = list[bytes](), 0
    for edit in edits:
        parts += [*old[position : edit.old_start], *new[edit.new_start : edit.new_end]]
        position = edit.old_end
    return b"".join([*parts, *old[position:]])


def span_of_difference(old: Lines, new: Lines) -> Edit:
    """All but the lines that both start with and end with."""
    start = _common_length(old, new)
    end = _common_length(old[start:][::-1], new[start:][::-1])
    return Edit(start, len(old) - end, start, len(new) - end)


def compare(old: Lines, new: Lines) -> LineDiff:
    span = span_of_difference(old, new)
    start, old_end, _, new_end = span
    if start in (old_end, new_end):
        return LineDiff([span] if old_end != new_end else [])
    if (changed := _changed_lines(old[start:old_end], new[start:new_end])) is None:
        return LineDiff([span], is_minimal=False)
    edits = [*_runs(*(bytearray(start) + marks for marks in changed))]
    return LineDiff([*_slid_down(edits, old, new)])


def _common_length(left: Lines, right: Lines) -> int:
    differing = itertools.compress(itertools.count(), map(operator.ne, left, right))
    return next(differing, min(len(left), len(right)))


def _changed_lines(old: Lines, new: Lines) -> tuple[bytearray, bytearray] | None:
    """For each side, a byte for each line: 1 if the other side does not keep that line."""
    # A line that one side lacks is changed for sure. Leaving those out makes most diffs trivial.
    unshared = set(old).symmetric_difference(new).__contains__
    changed = bytearray(map(unshared, old)), bytearray(map(unshared, new))
    is_shared = [marks.translate(_NEGATED) for marks in changed]
    rest = [[*itertools.compress(*each)] for each in zip((old, new), is_shared, strict=True)]
    if rest[0] == rest[1]:
        return changed
    if len(distinct := set(rest[0])) > sys.maxunicode:
        return None
    letters = dict(zip(distinct, map(chr, itertools.count()), strict=False))
    if (operations := _myers(*("".join(map(letters.__getitem__, side)) for side in rest))) is None:
        return None
    for side, marks, own in zip(is_shared, changed, (-1, 1), strict=True):
        indexes = itertools.compress(itertools.count(), side)
        for operation, text in (each for each in operations if each[0] != -own):
            for index in itertools.islice(indexes, len(text)):
                marks[index] = operation == own
    return changed


def _myers(old: str, new: str) -> list[tuple[int, str]] | None:
    """Runs of letters, each deleted (-1), kept (0) or inserted (1)."""
    from diff_match_patch import diff_match_patch

    matcher, deadline = diff_match_patch(), time.time() + _SECONDS
    matcher.Diff_Timeout = 0  # With a timeout of its own, it takes shortcuts that are not minimal.
    operations: list[tuple[int, str]] = matcher.diff_main(old, new, False, deadline)
    return operations if time.time() <= deadline else None


def _runs(old: bytearray, new: bytearray) -> Iterator[Edit]:
    old_end = new_end = 0
    while True:
        kept = min(_length_before(1, old, old_end), _length_before(1, new, new_end))
        old_start, new_start = old_end + kept, new_end + kept
        if (old_start, new_start) == (len(old), len(new)):
            return
        old_end = old_start + _length_before(0, old, old_start)
        new_end = new_start + _length_before(0, new, new_start)
        yield Edit(old_start, old_end, new_start, new_end)


def _length_before(mark: int, marks: bytearray, start: int) -> int:
    found = marks.find(mark, start)
    return (len(marks) if found < 0 else found) - start


def _slid_down(edits: list[Edit], old: Lines, new: Lines) -> Iterator[Edit]:
    """Among repeated lines an insertion or deletion fits in several places. Git takes the last."""
    joined: Edit | None = None
    for edit, following in itertools.zip_longest(edits, edits[1:]):
        if joined:
            edit, joined = edit._replace(old_start=joined[0], new_start=joined[2]), None
        limit = following.old_start if following else len(old)
        while edit.old_end < limit and _can_slide(edit, old, new):
            edit = Edit(*(index + 1 for index in edit))
        if following and edit.old_end == limit:
            joined = edit
        else:
            yield edit


def _can_slide(edit: Edit, old: Lines, new: Lines) -> bool:
    if edit.old_start == edit.old_end:
        return new[edit.new_start] == new[edit.new_end]
    return edit.new_start == edit.new_end and old[edit.old_start] == old[edit.old_end]
