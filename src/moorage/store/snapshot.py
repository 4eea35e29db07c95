"""A whole workspace as it is at one moment, for export, fork, fsck and gc. Everything blocks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from moorage.core.effects import Entry, Root
from moorage.core.records import OPEN_STATES
from moorage.store.blobs import BlobSource, digests_in
from moorage.store.manifest import Manifest
from moorage.store.queries import END, Queries, placeholders
from moorage.store.replay import EventRow, JournalRow


class Snapshot(ABC):
    """`through` counts events across all sessions, in the order in which they were stored."""

    manifest: Manifest
    unknown_members: dict[str, object]
    roots: tuple[Root, ...]
    """Where the files are, unless they are `stored_files`."""
    spool: Path | None = None
    """Where to put temporary files, if not in the usual place."""
    records: Queries
    blobs: BlobSource

    @abstractmethod
    def stored_blobs(self) -> dict[str, int]:
        """The size of each."""

    @abstractmethod
    def own_problems(self) -> Iterator[str]:
        """What only this kind of store can find wrong."""

    def stored_files(self) -> Mapping[bytes, Entry]:
        return {}

    def events(self, through: int = END) -> Iterator[EventRow]:
        query = """SELECT session, seq, turn, type, at, data FROM events
            WHERE number <= ? ORDER BY number"""
        for session, seq, turn, kind, at, data in self.records.stream(query, through):
            yield EventRow(session, seq, turn, kind, at, msgspec.Raw(data))

    def journal(self, after: int = 0, through: int = END) -> Iterator[JournalRow]:
        query = """SELECT session, seq, j.turn, kind, repositories, changes FROM journal j
            LEFT JOIN events e USING (session, seq)
            WHERE coalesce(e.number, 1) BETWEEN ? AND ? ORDER BY j.number"""
        for row in self.records.stream(query, after + 1, through):
            session, seq, turn, kind, repositories, changes = row
            yield JournalRow(
                session, seq, turn, kind, msgspec.Raw(repositories), msgspec.Raw(changes)
            )

    def end_of(self, turn: str) -> tuple[int, str] | None:
        """The number and the time of a turn's last event."""
        query = "SELECT number, at FROM events WHERE turn = ? ORDER BY number DESC LIMIT 1"
        return next(iter([*self.records.rows(query, turn)]), None)

    def needed_blobs(self, since: str, through: int = END) -> set[str]:
        return needed_blobs(self.records, since, through=through)


def needed_blobs(log: Queries, since: str, after: int = 0, through: int = END) -> set[str]:
    """Those named by an event from `since` on, or by a turn that has not ended."""
    query = f"""SELECT data FROM events WHERE number > ? AND number <= ?
        AND type NOT IN ('text.delta', 'output.delta') AND (at >= ? OR turn IN
        (SELECT id FROM turns WHERE state IN ({placeholders(OPEN_STATES)})))"""
    found = log.stream(query, after, through, since, *OPEN_STATES)
    return {digest for (data,) in found for digest in digests_in(data)}
