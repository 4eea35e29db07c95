"""Each way in which a person changes a workspace, as data, so that a cluster can forward it."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Generic, TypeVar

from msgspec import Struct

from moorage.core import events
from moorage.core.effects import Change
from moorage.core.model import Image
from moorage.core.records import TurnInfo, new_id
from moorage.core.results import BashResult, Mode, Revision
from moorage.core.settings import Rule
from moorage.core.store import WorkspaceStore
from moorage.core.text_merge import Keep
from moorage.runtime.branches.registry import Branches
from moorage.runtime.control.lifecycle import Lifecycle
from moorage.runtime.control.scheduler import Scheduler
from moorage.runtime.control.turn_handle import TurnSegment
from moorage.runtime.control.upload import Content, store_upload
from moorage.runtime.history.selection import Selection
from moorage.runtime.transaction.execution import Command
from moorage.runtime.transaction.jobs import JobInfo, Jobs

if TYPE_CHECKING:
    from moorage.runtime.control.branching import Branching
    from moorage.runtime.control.revisions import Revisions

R = TypeVar("R")


class Control(Struct, frozen=True):
    """What requests are carried out with. The last two are loaded only when they are needed."""

    store: WorkspaceStore
    scheduler: Scheduler
    lifecycle: Lifecycle
    jobs: Jobs
    branches: Branches
    revisions: "Callable[[], Revisions]"
    branching: "Callable[[], Branching]"


class Request(Struct, Generic[R], frozen=True):
    """Nodes of two releases exchange these, so tags and members may be added but never changed.

    An older node skips a member that it does not know, so one that must be obeyed needs a new tag.
    """

    @abstractmethod
    async def carry_out(self, control: Control) -> R: ...


class StartSession(Request[None], frozen=True, tag="StartSession"):
    session: str
    started: events.SessionStarted

    async def carry_out(self, control: Control) -> None:
        await control.lifecycle.append(self.session, self.started)


class StartOnBranch(Request[None], frozen=True, tag="StartOnBranch"):
    session: str
    started: events.SessionStarted

    async def carry_out(self, control: Control) -> None:
        await control.lifecycle.append(self.session, self.started)


class Configure(Request[None], frozen=True, tag="Configure"):
    session: str
    update: events.SessionUpdated

    async def carry_out(self, control: Control) -> None:
        await control.lifecycle.append(self.session, self.update)


class SetScope(Request[None], frozen=True, tag="SetScope"):
    session: str
    update: events.ScopeSet

    async def carry_out(self, control: Control) -> None:
        await control.lifecycle.append(self.session, self.update)


class Compact(Request[None], frozen=True, tag="Compact"):
    session: str
    spent: events.UsageReported
    compaction: events.CompactionApplied | None

    async def carry_out(self, control: Control) -> None:
        await control.lifecycle.append(self.session, self.spent, *filter(None, [self.compaction]))


class StartAgent(Request[TurnSegment], frozen=True, tag="StartAgent"):
    session: str
    turn: str
    mode: Mode
    model: str | None
    task: str
    images: tuple[Image, ...] = ()

    async def carry_out(self, control: Control) -> TurnSegment:
        return await control.lifecycle.start_agent(
            self.session, self.turn, self.mode, self.model, self.task, self.images
        )


class StartCommand(Request[TurnSegment], frozen=True, tag="StartCommand"):
    session: str
    turn: str
    mode: Mode
    command: Command

    async def carry_out(self, control: Control) -> TurnSegment:
        return await control.lifecycle.start_exec(self.session, self.turn, self.mode, self.command)


class Decide(Request[TurnSegment], frozen=True, tag="Decide"):
    """`rules` are to be saved first."""

    turn: TurnInfo
    decision: events.ApprovalDecided
    rules: list[Rule]

    async def carry_out(self, control: Control) -> TurnSegment:
        return await control.lifecycle.decide(self.turn, self.decision, self.rules, Selection())


class ApproveSelected(Request[TurnSegment], frozen=True, tag="ApproveSelected"):
    turn: TurnInfo
    decision: events.ApprovalDecided
    selection: Selection

    async def carry_out(self, control: Control) -> TurnSegment:
        return await control.lifecycle.decide(self.turn, self.decision, [], self.selection)


class Resume(Request[TurnSegment], frozen=True, tag="Resume"):
    turn: TurnInfo

    async def carry_out(self, control: Control) -> TurnSegment:
        return await control.lifecycle.resume(self.turn)


class Steer(Request[str | None], frozen=True, tag="Steer"):
    session: str
    message: str
    images: tuple[Image, ...] = ()

    async def carry_out(self, control: Control) -> str | None:
        return await control.lifecycle.queue_message(self.session, self.message, self.images)


class Cancel(Request[None], frozen=True, tag="Cancel"):
    session: str
    turn: str

    async def carry_out(self, control: Control) -> None:
        await control.lifecycle.cancel(self.session, self.turn)


class Undo(Request[events.EffectsUndone], frozen=True, tag="Undo"):
    session: str | None

    async def carry_out(self, control: Control) -> events.EffectsUndone:
        return await (await control.revisions().within(self.session)).undo(
            self.session, None, Selection()
        )


class UndoSelected(Request[events.EffectsUndone], frozen=True, tag="UndoSelected"):
    session: str | None
    branch: str | None
    turn: str | None
    selection: Selection
    dry_run: bool

    async def carry_out(self, control: Control) -> events.EffectsUndone:
        revisions = await control.revisions().within(self.session, self.branch, self.turn)
        return await revisions.undo(self.session, self.turn, self.selection, self.dry_run)


class Redo(Request[events.EffectsRedone], frozen=True, tag="Redo"):
    session: str | None

    async def carry_out(self, control: Control) -> events.EffectsRedone:
        return await (await control.revisions().within(self.session)).redo(self.session, None, None)


class RedoSelected(Request[events.EffectsRedone], frozen=True, tag="RedoSelected"):
    session: str | None
    branch: str | None
    turn: str | None
    keep: Keep | None

    async def carry_out(self, control: Control) -> events.EffectsRedone:
        revisions = await control.revisions().within(self.session, self.branch, self.turn)
        return await revisions.redo(self.session, self.turn, self.keep)


class Restore(Request[Revision], frozen=True, tag="Restore"):
    session: str | None
    branch: str | None
    turn: str
    keep: Keep | None
    dry_run: bool

    async def carry_out(self, control: Control) -> Revision:
        revisions = await control.revisions().within(self.session, self.branch, self.turn)
        return await revisions.restore(self.session, self.turn, self.keep, self.dry_run)


class Apply(Request[Revision], frozen=True, tag="Apply"):
    id: str
    selection: Selection
    dry_run: bool

    async def carry_out(self, control: Control) -> Revision:
        return await control.revisions().apply(self.id, self.selection, self.dry_run)


class Merge(Request[BashResult], frozen=True, tag="Merge"):
    branch: str
    selection: Selection
    mode: Mode
    dry_run: bool

    async def carry_out(self, control: Control) -> BashResult:
        return await control.branching().merge(self.branch, self.selection, self.mode, self.dry_run)


class DropBranch(Request[None], frozen=True, tag="DropBranch"):
    branch: str

    async def carry_out(self, control: Control) -> None:
        await control.branching().drop(self.branch)


class RecoverBranch(Request[None], frozen=True, tag="RecoverBranch"):
    branch: str

    async def carry_out(self, control: Control) -> None:
        await control.branching().recover(self.branch)


class Upload(Request[list[Change]], frozen=True, tag="Upload"):
    session: str
    path: bytes
    content: Content
    replace: bool
    turn: str | None = None

    async def carry_out(self, control: Control) -> list[Change]:
        store = await control.branches.store_for(self.session)
        turn = self.turn or new_id("t")
        work = partial(
            store_upload, store, self.session, turn, self.path, self.content, self.replace
        )
        return await control.scheduler.write(work, changes_files=True)


class ListJobs(Request[list[JobInfo]], frozen=True, tag="ListJobs"):
    session: str

    async def carry_out(self, control: Control) -> list[JobInfo]:
        return [job.info() for job in control.jobs.of(self.session)]


class StopJob(Request[BashResult], frozen=True, tag="StopJob"):
    session: str
    number: int

    async def carry_out(self, control: Control) -> BashResult:
        return await control.jobs.stop(control.jobs.find(self.session, self.number))
