"""What a check of one text gives. These are also the forms that `--json` prints."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import Protocol

from msgspec import Struct

from moorage.protocols.refine import Coordinates, Suggestion
from moorage.protocols.refine.presentation import DiffRun
from moorage.writing.details import Details
from moorage.writing.engine import Confidence, Replacement

LINE_ENDING = re.compile(r"\r\n|\r|\n")


class Finding(Struct, frozen=True, omit_defaults=True):
    """Lines and columns count from 1, columns in code points. `location` is in UTF-16."""

    line: int
    column: int
    location: int
    length: int
    kind: str
    original: str
    revised: str
    diff: tuple[DiffRun, ...]
    engine: str
    rule: str
    confidence: Confidence
    alternatives: tuple[str, ...]
    explanation: str | None = None

    def replacement(self, coordinates: Coordinates, text: str) -> Replacement:
        start, end = map(coordinates.index, (self.location, self.location + self.length))
        return Replacement(start, end, text)


class Unchecked(Struct, frozen=True):
    """Prose that no engine could check."""

    is_everything: bool
    language: str | None  # A BCP 47 tag.
    reason: str
    remedy: str


class Review(Struct, frozen=True):
    findings: list[Finding]
    unchecked: Unchecked | None = None


class Choice(Struct, frozen=True):
    """A finding to apply, with its own correction or one of its alternatives."""

    finding: Finding
    text: str


class Draft(Protocol):
    """One text, open in a checker."""

    @property
    def text(self) -> str: ...

    async def review(self, *, explain: bool = False) -> Review:
        """Its findings are in the order of the text, and do not overlap."""

    async def apply(self, choices: Sequence[Choice]) -> int:
        """For findings of the last review, in their order. Gives how many were applied."""


def findings_of(text: str, suggestions: Iterable[tuple[Suggestion, Details]]) -> list[Finding]:
    coordinates = Coordinates(text)
    line_starts = [0, *(ending.end() for ending in LINE_ENDING.finditer(text))]
    findings = []
    for each, details in suggestions:
        place = each.activation_range
        index = coordinates.index(place.location)
        line = bisect_right(line_starts, index)
        findings.append(
            Finding(
                line,
                index - line_starts[line - 1] + 1,
                place.location,
                place.length,
                each.kind,
                "".join(run.text for run in each.diff if run.kind != "insert"),
                "".join(run.text for run in each.diff if run.kind != "delete"),
                each.diff,
                each.attribution.check_model_display_name,
                *details,
            )
        )
    return findings
