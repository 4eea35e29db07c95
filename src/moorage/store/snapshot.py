"""A whole workspace as it is at one moment, for export, fork, fsck and gc. Everything blocks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from moorage.core.effects import Entry, Root
from moorage.core.records import OPEN_STATES
from moorage.store.blobs import digests_in
from moorage.store.content.reading import Blobs
from moorage.store.documents import unpacked
from moorage.store.manifest import Manifest
from moorage.store.queries import END, Queries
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
    blobs: Blobs

    @abstractmethod
    def own_problems(self) -> Iterator[str]:
        """What only this kind of store can find wrong."""

    def stored_blobs(self) -> dict[str, int]:
        """The size of each."""
        return {row.name: row.size for row in self.blobs.table.inventory() if not row.is_chunk}

    def stored_files(self) -> Mapping[bytes, Entry]:
        return {}

    def events(self, through: int = END) -> Iterator[EventRow]:
        query = """SELECT session, seq, turn, type, at, data FROM events
            WHERE number <= ? ORDER BY number"""
        for session, seq, turn, kind, at, data in self.records.stream(query, through):
            yield EventRow(session, seq, turn, kind, at, msgspec.Raw(unpacked(data)))

    def journal(self, after: int = 0, through: int = END) -> Iterator[JournalRow]:
        query = """SELECT session, seq, j.turn, kind, repositories, changes FROM journal j
            LEFT JOIN events e USING (session, seq)
            WHERE coalesce(e.number, 1) BETWEEN ? AND ? ORDER BY j.number"""
        for row in self.records.stream(query, after + 1, through):
            session, seq, turn, kind, repositories, changes = row
            yield JournalRow(
                session, seq, turn, kind, msgspec.Raw(repositories), msgspec.Raw(unpacked(changes))
            )

    def end_of(self, turn: str) -> tuple[int, str] | None:
        """The number and the time of a turn's last event."""
        query = "SELECT number, at FROM events WHERE turn = ? ORDER BY number DESC LIMIT 1"
        return next(iter([*self.records.rows(query, turn)]), None)

    def needed_blobs(self, since: str, through: int = END) -> set[str]:
        return needed_blobs(self.records, since, through)


class Naming(NamedTuple):
    """An event that names blobs. It `is_open` if its turn has not ended."""

    number: int
    at: str
    turn: str | None
    type: str
    data: bytes
    is_open: bool
    digests: set[str]


def namings(log: Queries, after: int = 0, through: int = END) -> Iterator[Naming]:
    """In a transaction, and in no order."""
    open_turns = {turn.id for turn in log.turns(None, OPEN_STATES, None)}
    query = """SELECT number, at, turn, type, data FROM events
        WHERE number > ? AND number <= ? AND type NOT IN ('text.delta', 'output.delta')"""
    for number, at, turn, kind, data in log.stream(query, after, through):
        if digests := digests_in(data := unpacked(data)):
            yield Naming(number, at, turn, kind, data, turn in open_turns, digests)


def needed_blobs(log: Queries, since: str, through: int = END) -> set[str]:
    """Those named by an event from `since` on, or by a turn that has not ended."""
    needing = (each for each in namings(log, 0, through) if each.at >= since or each.is_open)
    return {digest for each in needing for digest in each.digests}
