"""`approve` and `deny`."""

import sys

import click

from moorage.cli import completion
from moorage.cli.attending import Attendant
from moorage.cli.options import Options, shared_options
from moorage.cli.running import asynchronous
from moorage.cli.status import Status
from moorage.cli.terminal import Terminal
from moorage.core.events import ConnectorAnswered
from moorage.runtime.rules import describe_rule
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
@shared_options("newest", "session")
@asynchronous
async def approve_command(
    options: Options, approval_id: str | None, always: bool, paths: tuple[str, ...]
) -> int:
    """Allow the changes, host or request that waits (default: the newest), and let its turn go on.

    `moorage diff` shows them first. If you have edited one of the paths since, nothing is applied.
    """
    if paths and not always:
        raise click.UsageError("--paths goes with --always.")
    return await _decide(options, approval_id, approved=True, always=always, paths=paths)


@click.command("deny")
@_approval_id
@click.option("--reason", default="", metavar="TEXT", help="Tell the agent why.")
@shared_options("newest", "session")
@asynchronous
async def deny_command(options: Options, approval_id: str | None, reason: str) -> int:
    """Drop the changes that wait for approval (default: the newest), and let their turn go on."""
    return await _decide(options, approval_id, approved=False, reason=reason)


async def _decide(
    options: Options,
    approval_id: str | None,
    *,
    approved: bool,
    reason: str = "",
    always: bool = False,
    paths: tuple[str, ...] = (),
) -> int:
    async with options.workspace() as workspace:
        session = await options.chosen_session(workspace)
        approval = await workspace.approval(approval_id, session.id if session else None)
        turn = await workspace.decide(
            approval.id, approved=approved, reason=reason, always=always, paths=paths
        )
        for rule in workspace.rules_for(approval, paths) if always else ():
            Terminal(sys.stderr).line(f"Your settings now allow {describe_rule(rule)}.")
        status = await Attendant(options, workspace).finish(turn)
        if approved and approval.request and not await _went_well(workspace, approval):
            return Status.FAILED
        if approved and approval.kind == "host" and (await turn.wait()).kind == "exec":
            Terminal(sys.stderr).line(f"Allowed {approval.subject}. Run the command again.")
        # An agent is told of a conflict and deals with it. After an `exec`, only the user can.
        if (await turn.wait()).kind == "exec" and (await turn.result()).outcome == "conflict":
            return Status.FAILED
        return status


async def _went_well(workspace: Workspace, approval: Approval) -> bool:
    """Whether the write that was just approved succeeded, or an agent has been told otherwise."""
    turn = await workspace.turn(approval.turn)
    if turn.kind != "exec":
        return True
    later = (await workspace.session(turn.session)).events(turn.first_seq)
    answers = [
        e.data async for e in later if e.turn == turn.id and type(e.data) is ConnectorAnswered
    ]
    return bool(answers) and answers[-1].outcome == "succeeded"
