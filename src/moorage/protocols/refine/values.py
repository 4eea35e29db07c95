"""What a host tells the server: documents, ranges, attention, and the two halves of an Apply."""

import os
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import Annotated, Literal

from msgspec import Meta, Struct

from moorage.protocols.refine.errors import ProtocolError
from moorage.protocols.refine.portable import MAX_INTEGER

MAX_SOURCE_BYTES = 1_048_576

Identifier = Annotated[str, Meta(pattern=r"\A[!-~]{1,128}\Z")]
Count = Annotated[int, Meta(ge=0, le=MAX_INTEGER)]
Syntax = Literal["plainText", "markdownDocument", "markdownDocumentHardLineBreaks", "latexDocument"]
Mismatch = Literal["staleRevision", "textMismatch"]
Inability = Literal["readOnly", "nonAtomic"]


class Value(Struct, frozen=True, rename="camel", omit_defaults=True):
    """`None` stands for an absent member. Unknown members are ignored."""


def new_id() -> str:
    return os.urandom(16).hex()


def require(is_met: object, detail: str, reason: str = "schema") -> None:
    if not is_met:
        raise ProtocolError(reason, detail)


def distinct(items: Sequence[Hashable]) -> bool:
    return len(set(items)) == len(items)


class Range(Value, frozen=True):
    """In UTF-16 code units."""

    location: Count
    length: Count

    def __post_init__(self) -> None:
        if self.location + self.length > MAX_INTEGER:
            raise ProtocolError("range-overflow", "a range ends above 2^53 - 1")

    @property
    def end(self) -> int:
        return self.location + self.length


class Source(Value, frozen=True):
    source_id: Identifier
    text: str
    source_syntax: Syntax

    def __post_init__(self) -> None:
        size = len(self.text.encode(errors="surrogatepass"))
        require(size <= MAX_SOURCE_BYTES, "a source is larger than 1 MiB", "source-byte-limit")


class Snapshot(Value, frozen=True):
    """A revision names one state for good: an undo makes a new one."""

    revision: Identifier
    sources: Annotated[tuple[Source, ...], Meta(min_length=1, max_length=2)]

    def __post_init__(self) -> None:
        names = [source.source_id for source in self.sources]
        require(distinct(names), "two sources have one ID", "duplicate-source-id")

    def source(self, source_id: str) -> Source | None:
        return next((each for each in self.sources if each.source_id == source_id), None)


class Attention(Value, frozen=True):
    source_id: Identifier
    visible_ranges: tuple[Range, ...]
    caret_offset: Count | None = None

    def __post_init__(self) -> None:
        require(all(each.length for each in self.visible_ranges), "a visible range is empty")
        in_order = all(a.end <= b.location for a, b in pairwise(self.visible_ranges))
        require(in_order, "visible ranges overlap or are out of order", "visible-range")


class Selection(Value, frozen=True):
    source_id: Identifier
    range: Range

    def __post_init__(self) -> None:
        require(self.range.length, "a selection is empty")


class Intent(Value, frozen=True):
    source_ids: Annotated[tuple[Identifier, ...], Meta(min_length=1, max_length=2)] | None = None
    selection: Selection | None = None
    forced_language_tag: Identifier | None = None

    def __post_init__(self) -> None:
        require(not (self.source_ids and self.selection), "an intent has two scopes")
        require(distinct(self.source_ids or ()), "an intent names a source twice")


class Edit(Value, frozen=True):
    range: Range
    expected_text: str
    replacement: str


class ApplyRequest(Value, frozen=True):
    expected_revision: Identifier
    source_id: Identifier
    edits: Annotated[tuple[Edit, ...], Meta(min_length=1)]

    def __post_init__(self) -> None:
        changing = all(edit.expected_text != edit.replacement for edit in self.edits)
        require(changing, "an edit changes nothing", "apply-edits")
        descending = all(
            b.location < a.location and b.end <= a.location
            for a, b in pairwise(edit.range for edit in self.edits)
        )
        require(descending, "edits overlap or do not descend", "apply-edits")


_REASONS = {"rejected": ("staleRevision", "textMismatch"), "unsupported": ("readOnly", "nonAtomic")}


class ApplyOutcome(Value, frozen=True):
    status: Literal["applied", "rejected", "unsupported", "unavailable", "indeterminate"]
    reason: Literal[Mismatch, Inability] | None = None
    snapshot: Snapshot | None = None

    def __post_init__(self) -> None:
        require(self.reason in _REASONS.get(self.status, (None,)), "an outcome has a wrong reason")
        needs_snapshot = self.status in ("applied", "rejected")
        require(self.snapshot or not needs_snapshot, "an outcome lacks its snapshot")
