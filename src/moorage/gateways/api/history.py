"""Operations on past turns."""

from typing import Annotated

from msgspec import Meta, Struct

from moorage.core.events import EffectsRedone, EffectsUndone
from moorage.core.records import TurnInfo
from moorage.gateways.api.diffs import DiffPage, DiffRange, diff_page
from moorage.gateways.api.operations import WORKSPACE, Call, Operations
from moorage.runtime.session import Session
from moorage.runtime.workspace import Workspace

operations = Operations()


class TurnFilter(Struct, forbid_unknown_fields=True):
    session: str | None = None
    limit: Annotated[int, Meta(ge=1, le=100_000)] = 200


class Reach(Struct, forbid_unknown_fields=True):
    """With `session`, only that session's turns count."""

    session: str | None = None


@operations.add("GET", WORKSPACE + "/turns")
async def list_turns(call: Call, query: TurnFilter) -> list[TurnInfo]:
    """List turns, newest first."""
    return await (await call.workspace()).turns(query.session, query.limit)


@operations.add("GET", WORKSPACE + "/turns/{turn}")
async def get_turn(call: Call) -> TurnInfo:
    """Describe a turn."""
    return await (await call.workspace()).turn(call.part("turn"))


@operations.add("GET", WORKSPACE + "/turns/{turn}/diff")
async def diff_turn(call: Call, query: DiffRange) -> DiffPage:
    """Show what a turn's commands changed in all."""
    workspace = await call.workspace()
    return await diff_page(workspace, await workspace.changes(call.part("turn")), query)


@operations.add("POST", WORKSPACE + "/undo")
async def undo(call: Call, body: Reach) -> EffectsUndone:
    """Take back the newest turn that changed something, or answer 409 with the paths in the way."""
    reversal = await (await _reached(call, body)).undo()
    assert isinstance(reversal, EffectsUndone)
    return reversal


@operations.add("POST", WORKSPACE + "/redo")
async def redo(call: Call, body: Reach) -> EffectsRedone:
    """Put back the turn that was undone last."""
    reversal = await (await _reached(call, body)).redo()
    assert isinstance(reversal, EffectsRedone)
    return reversal


async def _reached(call: Call, reach: Reach) -> Workspace | Session:
    workspace = await call.workspace()
    return workspace if reach.session is None else await workspace.session(reach.session)
