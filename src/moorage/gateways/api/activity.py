"""One view of all the work in a workspace: its branches, and the sessions at work in the folder."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from moorage.core.model import Usage
from moorage.core.records import OPEN_STATES, SessionInfo, TurnInfo
from moorage.gateways.api.listings import DiffSize
from moorage.gateways.api.operations import WORKSPACE, Call, Operations
from moorage.gateways.api.review_subjects import Subject, changes_in
from moorage.runtime.branches.registry import BranchInfo
from moorage.runtime.presence import Presence
from moorage.runtime.workspace import Workspace

State = Literal["running", "waiting", "interrupted", "failed", "ready", "empty", "dropped"]

operations = Operations()


class ActivityFilter(Struct, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 50
    dropped: bool = False


class LastCommand(Struct, frozen=True):
    command: str
    exit_code: int


class Work(Struct, frozen=True):
    """A branch, or with no `branch` a session that has an open turn or a program in the folder.

    `session` is the one to look at. `check` is the branch's newest turn, if that is a command that
    was run on an agent's work.
    """

    branch: str | None
    session: str
    title: str
    state: State
    updated_at: str
    usage: Usage
    size: DiffSize | None
    check: LastCommand | None = None
    program: str | None = None


class Activity(Struct, frozen=True):
    """`branches` are the newest of `total`."""

    sessions: list[Work]
    branches: list[Work]
    total: int


@operations.add("GET", WORKSPACE + "/activity")
async def get_activity(call: Call, query: ActivityFilter) -> Activity:
    """List the branches and the sessions at work, with the state, diff size and cost of each."""
    workspace = await call.workspace()
    branches = await workspace.branches(dropped=query.dropped)
    open_turns, sessions = await workspace.turns(states=OPEN_STATES), await workspace.sessions()
    programs = {each.session: each.program for each in workspace.presences() if each.program}
    survey = _Survey(call, workspace, sessions, open_turns, programs)
    busy = {*programs, *(turn.session for turn in open_turns)}
    in_folder = [info for info in sessions if info.id in busy and not (info.branch or info.merges)]
    return Activity(
        [await survey.session(info) for info in in_folder[: query.limit]],
        [await survey.branch(info) for info in branches[: query.limit]],
        len(branches),
    )


@operations.add("GET", WORKSPACE + "/presences")
async def list_presences(call: Call) -> list[Presence]:
    """List the wrapped programs that run, and the ports that are published, on this machine."""
    return (await call.workspace()).presences()


class _Survey(Struct, frozen=True):
    call: Call
    workspace: Workspace
    sessions: list[SessionInfo]
    open_turns: list[TurnInfo]
    programs: dict[str | None, str]

    async def session(self, info: SessionInfo) -> Work:
        size = await self._size(Subject(kind="session", id=info.id))
        work = Work(None, info.id, info.title, "ready", info.updated_at, info.usage, size)
        return self._if_busy(work, [info]) or work

    async def branch(self, info: BranchInfo) -> Work:
        own = [each for each in self.sessions if each.branch == info.name]
        # A name can be used again after a drop, and the earlier sessions are no part of this one.
        own = [each for each in own if each.updated_at >= info.created_at] or own
        main = next((each for each in own if each.usage.input_tokens), own[0])
        usage = sum((each.usage for each in own), Usage())
        work = Work(info.name, main.id, main.title, "dropped", info.updated_at, usage, None)
        if info.dropped:
            return work
        size = await self._size(Subject(kind="branch", id=info.name))
        work = replace(work, state="ready" if info.changes else "empty", size=size)
        merges = [each for each in self.sessions if each.merges == info.name]
        if busy := self._if_busy(work, [*own, *merges]):
            return busy
        for last in await self.workspace.turns(own[0].id, 1):
            if last.state == "failed":
                return replace(work, state="failed")
            if last.kind == "exec" and usage.input_tokens:
                return replace(work, check=await self._ending(last))
        return work

    def _if_busy(self, work: Work, sessions: Sequence[SessionInfo]) -> Work | None:
        """What waits for the user comes first."""
        ids = [info.id for info in sessions]
        for id in (id for id in ids if id in self.programs):
            work = replace(work, session=id, state="running", program=self.programs[id])
        turns = [turn for turn in self.open_turns if turn.session in ids]
        if turn := min(turns, key=lambda turn: turn.state != "waiting", default=None):
            return replace(work, session=turn.session, state=_state_of(turn))
        return work if work.program else None

    async def _size(self, subject: Subject) -> DiffSize:
        changes = (await changes_in(self.workspace, subject)).changes
        listing = await self.call.listings.of(subject.key(self.workspace), changes)
        return await listing.size(self.workspace)

    async def _ending(self, turn: TurnInfo) -> LastCommand | None:
        exit_code = await self.workspace.exit_code(turn.id)
        return None if exit_code is None else LastCommand(turn.title, exit_code)


def _state_of(turn: TurnInfo) -> State:
    return turn.state if turn.state in ("waiting", "interrupted") else "running"
