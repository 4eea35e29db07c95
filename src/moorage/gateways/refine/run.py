"""A run's coordinator: its document (section 11), its checks and its actions (12 and 13)."""

import asyncio
import math
import time

from moorage.gateways.refine.actions import explain, report
from moorage.gateways.refine.check import Check
from moorage.gateways.refine.history import Revisions, Transaction, digest, remember
from moorage.gateways.refine.link import Link
from moorage.gateways.refine.offers import Offer, OpenSource
from moorage.gateways.refine.settings import Settings
from moorage.protocols.refine import messages as m
from moorage.protocols.refine.coordinates import Coordinates, edited
from moorage.protocols.refine.errors import ProtocolError
from moorage.protocols.refine.presentation import ExplanationStale
from moorage.protocols.refine.values import ApplyRequest, Attention, Intent, Range, Snapshot, new_id
from moorage.writing.checker import Checker
from moorage.writing.document import Document

# Long enough for the attention or the explicit check that a client sends after a snapshot.
_SETTLE_SECONDS = 0.01
_MAX_EXPLANATIONS = 8


class Run:
    def __init__(self, run_id: str, identity: object, checker: Checker, settings: Settings) -> None:
        self.id = run_id
        self.identity = identity
        self._checker = checker
        self._settings = settings
        self._link: Link
        self._revisions = Revisions()
        self._snapshot: Snapshot | None = None
        self._changed_at = -math.inf
        self._documents: dict[str, Document] = {}
        self._attention: Attention | None = None
        self._check: Check | None = None
        self._checking: asyncio.Task[None] | None = None
        self._shown: dict[str, Offer] = {}  # By an earlier check of this revision.
        self._explaining: dict[str, tuple[str, asyncio.Task[None]]] = {}
        self._dismissed: dict[object, None] = {}
        self._transactions: dict[str, Transaction] = {}
        self._transaction_of_action: dict[str, str] = {}

    def attach(self, link: Link) -> None:
        self._link = link

    def detach(self) -> None:
        self._stop_check()
        self._stop_explanations()
        self._documents, self._shown, self._changed_at = {}, {}, -math.inf

    def obey(self, command: m.CommandBody, cause: str) -> None:
        match command:
            case m.OpenDocument(snapshot):
                self._open(snapshot, cause)
            case m.CompleteApply():
                self._complete(command, cause)
            case m.PerformAction():
                self._perform(command, cause)
            case m.CloseDocument():
                self.detach()
                self._snapshot = self._attention = None
            case _ if self._snapshot is None:
                self._link.send(m.ResyncRequired("documentNotOpen"), cause)
            case m.ReplaceDocument(snapshot):
                self._open(snapshot, cause)
            case m.UpdateAttention():
                self._attend(command, cause)
            case m.RequestCheck(revision, intent):
                intent = intent or Intent()
                if self._is_current(revision) and self._can_serve(intent):
                    self._start_check(intent, cause, delay=0)
                else:
                    self._link.send(m.Fault("invalidDocument", False), cause)

    def _open(self, snapshot: Snapshot, cause: str) -> None:
        if problem := self._revisions.admit(snapshot):
            self._link.send(m.ResyncRequired(problem), cause)
        else:
            self._link.send(m.DocumentAccepted(snapshot.revision), cause)
            self._adopt(snapshot, cause)

    def _adopt(self, snapshot: Snapshot, cause: str) -> None:
        if not self._is_current(snapshot.revision):
            self._stop_check()
            self._stop_explanations()
            self._snapshot, self._shown = snapshot, {}
        if self._check is None:
            now, pause = time.monotonic(), self._settings.debounce_seconds
            is_burst, self._changed_at = now - self._changed_at < pause, now
            self._start_check(Intent(), cause, pause if is_burst else _SETTLE_SECONDS)

    def _attend(self, command: m.UpdateAttention, cause: str) -> None:
        if not self._is_current(command.revision):
            return  # It is only advice, and a newer snapshot has overtaken it.
        attention = command.attention
        caret = Range(attention.caret_offset or 0, 0)
        if not self._fits(attention.source_id, caret, *attention.visible_ranges):
            self._link.send(m.Fault("invalidDocument", False), cause)
            return
        self._attention = attention
        if self._check:
            self._check.attend(attention)

    def _is_current(self, revision: str) -> bool:
        return self._snapshot is not None and self._snapshot.revision == revision

    def _can_serve(self, intent: Intent) -> bool:
        if intent.selection:
            return self._fits(intent.selection.source_id, intent.selection.range)
        return all(map(self._fits, intent.source_ids or ()))

    def _fits(self, source_id: str, *ranges: Range) -> bool:
        if self._snapshot is None or (source := self._snapshot.source(source_id)) is None:
            return False
        coordinates = Coordinates(source.text)
        try:
            return all(map(coordinates.span, ranges))
        except ProtocolError:
            return False

    def _start_check(self, intent: Intent, cause: str, delay: float) -> None:
        assert self._snapshot
        self._stop_check()
        revision = self._snapshot.revision
        self._check = check = Check(self._link, cause, revision, self._dismissed, self._settings)
        check.attend(self._attention)
        self._checking = asyncio.create_task(check.run(self._checker, self._scan, intent, delay))

    def _stop_check(self) -> None:
        if self._check and self._checking:
            self._checking.cancel()
            self._shown = self._check.offers or self._shown
        self._check = self._checking = None

    def _stop_explanations(self) -> None:
        for action_id, (cause, task) in self._explaining.items():
            if task.cancel():
                self._link.send(m.ExplanationReplaced(action_id, ExplanationStale()), cause)
        self._explaining.clear()

    def _scan(self) -> list[OpenSource]:
        assert self._snapshot
        sources = []
        for number, source in enumerate(self._snapshot.sources):
            scanner = self._checker.scanner_for(source.source_syntax)
            document = Document.scan(source.text, scanner, self._documents.get(source.source_id))
            sources.append(OpenSource(number, source, document))
        self._documents = {source.id: source.document for source in sources}
        return sources

    def _perform(self, command: m.PerformAction, cause: str) -> None:
        action_id, send = command.action_id, self._link.send
        if transaction := self._transactions.get(self._transaction_of_action.get(action_id, "")):
            send(transaction.ending or transaction.request, cause)  # One action, one transaction.
            return
        offer = self._live_offer(command.suggestion)
        if offer is None and command.kind == "explain":
            send(m.ExplanationReplaced(action_id, ExplanationStale()), cause)
        elif offer is None:
            send(m.ActionRejected(action_id, "stale"), cause)
        elif command.kind == "apply":
            send(self._begin_apply(command, offer), cause)
        elif command.kind == "explain":
            self._explain(action_id, offer, cause)
        elif command.kind == "dismiss":
            remember(self._dismissed, offer.dismissal, None)
            if self._check:
                self._check.present()
            send(m.ActionCompleted(action_id), cause)
        elif self._settings.reports and report(self._settings.reports, offer):
            send(m.ActionCompleted(action_id), cause)
        else:
            send(m.ActionRejected(action_id, "reportingUnavailable"), cause)

    def _live_offer(self, reference: m.SuggestionReference) -> Offer | None:
        if self._check is None or not self._is_current(reference.document_revision):
            return None
        offer = self._check.offers.get(reference.id) or self._shown.get(reference.id)
        return offer if offer and offer.dismissal not in self._dismissed else None

    def _explain(self, action_id: str, offer: Offer, cause: str) -> None:
        self._explaining = {
            key: each for key, each in self._explaining.items() if not each[1].done()
        }
        if len(self._explaining) >= _MAX_EXPLANATIONS or action_id in self._explaining:
            self._link.send(m.ActionRejected(action_id, "engineUnavailable"), cause)
        else:
            task = asyncio.create_task(explain(self._link, cause, action_id, offer))
            self._explaining[action_id] = (cause, task)

    def _begin_apply(self, command: m.PerformAction, offer: Offer) -> m.ApplyRequested:
        edits = offer.edits()
        request = ApplyRequest(command.suggestion.document_revision, offer.source.id, edits)
        event = m.ApplyRequested(command.action_id, new_id(), request)
        expected = digest(edited(offer.source.document.text, edits))
        remember(self._transactions, event.transaction_id, Transaction(event, expected))
        remember(self._transaction_of_action, command.action_id, event.transaction_id)
        return event

    def _complete(self, receipt: m.CompleteApply, cause: str) -> None:
        if (transaction := self._transactions.get(receipt.transaction_id)) is None:
            self._link.send(m.Fault("malformedMessage", False), cause)
            return
        is_first, snapshot = transaction.ending is None, receipt.outcome.snapshot
        transaction.ending = transaction.ending or transaction.judge(receipt.outcome)
        self._link.send(transaction.ending, cause)
        # No replaceDocument follows. A snapshot that is history by now is left alone.
        if is_first and snapshot and self._snapshot and not self._revisions.admit(snapshot):
            self._changed_at = -math.inf
            self._adopt(snapshot, cause)
