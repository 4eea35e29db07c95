"""Where a turn stands, worked out from its events alone, so that any process can go on with it."""

from dataclasses import dataclass, field

from moorage.core import events
from moorage.core.effects import Change
from moorage.core.events import PAYLOAD_TYPES
from moorage.core.model import ToolCall, Usage
from moorage.core.records import TurnInfo
from moorage.core.results import BashResult
from moorage.core.store import WorkspaceStore

_TYPES = frozenset(PAYLOAD_TYPES) - {
    events.TextDelta.type,
    events.OutputDelta.type,
    events.OutputTail.type,
}


@dataclass
class Execution:
    started: events.CommandStarted
    finished: events.CommandFinished | None = None
    effects: events.EffectsReported | None = None
    denied: list[Change] = field(default_factory=list)
    """The rest of its changes, if only a part was approved."""
    decision: events.ApprovalDecided | None = None
    """About its changes."""
    undecided: dict[str, events.ApprovalRequested] = field(default_factory=dict)
    decided_after: list[tuple[events.ApprovalRequested, events.ApprovalDecided]] = field(
        default_factory=list
    )
    """Its other requests that were decided too late for the command to hear."""
    writes: dict[str, events.ConnectorSent] = field(default_factory=dict)
    answers: dict[str, events.ConnectorAnswered] = field(default_factory=dict)

    def lost_answers(self) -> list[events.ConnectorAnswered]:
        """The ends of the writes that were under way when it was stopped."""
        reason = "It was stopped before the reply came."
        unanswered = [name for name in self.writes if name not in self.answers]
        return [events.ConnectorAnswered(name, "unknown", reply=reason) for name in unanswered]

    def decide(self, decision: events.ApprovalDecided) -> None:
        request = self.undecided.pop(decision.id, None)
        if request is None or request.kind == "files":
            self.decision = decision
        elif self.finished:
            self.decided_after.append((request, decision))

    def report(self, effects: events.EffectsReported) -> None:
        if self.effects and self.effects.outcome == "discarded":
            self.denied = self.effects.changes
        self.effects = effects

    def result(self) -> BashResult:
        finished, effects = self.finished, self.effects
        assert finished is not None
        return BashResult(
            id=finished.execution,
            exit_code=finished.exit_code,
            stdout=finished.stdout,
            stderr=finished.stderr,
            status=finished.status,
            outcome=effects.outcome if effects else finished.outcome,
            changes=effects.changes if effects else [],
            conflicts=effects.conflicts if effects else (),
            notes=(*finished.notes, *(effects.notes if effects else ())),
            seconds=finished.seconds,
            stdout_spill=finished.stdout_spill,
            stderr_spill=finished.stderr_spill,
            approvals=tuple(self.undecided),
            sandbox=finished.sandbox,
            kept=bool(effects and effects.kept),
        )


@dataclass
class TurnProgress:
    """A turn's commands run one at a time, so only the newest execution can be unfinished."""

    execution: Execution | None = None
    unanswered: list[ToolCall] = field(default_factory=list)
    needs_decision: bool = True
    queued_messages: int = 0
    decisions: int = 0
    refusals_in_a_row: int = 0
    interruptions: int = 0
    usage: Usage = field(default_factory=Usage)
    read_through: int = 0
    """The `seq` up to which the log has been read."""

    @property
    def approval(self) -> events.ApprovalRequested | None:
        """The newest request that has no decision."""
        return next(reversed(self.execution.undecided.values()), None) if self.execution else None

    def add(self, data: object) -> None:
        match data:
            case events.CommandStarted():
                self.execution = Execution(data)
            case events.CommandFinished() if self.execution:
                self.execution.finished = data
            case events.EffectsReported() if self.execution:
                self.execution.report(data)
            case events.ApprovalRequested() if self.execution:
                self.execution.undecided[data.id] = data
            case events.ApprovalDecided() if self.execution:
                self.execution.decide(data)
            case events.ConnectorSent() if self.execution:
                self.execution.writes[data.id] = data
            case events.ConnectorAnswered() if self.execution:
                self.execution.answers[data.id] = data
            case events.TextCompleted():
                self.unanswered = list(data.calls)
                self.needs_decision = bool(data.calls)
                self.decisions += 1
            case events.CallAnswered():
                self.unanswered = [call for call in self.unanswered if call.id != data.call]
                self.refusals_in_a_row = 0 if self.execution else self.refusals_in_a_row + 1
                self.execution = None
            case events.ErrorReported(code=events.INVALID_REPLY):
                self.refusals_in_a_row += 1
            case events.MessageQueued():
                self.queued_messages += 1
            case events.MessageDelivered():
                self.queued_messages -= data.count
                self.needs_decision = True
            case events.UsageReported():
                self.usage = data.total
            case events.TurnInterrupted():
                self.interruptions += 1


async def read_progress(store: WorkspaceStore, turn: TurnInfo) -> TurnProgress:
    progress = TurnProgress()
    for event in await store.read_events(
        turn.session, turn.first_seq - 1, turn=turn.id, types=_TYPES
    ):
        progress.add(event.data)
        progress.read_through = event.seq
    return progress
