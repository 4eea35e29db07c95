"""Showing a change to a person."""

from collections.abc import Iterator
from functools import partial
from typing import Protocol

from msgspec import Struct

from moorage.core.effects import Change, Entry, path_label
from moorage.core.errors import NotFoundError
from moorage.core.line_diff import CONTEXT, LARGEST_TEXT, Edit, Lines, compare, lines_of
from moorage.core.text import byte_size, inert_line
from moorage.core.threads import run_to_end

_LONGEST_SHOWN = 2_500_000
_QUICK_LINES = 200  # Fewer are compared in less time than a thread would take to start.
_NOT_MINIMAL = "too many scattered changes to match up, so this diff is not minimal"


class FileDiff(Struct, frozen=True):
    """`hunks` is the body of a unified diff, as it is: escape it before showing it.

    `remark` says what the hunks cannot, such as a new mode or that the file is binary.
    """

    change: Change
    hunks: str = ""
    remark: str = ""
    added: int = 0
    removed: int = 0

    @property
    def header(self) -> str:
        change = self.change
        old = inert_line(path_label(change.root, change.old_path or change.path))
        before = f"a/{old}" if change.before else "/dev/null"
        after = f"b/{inert_line(change.label)}" if change.after else "/dev/null"
        return f"--- {before}\n+++ {after}\n"


class BlobSource(Protocol):
    async def read_blob(self, digest: str, offset: int = 0, size: int | None = None) -> bytes: ...


class Comparison(Struct, frozen=True):
    """The two sides of a change as lines. If they are not text, there is only the `remark`."""

    remark: str
    old: Lines = ()
    new: Lines = ()
    hunks: list[list[Edit]] = []

    @property
    def added(self) -> int:
        return sum(edit.new_end - edit.new_start for hunk in self.hunks for edit in hunk)

    @property
    def removed(self) -> int:
        return sum(edit.old_end - edit.old_start for hunk in self.hunks for edit in hunk)

    @property
    def unified_length(self) -> int:
        """How many `unified_lines` there are."""
        spans = (_span(self.old, hunk) for hunk in self.hunks)
        return self.added + sum(1 + end - start for start, end in spans)


async def diff_of(store: BlobSource, change: Change) -> FileDiff:
    found = await compared(store, change)
    hunks, remarks = unified(found.old, found.new, found.hunks), [found.remark]
    if len(hunks) > _LONGEST_SHOWN:
        remarks += [f"a diff of over {byte_size(_LONGEST_SHOWN)} is too large to show"]
        hunks, remarks = b"", [*remarks, _sizes(change)]
    remark = ", ".join(filter(None, remarks))
    return FileDiff(change, as_text(hunks), remark, found.added, found.removed)


async def compared(store: BlobSource, change: Change) -> Comparison:
    before, after = change.before, change.after
    remarks = _remarks(before, after)
    if (before and before.digest) == (after and after.digest):
        return Comparison(", ".join(remarks))
    try:
        old, new = await _shown_lines(store, before), await _shown_lines(store, after)
    except NotTextError as reason:
        return Comparison(", ".join([*remarks, str(reason), _sizes(change)]))
    except NotFoundError:
        return Comparison(", ".join([*remarks, "no longer in the history", _sizes(change)]))
    work = partial(compare, old, new)
    found = work() if len(old) + len(new) < _QUICK_LINES else await run_to_end(work)
    remarks += [] if found.is_minimal else [_NOT_MINIMAL]
    return Comparison(", ".join(remarks), old, new, found.hunks())


def as_text(data: bytes) -> str:
    """Bytes that are not UTF-8 are spelled out, so that two different ones never look the same."""
    return data.decode(errors="backslashreplace")


class NotTextError(Exception):
    """Its message says why a file cannot be taken as lines."""


async def read_lines(store: BlobSource, entry: Entry | None) -> list[bytes]:
    if entry is None or entry.digest is None:
        return []
    check_size(entry)
    return checked_lines(await store.read_blob(entry.digest))


def check_size(entry: Entry) -> None:
    if entry.size > LARGEST_TEXT:
        raise NotTextError(f"too large to show or merge (over {byte_size(LARGEST_TEXT)})")


def checked_lines(data: bytes) -> list[bytes]:
    if b"\0" in data:
        raise NotTextError("binary")
    return lines_of(data)


def unified(old: Lines, new: Lines, hunks: list[list[Edit]]) -> bytes:
    """The body of a unified diff."""
    return b"".join(unified_lines(old, new, hunks))


def unified_lines(old: Lines, new: Lines, hunks: list[list[Edit]]) -> Iterator[bytes]:
    return (
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for hunk in hunks
        for line in _hunk_lines(old, new, hunk)
    )


def _sizes(change: Change) -> str:
    return " to ".join(byte_size(entry.size) for entry in (change.before, change.after) if entry)


def _remarks(before: Entry | None, after: Entry | None) -> list[str]:
    if before and after and before.type != after.type:
        return [f"was a {before.type}, now a {after.type}"]
    if before and after and before.mode != after.mode:
        return [f"mode {before.mode:o} to {after.mode:o}"]
    entry = after or before
    if entry and entry.type not in ("file", "directory"):
        return [entry.type]
    is_new_program = before is None and after and after.type == "file" and after.mode & 0o100
    return ["executable"] if is_new_program else []


async def _shown_lines(store: BlobSource, entry: Entry | None) -> list[bytes]:
    lines = await read_lines(store, entry)
    return lines_of(b"".join(lines) + b"\n") if entry and entry.type == "symlink" else lines


def _hunk_lines(old: Lines, new: Lines, hunk: list[Edit]) -> Iterator[bytes]:
    first, last = hunk[0], hunk[-1]
    position, end = _span(old, hunk)
    above, below, old_range = first.old_start - position, end - last.old_end, _range(position, end)
    yield b"@@ -%s +%s @@\n" % (old_range, _range(first.new_start - above, last.new_end + below))
    for edit in hunk:
        yield from (b" " + line for line in old[position : edit.old_start])
        yield from (b"-" + line for line in old[edit.old_start : edit.old_end])
        yield from (b"+" + line for line in new[edit.new_start : edit.new_end])
        position = edit.old_end
    yield from (b" " + line for line in old[position : position + below])


def _span(old: Lines, hunk: list[Edit]) -> tuple[int, int]:
    """The old lines that a hunk shows, with their context."""
    return max(hunk[0].old_start - CONTEXT, 0), min(hunk[-1].old_end + CONTEXT, len(old))


def _range(start: int, end: int) -> bytes:
    return b"%d,%d" % (start + 1 if end > start else start, end - start)
