"""Operations on what is waiting for approval."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from moorage.core.records import TurnInfo
from moorage.core.settings import Rule
from moorage.core.text_merge import Keep
from moorage.gateways.api.diffs import DiffPage, DiffRange, diff_page
from moorage.gateways.api.operations import WORKSPACE, Call, Operations, require_operator
from moorage.gateways.api.paging import Paged
from moorage.runtime.workspace import Approval

_APPROVAL = WORKSPACE + "/approvals/{approval}"

operations = Operations()


class ApprovalFilter(Paged, forbid_unknown_fields=True):
    """With `changes` false, each approval's list of them is left empty. So it is with `paths`, for
    each concern."""

    session: str | None = None
    changes: bool = True
    paths: bool = True


class Decision(Struct, forbid_unknown_fields=True):
    """The model is told the `reason` for a denial. `always` also saves the approval's rules.

    `only` approves just those paths, and `hunks` just those hunks of a file, numbered from 1 in its
    diff. The rest is denied. `keep` settles any overlap with edits made since.
    """

    approved: bool
    reason: Annotated[str, Meta(max_length=10_000)] = ""
    always: bool = False
    only: list[str] | None = None
    hunks: dict[str, list[int]] | None = None
    keep: Keep | None = None


@operations.add("GET", WORKSPACE + "/approvals")
async def list_approvals(call: Call, query: ApprovalFilter) -> list[Approval]:
    """List what is pending, oldest first."""
    return [
        replace(
            each,
            changes=each.changes if query.changes else [],
            concerns=tuple(c if query.paths else replace(c, paths=()) for c in each.concerns),
        )
        for each in query.of(await (await call.workspace()).approvals(query.session))
    ]


@operations.add("GET", _APPROVAL)
async def get_approval(call: Call) -> Approval:
    """Describe a pending approval."""
    return await (await call.workspace()).approval(call.part("approval"))


@operations.add("GET", _APPROVAL + "/rules")
async def list_approval_rules(call: Call) -> list[Rule]:
    """List the rules that approving with `always` would save. With none, it cannot be used."""
    workspace = await call.workspace()
    return workspace.rules_for(await workspace.approval(call.part("approval")))


@operations.add("GET", _APPROVAL + "/diff")
async def diff_approval(call: Call, query: DiffRange) -> DiffPage:
    """Show the changes that approval would apply."""
    workspace = await call.workspace()
    approval = await workspace.approval(call.part("approval"))
    return await diff_page(workspace, approval.changes, query)


@operations.add("POST", _APPROVAL + "/decision", needs=("approve",))
async def decide_approval(call: Call, body: Decision) -> TurnInfo:
    """Approve or deny, and let the turn go on.

    Only the first decision counts; a later one gets 404. The outcome is in the session's events.
    """
    workspace = await call.workspace()
    if body.always and (await workspace.approval(call.part("approval"))).kind == "host":
        require_operator(call.grant, "Allowing a host for good can reach other workspaces.")
    turn = await workspace.decide(call.part("approval"), **asdict(body))
    return await workspace.turn(turn.id)
