"""A worker going on with a turn that another machine accepted, approved, or died in."""

from functools import partial

from moorage.core import events
from moorage.core.errors import StateError
from moorage.core.records import TurnInfo
from moorage.core.store import Commit
from moorage.runtime.agent.loop import LimitError
from moorage.runtime.control import lifecycle
from moorage.runtime.control.scheduler import Engine, ending_for
from moorage.runtime.control.turn_handle import ActiveTurn
from moorage.runtime.log.recorder import Recorder
from moorage.runtime.log.recovery import halt
from moorage.runtime.log.turn_state import TurnProgress, read_progress
from moorage.runtime.policy.imported_sessions import trusted_turn
from moorage.runtime.transaction.execution import Command

DUE_STATES = ("running", "interrupted")

_MOST_INTERRUPTIONS = 20  # Such a turn may be the very thing that kills the workers.


async def take_up(engine: Engine, turn: TurnInfo) -> ActiveTurn:
    """Raises `StateError` if it is due no more. No command is ever run a second time."""
    turn = await trusted_turn(engine.store, turn, engine.dependencies.settings.mode)
    run = ActiveTurn(Recorder(engine.store, turn.session, turn.id, turn.mode))
    # During an outage the turn is better left as it is, than run until it needs what is away.
    if engine.shared and turn.state == "interrupted":
        await engine.shared.check_servers()
    await engine.transactions.ready_scope(run.recorder)
    if turn.kind == "agent":
        await engine.launch(
            run, partial(_go_on, engine, run.recorder), partial(_advance, engine, run, turn)
        )
        return run
    [first] = await engine.store.read_events(turn.session, turn.first_seq - 1, limit=1)
    assert isinstance(first.data, events.TurnStarted)
    command = Command(first.data.input, first.data.timeout or engine.limits.timeout)

    async def begin() -> None:
        await _go_on(engine, run.recorder)
        await run.recorder.record(command.intent())

    work = partial(engine.transactions.run, run.recorder, command, run.token)
    await engine.launch(run, begin, work)
    return run


async def give_up(engine: Engine, turn: TurnInfo, error: Exception) -> None:
    """Fail a turn that no worker could take up, since it would hold up all that come after it."""
    async with engine.session_lock(turn.session):
        now = await engine.store.turn(turn.id)
        if now is None or now.state not in DUE_STATES:
            return
        if engine.shared:  # What seems lost for good may be only a folder that is not mounted.
            await engine.shared.check_servers()
        if now.state == "interrupted":
            await engine.store.commit(Commit(turn.session, turn.id, [events.TurnResumed()]))
        await halt(engine.store, turn.id, ending_for(error))


async def _go_on(engine: Engine, recorder: Recorder) -> None:
    """Read where the turn stands, and close whatever a lost worker left open in it."""
    store = engine.store
    turn = await store.turn(recorder.turn)
    if turn is None or turn.state not in DUE_STATES:
        raise StateError(f"Turn {recorder.turn} is not due.")
    recorder.progress = await read_progress(store, turn)
    if turn.state == "interrupted":
        await recorder.record(events.TurnResumed())
    elif _was_cut_off(turn, recorder.progress) or await _was_speaking(engine, turn):
        await halt(store, turn.id, events.TurnInterrupted())
        await _go_on(engine, recorder)


def _was_cut_off(turn: TurnInfo, progress: TurnProgress) -> bool:
    if (execution := progress.execution) is None:
        return False
    is_settled = execution.finished and not (execution.undecided or execution.lost_answers())
    return turn.kind != "agent" or not is_settled


async def _was_speaking(engine: Engine, turn: TurnInfo) -> bool:
    """Readers must be told that the text so far will not be completed."""
    if turn.kind != "agent":
        return False
    kinds = [kind.type for kind in (events.TextDelta, events.TextCompleted, events.TurnResumed)]
    found = await engine.store.read_events(turn.session, turn.first_seq, turn=turn.id, types=kinds)
    return bool(found) and isinstance(found[-1].data, events.TextDelta)


async def _advance(engine: Engine, run: ActiveTurn, turn: TurnInfo) -> None:
    if run.recorder.progress.interruptions >= _MOST_INTERRUPTIONS:
        raise LimitError(
            f"The turn was interrupted {_MOST_INTERRUPTIONS} times.", "The workers' logs say why."
        )
    await lifecycle.advance(engine, run, engine.model(turn.model))
