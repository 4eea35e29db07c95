"""Continuing, on a worker, a turn that another machine accepted, approved or abandoned."""

from functools import partial

from moorage.core import events
from moorage.core.errors import StateError
from moorage.core.records import TurnInfo
from moorage.core.store import Commit
from moorage.runtime.agent.loop import LimitError
from moorage.runtime.cluster.assembly import ClusterRuntime
from moorage.runtime.control.scheduler import Opening, ending_for
from moorage.runtime.control.turn_handle import ActiveTurn
from moorage.runtime.log.recorder import Recorder
from moorage.runtime.log.recovery import halt
from moorage.runtime.log.turn_state import TurnProgress, read_progress
from moorage.runtime.transaction.execution import Command

DUE_STATES = ("running", "interrupted")

_MOST_INTERRUPTIONS = 20  # Such a turn may be the very thing that kills the workers.


async def take_up(runtime: ClusterRuntime, turn: TurnInfo) -> ActiveTurn:
    """Raises `StateError` if the turn is no longer queued. No cut-off command is rerun."""
    run = await runtime.lifecycle.reactivate(turn)
    # During an outage, leave the turn interrupted. It would only be interrupted again.
    if turn.state == "interrupted":
        await runtime.shared.check_servers()
    await runtime.transactions.ready_scope(run.recorder)
    if turn.kind == "agent":
        await runtime.scheduler.launch(
            run,
            Opening(partial(_go_on, runtime, run.recorder)),
            partial(_advance, runtime, run, turn),
        )
        return run
    [first] = await runtime.store.read_events(turn.session, turn.first_seq - 1, limit=1)
    assert isinstance(first.data, events.TurnStarted)
    command = Command(
        first.data.input, first.data.timeout or runtime.deployment.settings.limits.timeout
    )

    async def begin() -> None:
        await _go_on(runtime, run.recorder)
        await run.recorder.record(command.intent())

    work = partial(runtime.transactions.run, run.recorder, command, run.token)
    await runtime.scheduler.launch(run, Opening(begin), work)
    return run


async def give_up(runtime: ClusterRuntime, turn: TurnInfo, error: Exception) -> None:
    """Fail a turn that no worker could take up, since it would hold up all that come after it."""
    async with runtime.scheduler.session_lock(turn.session):
        now = await runtime.store.turn(turn.id)
        if now is None or now.state not in DUE_STATES:
            return
        # Do not fail the turn if the real cause is an outage, such as an unmounted folder.
        await runtime.shared.check_servers()
        if now.state == "interrupted":
            await runtime.store.commit(Commit(turn.session, turn.id, [events.TurnResumed()]))
        await halt(runtime.store, turn.id, ending_for(error))


async def _go_on(runtime: ClusterRuntime, recorder: Recorder) -> None:
    """Read where the turn stands, and close whatever a lost worker left open in it."""
    store = runtime.store
    turn = await store.turn(recorder.turn)
    if turn is None or turn.state not in DUE_STATES:
        raise StateError(f"Turn {recorder.turn} is not due.")
    recorder.progress = await read_progress(store, turn)
    if turn.state == "interrupted":
        await recorder.record(events.TurnResumed())
    elif _was_cut_off(turn, recorder.progress) or await _was_speaking(runtime, turn):
        await halt(store, turn.id, events.TurnInterrupted())
        await _go_on(runtime, recorder)


def _was_cut_off(turn: TurnInfo, progress: TurnProgress) -> bool:
    if (execution := progress.execution) is None:
        return False
    is_settled = execution.finished and not (execution.undecided or execution.lost_answers())
    return turn.kind != "agent" or not is_settled


async def _was_speaking(runtime: ClusterRuntime, turn: TurnInfo) -> bool:
    """Readers must be told that the text so far will not be completed."""
    if turn.kind != "agent":
        return False
    kinds = [kind.type for kind in (events.TextDelta, events.TextCompleted, events.TurnResumed)]
    found = await runtime.store.read_events(turn.session, turn.first_seq, turn=turn.id, types=kinds)
    return bool(found) and isinstance(found[-1].data, events.TextDelta)


async def _advance(runtime: ClusterRuntime, run: ActiveTurn, turn: TurnInfo) -> None:
    if run.recorder.progress.interruptions >= _MOST_INTERRUPTIONS:
        raise LimitError(
            f"The turn was interrupted {_MOST_INTERRUPTIONS} times.", "The workers' logs say why."
        )
    await runtime.lifecycle.advance(run, runtime.models.get(turn.model))
