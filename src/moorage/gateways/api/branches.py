"""Operations on branches. A name may hold slashes, so it is never part of a path."""

from msgspec import Struct

from moorage.core.effects import Change
from moorage.core.results import BashResult
from moorage.core.text_merge import Keep
from moorage.gateways.api.diffs import DiffPage, DiffRange, diff_page
from moorage.gateways.api.operations import WORKSPACE, Call, Operations, require
from moorage.runtime.branches.registry import BranchInfo
from moorage.runtime.workspace import Workspace

_BRANCHES = WORKSPACE + "/branches"

operations = Operations()


class BranchFilter(Struct, forbid_unknown_fields=True):
    dropped: bool = False


class BranchName(Struct, forbid_unknown_fields=True):
    name: str


class BranchRange(DiffRange, forbid_unknown_fields=True, kw_only=True):
    name: str


class MergeRequest(BranchName, forbid_unknown_fields=True):
    """`only`, `hunks` and `keep` are as in a decision. What is left out stays on the branch."""

    only: list[str] | None = None
    hunks: dict[str, list[int]] | None = None
    keep: Keep | None = None
    dry_run: bool = False


@operations.add("GET", _BRANCHES)
async def list_branches(call: Call, query: BranchFilter) -> list[BranchInfo]:
    """List the branches, newest first."""
    return await (await call.workspace()).branches(dropped=query.dropped)


@operations.add("GET", _BRANCHES + "/changes")
async def list_branch_changes(call: Call, query: BranchName) -> list[Change]:
    """List what a branch has that is not yet merged."""
    return await (await call.workspace()).branch(query.name).changes()


@operations.add("GET", _BRANCHES + "/diff")
async def diff_branch(call: Call, query: BranchRange) -> DiffPage:
    """Show what a branch has that is not yet merged."""
    workspace = await call.workspace()
    return await diff_page(workspace, await workspace.branch(query.name).changes(), query)


@operations.add("POST", _BRANCHES + "/merge", needs=("run",))
async def merge_branch(call: Call, body: MergeRequest) -> BashResult:
    """Apply a branch to the folder as one turn, which may wait for approval. A conflict is 409."""
    if body.keep in ("incoming", "both"):
        require(call.grant, "approve", remark="That is needed to overwrite other edits.")
    branch = (await call.workspace()).branch(body.name)
    return await branch.merge(
        only=body.only, hunks=body.hunks, keep=body.keep, dry_run=body.dry_run
    )


@operations.add("POST", _BRANCHES + "/drop", needs=("run",))
async def drop_branch(call: Call, body: BranchName) -> BranchInfo:
    """Discard a branch, which can be recovered until its content expires."""
    await (workspace := await call.workspace()).branch(body.name).drop()
    return await _described(workspace, body.name)


@operations.add("POST", _BRANCHES + "/recover", needs=("run",))
async def recover_branch(call: Call, body: BranchName) -> BranchInfo:
    """Bring back a branch that was dropped."""
    await (workspace := await call.workspace()).branch(body.name).recover()
    return await _described(workspace, body.name)


async def _described(workspace: Workspace, name: str) -> BranchInfo:
    return next(info for info in await workspace.branches(dropped=True) if info.name == name)
