"""Showing the history in a terminal."""

import sys
from collections import defaultdict

from moorage.cli.changes import name_of, show_brief, show_whole, tally
from moorage.cli.terminal import Terminal
from moorage.cli.times import local_time
from moorage.core.effects import Change
from moorage.core.errors import NotFoundError
from moorage.core.events import EffectsUndone, Reversal
from moorage.core.records import TurnInfo
from moorage.core.results import Revision
from moorage.core.text import listed
from moorage.runtime.log.tool_results import is_housekeeping
from moorage.runtime.workspace import Approval, Workspace


async def show_log(terminal: Terminal, workspace: Workspace, turns: list[TurnInfo]) -> None:
    if not turns:
        terminal.line("Nothing has been run yet.")
    kept = defaultdict(list)
    for session in {turn.session for turn in turns}:
        for each in await workspace.kept_changes(session):
            kept[each.turn].append(each)
    for turn in turns:
        show_turn(terminal, turn, await workspace.changes(turn.id))
        for each in reversed(kept[turn.id]):
            terminal.line(f"    kept as {each.id}: {_summary(each.changes)}", dim=True)


async def show_diff(
    terminal: Terminal, workspace: Workspace, subject: str | None, session: str | None
) -> None:
    waiting = await _waiting(workspace, subject, session)
    if waiting and waiting.request:
        terminal.line(waiting.request.text)
    elif waiting and waiting.kind == "host":
        terminal.line(f"Connects to a new host: {waiting.subject}")
    elif waiting and waiting.kind == "port":
        terminal.line(waiting.concerns[0].description)
    elif changes := await changes_to_show(workspace, subject, session):
        await show_whole(terminal, workspace, changes)
    else:
        Terminal(sys.stderr).line("No changes.")


async def _waiting(workspace: Workspace, id: str | None, session: str | None) -> Approval | None:
    """What `approve` would decide, given the same ID."""
    try:
        return await workspace.approval(id, session)
    except NotFoundError:
        return None


async def show_reversal(
    terminal: Terminal, workspace: Workspace, reversal: Reversal, *, dry_run: bool = False
) -> None:
    await _show_result(terminal, workspace, reversal)
    for effect in reversal.outside if isinstance(reversal, EffectsUndone) else ():
        terminal.line(f"! This outside effect remains: {effect}", fg="yellow")
    turn = await workspace.turn(reversal.turn)
    title = turn.title + (f" (on the branch {turn.branch})" if turn.branch else "")
    part = " part of" if reversal.partial else ""
    if dry_run:
        terminal.line(f"Nothing was changed. This would undo{part}: {title}")
    else:
        verb = "Undid" if isinstance(reversal, EffectsUndone) else "Redid"
        terminal.line(f"✓ {verb}{part}: {title}", fg="green")


async def show_revision(
    terminal: Terminal, workspace: Workspace, revision: Revision, verb: str
) -> None:
    await _show_result(terminal, workspace, revision)
    if revision.turn is None:
        terminal.line(f"Nothing was changed. This would be: {tally(revision.changes)}")
    else:
        terminal.line(f"✓ {verb}: {tally(revision.changes)}", fg="green")


async def _show_result(
    terminal: Terminal, workspace: Workspace, result: Reversal | Revision
) -> None:
    await show_brief(terminal, workspace, result.changes)
    if result.left:
        terminal.line(f"Left in place, because they have changed since: {listed([*result.left])}")
    for note in result.notes:
        terminal.line(f"! {note}", fg="yellow")


async def changes_to_show(
    workspace: Workspace, subject: str | None, session: str | None
) -> list[Change]:
    if subject is not None:
        return await workspace.changes_of(subject)
    if waiting := await _waiting(workspace, None, session):
        return waiting.changes
    turn = await workspace.last_changed_turn(session)
    return await workspace.changes(turn.id) if turn else []


def show_turn(terminal: Terminal, turn: TurnInfo, changes: list[Change]) -> None:
    marks: list[str] = [] if turn.state == "completed" else [turn.state]
    marks += [f"on {turn.branch}"] if turn.branch else []
    marks += ["undone"] if turn.undone else ["partly undone"] if turn.partly_undone else []
    terminal.write(turn.id, fg="yellow")
    terminal.write(f"  {local_time(turn.started_at)}  ", dim=True)
    terminal.write({"exec": "$ ", "upload": "Upload "}.get(turn.kind, "") + turn.title)
    terminal.write(f"  ({', '.join(marks)})" if marks else "", fg="cyan")
    terminal.end_line()
    if changes:
        terminal.line(f"    {_summary(changes)}", dim=True)


def _summary(changes: list[Change]) -> str:
    names = [name_of(change) for change in changes if not is_housekeeping(change)]
    return f"{listed(names, 4)}  ({tally(changes)})" if names else tally(changes)
