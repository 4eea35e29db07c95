"""A client's run: the document, checks and actions that outlive any one connection."""

import asyncio
from dataclasses import dataclass

from moorage.core.errors import StateError
from moorage.protocols.refine import messages as m
from moorage.protocols.refine import presentation as p
from moorage.protocols.refine.actions import Action, Receipts, result_of
from moorage.protocols.refine.coordinates import Coordinates
from moorage.protocols.refine.errors import FaultError
from moorage.protocols.refine.host import Host, transact
from moorage.protocols.refine.session import Session
from moorage.protocols.refine.values import (
    ApplyOutcome,
    Attention,
    Intent,
    Snapshot,
    new_id,
    require,
)


@dataclass
class _Check:
    intent: Intent | None
    done: asyncio.Future[p.Presentation]
    command_id: str | None = None
    check_id: str | None = None


class Run:
    def __init__(self, host: Host) -> None:
        self.id = new_id()
        self._host = host
        self._session: Session | None = None
        self._snapshot = host.snapshot()
        self._attention: Attention | None = None
        self._check: _Check | None = None
        self._shown: tuple[p.Suggestion, ...] = ()
        self._actions: dict[str, Action] = {}
        self._receipts = Receipts()
        self._is_applying = False

    def attach(self, session: Session) -> None:
        """Restore in the order of section 14."""
        self._adopt(self._host.snapshot())
        self._session = session
        if not session.run_resumed:
            self._receipts = Receipts()
        for receipt in self._receipts.owed():
            session.send(receipt)
        self._open()

    def detach(self) -> None:
        self._session = None
        for action in self._actions.values():
            action.end(result_of(action.outcome) if action.outcome else "disconnected")
        self._show(None)

    def close(self, error: Exception) -> None:
        self._fail_check(error)
        self._send(m.CloseDocument())

    def changed(self) -> None:
        # During an Apply, the receipt is what carries the new snapshot.
        if not self._is_applying and self._adopt(self._host.snapshot()):
            self._send(m.ReplaceDocument(self._snapshot))

    def attend(self, attention: Attention) -> None:
        self.changed()
        self._attention = attention
        self._send(m.UpdateAttention(self._snapshot.revision, attention))

    def check(self, intent: Intent | None) -> asyncio.Future[p.Presentation]:
        self.changed()
        self._fail_check(StateError("A newer check took this one's place."))
        self._check = check = _Check(intent, asyncio.get_running_loop().create_future())
        check.command_id = self._send(m.RequestCheck(self._snapshot.revision, intent))
        return check.done

    def act(self, action_id: str, kind: p.ActionKind, suggestion: p.Suggestion) -> Action:
        self.changed()
        self._actions[action_id] = action = Action(kind, new_id())
        if self._session is None:
            action.end("disconnected")
        elif suggestion not in self._shown:
            action.end("stale")
        elif kind not in suggestion.available_actions:
            action.end("unsupportedAction")
        else:
            reference = m.SuggestionReference(suggestion.id, self._snapshot.revision)
            self._session.send(m.PerformAction(action_id, kind, reference), action.command_id)
        return action

    def forget(self, action_id: str) -> None:
        del self._actions[action_id]

    async def handle(self, envelope: m.Event) -> None:
        match event := envelope.event:
            case m.ResyncRequired("documentNotOpen"):
                self._open()
            case m.ResyncRequired(reason):
                raise FaultError(reason, fatal=True)
            case m.PresentationContentReplaced():
                self._present(event, envelope.cause_command_id)
            case m.ApplyRequested():
                await self._apply(event)
            case m.ExplanationReplaced(action_id, update) if action_id in self._actions:
                _explain(self._actions[action_id], update)
            case m.ActionCompleted() | m.ActionRejected():
                self._receipts.settle(event.action_id)
                if action := self._actions.get(event.action_id):
                    action.end(event.reason if isinstance(event, m.ActionRejected) else "completed")
            case m.Fault(code, True):
                raise FaultError(code, fatal=True)
            case m.Fault(code) if cause := envelope.cause_command_id:
                if self._check and self._check.command_id == cause:
                    self._fail_check(FaultError(code, fatal=False))
                for action in self._actions.values():
                    if action.command_id == cause:
                        action.end(
                            result_of(action.outcome) if action.outcome else "engineUnavailable"
                        )

    def _open(self) -> None:
        revision = self._snapshot.revision
        self._send(m.OpenDocument(self._snapshot))
        if self._attention:
            self._send(m.UpdateAttention(revision, self._attention))
        if check := self._check:
            check.command_id = self._send(m.RequestCheck(revision, check.intent))
            check.check_id = None

    def _adopt(self, snapshot: Snapshot) -> bool:
        if snapshot.revision == self._snapshot.revision:
            if snapshot != self._snapshot:
                raise StateError("The editor gave one revision to two texts.")
            return False
        self._snapshot, self._attention = snapshot, None
        self._fail_check(StateError("The document changed before its check ended."))
        self._show(None)
        return True

    def _present(self, event: m.PresentationContentReplaced, cause: str | None) -> None:
        self.changed()
        content, check = event.content, self._check
        if content.document_revision != self._snapshot.revision:
            return
        _check_ranges(content, self._snapshot)
        self._show(content)
        if check and cause is not None and cause == check.command_id:
            check.check_id = event.check_id
        is_over = content.status not in ("pending", "checking")
        if check and check.check_id == event.check_id and is_over:
            self._check = None
            if not check.done.done():
                check.done.set_result(content)

    async def _apply(self, event: m.ApplyRequested) -> None:
        if receipt := self._receipts.get(event.transaction_id):
            self._send(receipt)
            return
        action = self._actions.get(event.action_id)
        if action is None or action.kind != "apply" or action.outcome or action.result:
            # Nobody asked for this change, or it has been made already.
            self.changed()
            refusal = ApplyOutcome("rejected", "staleRevision", self._snapshot)
            self._send(m.CompleteApply(event.transaction_id, refusal))
            return
        self._is_applying = True
        try:
            action.outcome = await transact(self._host, event.request)
        finally:
            self._is_applying = False
        receipt = m.CompleteApply(event.transaction_id, action.outcome)
        self._receipts.add(event.action_id, receipt)
        self._adopt(action.outcome.snapshot or self._snapshot)
        action.command_id = self._send(receipt) or action.command_id

    def _show(self, presentation: p.Presentation | None) -> None:
        self._shown = presentation.suggestions if presentation else ()
        self._host.present(presentation)

    def _fail_check(self, error: Exception) -> None:
        check, self._check = self._check, None
        if check and not check.done.done():
            check.done.set_exception(error)

    def _send(self, command: m.CommandBody) -> str | None:
        return self._session.send(command) if self._session else None


def _explain(action: Action, update: p.Explanation) -> None:
    if isinstance(update, p.ExplanationStreaming | p.ExplanationCompleted):
        action.updates.put_nowait(update.text)
    match update:
        case p.ExplanationCompleted():
            action.end("completed")
        case p.ExplanationStale():
            action.end("stale")
        case p.ExplanationUnavailable(reason):
            action.end(reason)


def _check_ranges(content: p.Presentation, snapshot: Snapshot) -> None:
    if not content.suggestions:
        return
    sources = {source.source_id: Coordinates(source.text) for source in snapshot.sources}
    for suggestion in content.suggestions:
        require(suggestion.source_id in sources, "a suggestion names no source", "range")
        for each in (suggestion.activation_range, *suggestion.highlight_ranges):
            sources[suggestion.source_id].span(each)
