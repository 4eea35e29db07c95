"""Each way in which a person changes a workspace, as data.

Only the holder of the lease may write. In a cluster that may be a worker on another machine, so an
order is carried out here if the lease can be had, and is otherwise sent there (`dispatch.py`).
"""

from abc import abstractmethod
from functools import partial
from typing import Generic, TypeVar

from msgspec import Struct

from moorage.core import events
from moorage.core.effects import Change
from moorage.core.records import TurnInfo
from moorage.core.results import BashResult, Mode
from moorage.core.settings import Rule
from moorage.core.store import Commit
from moorage.runtime.control import lifecycle, undo
from moorage.runtime.control.scheduler import Engine
from moorage.runtime.control.turn_handle import TurnSegment
from moorage.runtime.control.upload import Content, store_upload
from moorage.runtime.transaction.execution import Command
from moorage.runtime.transaction.jobs import JobInfo

R = TypeVar("R")


class Request(Struct, Generic[R], frozen=True, tag=True):
    """Nodes of two releases exchange these, so a member may be added but never changed."""

    @abstractmethod
    async def carry_out(self, engine: Engine) -> R: ...


async def _append(engine: Engine, session: str, payload: events.EventData) -> None:
    await engine.write(partial(engine.store.commit, Commit(session, None, [payload])))


class StartSession(Request[None], frozen=True):
    session: str
    started: events.SessionStarted

    async def carry_out(self, engine: Engine) -> None:
        await _append(engine, self.session, self.started)


class Configure(Request[None], frozen=True):
    session: str
    update: events.SessionUpdated

    async def carry_out(self, engine: Engine) -> None:
        await _append(engine, self.session, self.update)


class SetScope(Request[None], frozen=True):
    session: str
    update: events.ScopeSet

    async def carry_out(self, engine: Engine) -> None:
        await _append(engine, self.session, self.update)


class StartAgent(Request[TurnSegment], frozen=True):
    session: str
    turn: str
    mode: Mode
    model: str | None
    task: str

    async def carry_out(self, engine: Engine) -> TurnSegment:
        return await lifecycle.start_agent(
            engine, self.session, self.mode, self.model, self.task, self.turn
        )


class StartCommand(Request[TurnSegment], frozen=True):
    session: str
    turn: str
    mode: Mode
    command: Command

    async def carry_out(self, engine: Engine) -> TurnSegment:
        return await lifecycle.start_exec(engine, self.session, self.mode, self.command, self.turn)


class Decide(Request[TurnSegment], frozen=True):
    """`rules` are to be saved first."""

    turn: TurnInfo
    decision: events.ApprovalDecided
    rules: list[Rule]

    async def carry_out(self, engine: Engine) -> TurnSegment:
        if self.rules:
            engine.refresh_rules()
            engine.transactions.rules.add(self.rules)
        return await lifecycle.decide(engine, self.turn, self.decision)


class Resume(Request[TurnSegment], frozen=True):
    turn: TurnInfo

    async def carry_out(self, engine: Engine) -> TurnSegment:
        return await lifecycle.resume(engine, self.turn)


class Steer(Request[str | None], frozen=True):
    session: str
    message: str

    async def carry_out(self, engine: Engine) -> str | None:
        return await lifecycle.queue_message(engine, self.session, self.message)


class Cancel(Request[None], frozen=True):
    session: str
    turn: str

    async def carry_out(self, engine: Engine) -> None:
        await lifecycle.cancel(engine, self.session, self.turn)


class Undo(Request[events.EffectsUndone], frozen=True):
    session: str | None

    async def carry_out(self, engine: Engine) -> events.EffectsUndone:
        reversal = await undo.reverse_last(engine, self.session, "undo")
        assert isinstance(reversal, events.EffectsUndone)
        return reversal


class Redo(Request[events.EffectsRedone], frozen=True):
    session: str | None

    async def carry_out(self, engine: Engine) -> events.EffectsRedone:
        reversal = await undo.reverse_last(engine, self.session, "redo")
        assert isinstance(reversal, events.EffectsRedone)
        return reversal


class Upload(Request[list[Change]], frozen=True):
    session: str
    path: bytes
    content: Content
    replace: bool

    async def carry_out(self, engine: Engine) -> list[Change]:
        work = partial(store_upload, engine, self.session, self.path, self.content, self.replace)
        return await engine.write(work)


class ListJobs(Request[list[JobInfo]], frozen=True):
    session: str

    async def carry_out(self, engine: Engine) -> list[JobInfo]:
        return [job.info() for job in engine.transactions.jobs.of(self.session)]


class StopJob(Request[BashResult], frozen=True):
    session: str
    number: int

    async def carry_out(self, engine: Engine) -> BashResult:
        jobs = engine.transactions.jobs
        return await jobs.stop(jobs.find(self.session, self.number))
