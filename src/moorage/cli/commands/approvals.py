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
        if (await turn.wait()).kind != "exec":
            return status  # An agent is told how it went, and deals with it.
        if not approved and approval.kind != "files":
            Terminal(sys.stderr).line(f"Denied {approval.subject}.")
        elif approval.kind == "host":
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
