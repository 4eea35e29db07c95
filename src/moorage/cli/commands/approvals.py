"""`approve` and `deny`."""

import click

from moorage.cli.attending import Attendant
from moorage.cli.options import Options, shared_options
from moorage.cli.running import asynchronous
from moorage.cli.status import Status


@click.command("approve")
@click.argument("approval_id", metavar="[ID]", required=False)
@shared_options("newest", "session")
@asynchronous
async def approve_command(options: Options, approval_id: str | None) -> int:
    """Apply the changes that wait for approval (default: the newest), and let their turn go on.

    `moorage diff` shows them first. If you have edited one of the paths since, nothing is applied.
    """
    return await _decide(options, approval_id, approved=True, reason="")


@click.command("deny")
@click.argument("approval_id", metavar="[ID]", required=False)
@click.option("--reason", default="", metavar="TEXT", help="Tell the agent why.")
@shared_options("newest", "session")
@asynchronous
async def deny_command(options: Options, approval_id: str | None, reason: str) -> int:
    """Drop the changes that wait for approval (default: the newest), and let their turn go on."""
    return await _decide(options, approval_id, approved=False, reason=reason)


async def _decide(options: Options, approval_id: str | None, *, approved: bool, reason: str) -> int:
    async with options.workspace() as workspace:
        session = await options.chosen_session(workspace)
        approval = await workspace.approval(approval_id, session.id if session else None)
        turn = await workspace.decide(approval.id, approved=approved, reason=reason)
        _, status = await Attendant(options, workspace).attend(turn)
        # An agent is told of a conflict and deals with it. After an `exec`, only the user can.
        if (await turn.wait()).kind == "exec" and (await turn.result()).outcome == "conflict":
            return Status.FAILED
        return status
