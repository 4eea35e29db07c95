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
from moorage.runtime import history, turns
from moorage.runtime.engine import Engine
from moorage.runtime.execution import Command
from moorage.runtime.jobs import JobInfo
from moorage.runtime.turn import Stretch
from moorage.runtime.uploads import Content, store_upload

R = TypeVar("R")


class Order(Struct, Generic[R], frozen=True, tag=True):
    """Nodes of two releases exchange these, so a member may be added but never changed."""

    @abstractmethod
    async def carry_out(self, engine: Engine) -> R: ...


async def _append(engine: Engine, session: str, payload: events.EventData) -> None:
    await engine.write(partial(engine.store.commit, Commit(session, None, [payload])))


class StartSession(Order[None], frozen=True):
    session: str
    started: events.SessionStarted

    async def carry_out(self, engine: Engine) -> None:
        await _append(engine, self.session, self.started)


class Configure(Order[None], frozen=True):
    session: str
    update: events.SessionUpdated

    async def carry_out(self, engine: Engine) -> None:
        await _append(engine, self.session, self.update)


class SetScope(Order[None], frozen=True):
    session: str
    update: events.ScopeSet

    async def carry_out(self, engine: Engine) -> None:
        await _append(engine, self.session, self.update)


class StartAgent(Order[Stretch], frozen=True):
    session: str
    turn: str
    mode: Mode
    model: str | None
    task: str

    async def carry_out(self, engine: Engine) -> Stretch:
        return await turns.start_agent(
            engine, self.session, self.mode, self.model, self.task, self.turn
        )


class StartCommand(Order[Stretch], frozen=True):
    session: str
    turn: str
    mode: Mode
    command: Command

    async def carry_out(self, engine: Engine) -> Stretch:
        return await turns.start_exec(engine, self.session, self.mode, self.command, self.turn)


class Decide(Order[Stretch], frozen=True):
    """`rules` are to be saved first."""

    turn: TurnInfo
    decision: events.ApprovalDecided
    rules: list[Rule]

    async def carry_out(self, engine: Engine) -> Stretch:
        if self.rules:
            engine.refresh_rules()
            engine.transactions.rules.add(self.rules)
        return await turns.decide(engine, self.turn, self.decision)


class Resume(Order[Stretch], frozen=True):
    turn: TurnInfo

    async def carry_out(self, engine: Engine) -> Stretch:
        return await turns.resume(engine, self.turn)


class Steer(Order[str | None], frozen=True):
    session: str
    message: str

    async def carry_out(self, engine: Engine) -> str | None:
        return await turns.queue_message(engine, self.session, self.message)


class Cancel(Order[None], frozen=True):
    session: str
    turn: str

    async def carry_out(self, engine: Engine) -> None:
        await turns.cancel(engine, self.session, self.turn)


class Undo(Order[events.EffectsUndone], frozen=True):
    session: str | None

    async def carry_out(self, engine: Engine) -> events.EffectsUndone:
        reversal = await history.reverse_last(engine, self.session, "undo")
        assert isinstance(reversal, events.EffectsUndone)
        return reversal


class Redo(Order[events.EffectsRedone], frozen=True):
    session: str | None

    async def carry_out(self, engine: Engine) -> events.EffectsRedone:
        reversal = await history.reverse_last(engine, self.session, "redo")
        assert isinstance(reversal, events.EffectsRedone)
        return reversal


class Upload(Order[list[Change]], frozen=True):
    session: str
    path: bytes
    content: Content
    replace: bool

    async def carry_out(self, engine: Engine) -> list[Change]:
        work = partial(store_upload, engine, self.session, self.path, self.content, self.replace)
        return await engine.write(work)


class ListJobs(Order[list[JobInfo]], frozen=True):
    session: str

    async def carry_out(self, engine: Engine) -> list[JobInfo]:
        return [job.info() for job in engine.transactions.jobs.of(self.session)]


class StopJob(Order[BashResult], frozen=True):
    session: str
    number: int

    async def carry_out(self, engine: Engine) -> BashResult:
        jobs = engine.transactions.jobs
        return await jobs.stop(jobs.find(self.session, self.number))
