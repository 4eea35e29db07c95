"""A file's text for editing, and finding a passage in it."""

import difflib
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from moorage.core.errors import MoorageError
from moorage.core.text import inert_line

_SHOWN_LINES = 40
_BOM = "\ufeff"


class MismatchError(MoorageError):
    """The file does not hold what the model thinks. Worded for the model."""


@dataclass
class TextFile:
    """`text` has plain line feeds. The file's own endings and byte order mark are put back."""

    name: str
    text: str = ""
    _newline: str = "\n"
    _mark: str = ""

    @classmethod
    def decoded(cls, path: str, data: bytes) -> "TextFile":
        if b"\0" in data:
            raise MismatchError(f"{inert_line(path)} is not a text file.")
        text = data.decode(errors="surrogateescape")
        mark = _BOM if text.startswith(_BOM) else ""
        newline = "\r\n" if 0 < text.count("\r\n") == text.count("\n") else "\n"
        return cls(inert_line(path), text.removeprefix(mark).replace(newline, "\n"), newline, mark)

    def encoded(self) -> bytes:
        return (self._mark + self.text.replace("\n", self._newline)).encode(
            errors="surrogateescape"
        )

    def replace(self, old: str, new: str, *, everywhere: bool, whole_lines: bool) -> list[int]:
        """Return the line of each place. With `whole_lines`, whole lines are matched first."""
        if not old:
            raise MismatchError("The old text is empty.", "To write a whole file, use cat >FILE.")
        # A file of mixed line endings keeps them, so either kind matches.
        plain, old = self.text.replace("\r\n", "\n"), old.replace("\r\n", "\n")
        starts = [*_find_all(f"\n{plain}\n", f"\n{old}\n", len(old) + 1)] if whole_lines else []
        length = len(old) + bool(starts and not new)  # A deleted line takes its ending with it.
        starts = starts or [*_find_all(plain, old, len(old))]
        gaps = (plain.count("\n", *between) for between in pairwise([0, *starts]))
        lines = [1 + before for before in accumulate(gaps)]
        if not lines:
            raise mismatch(self, old.split("\n"), "The old text")
        if len(lines) > 1 and not everywhere:
            raise MismatchError(
                f"The old text is in {self.name} {len(lines)} times, at lines {numbers(lines)}.",
                "Include more of the lines around it, or pass --all.",
            )
        # Where each CRLF is in `plain`, to find the same places in the real text.
        returns = [found.start() - n for n, found in enumerate(re.finditer("\r\n", self.text))]
        cuts = [at + bisect_left(returns, at) for start in starts for at in (start, start + length)]
        kept = zip([0, *cuts[1::2]], [*cuts[::2], None], strict=True)
        self.text = new.join(self.text[start:end] for start, end in kept)
        return lines


def _find_all(text: str, wanted: str, step: int) -> Iterator[int]:
    """A regular expression would take quadratic time on repetitive text, and block all threads."""
    start = text.find(wanted)
    while start >= 0:
        yield start
        start = text.find(wanted, start + step)


def numbers(lines: Sequence[int]) -> str:
    return ", ".join(map(str, lines[:10])) + (" and more" if len(lines) > 10 else "")


def mismatch(file: TextFile, wanted: Sequence[str], subject: str) -> MismatchError:
    """Show the passage that is most like the wanted lines, and the first line that differs."""
    lines = file.text.split("\n")
    cause = f"{subject} is not in {file.name}."
    if (start := _nearest(lines, wanted)) is None:
        return MismatchError(cause, "Nothing there is like it. Read the file again.")
    found = lines[start : start + len(wanted)]
    if [line.split() for line in found] == [line.split() for line in wanted]:
        cause += " It differs only in spaces or tabs."
    shown = [f"{start + n:>6}|{line[:200]}" for n, line in enumerate(found[:_SHOWN_LINES], 1)]
    for number, (there, given) in enumerate(zip(found, wanted, strict=False), start + 1):
        if there != given:
            shown.append(f"Line {number} is {there[:200]!r}, but you gave {given[:200]!r}.")
            break
    return MismatchError("\n".join([f"{cause} The nearest text is:", *shown]))


def _nearest(lines: Sequence[str], wanted: Sequence[str]) -> int | None:
    """Each wanted line that the file has votes for a place. If none does, the longest is sought."""
    places: dict[str, list[int]] = {}
    for number, line in enumerate(lines):
        places.setdefault(" ".join(line.split())[:200], []).append(number)
    keys = [" ".join(line.split())[:200] for line in wanted]
    votes: dict[int, float] = {}
    for offset, key in enumerate(keys):
        for number in places.get(key, [])[:100] if key else ():
            start = max(number - offset, 0)
            votes[start] = votes.get(start, 0) + len(key) / len(places[key])
    if votes:
        return max(votes, key=votes.__getitem__)
    longest = max(keys, key=len)
    similar = difflib.get_close_matches(longest, list(places)[:20_000], 1) if longest else []
    return max(places[similar[0]][0] - keys.index(longest), 0) if similar else None
