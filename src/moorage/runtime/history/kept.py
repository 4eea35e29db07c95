"""The changes that were not applied, and that the history keeps for `apply`."""

from collections.abc import AsyncIterator

from msgspec import Struct
from msgspec.structs import replace

from moorage.core.effects import Change
from moorage.core.errors import NotFoundError
from moorage.core.events import EffectsReported
from moorage.core.results import Outcome
from moorage.core.store import WorkspaceStore
from moorage.core.text import inert_line


class KeptChanges(Struct, frozen=True):
    """Those of the execution `id`, which conflicted, timed out or was denied."""

    id: str
    session: str
    turn: str
    at: str
    outcome: Outcome
    changes: list[Change]
    raced: tuple[str, ...] = ()


async def kept_changes(store: WorkspaceStore, session: str | None) -> list[KeptChanges]:
    """Newest first."""
    sessions = [session] if session else [info.id for info in await store.sessions()]
    found = [kept for each in sessions async for kept in _kept_in(store, each)]
    return sorted(found, key=lambda kept: kept.at)[::-1]


async def find_kept(store: WorkspaceStore, id: str) -> KeptChanges:
    """By the ID of the execution, or of its turn, which gives the newest."""
    turn = await store.turn(id)
    for kept in await kept_changes(store, turn.session if turn else None):
        if id in (kept.id, kept.turn):
            return kept
    raise NotFoundError(
        f"No changes are kept under {inert_line(id)}.", "`moorage log` shows those that are."
    )


async def find_pending(store: WorkspaceStore, id: str) -> KeptChanges | None:
    """The changes that wait for the approval `id`, in the same form."""
    for asked in await store.pending_approvals():
        if getattr(asked.data, "id", None) == id and asked.turn:
            [event] = await store.read_events(asked.session, asked.seq - 2, limit=1)
            if isinstance(report := event.data, EffectsReported):
                place = id, asked.session, asked.turn, event.at
                return KeptChanges(*place, report.outcome, report.changes, report.raced)
    return None


async def _kept_in(store: WorkspaceStore, session: str) -> AsyncIterator[KeptChanges]:
    asked = set()
    for event in await store.read_events(session, types=[EffectsReported.type]):
        if not (isinstance(report := event.data, EffectsReported) and event.turn):
            continue
        if report.outcome == "pending":
            asked.add(report.execution)
        elif report.changes and (report := _marked(report, report.execution in asked)).kept:
            yield KeptChanges(
                report.execution,
                session,
                event.turn,
                event.at,
                report.outcome,
                report.changes,
                report.raced,
            )


def _marked(report: EffectsReported, was_pending: bool) -> EffectsReported:
    """Logs of format 1 do not say what is kept."""
    if report.kept or report.outcome == "applied":
        return report
    if was_pending:
        return replace(report, kept=True)
    return replace(report, kept=report.outcome == "conflict", raced=report.conflicts)
