"""A finding at its place in a source, in the forms that the wire needs."""

import unicodedata
import zlib
from functools import cached_property

from moorage.protocols.refine.coordinates import Coordinates
from moorage.protocols.refine.presentation import (
    ActionKind,
    Attribution,
    DiffRun,
    Direction,
    Suggestion,
)
from moorage.protocols.refine.values import Edit, Source
from moorage.writing.blocks import Block
from moorage.writing.checker import Finding
from moorage.writing.details import Details
from moorage.writing.document import Document

_CONTEXT = 24


class OpenSource:
    def __init__(self, number: int, source: Source, document: Document) -> None:
        self.number = number
        self.id = source.source_id
        self.document = document
        self.coordinates = Coordinates(source.text)


class Offer:
    def __init__(self, source: OpenSource, origin: int, block: Block, finding: Finding) -> None:
        self.source = source
        self.origin = origin  # Where the block starts.
        self.block = block
        self.finding = finding
        self.start, self.end = finding.start, finding.end

    @cached_property
    def id(self) -> str:
        """The same in every check of one revision, so that an action outlives a recheck."""
        content = zlib.crc32(repr(self.finding.edits).encode())
        place = f"{self.source.number}.{self.origin + self.start}.{content:x}"
        return Details.of(self.finding).added_to(place)

    @property
    def dismissal(self) -> tuple[str, ...]:
        """What stays the same while the user edits elsewhere."""
        context = self.block.source[max(self.start - _CONTEXT, 0) : self.end + _CONTEXT]
        old = self.block.source[self.start : self.end]
        return (self.source.id, context, old, *(edit.text for edit in self.finding.edits))

    @property
    def direction(self) -> Direction:
        classes = map(unicodedata.bidirectional, self.block.prose)
        return "ltr" if next((c for c in classes if c in ("L", "R", "AL")), "L") == "L" else "rtl"

    def edits(self) -> tuple[Edit, ...]:
        place, origin = self.source.coordinates.range, self.origin
        return tuple(
            Edit(
                place(origin + e.start, origin + e.end), self.block.source[e.start : e.end], e.text
            )
            for e in reversed(self.finding.edits)
        )

    def diff(self) -> tuple[DiffRun, ...]:
        text, at, runs = self.block.source, self.start, []
        for edit in self.finding.edits:
            runs += [
                DiffRun("unchanged", text[at : edit.start]),
                DiffRun("delete", text[edit.start : edit.end]),
                DiffRun("insert", edit.text),
            ]
            at = edit.end
        return tuple(run for run in [*runs, DiffRun("unchanged", text[at : self.end])] if run.text)

    def suggestion(self, actions: tuple[ActionKind, ...]) -> Suggestion:
        place, origin, finding = self.source.coordinates.range, self.origin, self.finding
        whole = place(origin + self.start, origin + self.end)
        parts = tuple(
            place(origin + e.start, origin + e.end) for e in finding.edits if e.end > e.start
        )
        return Suggestion(
            self.id,
            self.source.id,
            finding.correction.kind,
            Attribution(finding.correction.language, self.direction, finding.engine.name),
            whole,
            parts if len(parts) == len(finding.edits) else (whole,),
            self.diff(),
            actions,
        )
