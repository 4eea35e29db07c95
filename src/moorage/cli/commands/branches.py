"""`branch` and `merge`."""

import sys

import click

from moorage.cli import completion
from moorage.cli.attending import folder_flag
from moorage.cli.history_options import (
    dry_run_option,
    interactive_option,
    keep_option,
    only_option,
)
from moorage.cli.merging import merge_branch
from moorage.cli.options import Options, shared_options
from moorage.cli.picking import pick_or_refuse
from moorage.cli.running import asynchronous
from moorage.cli.terminal import Terminal, print_json
from moorage.cli.times import local_time
from moorage.core.text_merge import Keep
from moorage.runtime.branches.registry import BranchInfo

_name = click.argument("name", shell_complete=completion.branches)


@click.group("branch")
def branch_command() -> None:
    """List, drop and recover branches. `--branch NAME` on run, chat or exec creates one."""


@branch_command.command("list")
@click.option("--all", "dropped", is_flag=True, help="Also those that were dropped.")
@shared_options("folder")
@asynchronous
async def list_command(options: Options, dropped: bool) -> None:
    """List the branches, newest first, with how many changes each has to merge."""
    async with options.workspace() as workspace:
        branches = await workspace.branches(dropped=dropped)
    if options.as_json:
        print_json(branches)
    elif branches:
        Terminal(sys.stdout).table([("Branch", "Changed", "To merge", ""), *map(_row, branches)])
    else:
        Terminal(sys.stdout).line("There is no branch. --branch NAME on run or exec creates one.")


def _row(info: BranchInfo) -> tuple[str, ...]:
    state = "dropped" if info.dropped else "running" if info.running else ""
    return info.name, local_time(info.updated_at), f"{info.changes:,}", state


@branch_command.command("drop")
@_name
@shared_options("folder")
@asynchronous
async def drop_command(options: Options, name: str) -> None:
    """Discard a branch. It can be recovered until its content expires or its name is used again."""
    async with options.workspace() as workspace:
        await workspace.branch(name).drop()
    if options.as_json:
        print_json({"name": name, "dropped": True})
    else:
        advice = f"`moorage branch recover {name}{folder_flag(options)}` brings it back."
        Terminal(sys.stdout).line(f"Dropped {name}. {advice}")


@branch_command.command("recover")
@_name
@shared_options("folder")
@asynchronous
async def recover_command(options: Options, name: str) -> None:
    """Bring back a branch that was dropped."""
    async with options.workspace() as workspace:
        await workspace.branch(name).recover()
    if options.as_json:
        print_json({"name": name, "dropped": False})
    else:
        Terminal(sys.stdout).line(f"Recovered {name}.")


@click.command("merge")
@_name
@only_option
@interactive_option
@keep_option
@dry_run_option
@shared_options("mode")
@asynchronous
async def merge_command(
    options: Options,
    name: str,
    only: tuple[str, ...] | None,
    interactive: bool,
    keep: Keep | None,
    dry_run: bool,
) -> int:
    """Apply the changes of the branch NAME to the folder, as one turn that `undo` takes back.

    Your own edits are merged, and the mode judges the net change. What --only or -p leaves out
    stays on the branch. Exits 1 on a conflict, and 75 while the merge waits for approval.
    """
    if interactive and only:
        raise click.UsageError("Give either --interactive or --only, not both.")
    async with options.workspace() as workspace:
        hunks = None
        if interactive and (changes := await workspace.branch(name).changes()):
            picked = await pick_or_refuse(workspace, changes)
            only, hunks = (*picked.only,), picked.hunks
        result, status = await merge_branch(options, workspace, name, only, hunks, keep, dry_run)
    if options.as_json:
        print_json(result)
    return status
