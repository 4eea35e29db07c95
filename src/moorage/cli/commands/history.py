"""`log`, `diff`, `undo` and `redo`."""

import sys

import click
import msgspec

from moorage.cli.changes import name_of, show_brief, show_whole, tally
from moorage.cli.options import Options, shared_options
from moorage.cli.running import asynchronous
from moorage.cli.terminal import Terminal, print_json
from moorage.cli.times import local_time
from moorage.core.effects import Change
from moorage.core.records import TurnInfo
from moorage.core.text import listed
from moorage.runtime.history import Direction
from moorage.runtime.tool_results import is_housekeeping
from moorage.runtime.workspace import Workspace


@click.command("log")
@click.option(
    "-n", "limit", type=click.IntRange(1, 10**9), metavar="N", help="Only the newest N turns."
)
@shared_options("newest", "session")
@asynchronous
async def log_command(options: Options, limit: int | None) -> None:
    """List turns, newest first, with what each changed."""
    terminal = Terminal(sys.stdout)
    async with options.workspace() as workspace:
        session = await options.chosen_session(workspace)
        turns = await workspace.turns(session.id if session else None, limit)
        if options.as_json:
            print_json(
                [
                    msgspec.structs.asdict(turn) | {"changes": await workspace.changes(turn.id)}
                    for turn in turns
                ]
            )
            return
        if not turns:
            terminal.line("Nothing has been run in this folder yet.")
        for turn in turns:
            _show_turn(terminal, turn, await workspace.changes(turn.id))


def _show_turn(terminal: Terminal, turn: TurnInfo, changes: list[Change]) -> None:
    marks: list[str] = [] if turn.state == "completed" else [turn.state]
    marks += ["undone"] if turn.undone else []
    terminal.write(turn.id, fg="yellow")
    terminal.write(f"  {local_time(turn.started_at)}  ", dim=True)
    terminal.write(("$ " if turn.kind == "exec" else "") + turn.title)
    terminal.write(f"  ({', '.join(marks)})" if marks else "", fg="cyan")
    terminal.end_line()
    if changes:
        names = [name_of(change) for change in changes if not is_housekeeping(change)]
        terminal.line(f"    {tally(changes)}{': ' if names else ''}{listed(names, 4)}", dim=True)


@click.command("diff")
@click.argument("subject", metavar="[ID]", required=False)
@shared_options("newest", "session")
@asynchronous
async def diff_command(options: Options, subject: str | None) -> None:
    """Show the changes of the turn or pending approval ID.

    By default, those that wait for approval, or else those that `undo` would take back.
    """
    async with options.workspace() as workspace:
        session = await options.chosen_session(workspace)
        changes = await _changes_of(workspace, subject, session.id if session else None)
        if options.as_json:
            print_json([await workspace.diff(change) for change in changes])
        elif changes:
            await show_whole(Terminal(sys.stdout), workspace, changes)
        else:
            Terminal(sys.stderr).line("No changes.")


async def _changes_of(
    workspace: Workspace, subject: str | None, session: str | None
) -> list[Change]:
    for approval in reversed(await workspace.approvals(session)):
        if subject in (None, approval.id):
            return approval.changes
    if subject is not None:
        return await workspace.changes(subject)
    turn = await workspace.last_changed_turn(session)
    return await workspace.changes(turn.id) if turn else []


@click.command("undo")
@shared_options("newest", "session")
@asynchronous
async def undo_command(options: Options) -> None:
    """Take back the newest turn that changed something, whole or not at all.

    It refuses, naming the paths, if you have changed them since.
    """
    await _reverse(options, "undo")


@click.command("redo")
@shared_options("newest", "session")
@asynchronous
async def redo_command(options: Options) -> None:
    """Put back the turn that was undone last."""
    await _reverse(options, "redo")


async def _reverse(options: Options, direction: Direction) -> None:
    async with options.workspace() as workspace:
        scope = await options.chosen_session(workspace) or workspace
        reversal = await (scope.undo() if direction == "undo" else scope.redo())
        if options.as_json:
            print_json(reversal)
            return
        terminal = Terminal(sys.stdout)
        await show_brief(terminal, workspace, reversal.changes)
        if reversal.left:
            terminal.line(f"Left in place, as you have used them: {listed(list(reversal.left))}")
        title = (await workspace.turn(reversal.turn)).title
        terminal.line(f"✓ {'Undid' if direction == 'undo' else 'Redid'}: {title}", fg="green")
