"""A workspace's directory as it is at one moment, read on a connection of its own."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from moorage.core.effects import Entry
from moorage.core.errors import NotFoundError
from moorage.core.records import OPEN_STATES
from moorage.store.blobs import digests_in
from moorage.store.manifest import read_manifest, unknown_members
from moorage.store.replay import EventRow, JournalRow
from moorage.store.roots import roots_of
from moorage.store.snapshot import END
from moorage.store.sqlite import database
from moorage.store.sqlite.blobs import Blobs
from moorage.store.sqlite.queries import Queries


class SqliteSnapshot:
    """See `Snapshot`."""

    def __init__(self, directory: Path, connection: database.Connection, blobs: Blobs) -> None:
        manifest = read_manifest(directory)
        if manifest is None:
            raise NotFoundError(f"{directory} holds no workspace.")
        self.directory = directory
        self.manifest = manifest
        self.unknown_members = unknown_members(directory)
        self.roots = roots_of(directory, manifest)
        self.spool = directory / "scratch"
        self.records = Queries(connection)
        self.connection = connection
        self.blobs = blobs

    def events(self, through: int = END) -> Iterator[EventRow]:
        query = """SELECT session, seq, turn, type, at, data FROM events
            WHERE number <= ? ORDER BY number"""
        for session, seq, turn, kind, at, data in self.connection.execute(query, (through,)):
            yield EventRow(session, seq, turn, kind, at, msgspec.Raw(data))

    def journal(self, after: int = 0, through: int = END) -> Iterator[JournalRow]:
        rows = self.connection.execute(
            """SELECT j.session, j.seq, j.turn, j.kind, j.repositories, j.changes FROM journal j
               LEFT JOIN events e ON e.session = j.session AND e.seq = j.seq
               WHERE ifnull(e.number, 1) BETWEEN ? AND ? ORDER BY j.number""",
            (after + 1, through),
        )
        for session, seq, turn, kind, repositories, changes in rows:
            yield JournalRow(
                session, seq, turn, kind, msgspec.Raw(repositories), msgspec.Raw(changes)
            )

    def end_of(self, turn: str) -> tuple[int, str] | None:
        query = "SELECT number, at FROM events WHERE turn = ? ORDER BY number DESC LIMIT 1"
        return next(iter(self.connection.execute(query, (turn,)).fetchall()), None)

    def stored_files(self) -> dict[bytes, Entry]:
        return {}

    def own_problems(self) -> Iterator[str]:
        for (finding,) in self.connection.execute("PRAGMA integrity_check").fetchall():
            if finding != "ok":
                yield f"The database is damaged: {finding}."

    def needed_blobs(self, since: str, through: int = END) -> set[str]:
        return needed_blobs(self.connection, since, through)

    def stored_blobs(self) -> dict[str, int]:
        sizes = dict(self.connection.execute("SELECT digest, length(data) FROM blobs"))
        return sizes | {p.name: p.stat().st_size for p in (self.directory / "blobs").glob("??/*")}


def needed_blobs(connection: sqlite3.Connection, since: str, through: int = END) -> set[str]:
    rows = connection.execute(
        """SELECT data FROM events WHERE number <= ? AND (at >= ? OR turn IN
           (SELECT id FROM turns WHERE state IN (?, ?, ?)))""",
        (through, since, *OPEN_STATES),
    )
    return {digest for (data,) in rows for digest in digests_in(data)}


@contextmanager
def snapshot_of(directory: Path) -> Iterator[SqliteSnapshot]:
    with (
        database.explained(directory),
        closing(database.connect(directory / "state.db")) as connection,
        closing(Blobs(directory)) as blobs,
    ):
        connection.execute("BEGIN")
        yield SqliteSnapshot(directory, connection, blobs)
