"""Operations on past turns."""

from typing import Annotated

from msgspec import Meta, Struct

from moorage.core.effects import Change
from moorage.core.errors import NotFoundError
from moorage.core.events import EffectsRedone, EffectsReported, EffectsUndone
from moorage.core.records import TurnInfo
from moorage.gateways.api.diffs import DiffPage, DiffRange, diff_page
from moorage.gateways.api.operations import SESSION, WORKSPACE, Call, Operations
from moorage.runtime.session import Session
from moorage.runtime.workspace import Workspace

operations = Operations()


class TurnFilter(Struct, forbid_unknown_fields=True):
    session: str | None = None
    limit: Annotated[int, Meta(ge=1, le=100_000)] = 200


class Reach(Struct, forbid_unknown_fields=True):
    """With `session`, only that session's turns count."""

    session: str | None = None


class Undoable(Struct, frozen=True):
    turn: TurnInfo | None


@operations.add("GET", WORKSPACE + "/turns")
async def list_turns(call: Call, query: TurnFilter) -> list[TurnInfo]:
    """List turns, newest first."""
    return await (await call.workspace()).turns(query.session, query.limit)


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
    session, seq = await call.session(), call.number("seq")
    for event in await session.read_events(seq - 1, limit=1):
        if isinstance(event.data, EffectsReported | EffectsUndone | EffectsRedone):
            return await diff_page(await call.workspace(), event.data.changes, query)
    raise NotFoundError(f"Event {seq} lists no changes.")


@operations.add("GET", WORKSPACE + "/undo")
async def get_undoable_turn(call: Call, query: Reach) -> Undoable:
    """Tell which turn an undo would take back."""
    return Undoable(await (await call.workspace()).last_changed_turn(query.session))


@operations.add("POST", WORKSPACE + "/undo", needs=("run",))
async def undo(call: Call, body: Reach) -> EffectsUndone:
    """Take back the newest turn that changed something, or answer 409 with the paths in the way."""
    return await (await _reached(call, body)).undo()


@operations.add("POST", WORKSPACE + "/redo", needs=("run",))
async def redo(call: Call, body: Reach) -> EffectsRedone:
    """Put back the turn that was undone last."""
    return await (await _reached(call, body)).redo()


async def _reached(call: Call, reach: Reach) -> Workspace | Session:
    workspace = await call.workspace()
    return workspace if reach.session is None else await workspace.session(reach.session)
