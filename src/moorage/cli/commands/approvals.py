"""`approve` and `deny`."""

import sys
from functools import partial

import click

from moorage.cli import completion
from moorage.cli.attending import Attendant
from moorage.cli.conflicts import settling
from moorage.cli.history_options import interactive_option, keep_option, only_option
from moorage.cli.options import Options, shared_options
from moorage.cli.picking import pick_or_refuse
from moorage.cli.running import asynchronous
from moorage.cli.status import Status
from moorage.cli.terminal import Terminal
from moorage.core.events import ConnectorAnswered
from moorage.core.text_merge import Keep
from moorage.runtime.conflicting_approvals import checked_side
from moorage.runtime.control.turn_handle import Turn
from moorage.runtime.policy.rules import describe_rule
from moorage.runtime.workspace import Approval, Workspace

_approval_id = click.argument(
    "approval_id", metavar="[ID]", required=False, shell_complete=completion.approvals
)


@click.command("approve")
@_approval_id
@click.option("--always", is_flag=True, help="Add a rule to your settings that allows its like.")
@click.option(
    "--paths",
    multiple=True,
    metavar="PATTERN",
    help="With --always, the paths that the rule covers, such as 'build/**'. Repeatable.",
)
@only_option
@interactive_option
@keep_option
@shared_options("newest", "session")
@asynchronous
async def approve_command(
    options: Options,
    approval_id: str | None,
    always: bool,
    paths: tuple[str, ...],
    only: tuple[str, ...] | None,
    interactive: bool,
    keep: Keep | None,
) -> int:
    """Allow the changes, host or request that waits (default: the newest), and let its turn go on.

    `moorage diff` shows them first. With --only or -p, the rest is denied. Edits that you have made
    since are merged. If they overlap, nothing is applied, and the changes are kept for `apply`.
    """
    if paths and not always:
        raise click.UsageError("--paths goes with --always. To approve some paths, use --only.")
    if interactive and only:
        raise click.UsageError("Give either --interactive or --only, not both.")
    async with options.workspace() as workspace:
        approval = await _chosen(options, workspace, approval_id)
        decide = partial(workspace.decide, approval.id, always=always, paths=paths)
        trial = partial(checked_side, workspace, approval, only, None)
        keep = await settling(trial, keep, may_ask=not options.as_json)
        if not (interactive and approval.changes):
            turn = await decide(approved=True, only=only, keep=keep)
        elif (picked := await pick_or_refuse(workspace, approval.changes)).is_empty:
            turn = await decide(approved=False)
        else:
            turn = await decide(approved=True, only=picked.only, hunks=picked.hunks, keep=keep)
        for rule in workspace.rules_for(approval, paths) if always else ():
            Terminal(sys.stderr).line(f"Your settings now allow {describe_rule(rule)}.")
        return await _follow(options, workspace, approval, turn, approved=True)


@click.command("deny")
@_approval_id
@click.option("--reason", default="", metavar="TEXT", help="Tell the agent why.")
@shared_options("newest", "session")
@asynchronous
async def deny_command(options: Options, approval_id: str | None, reason: str) -> int:
    """Refuse what waits for approval (default: the newest), and let its turn go on.

    Denied changes are kept, and `moorage apply` can still apply them.
    """
    async with options.workspace() as workspace:
        approval = await _chosen(options, workspace, approval_id)
        turn = await workspace.decide(approval.id, approved=False, reason=reason)
        return await _follow(options, workspace, approval, turn, approved=False)


async def _chosen(options: Options, workspace: Workspace, approval_id: str | None) -> Approval:
    session = await options.chosen_session(workspace)
    return await workspace.approval(approval_id, session.id if session else None)


async def _follow(
    options: Options, workspace: Workspace, approval: Approval, turn: Turn, *, approved: bool
) -> int:
    status = await Attendant(options, workspace).finish(turn)
    if (await turn.wait()).kind == "agent":
        return status  # An agent is told how it went, and deals with it.
    if not approved and approval.kind != "files":
        Terminal(sys.stderr).line(f"Denied {approval.subject}.")
    elif approval.kind in ("host", "port"):
        Terminal(sys.stderr).line(f"Allowed {approval.subject}. Run the command again.")
    elif approval.request and not await _write_succeeded(workspace, approval):
        return Status.FAILED
    return Status.FAILED if (await turn.result()).outcome == "conflict" else status


async def _write_succeeded(workspace: Workspace, approval: Approval) -> bool:
    turn = await workspace.turn(approval.turn)
    later = (await workspace.session(turn.session)).events(turn.first_seq)
    answers = [
        e.data async for e in later if e.turn == turn.id and type(e.data) is ConnectorAnswered
    ]
    return bool(answers) and answers[-1].outcome == "succeeded"
