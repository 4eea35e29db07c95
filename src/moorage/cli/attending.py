"""Seeing a turn through from the terminal: showing it, and asking whenever it waits."""

import asyncio
import shlex
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from moorage.cli.changes import show_whole
from moorage.cli.display import Display
from moorage.cli.options import Options
from moorage.cli.running import on_interrupt
from moorage.cli.status import Status
from moorage.cli.terminal import Terminal, has_terminal, print_json
from moorage.core import events
from moorage.core.errors import NotFoundError
from moorage.runtime.control.turn_handle import Turn
from moorage.runtime.policy.rules import describe_rule
from moorage.runtime.workspace import Approval, Workspace

if TYPE_CHECKING:
    from moorage.cli.picking import Picked

_STATUSES = {
    events.TurnCompleted.type: Status.DONE,
    events.TurnWaiting.type: Status.WAITING,
    events.TurnCancelled.type: Status.CANCELLED,
}


class _Answer(NamedTuple):
    approved: bool
    always: bool = False
    reason: str = ""
    picked: "Picked | None" = None


class Attendant:
    """With `effects_only`, standard output is left to the command that is being run."""

    def __init__(
        self, options: Options, workspace: Workspace, *, effects_only: bool = False
    ) -> None:
        self._options = options
        self._workspace = workspace
        self._effects_only = effects_only
        self._can_ask = not options.as_json and has_terminal()
        self._problems = Terminal(sys.stderr)
        shown = self._problems if effects_only else Terminal(sys.stdout)
        self._display = Display(shown, self._problems, workspace, effects_only=effects_only)
        # The diff belongs beside the question, even when standard output goes to a file.
        self._asking = Display(self._problems, self._problems, workspace, effects_only=True)

    async def attend(self, turn: Turn) -> tuple[Turn, Status]:
        """Return the turn's last stretch, and how it ended or paused."""
        with self._workspace.attended(turn.session) if self._can_ask else nullcontext():
            while isinstance(resting := await self._watch(turn), events.TurnWaiting):
                try:
                    approval = await self._workspace.approval(resting.approval)
                except NotFoundError:
                    self._problems.line(
                        "The approval was decided elsewhere, and the turn goes on there."
                    )
                    return turn, Status.DONE
                if (resumed := await self.ask_about(approval)) is None:
                    break
                turn = resumed
        return turn, _STATUSES.get(resting.type, Status.FAILED)

    async def ask_about(self, approval: Approval) -> Turn | None:
        """Return its turn going on, or else say how to decide later."""
        if (resumed := await self._ask(approval)) is None:
            self._explain_waiting(approval)
        return resumed

    async def finish(self, turn: Turn) -> Status:
        """`attend`, in a process that ends next, and so ends the session's jobs."""
        _, status = await self.attend(turn)
        session = await self._workspace.session(turn.session)
        for line in await session.stop_jobs():
            self._problems.line(line)
        results = {job.result.id for job in await session.jobs() if job.result}
        waiting = [each for each in await self._workspace.approvals() if each.id in results]
        for approval in waiting:
            self._explain_waiting(approval)
        return Status.WAITING if waiting and status == Status.DONE else status

    async def _watch(self, turn: Turn) -> events.EventData:
        with on_interrupt(turn.cancel):
            async for event in turn.events():
                if not self._options.as_json:
                    await self._display.show(event)
                elif not self._effects_only:
                    print_json(event)
                    if isinstance(event.data, events.TurnFailed):
                        self._problems.line(f"Error: {event.data.message}")
                if isinstance(event.data, events.ApprovalRequested):
                    if event.turn != turn.id:
                        self._problems.line(f"A job's changes wait for approval {event.data.id}.")
                    elif event.data.kind != "files" and self._can_ask:
                        await self._ask_while_it_runs(turn, event.data.id)
        assert isinstance(event.data, events.EventData)
        return event.data

    async def _ask_while_it_runs(self, turn: Turn, approval_id: str) -> None:
        """If the command ends first, the question is dropped, and put again once the turn waits."""
        try:
            approval = await self._workspace.approval(approval_id)
        except NotFoundError:
            return
        asking = asyncio.create_task(self._answer(approval))
        resting = asyncio.create_task(turn.wait())
        try:
            await asyncio.wait([asking, resting], return_when=asyncio.FIRST_COMPLETED)
            if not resting.done():
                await self._decide(approval, asking.result() or _Answer(approved=False))
        finally:
            asking.cancel()
            resting.cancel()
            await asyncio.gather(asking, resting, return_exceptions=True)

    async def _ask(self, approval: Approval) -> Turn | None:
        if self._can_ask:
            answer = await self._answer(approval, may_wait=True)
            return answer and await self._decide(approval, answer)
        if not self._options.as_json:
            await self._display.show_approval(approval)
        return None

    async def _answer(self, approval: Approval, *, may_wait: bool = False) -> _Answer | None:
        self._display.terminal.end_line()
        await self._asking.show_approval(approval)
        rules = self._workspace.rules_for(approval)
        choices = ["[y]es", "[n]o", *(["[a]lways"] if rules else [])]
        choices += ["[p]ick files and hunks", "show the whole [d]iff"] if approval.changes else []
        choices += ["decide [l]ater"] if may_wait else []
        if rules:
            allowed = "; ".join(map(describe_rule, rules))
            self._problems.line(f"  Always would allow {allowed}.", dim=True)
        verb = {"files": "Apply", "connector": "Send"}.get(approval.kind, "Allow")
        question = f"{verb}? {', '.join(choices[:-1])}, or {choices[-1]}: "
        while (answer := await self._problems.ask(question)) is not None:
            match answer.lower():
                case "y" | "yes":
                    return _Answer(approved=True)
                case "a" | "always" if rules:
                    return _Answer(approved=True, always=True)
                case "n" | "no":
                    asking = "A reason for the agent (optional): "
                    reason = "" if self._effects_only else await self._problems.ask(asking) or ""
                    return _Answer(approved=False, reason=reason)
                case "p" | "pick" if approval.changes:
                    from moorage.cli.picking import pick

                    if picked := await pick(self._problems, self._workspace, approval.changes):
                        return _Answer(approved=not picked.is_empty, picked=picked)
                case "d" | "diff":
                    await show_whole(self._problems, self._workspace, approval.changes)
                case "l" | "later" if may_wait:
                    break
        return None

    async def _decide(self, approval: Approval, answer: _Answer) -> Turn:
        if answer.approved and (picked := answer.picked):
            return await self._workspace.decide(
                approval.id, approved=True, only=picked.only, hunks=picked.hunks
            )
        return await self._workspace.decide(
            approval.id, approved=answer.approved, reason=answer.reason, always=answer.always
        )

    def _explain_waiting(self, approval: Approval) -> None:
        where = folder_flag(self._options)
        if approval.kind != "files":
            self._problems.line(f"Waiting for approval {approval.id}, of {approval.subject}.")
        else:
            self._problems.line(
                f"Waiting for approval {approval.id}. Nothing of it is applied yet."
            )
        self._problems.line(f"Decide with `moorage approve{where}` or `moorage deny{where}`.")


def folder_flag(options: Options) -> str:
    if options.workspace_id:
        return f" --workspace {shlex.quote(options.workspace_id)}"
    return "" if options.folder == Path() else f" -C {shlex.quote(str(options.folder))}"
