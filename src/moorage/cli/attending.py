"""Seeing a turn through from the terminal: showing it, and asking whenever it waits."""

import shlex
import sys
from pathlib import Path

from moorage.cli.changes import show_whole
from moorage.cli.display import Display
from moorage.cli.options import Options
from moorage.cli.running import on_interrupt
from moorage.cli.status import Status
from moorage.cli.terminal import Terminal, has_terminal, print_json
from moorage.core import events
from moorage.core.errors import NotFoundError
from moorage.runtime.turn import Turn
from moorage.runtime.workspace import Approval, Workspace

_STATUSES = {
    events.TurnCompleted.type: Status.DONE,
    events.TurnWaiting.type: Status.WAITING,
    events.TurnCancelled.type: Status.CANCELLED,
}


class Attendant:
    """With `effects_only`, standard output is left to the command that is being run."""

    def __init__(
        self, options: Options, workspace: Workspace, *, effects_only: bool = False
    ) -> None:
        self._options = options
        self._workspace = workspace
        self._effects_only = effects_only
        self._problems = Terminal(sys.stderr)
        shown = self._problems if effects_only else Terminal(sys.stdout)
        self._display = Display(shown, self._problems, workspace, effects_only=effects_only)
        # The diff belongs beside the question, even when standard output goes to a file.
        self._asking = Display(self._problems, self._problems, workspace, effects_only=True)

    async def attend(self, turn: Turn) -> tuple[Turn, Status]:
        """Return the turn's last stretch, and how it came to rest."""
        while isinstance(resting := await self._watch(turn), events.TurnWaiting):
            try:
                approval = await self._workspace.approval(resting.approval)
            except NotFoundError:
                self._problems.line(
                    "The approval was decided elsewhere, and the turn goes on there."
                )
                return turn, Status.DONE
            if (resumed := await self._ask(approval)) is None:
                self._explain_waiting(approval)
                break
            turn = resumed
        return turn, _STATUSES.get(resting.type, Status.FAILED)

    async def _watch(self, turn: Turn) -> events.EventData:
        with on_interrupt(turn.cancel):
            async for event in turn.events():
                if not self._options.as_json:
                    await self._display.show(event)
                elif not self._effects_only:
                    print_json(event)
                    if isinstance(event.data, events.TurnFailed):
                        self._problems.line(f"Error: {event.data.message}")
        assert isinstance(event.data, events.EventData)
        return event.data

    async def _ask(self, approval: Approval) -> Turn | None:
        if self._options.as_json:
            return None
        if not has_terminal():
            await self._display.show_approval(approval)
            return None
        self._display.terminal.end_line()
        await self._asking.show_approval(approval)
        question = "Apply? [y]es, [n]o, show the whole [d]iff, or decide [l]ater: "
        while (answer := await self._problems.ask(question)) is not None:
            match answer.lower():
                case "y" | "yes":
                    return await self._workspace.decide(approval.id, approved=True)
                case "n" | "no":
                    asking = "A reason for the agent (optional): "
                    reason = "" if self._effects_only else await self._problems.ask(asking) or ""
                    return await self._workspace.decide(approval.id, approved=False, reason=reason)
                case "d" | "diff":
                    await show_whole(self._problems, self._workspace, approval.changes)
                case "l" | "later":
                    break
        return None

    def _explain_waiting(self, approval: Approval) -> None:
        where = folder_flag(self._options)
        self._problems.line(f"Waiting for approval {approval.id}. Nothing of it is applied yet.")
        self._problems.line(f"Decide with `moorage approve{where}` or `moorage deny{where}`.")


def folder_flag(options: Options) -> str:
    return "" if options.folder == Path() else f" -C {shlex.quote(str(options.folder))}"
