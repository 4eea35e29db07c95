"""Leaving a turn's record whole when the turn cannot finish by itself."""

from moorage.core import events
from moorage.core.events import EventData
from moorage.core.records import OPEN_STATES
from moorage.core.results import Status
from moorage.core.store import Commit, WorkspaceStore
from moorage.runtime.log import tool_results
from moorage.runtime.log.turn_state import read_progress

Halt = events.TurnInterrupted | events.TurnFailed | events.TurnCancelled


async def halt(store: WorkspaceStore, turn_id: str, ending: Halt) -> None:
    """Give each command its end, each approval its decision and each call its one result.

    An interrupted agent turn keeps its open calls, since it may be resumed. Needs the lease.
    """
    turn = await store.turn(turn_id)
    if turn is None or turn.state not in OPEN_STATES:
        return
    if turn.state == "waiting" and not isinstance(ending, events.TurnCancelled):
        return
    if isinstance(ending, events.TurnInterrupted) and turn.kind == "exec":
        ending = events.TurnFailed("interrupted", "Moorage stopped while the command was running.")
    progress = await read_progress(store, turn)
    payloads: list[EventData] = []

    def add(payload: EventData) -> None:
        payloads.append(payload)
        progress.add(payload)

    if execution := progress.execution:
        name = execution.started.execution
        for answer in execution.lost_answers():
            add(answer)
        if execution.finished is None:
            is_cancelled = isinstance(ending, events.TurnCancelled)
            status: Status = "cancelled" if is_cancelled else "interrupted"
            add(events.CommandFinished(name, status, None, "discarded"))
        while request := progress.approval:
            add(events.ApprovalDecided(request.id, False, "The turn was stopped first."))
            if request.kind == "files" and execution.effects:
                add(events.EffectsReported(name, "discarded", execution.effects.changes, kept=True))
        if execution.started.call:
            add(tool_results.answer(execution, turn.mode))
    if not isinstance(ending, events.TurnInterrupted):
        for call in progress.unanswered:
            add(tool_results.refusal(call.id, "The turn ended first."))
    await store.commit(Commit(turn.session, turn.id, [*payloads, ending]))
