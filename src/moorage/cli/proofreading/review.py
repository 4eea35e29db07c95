"""Checking one text through any Refine server, and applying what it suggests."""

import re
from bisect import bisect_right
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, structs

from moorage.core.errors import MoorageError
from moorage.core.version import VERSION
from moorage.protocols.refine import (
    Client,
    Coordinates,
    FaultError,
    Identity,
    Intent,
    Presentation,
    Suggestion,
    TextBuffer,
)
from moorage.protocols.refine.presentation import DiffRun
from moorage.protocols.refine.values import Syntax

_IDENTITY = Identity("org.moorage.check", VERSION, "terminal")
_PATIENCE_SECONDS = 10.0
_LINE_ENDING = re.compile(r"\r\n|\r|\n")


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
    explanation: str | None = None


class Review(Struct, frozen=True):
    text: str
    findings: list[Finding]
    fixed: int
    coverage: str


class Reviewer(Struct, frozen=True):
    descriptor: Path
    language: str | None = None
    fix: bool = False
    explain: bool = False

    async def review(self, text: str, syntax: Syntax) -> Review:
        buffer = TextBuffer(text, syntax)
        client = Client(buffer, _IDENTITY, descriptor=self.descriptor, patience=_PATIENCE_SECONDS)
        async with client:
            fixed = await self._fix_all(client) if self.fix else 0
            result = await self._check(client)
            ordered = sorted(result.suggestions, key=lambda each: each.activation_range.location)
            findings = _findings(buffer.text, ordered)
            for number, suggestion in enumerate(ordered if self.explain else ()):
                with suppress(FaultError):
                    async for so_far in client.explain(suggestion):
                        findings[number] = structs.replace(findings[number], explanation=so_far)
        return Review(buffer.text, findings, fixed, result.coverage or "partial")

    async def _check(self, client: Client) -> Presentation:
        result = await client.check(Intent(forced_language_tag=self.language))
        if result.unavailable_reason == "unsupportedSource" and self.language:
            raise MoorageError(f"The server cannot check {self.language}.", "Give it a --model.")
        if result.status != "complete":
            reason = result.unavailable_reason or result.status
            raise MoorageError(f"The server could not check the text ({reason}).")
        return result

    async def _fix_all(self, client: Client) -> int:
        """From the end to the start, so that it ends even if two fixes undo each other."""
        fixed, before = 0, None
        while True:
            candidates = [
                each
                for each in (await self._check(client)).suggestions
                if before is None or each.activation_range.location < before
            ]
            if not candidates:
                return fixed
            last = max(candidates, key=lambda each: each.activation_range.location)
            before = last.activation_range.location
            fixed += await client.act("apply", last) == "completed"


def _findings(text: str, suggestions: list[Suggestion]) -> list[Finding]:
    coordinates = Coordinates(text)
    line_starts = [0, *(ending.end() for ending in _LINE_ENDING.finditer(text))]
    findings = []
    for each in suggestions:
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
            )
        )
    return findings
