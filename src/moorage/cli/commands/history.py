"""`log`, `diff`, `undo` and `redo`."""

import sys

import click
import msgspec

from moorage.cli import completion
from moorage.cli.history import changes_to_show, show_diff, show_log, show_reversal
from moorage.cli.options import Options, shared_options
from moorage.cli.running import asynchronous
from moorage.cli.terminal import Terminal, print_json
from moorage.runtime.control.undo import Direction


@click.command("log")
@click.option(
    "-n", "limit", type=click.IntRange(1, 10**9), metavar="N", help="Only the newest N turns."
)
@shared_options("newest", "session")
@asynchronous
async def log_command(options: Options, limit: int | None) -> None:
    """List turns, newest first, with what each changed."""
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
        else:
            await show_log(Terminal(sys.stdout), workspace, turns)


@click.command("diff")
@click.argument("subject", metavar="[ID]", required=False, shell_complete=completion.turns)
@shared_options("newest", "session")
@asynchronous
async def diff_command(options: Options, subject: str | None) -> None:
    """Show the changes of the turn or pending approval ID.

    By default, those that wait for approval, or else those that `undo` would take back.
    """
    async with options.workspace() as workspace:
        session = await options.chosen_session(workspace)
        session_id = session.id if session else None
        if options.as_json:
            changes = await changes_to_show(workspace, subject, session_id)
            print_json([await workspace.diff(change) for change in changes])
        else:
            await show_diff(Terminal(sys.stdout), workspace, subject, session_id)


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
        else:
            await show_reversal(Terminal(sys.stdout), workspace, reversal)
