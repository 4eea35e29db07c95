"""Merging two versions of a text by their lines. As in git, edits that touch are an overlap."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from moorage.core.line_diff import Lines, compare, span_of_difference

Keep = Literal["current", "incoming", "both"]
"""How to settle a conflict: with what the folder has, with the change, or with conflict markers."""


class Overlap(NamedTuple):
    """Lines that the two sides changed differently. `start` is their index in the current text."""

    start: int
    current: Lines
    incoming: Lines


class Merge(NamedTuple):
    """`parts` are the merged text, in order."""

    parts: list[Lines | Overlap]

    @property
    def overlaps(self) -> list[Overlap]:
        return [part for part in self.parts if isinstance(part, Overlap)]

    def text(self, keep: Keep) -> bytes:
        return b"".join(
            b"".join(_settled(part, keep) if isinstance(part, Overlap) else part)
            for part in self.parts
        )


def merge(base: Lines | None, current: Lines, incoming: Lines) -> Merge:
    """With no `base` to tell which side changed a line, every difference is an overlap."""
    parts, position = list[Lines | Overlap](), 0
    for start, end, theirs, is_ours_too in _incoming_edits(base, current, incoming):
        parts.append(current[position:start])
        parts += _overlap(start, current[start:end], theirs) if is_ours_too else [theirs]
        position = end
    return Merge([*parts, current[position:]])


def _incoming_edits(
    base: Lines | None, current: Lines, incoming: Lines
) -> Iterator[tuple[int, int, Lines, bool]]:
    """A range of `current`, what `incoming` has there, and whether both changed that range."""
    if base is None:
        for edit in compare(current, incoming).edits:
            yield edit.old_start, edit.old_end, incoming[edit.new_start : edit.new_end], True
        return
    sides = enumerate((current, incoming))
    waiting = [(edit, side) for side, lines in sides for edit in compare(base, lines).edits]
    waiting.sort(reverse=True)
    growth = [0, 0]  # How many lines each side has gained so far.
    while waiting:
        start = end = waiting[-1][0].old_start
        starts, editors = [start + each for each in growth], set()
        while waiting and waiting[-1][0].old_start <= end:
            edit, side = waiting.pop()
            end, growth[side] = max(end, edit.old_end), edit.new_end - edit.old_end
            editors.add(side)
        if 1 in editors:
            yield starts[0], end + growth[0], incoming[starts[1] : end + growth[1]], 0 in editors


def _overlap(at: int, current: Lines, incoming: Lines) -> list[Lines | Overlap]:
    """Only what the two do not agree on."""
    if current == incoming:
        return [current]
    start, current_end, _, incoming_end = span_of_difference(current, incoming)
    overlap = Overlap(at + start, current[start:current_end], incoming[start:incoming_end])
    return [current[:start], overlap, current[current_end:]]


def _settled(overlap: Overlap, keep: Keep) -> Lines:
    if keep != "both":
        return overlap.current if keep == "current" else overlap.incoming
    is_crlf = any(line.endswith(b"\r\n") for line in (*overlap.current, *overlap.incoming))
    lines = [b"<<<<<<< current", *overlap.current, b"=======", *overlap.incoming]
    ending = b"\r\n" if is_crlf else b"\n"
    return [
        line + (b"" if line.endswith(b"\n") else ending) for line in (*lines, b">>>>>>> incoming")
    ]
