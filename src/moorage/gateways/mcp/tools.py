"""The tools that the server offers. None of them decides an approval."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from moorage.core.effects import Change
from moorage.core.errors import NotFoundError, StateError
from moorage.core.results import Mode
from moorage.core.settings import Limits
from moorage.core.text import inert_line, listed
from moorage.gateways import wording
from moorage.runtime.agent.bash_tool import allowed_timeout
from moorage.runtime.control.turn_handle import Turn
from moorage.runtime.log.tool_results import describe_changes
from moorage.runtime.session import Session
from moorage.runtime.workspace import Workspace

_LONGEST_DIFF = 50_000


@dataclass(frozen=True)
class Caller:
    """Whoever sent a request. `session` starts their session the first time that it is needed.

    Unless they `may_approve`, their client is never asked to decide.
    """

    workspace: Workspace
    session: Callable[[], Awaitable[Session]]
    limits: Limits
    branch: str | None = None
    may_approve: bool = True


class Tool(Struct, forbid_unknown_fields=True):
    """A tool's arguments. The docstring of each subclass is what the model is told of it."""

    is_read_only: ClassVar[bool] = False

    async def call(self, caller: Caller) -> str | Turn:
        raise NotImplementedError


class Bash(Tool):
    """Run a bash script in the user's folder, inside a sandbox, as a transaction. Its changes to
    files are applied whole, or wait for the user's approval; the result says which. There is no
    terminal. The working directory and exported variables carry over to the next call.
    `edit_file --help` describes a program that replaces exact text."""

    command: Annotated[str, Meta(description="The script. It may have many lines.")]
    timeout: Annotated[float, Meta(gt=0, description="Seconds to allow.")] | None = None
    background: Annotated[
        bool,
        Meta(description="Keep it running, as for a server. See `job list`, `log` and `stop`."),
    ] = False

    async def call(self, caller: Caller) -> Turn:
        session = await caller.session()
        timeout = self.timeout and allowed_timeout(self.timeout, caller.limits)
        return await session.start_bash(self.command, timeout=timeout, background=self.background)


class Diff(Tool):
    """Show the changes of one turn or pending approval. With no id, show all that your own
    commands have changed."""

    is_read_only = True
    id: Annotated[str, Meta(description="From `history`, or an approval's ID.")] | None = None

    async def call(self, caller: Caller) -> str:
        changes: list[Change]
        if self.id:
            changes = await caller.workspace.changes_of(self.id)
        else:
            changes = await (await caller.session()).changes()
        if not changes:
            return "No changes."
        return await wording.patch(caller.workspace, changes, _LONGEST_DIFF)


class History(Tool):
    """List the newest turns, with the ID, the state and the changed files of each. A turn is one
    command, or one task of an agent."""

    is_read_only = True
    limit: Annotated[int, Meta(ge=1, le=200)] = 20
    path: Annotated[str, Meta(description="Only turns that changed this path.")] | None = None

    async def call(self, caller: Caller) -> str:
        workspace, lines = caller.workspace, []
        for turn in await workspace.turns(
            limit=self.limit, path=self.path, branch=caller.branch, in_folder=not caller.branch
        ):
            state = "undone" if turn.undone else "partly undone" if turn.partly_undone else None
            lines.append(f"{turn.id} ({state or turn.state}) {inert_line(turn.title)}")
            if changes := await workspace.changes(turn.id):
                lines.append(f"    {describe_changes(changes)}")
        return "\n".join(lines) or "No turns."


class Undo(Tool):
    """Take back the changes of your newest command that made any, or of the turn that you name.
    Later edits are kept. If they overlap, nothing changes."""

    turn: Annotated[str, Meta(description="An ID from `history`.")] | None = None
    only: Annotated[list[str], Meta(description="Take back only these paths.")] | None = None

    async def call(self, caller: Caller) -> str:
        session = await caller.session()
        await self._check(caller.workspace, session, (await session.choices())[0])
        undone = await session.undo(self.turn, only=self.only)
        title = inert_line((await caller.workspace.turn(undone.turn)).title)
        lines = [
            f"Undid {'part of ' if undone.partial else ''}{undone.turn}: {title}",
            describe_changes(undone.changes),
            undone.left and f"Left in place, as the user has used them: {listed([*undone.left])}",
            *undone.notes,
            *(f"This outside effect remains: {effect}" for effect in undone.outside),
        ]
        return "\n".join(line for line in lines if line)

    async def _check(self, workspace: Workspace, session: Session, mode: Mode) -> None:
        """An undo is not judged by the policy, so it must not reach what the policy protects."""
        if mode == "read-only":
            raise StateError("This session is read-only, so nothing was undone.")
        if self.turn is None:
            if not await workspace.last_changed_turn(session.id):
                raise NotFoundError("None of your commands has changes to undo.")
            return
        turn = await workspace.turn(self.turn)
        is_beside = turn.branch == (await session.info()).branch
        if turn.session != session.id and not (mode == "trust" and is_beside):
            raise StateError(
                "That turn is not one of yours, so nothing was undone.",
                f"Ask the user to run `moorage undo {turn.id}`.",
            )


TOOLS: dict[str, type[Tool]] = {tool.__name__.lower(): tool for tool in (Bash, Diff, History, Undo)}
