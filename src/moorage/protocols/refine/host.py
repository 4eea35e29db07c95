"""What an editor provides, and the Apply transaction (section 13) that is run against it."""

from typing import Literal, Protocol

from msgspec import Struct

from moorage.protocols.refine.coordinates import edited
from moorage.protocols.refine.errors import RefineError
from moorage.protocols.refine.presentation import Presentation
from moorage.protocols.refine.values import (
    ApplyOutcome,
    ApplyRequest,
    Edit,
    Inability,
    Mismatch,
    Snapshot,
    Source,
    Syntax,
    new_id,
)


class Change(Struct, frozen=True):
    """Edits that were checked against `revision`, last first, and the `text` that they give."""

    revision: str
    source_id: str
    edits: tuple[Edit, ...]
    text: str


class ApplyRefusedError(RefineError):
    """Raised by `Host.apply` when it has changed nothing."""

    code = "refine_apply_refused"

    def __init__(self, reason: Literal[Mismatch, Inability, "unavailable"]) -> None:
        super().__init__(f"The editor did not apply the suggestion ({reason}).")
        self.reason = reason


class Host(Protocol):
    def snapshot(self) -> Snapshot:
        """The document now. Every change needs a revision that was never used before."""

    async def apply(self, change: Change) -> None:
        """Make the whole change as one undo step, or raise `ApplyRefusedError`.

        If it awaits before it writes, it must compare `change.revision` again. Any other
        exception is reported as an indeterminate outcome, and the change is never tried again.
        """

    def present(self, presentation: Presentation | None) -> None:
        """Show this in place of what was shown. `None` clears it."""


class TextBuffer:
    """A host that is one text in memory."""

    def __init__(self, text: str, syntax: Syntax = "plainText") -> None:
        self.presentation: Presentation | None = None
        self._syntax = syntax
        self.text = text

    @property
    def text(self) -> str:
        return self._snapshot.sources[0].text

    @text.setter
    def text(self, text: str) -> None:
        self._snapshot = Snapshot(new_id(), (Source("document", text, self._syntax),))

    def snapshot(self) -> Snapshot:
        return self._snapshot

    async def apply(self, change: Change) -> None:
        self.text = change.text

    def present(self, presentation: Presentation | None) -> None:
        self.presentation = presentation


async def transact(host: Host, request: ApplyRequest) -> ApplyOutcome:
    before = host.snapshot()
    if before.revision != request.expected_revision:
        return ApplyOutcome("rejected", "staleRevision", before)
    source = before.source(request.source_id)
    if source is None or (text := edited(source.text, request.edits)) is None:
        return ApplyOutcome("rejected", "textMismatch", before)
    try:
        await host.apply(Change(before.revision, request.source_id, request.edits, text))
    except ApplyRefusedError as refusal:
        if refusal.reason == "unavailable":
            return ApplyOutcome("unavailable", None, host.snapshot())
        if refusal.reason in ("readOnly", "nonAtomic"):
            return ApplyOutcome("unsupported", refusal.reason, host.snapshot())
        return ApplyOutcome("rejected", refusal.reason, host.snapshot())
    except Exception:
        return ApplyOutcome("indeterminate", None, host.snapshot())
    after = host.snapshot()
    result = after.source(request.source_id)
    is_proven = after.revision != before.revision and result is not None and result.text == text
    return ApplyOutcome("applied" if is_proven else "indeterminate", None, after)
