"""Reading and applying patches: unified diffs, and the `*** Begin Patch` form of OpenAI's models.

Models miscount lines, so a hunk is found by its text. Its line number only chooses among equals.
"""

import re
from dataclasses import dataclass, field

from moorage.core.errors import UsageError
from moorage.runtime.agent.editing.text import MismatchError, TextFile, mismatch, numbers

_ENVELOPE = re.compile(r"\*\*\* (Add File|Update File|Delete File|Move to): *(.+)")
_NUMBERED = re.compile(r"@@ -(\d{1,18})(?:,(\d+))? \+\d+(?:,\d+)? @@")
_UNSUPPORTED = ("Binary files ", "GIT binary patch", "old mode ", "copy from ", "rename from ")
_GIT_HEADERS = ("diff ", "index ", "new file mode ", "deleted file mode ", "```")
_MOST_SEARCHED_LINES = 20_000_000  # Each hunk is sought in the whole file.


@dataclass
class Hunk:
    """Each of `lines` starts with its sign. `after` is a line that comes before the hunk."""

    lines: list[str] = field(default_factory=list)
    index: int | None = None
    after: str = ""
    is_at_end: bool = False
    ends_in_newline: bool | None = None

    def side(self, sign: str) -> list[str]:
        return [line[1:] for line in self.lines if line[0] in (" ", sign)]


@dataclass
class FilePatch:
    """A new file has no `source`, and a deleted one no `target`."""

    source: str | None
    target: str | None
    hunks: list[Hunk] = field(default_factory=list)


def parse_patch(text: str) -> list[FilePatch]:
    lines = text.replace("\r\n", "\n").rstrip("\n").split("\n")
    is_enveloped = any(map(_ENVELOPE.fullmatch, lines))
    patches: list[FilePatch] = []
    position = 0
    while position < len(lines):
        line, following = lines[position], lines[position + 1 : position + 3]
        position += 1
        if header := _ENVELOPE.fullmatch(line):
            _add_header(patches, header[1], header[2].strip())
        elif not is_enveloped and _starts_file(line, following):
            patches.append(FilePatch(*_paths(line[4:], following[0][4:])))
            position += 1
        elif line.startswith(_UNSUPPORTED):
            raise UsageError("This patch has a binary file, a mode or a rename.", "Use git apply.")
        elif patches and not line.startswith((*_GIT_HEADERS, "*** Begin Patch", "*** End Patch")):
            _add_line(patches[-1], line, position)
    if not patches:
        raise UsageError("The input is not a patch.", "See apply_patch --help.")
    if any("" in (patch.source, patch.target) for patch in patches):
        raise UsageError("A header of the patch names no file.", "See apply_patch --help.")
    return patches


def _starts_file(line: str, following: list[str]) -> bool:
    return line.startswith("--- ") and [each[:2] for each in following] == ["++", "@@"]


def _paths(old: str, new: str) -> tuple[str | None, str | None]:
    old, new = (name.partition("\t")[0].strip() for name in (old, new))
    if old.startswith(("a/", "/dev/null")) and new.startswith(("b/", "/dev/null")):
        old, new = old.removeprefix("a/"), new.removeprefix("b/")
    if "/dev/null" not in (old, new):
        return new, new  # The old name is often that of a backup.
    return (None, new) if old == "/dev/null" else (old, None)


def _add_header(patches: list[FilePatch], kind: str, path: str) -> None:
    if kind != "Move to":
        patches.append(
            FilePatch(None if kind == "Add File" else path, None if kind == "Delete File" else path)
        )
    elif patches:
        patches[-1].target = path


def _add_line(patch: FilePatch, line: str, position: int) -> None:
    if line.startswith("@@"):
        if numbered := _NUMBERED.match(line):
            # A hunk with no old lines is numbered by the line before it.
            patch.hunks.append(Hunk(index=int(numbered[1]) - (numbered[2] != "0")))
        else:
            patch.hunks.append(Hunk(after=line.strip("@ ")))
        return
    if not patch.hunks:
        patch.hunks.append(Hunk())
    hunk = patch.hunks[-1]
    if line == "*** End of File":
        hunk.is_at_end = True
    elif line.startswith("\\") and hunk.lines:  # "\ No newline at end of file"
        hunk.ends_in_newline = hunk.lines[-1][0] == "-"
    elif line[:1] in " +-":  # An empty line is one of context that has lost its space.
        hunk.lines.append(line or " ")
    else:
        raise UsageError(
            f"Line {position} of the patch is {line[:80]!r}.",
            "Each line of a hunk must start with a space, + or -.",
        )


def apply_hunks(file: TextFile, hunks: list[Hunk]) -> None:
    ends_in_newline = file.text.endswith("\n") or not file.text
    lines = file.text.removesuffix("\n").split("\n") if file.text else []
    if len(hunks) * len(lines) > _MOST_SEARCHED_LINES:
        cause = f"{len(hunks):,} hunks are too many to find in the {len(lines):,} lines of"
        raise MismatchError(f"{cause} {file.name}.", "Split the patch, or use git apply.")
    result: list[str] = []
    done = 0
    for number, hunk in enumerate(hunks, 1):
        start = _place(file, lines, hunk, done, f"Hunk {number}")
        result += lines[done:start]
        done = start
        for line in hunk.lines:
            if line[0] != "-":
                result.append(line[1:] if line[0] == "+" else lines[done])
            done += line[0] != "+"
        if hunk.ends_in_newline is not None:
            ends_in_newline = hunk.ends_in_newline
    result += lines[done:]
    file.text = "\n".join(result) + ("\n" if ends_in_newline and result else "")


def _place(file: TextFile, lines: list[str], hunk: Hunk, first: int, subject: str) -> int:
    if hunk.after:
        anchors = (n for n in range(first, len(lines)) if lines[n].strip().startswith(hunk.after))
        if (anchor := next(anchors, None)) is None:
            raise mismatch(file, [hunk.after], f"The line after the @@ of {subject.lower()}")
        first = anchor
    if not (old := hunk.side("-")):
        if hunk.index is not None:
            return min(max(hunk.index, first), len(lines))
        return first + 1 if hunk.after else len(lines)
    found = _matches(lines, old, first) or _matches(
        [line.rstrip() for line in lines], [line.rstrip() for line in old], first
    )
    if not found:
        if _matches(lines, old, 0):
            raise MismatchError(f"{subject} of {file.name} is out of order, or overlaps the last.")
        raise mismatch(file, old, subject)
    if hunk.is_at_end:
        return found[-1]
    if (index := hunk.index) is not None:
        return min(found, key=lambda start: abs(start - index))
    if len(found) > 1 and not hunk.after:
        places = numbers([start + 1 for start in found])
        raise MismatchError(f"{subject} fits {file.name} at lines {places}.", "Add more context.")
    return found[0]


def _matches(lines: list[str], old: list[str], first: int) -> list[int]:
    """Where `old` starts, by Knuth, Morris and Pratt's search, which is linear on any text."""
    # For each item, how many of the first lines of `old` end there.
    items, matched = [*old, None, *lines[first:]], [0]
    for item in items[1:]:
        count = matched[-1]
        while count and item != items[count]:
            count = matched[count - 1]
        matched.append(count + (item == items[count]))
    return [first + end - 2 * len(old) for end, count in enumerate(matched) if count == len(old)]
