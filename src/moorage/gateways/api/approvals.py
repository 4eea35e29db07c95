"""Operations on what is waiting for approval."""

from typing import Annotated

from msgspec import Meta, Struct

from moorage.core.records import TurnInfo
from moorage.gateways.api.diffs import DiffPage, DiffRange, diff_page
from moorage.gateways.api.operations import WORKSPACE, Call, Operations
from moorage.runtime.workspace import Approval

_APPROVAL = WORKSPACE + "/approvals/{approval}"

operations = Operations()


class ApprovalFilter(Struct, forbid_unknown_fields=True):
    session: str | None = None


class Decision(Struct, forbid_unknown_fields=True):
    """The model is told the `reason` for a denial."""

    approved: bool
    reason: Annotated[str, Meta(max_length=10_000)] = ""


@operations.add("GET", WORKSPACE + "/approvals")
async def list_approvals(call: Call, query: ApprovalFilter) -> list[Approval]:
    """List what is pending, oldest first."""
    return await (await call.workspace()).approvals(query.session)


@operations.add("GET", _APPROVAL + "/diff")
async def diff_approval(call: Call, query: DiffRange) -> DiffPage:
    """Show the changes that approval would apply."""
    workspace = await call.workspace()
    approval = await workspace.approval(call.part("approval"))
    return await diff_page(workspace, approval.changes, query)


@operations.add("POST", _APPROVAL + "/decision")
async def decide_approval(call: Call, body: Decision) -> TurnInfo:
    """Approve or deny, and let the turn go on.

    Only the first decision counts; a later one gets 404. The outcome is in the session's events.
    """
    workspace = await call.workspace()
    turn = await workspace.decide(call.part("approval"), approved=body.approved, reason=body.reason)
    return await workspace.turn(turn.id)
