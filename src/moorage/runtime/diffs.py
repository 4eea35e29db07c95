"""Showing a change to a person."""

import difflib

from msgspec import Struct

from moorage.core.effects import Change, Entry, path_label
from moorage.core.errors import NotFoundError
from moorage.core.store import WorkspaceStore
from moorage.core.text import byte_size, inert_line

_MAX_BYTES = 1_000_000
_MAX_COMPARED_LINES = 5_000  # Matching lines takes quadratic time at worst.
_CONTEXT = 3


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


async def diff_of(store: WorkspaceStore, change: Change) -> FileDiff:
    before, after = change.before, change.after
    remarks = _remarks(before, after)
    if (before and before.digest) == (after and after.digest):
        return FileDiff(change, remark=", ".join(remarks))
    try:
        old, new = await _lines(store, before), await _lines(store, after)
    except _Unshowable as reason:
        sizes = " to ".join(byte_size(entry.size) for entry in (before, after) if entry)
        return FileDiff(change, remark=", ".join([*remarks, str(reason), sizes]))
    lines = _hunk_lines(old, new)
    added, removed = (sum(line.startswith(sign) for line in lines) for sign in "+-")
    return FileDiff(change, "".join(lines), ", ".join(remarks), added, removed)


class _Unshowable(Exception):
    pass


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


async def _lines(store: WorkspaceStore, entry: Entry | None) -> list[str]:
    if entry is None or entry.digest is None:
        return []
    if entry.size > _MAX_BYTES:
        raise _Unshowable("too large to show")
    try:
        data = await store.read_blob(entry.digest)
    except NotFoundError:
        raise _Unshowable("no longer in the history") from None
    if b"\0" in data:
        raise _Unshowable("binary")
    # Bytes that are not UTF-8 are spelled out, so that two different ones never look the same.
    text = data.decode(errors="backslashreplace") + ("\n" if entry.type == "symlink" else "")
    *whole, rest = text.split("\n")
    last = [f"{rest}\n\\ No newline at end of file\n"] if rest else []
    return [f"{line}\n" for line in whole] + last


def _hunk_lines(old: list[str], new: list[str]) -> list[str]:
    # Only the part between a common start and a common end needs comparing.
    start = max(_common_length(old, new) - _CONTEXT, 0)
    end = max(_common_length(old[start:][::-1], new[start:][::-1]) - _CONTEXT, 0)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    groups = [[("replace", 0, len(old), 0, len(new))]]
    if min(len(old), len(new)) <= _MAX_COMPARED_LINES:
        matcher = difflib.SequenceMatcher(None, old, new)
        groups = [list(group) for group in matcher.get_grouped_opcodes(_CONTEXT)]
    lines = []
    for group in groups:
        old_range = _range(start + group[0][1], group[-1][2] - group[0][1])
        new_range = _range(start + group[0][3], group[-1][4] - group[0][3])
        lines.append(f"@@ -{old_range} +{new_range} @@\n")
        for action, old_from, old_to, new_from, new_to in group:
            lines += [(" " if action == "equal" else "-") + line for line in old[old_from:old_to]]
            if action != "equal":
                lines += ["+" + line for line in new[new_from:new_to]]
    return lines


def _common_length(left: list[str], right: list[str]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(left, right, strict=False)) if a != b)
    return next(differing, min(len(left), len(right)))


def _range(offset: int, length: int) -> str:
    return f"{offset + 1 if length else offset},{length}"
