"""The ways in which a turn starts, goes on again, or is cancelled."""

from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from moorage.core import events
from moorage.core.errors import NotFoundError, StateError
from moorage.core.model import ModelAdapter
from moorage.core.records import OPEN_STATES, TurnInfo
from moorage.core.results import Mode
from moorage.runtime.agent.loop import Agent
from moorage.runtime.control.scheduler import Engine
from moorage.runtime.control.turn_handle import ActiveTurn, TurnSegment
from moorage.runtime.log.recorder import Recorder
from moorage.runtime.log.recovery import halt
from moorage.runtime.log.turn_state import read_progress
from moorage.runtime.policy.imported_sessions import trusted_turn
from moorage.runtime.transaction.execution import Command


async def start_exec(
    engine: Engine, session: str, mode: Mode, command: Command, turn_id: str
) -> TurnSegment:
    run = ActiveTurn(Recorder(engine.store, session, turn_id, mode))
    intent = command.intent()
    started = events.TurnStarted("exec", intent.command, mode, timeout=command.timeout)

    async def begin() -> None:
        await run.recorder.record(started, *([] if engine.leaves_turns_to_workers else [intent]))

    work = partial(engine.transactions.run, run.recorder, command, run.token)
    return await _set_going(engine, run, begin, work)


async def start_agent(
    engine: Engine,
    session: str,
    mode: Mode,
    model_name: str | None,
    task: str,
    turn_id: str,
) -> TurnSegment:
    model = engine.model(model_name)
    run = ActiveTurn(Recorder(engine.store, session, turn_id, mode))

    async def begin() -> None:
        if earlier := await open_agent_turn(engine, session):
            await _give_way(engine, earlier)
        await run.recorder.record(events.TurnStarted("agent", task, mode, model.name))

    return await _set_going(engine, run, begin, partial(advance, engine, run, model))


async def decide(engine: Engine, turn: TurnInfo, decision: events.ApprovalDecided) -> TurnSegment:
    turn = await trusted_turn(engine.store, turn, engine.dependencies.settings.mode)
    broker, running = engine.transactions.broker, engine.runs.get(turn.id)
    if running and (decision.id in broker.arriving or _is_undecided(running, decision.id)):
        if await broker.answer(decision):
            return running.segment
        await running.done.wait()  # Nothing listens, so it is decided once the turn waits.
    # A model that cannot be opened is reported now, while the approval is still pending.
    model = engine.model(turn.model) if turn.kind == "agent" else None
    run = ActiveTurn(Recorder(engine.store, turn.session, turn.id, turn.mode))

    async def begin() -> None:
        run.recorder.progress = await read_progress(engine.store, turn)
        if not _is_undecided(run, decision.id):
            raise NotFoundError(f"The approval {decision.id} has already been decided.")
        await engine.transactions.decide(run.recorder, decision)

    return await _set_going(engine, run, begin, partial(advance, engine, run, model))


async def resume(engine: Engine, turn: TurnInfo) -> TurnSegment:
    turn = await trusted_turn(engine.store, turn, engine.dependencies.settings.mode)
    model = engine.model(turn.model)
    run = ActiveTurn(Recorder(engine.store, turn.session, turn.id, turn.mode))

    async def begin() -> None:
        run.recorder.progress = await read_progress(engine.store, turn)
        if run.recorder.progress.approval:
            raise StateError(f"Turn {turn.id} is waiting for approval.", "Approve or deny it.")
        await run.recorder.record(events.TurnResumed())

    return await _set_going(engine, run, begin, partial(advance, engine, run, model))


async def cancel(engine: Engine, session: str, turn: str) -> None:
    """Cancel a turn in any state. One that has already ended is left as it is."""

    async def cancel_resting() -> ActiveTurn | None:
        async with engine.session_lock(session):
            if turn not in engine.runs:
                await halt(engine.store, turn, events.TurnCancelled())
            return engine.runs.get(turn)

    # A run may come to rest as waiting before it notices the token, so look again after each.
    while run := engine.runs.get(turn) or await engine.write(cancel_resting):
        run.token.cancel("cancelled")
        await run.done.wait()


async def queue_message(engine: Engine, session: str, text: str) -> str | None:
    """Add a message to the session's running or waiting turn and return that turn's ID, if any."""

    async def queue() -> str | None:
        async with engine.session_lock(session):
            turn = await open_agent_turn(engine, session)
            if turn is None or turn.state == "interrupted":
                return None
            run = engine.runs.get(turn.id)
            recorder = run.recorder if run else Recorder(engine.store, session, turn.id, turn.mode)
            await recorder.record(events.MessageQueued(text))
            return turn.id

    return await engine.write(queue)


async def open_agent_turn(engine: Engine, session: str) -> TurnInfo | None:
    turns = await engine.store.turns(session, states=OPEN_STATES)
    return next((turn for turn in turns if turn.kind == "agent"), None)


async def _set_going(
    engine: Engine,
    run: ActiveTurn,
    begin: Callable[[], Awaitable[None]],
    work: Callable[[], Awaitable[None]],
) -> TurnSegment:
    async def accept() -> None:
        async with engine.session_lock(run.recorder.session):
            await begin()

    if engine.leaves_turns_to_workers:
        await engine.write(accept)
        return replace(run.segment, run=None)
    await engine.launch(run, begin, work)
    return run.segment


def _is_undecided(run: ActiveTurn, approval: str) -> bool:
    execution = run.recorder.progress.execution
    return execution is not None and approval in execution.undecided


async def _give_way(engine: Engine, earlier: TurnInfo) -> None:
    if earlier.state == "waiting":
        raise StateError(
            "This session's last turn is waiting for approval.",
            "Approve or deny it first, or start a new session.",
        )
    if engine.is_running(earlier):
        raise StateError("A turn is already running in this session.", "Wait for it, or cancel it.")
    await halt(engine.store, earlier.id, events.TurnCancelled())


async def advance(engine: Engine, run: ActiveTurn, model: ModelAdapter | None) -> None:
    if model is None:
        return
    session = run.recorder.session
    await Agent(
        recorder=run.recorder,
        conversation=await engine.conversation(session),
        model=model,
        transactions=engine.transactions,
        limits=engine.limits,
        token=run.token,
        session_lock=engine.session_lock(session),
        briefing=engine.connectors.briefing(session),
    ).advance()
