"""`log` and `diff`."""

import sys

import click
import msgspec

from moorage.cli import completion
from moorage.cli.changes import show_net
from moorage.cli.history import changes_to_show, show_diff, show_log
from moorage.cli.options import Options, shared_options
from moorage.cli.running import asynchronous
from moorage.cli.terminal import Terminal, print_json
from moorage.core.effects import Change
from moorage.core.git_paths import git_path
from moorage.core.text import counted
from moorage.runtime.workspace import Workspace


@click.command("log")
@click.argument("path", required=False, type=click.Path(readable=False))
@click.option(
    "-n", "limit", type=click.IntRange(1, 10**9), metavar="N", help="Only the newest N turns."
)
@shared_options("newest", "session", branch=True)
@asynchronous
async def log_command(options: Options, path: str | None, limit: int | None) -> None:
    """List turns, newest first, with what each changed.

    With PATH, which is relative to the folder, only those that changed that file or directory.
    A file is followed through its renames.
    """
    async with options.workspace() as workspace:
        session = await options.chosen_session(workspace)
        turns = await workspace.turns(
            session.id if session else None,
            limit,
            path=path,
            branch=options.branch,
            in_folder=session is None,
        )
        if options.as_json:
            print_json(
                [
                    msgspec.structs.asdict(turn) | {"changes": await workspace.changes(turn.id)}
                    for turn in turns
                ]
            )
        elif path is not None and not turns:
            Terminal(sys.stderr).line(f"No turn has changed {path}.")
        else:
            await show_log(Terminal(sys.stdout), workspace, turns)


@click.command("diff")
@click.argument("subject", metavar="[ID]", required=False, shell_complete=completion.turns)
@click.option(
    "--since",
    metavar="TURN",
    shell_complete=completion.turns,
    help="The net change of everything after this turn.",
)
@click.option("--net", is_flag=True, help="The net change of a session (default: the newest).")
@click.option("--patch", "as_patch", is_flag=True, help="Print a patch that `git apply` accepts.")
@shared_options("newest", "session", branch=True)
@asynchronous
async def diff_command(
    options: Options, subject: str | None, since: str | None, net: bool, as_patch: bool
) -> None:
    """Show the changes of a turn, a pending approval or a command whose changes were kept.

    By default, those that wait for approval, or else those that `undo` would take back. With
    --branch, all of that branch that is not yet merged.
    """
    if (subject is not None) + (since is not None) + net > 1:
        raise click.UsageError("Give only one of an ID, --since and --net.")
    async with options.workspace() as workspace:
        session = await options.chosen_session(workspace)
        session_id = session.id if session else None
        if options.branch is not None and not (session or net or subject or since):
            changes = await workspace.branch(options.branch).changes()
        elif net:
            changes = await (session or await workspace.session(branch=options.branch)).changes()
        elif since is not None:
            changes = await workspace.changes_since(since, session_id)
        elif as_patch or options.as_json:
            changes = await changes_to_show(workspace, subject, session_id)
        else:
            await show_diff(Terminal(sys.stdout), workspace, subject, session_id)
            return
        if as_patch:
            await _print_patch(workspace, changes, options.as_json)
        elif options.as_json:
            print_json([await workspace.diff(change) for change in changes])
        elif changes:
            await show_net(Terminal(sys.stdout), workspace, changes)
        else:
            Terminal(sys.stderr).line("No changes.")


async def _print_patch(workspace: Workspace, changes: list[Change], as_json: bool) -> None:
    if as_json:
        print_json({"patch": "".join([text async for text in workspace.patch(changes)])})
        return
    terminal = Terminal(sys.stdout) if sys.stdout.isatty() else None
    async for text in workspace.patch(changes):
        if terminal:
            terminal.write(text)
        else:
            sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()
    if of_git := sum(git_path(each.root, each.exact_path) is not None for each in changes):
        Terminal(sys.stderr).line(
            f"The patch leaves out {counted(of_git, 'change')} to git's files."
        )
