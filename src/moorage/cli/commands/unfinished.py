"""`status` and `resume`."""

import sys

import click

from moorage.cli.attending import Attendant, folder_flag
from moorage.cli.history import show_turn
from moorage.cli.options import Options, shared_options
from moorage.cli.running import asynchronous
from moorage.cli.terminal import Terminal, print_json
from moorage.core.errors import StateError
from moorage.core.records import OPEN_STATES
from moorage.core.text import byte_size, inert_line, listed
from moorage.runtime.workspace import Approval


@click.command("status")
@shared_options("newest", "session")
@asynchronous
async def status_command(options: Options) -> None:
    """Show the turns that have not ended, what `undo` would take back, and the history's size."""
    async with options.workspace() as workspace:
        session = await options.chosen_session(workspace)
        session_id = session.id if session else None
        turns = await workspace.turns(session_id, states=OPEN_STATES)
        approvals = await workspace.approvals(session_id)
        undoable = await workspace.last_changed_turn(session_id)
        history = await workspace.maintenance.size()
        wrapped = [
            e for e in workspace.presences() if e.program and session_id in (None, e.session)
        ]
    if options.as_json:
        print_json({"turns": turns, "approvals": approvals, "undo": undoable, "history": history})
        return
    terminal, where = Terminal(sys.stdout), folder_flag(options)
    for turn in turns:
        show_turn(terminal, turn, [])
        for approval in approvals:
            if approval.turn == turn.id:
                terminal.line(f"    {approval.id}  {_reasons(approval)}")
    for each in wrapped:
        terminal.line(
            f"{inert_line(each.program or '')} is running, wrapped in session {each.session}."
        )
    if not (turns or wrapped):
        terminal.line("Nothing is running or waiting.")
    if approvals:
        terminal.line(f"Read with `moorage diff{where}`, then approve or deny.", dim=True)
    if any(turn.state == "interrupted" for turn in turns):
        terminal.line(f"Go on with `moorage resume{where}`.", dim=True)
    if undoable:
        terminal.line(f"`moorage undo{where}` would take back: {undoable.title}", dim=True)
    if history.size is not None:
        terminal.line(
            f"The history takes {byte_size(history.size)}. Old content goes after "
            f"{history.retention_days:g} days, or beyond {byte_size(history.retention_bytes)}.",
            dim=True,
        )


@click.command("resume")
@shared_options("sandbox", "newest", "session")
@asynchronous
async def resume_command(options: Options) -> int:
    """Go on with the newest turn that a crash or a shutdown interrupted.

    It keeps its mode and its model, and no command is run again. Exits as `run` does.
    """
    async with options.workspace() as workspace:
        session = await options.chosen_session(workspace)
        turns = await workspace.turns(session.id if session else None, 1, states=["interrupted"])
        if not turns:
            raise StateError("No turn was interrupted.", "`moorage status` shows what is open.")
        session = await workspace.session(turns[0].session)
        return await Attendant(options, workspace).finish(await session.resume())


def _reasons(approval: Approval) -> str:
    if approval.kind in ("host", "connector"):
        verb = "Connects to" if approval.kind == "host" else "Sends"
        return f"{verb} {inert_line(approval.subject)}"
    return "; ".join(
        concern.description + (f": {listed(list(concern.paths))}" if concern.paths else "")
        for concern in approval.concerns
    )
