"""What an archive says about modes and models is history, not the user's choice."""

from msgspec.structs import asdict, replace

from moorage.core.events import SessionUpdated
from moorage.core.records import SessionInfo, TurnInfo
from moorage.core.results import Mode, stricter
from moorage.core.store import WorkspaceStore


class SessionOutlook(SessionInfo, frozen=True):
    """A session with the mode and the model of its next turn. No model means the default.

    Its events up to `imported_through` came from an archive.
    """

    imported_through: int = 0


async def trusted_session(
    store: WorkspaceStore, stored: SessionInfo, default: Mode
) -> SessionOutlook:
    """`default` is the mode that the user's settings give a new session."""
    imported = await store.imported_through(stored.id)
    info = SessionOutlook(**asdict(stored), imported_through=imported)
    if not imported:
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
