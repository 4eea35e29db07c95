"""What an archive says about modes and models is history, not the user's choice."""

from msgspec.structs import replace

from moorage.core.events import SessionUpdated
from moorage.core.records import SessionInfo, TurnInfo
from moorage.core.results import Mode, stricter
from moorage.core.store import WorkspaceStore


async def trusted_session(store: WorkspaceStore, info: SessionInfo, default: Mode) -> SessionInfo:
    """The session with the mode and the model that its next turn may use.

    `default` is the mode that the user's settings give a new session.
    """
    if not (imported := await store.imported_through(info.id)):
        return info
    later = await store.read_events(info.id, imported, types=[SessionUpdated.type])
    updates = [event.data for event in later if isinstance(event.data, SessionUpdated)]
    return replace(
        info,
        mode=info.mode if any(update.mode for update in updates) else _capped(info.mode, default),
        model=info.model if any(update.model for update in updates) else None,
    )


async def trusted_turn(store: WorkspaceStore, turn: TurnInfo, default: Mode) -> TurnInfo:
    """The turn with the mode and the model that it may go on with."""
    if await is_imported(store, turn):
        return replace(turn, mode=_capped(turn.mode, default), model=None)
    return turn


async def is_imported(store: WorkspaceStore, turn: TurnInfo) -> bool:
    return turn.first_seq <= await store.imported_through(turn.session)


def _capped(mode: Mode, default: Mode) -> Mode:
    return stricter(mode, stricter(default, "auto"))
