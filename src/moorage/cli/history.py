"""Showing the history in a terminal."""

import sys

from moorage.cli.changes import name_of, show_brief, show_whole, tally
from moorage.cli.terminal import Terminal
from moorage.cli.times import local_time
from moorage.core.effects import Change
from moorage.core.events import EffectsUndone
from moorage.core.records import TurnInfo
from moorage.core.text import listed
from moorage.runtime.control.undo import Reversal
from moorage.runtime.log.tool_results import is_housekeeping
from moorage.runtime.workspace import Workspace


async def show_log(terminal: Terminal, workspace: Workspace, turns: list[TurnInfo]) -> None:
    if not turns:
        terminal.line("Nothing has been run yet.")
    for turn in turns:
        show_turn(terminal, turn, await workspace.changes(turn.id))


async def show_diff(
    terminal: Terminal, workspace: Workspace, subject: str | None, session: str | None
) -> None:
    waiting = [each for each in await workspace.approvals(session) if subject in (None, each.id)]
    if waiting and waiting[-1].request:
        terminal.line(waiting[-1].request.text)
    elif waiting and waiting[-1].kind == "host":
        terminal.line(f"Connects to a new host: {waiting[-1].subject}")
    elif changes := await changes_to_show(workspace, subject, session):
        await show_whole(terminal, workspace, changes)
    else:
        Terminal(sys.stderr).line("No changes.")


async def show_reversal(terminal: Terminal, workspace: Workspace, reversal: Reversal) -> None:
    await show_brief(terminal, workspace, reversal.changes)
    if reversal.left:
        terminal.line(f"Left in place, as you have used them: {listed(list(reversal.left))}")
    for note in reversal.notes:
        terminal.line(f"! {note}", fg="yellow")
    for effect in reversal.outside if isinstance(reversal, EffectsUndone) else ():
        terminal.line(f"! This outside effect remains: {effect}", fg="yellow")
    verb = "Undid" if isinstance(reversal, EffectsUndone) else "Redid"
    terminal.line(f"✓ {verb}: {(await workspace.turn(reversal.turn)).title}", fg="green")


async def changes_to_show(
    workspace: Workspace, subject: str | None, session: str | None
) -> list[Change]:
    for approval in reversed(await workspace.approvals(session)):
        if subject in (None, approval.id):
            return approval.changes
    if subject is not None:
        return await workspace.changes(subject)
    turn = await workspace.last_changed_turn(session)
    return await workspace.changes(turn.id) if turn else []


def show_turn(terminal: Terminal, turn: TurnInfo, changes: list[Change]) -> None:
    marks: list[str] = [] if turn.state == "completed" else [turn.state]
    marks += ["undone"] if turn.undone else []
    terminal.write(turn.id, fg="yellow")
    terminal.write(f"  {local_time(turn.started_at)}  ", dim=True)
    terminal.write({"exec": "$ ", "upload": "Upload "}.get(turn.kind, "") + turn.title)
    terminal.write(f"  ({', '.join(marks)})" if marks else "", fg="cyan")
    terminal.end_line()
    if changes:
        names = [name_of(change) for change in changes if not is_housekeeping(change)]
        terminal.line(
            f"    {listed(names, 4)}  ({tally(changes)})" if names else f"    {tally(changes)}",
            dim=True,
        )
