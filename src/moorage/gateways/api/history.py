"""Operations that read past turns and their changes."""

from collections.abc import AsyncIterator
from typing import Annotated

from msgspec import Meta, Struct
from starlette.responses import Response, StreamingResponse

from moorage.core.effects import Change
from moorage.core.errors import UsageError
from moorage.core.records import TurnInfo
from moorage.gateways.api.diffs import DiffPage, DiffRange, diff_page
from moorage.gateways.api.operations import SESSION, WORKSPACE, Call, Operations
from moorage.gateways.api.review_subjects import event_changes
from moorage.runtime.workspace import Workspace

operations = Operations()


class TurnFilter(Struct, forbid_unknown_fields=True):
    """With `path`, those that changed that file, or a file in that directory.

    With `in_folder`, only those that are on no branch.
    """

    session: str | None = None
    path: str | None = None
    branch: str | None = None
    in_folder: bool = False
    limit: Annotated[int, Meta(ge=1, le=100_000)] = 200


class Span(Struct, forbid_unknown_fields=True):
    """With both, only that session's turns count."""

    since: str | None = None
    session: str | None = None


class SpanRange(DiffRange, forbid_unknown_fields=True):
    since: str | None = None
    session: str | None = None


class PatchSubject(Span, forbid_unknown_fields=True):
    """`id` names a turn, a pending approval or kept changes."""

    id: str | None = None


@operations.add("GET", WORKSPACE + "/turns")
async def list_turns(call: Call, query: TurnFilter) -> list[TurnInfo]:
    """List turns, newest first."""
    return await (await call.workspace()).turns(
        query.session, query.limit, path=query.path, branch=query.branch, in_folder=query.in_folder
    )


@operations.add("GET", WORKSPACE + "/turns/{turn}")
async def get_turn(call: Call) -> TurnInfo:
    """Describe a turn."""
    return await (await call.workspace()).turn(call.part("turn"))


@operations.add("GET", WORKSPACE + "/turns/{turn}/changes")
async def list_turn_changes(call: Call) -> list[Change]:
    """List what a turn's commands changed in all."""
    return await (await call.workspace()).changes(call.part("turn"))


@operations.add("GET", WORKSPACE + "/turns/{turn}/diff")
async def diff_turn(call: Call, query: DiffRange) -> DiffPage:
    """Show what a turn's commands changed in all."""
    workspace = await call.workspace()
    return await diff_page(workspace, await workspace.changes(call.part("turn")), query)


@operations.add("GET", SESSION + "/events/{seq}/diff")
async def diff_event(call: Call, query: DiffRange) -> DiffPage:
    """Show the changes that an `effects.*` event lists, whether or not they were applied."""
    workspace = await call.workspace()
    changes = await event_changes(workspace, call.part("session"), call.number("seq"))
    return await diff_page(workspace, changes, query)


@operations.add("GET", WORKSPACE + "/changes")
async def list_net_changes(call: Call, query: Span) -> list[Change]:
    """List the net change of everything after the turn `since`, or else of a whole `session`."""
    return await _net_changes(await call.workspace(), query.since, query.session)


@operations.add("GET", WORKSPACE + "/diff")
async def diff_net_changes(call: Call, query: SpanRange) -> DiffPage:
    """Show the net change of everything after the turn `since`, or else of a whole `session`."""
    workspace = await call.workspace()
    changes = await _net_changes(workspace, query.since, query.session)
    return await diff_page(workspace, changes, query)


@operations.add("GET", WORKSPACE + "/patch", gives="text/x-diff")
async def download_patch(call: Call, query: PatchSubject) -> Response:
    """Download a patch for `git apply`: of a turn, an approval, kept changes or a net change."""
    workspace = await call.workspace()
    if query.id is None:
        changes = await _net_changes(workspace, query.since, query.session)
    else:
        changes = await workspace.changes_of(query.id)
    pieces = workspace.patch(changes)
    first = await anext(pieces, "")  # A refusal comes here, while it can still be the status.

    async def whole() -> AsyncIterator[str]:
        yield first
        async for piece in pieces:
            yield piece

    headers = {"Content-Disposition": "attachment", "X-Content-Type-Options": "nosniff"}
    return StreamingResponse(whole(), media_type="text/x-diff", headers=headers)


async def _net_changes(
    workspace: Workspace, since: str | None, session: str | None
) -> list[Change]:
    chosen = None if session is None else await workspace.session(session)
    if since is not None:
        return await workspace.changes_since(since, session)
    if chosen is None:
        raise UsageError("The request names no changes.", "Give since or session.")
    return await chosen.changes()
