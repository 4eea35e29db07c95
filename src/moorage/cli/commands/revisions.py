"""`undo`, `redo`, `restore` and `apply`."""

import sys

import click

from moorage.cli import completion
from moorage.cli.conflicts import settling
from moorage.cli.history import show_reversal, show_revision
from moorage.cli.history_options import (
    dry_run_option,
    interactive_option,
    keep_option,
    only_option,
)
from moorage.cli.options import Options, shared_options
from moorage.cli.picking import pick_or_refuse
from moorage.cli.running import asynchronous
from moorage.cli.terminal import Terminal, print_json
from moorage.core.text_merge import Keep

_turn = click.argument("turn", required=False, shell_complete=completion.turns)


@click.command("undo")
@_turn
@only_option
@keep_option
@dry_run_option
@shared_options("newest", "session", branch=True)
@asynchronous
async def undo_command(
    options: Options,
    turn: str | None,
    only: tuple[str, ...] | None,
    keep: Keep | None,
    dry_run: bool,
) -> None:
    """Take back a TURN (default: the newest that changed something). `redo` puts it back.

    Later edits to other lines are kept, and build output is left as it is if you have built since.
    If edits overlap, both sides are shown, and nothing is changed.
    """
    async with options.workspace() as workspace:
        scope = await options.chosen_history(workspace)
        undone = await settling(
            lambda side: scope.undo(turn, only=only, keep=side, dry_run=dry_run),
            keep,
            may_ask=not options.as_json,
        )
        if options.as_json:
            print_json(undone)
        else:
            await show_reversal(Terminal(sys.stdout), workspace, undone, dry_run=dry_run)


@click.command("redo")
@_turn
@keep_option
@shared_options("newest", "session", branch=True)
@asynchronous
async def redo_command(options: Options, turn: str | None, keep: Keep | None) -> None:
    """Put back what was undone last, or what was undone last of a TURN."""
    async with options.workspace() as workspace:
        scope = await options.chosen_history(workspace)
        redone = await settling(
            lambda side: scope.redo(turn, keep=side), keep, may_ask=not options.as_json
        )
        if options.as_json:
            print_json(redone)
        else:
            await show_reversal(Terminal(sys.stdout), workspace, redone)


@click.command("restore")
@click.argument("turn", shell_complete=completion.turns)
@keep_option
@dry_run_option
@shared_options("newest", "session", branch=True)
@asynchronous
async def restore_command(options: Options, turn: str, keep: Keep | None, dry_run: bool) -> None:
    """Revert every turn after TURN, as one step that `undo` takes back.

    Your own edits since are kept, as in `undo`. With a session, only its turns are reverted.
    """
    async with options.workspace() as workspace:
        scope = await options.chosen_history(workspace)
        revision = await settling(
            lambda side: scope.restore(turn, keep=side, dry_run=dry_run),
            keep,
            may_ask=not options.as_json,
        )
        if options.as_json:
            print_json(revision)
        else:
            await show_revision(Terminal(sys.stdout), workspace, revision, "Restored")


@click.command("apply")
@click.argument("kept_id", metavar="ID")
@only_option
@interactive_option
@click.option("--force", is_flag=True, help="The same as --keep incoming.")
@keep_option
@dry_run_option
@shared_options("newest", "session")
@asynchronous
async def apply_command(
    options: Options,
    kept_id: str,
    only: tuple[str, ...] | None,
    interactive: bool,
    force: bool,
    keep: Keep | None,
    dry_run: bool,
) -> None:
    """Apply the kept changes of a command that conflicted, timed out or was denied.

    ID is the command's or its turn's: `log` shows both, and `diff ID` shows the changes. Nothing is
    asked, since this is your approval. It is a new turn, which `undo` takes back.
    """
    if interactive and only:
        raise click.UsageError("Give either --interactive or --only, not both.")
    async with options.workspace() as workspace:
        hunks = None
        if interactive:
            picked = await pick_or_refuse(workspace, (await workspace.kept(kept_id)).changes)
            only, hunks = (*picked.only,), picked.hunks
        revision = await settling(
            lambda side: workspace.apply(
                kept_id, only=only, hunks=hunks, keep=side, force=force, dry_run=dry_run
            ),
            keep,
            may_ask=not options.as_json,
        )
        if options.as_json:
            print_json(revision)
        else:
            await show_revision(Terminal(sys.stdout), workspace, revision, "Applied")
