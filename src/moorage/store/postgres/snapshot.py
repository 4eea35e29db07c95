"""A workspace in a cluster as it is at one moment. Turns may go on meanwhile."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec

from moorage.core.effects import Entry
from moorage.core.records import OPEN_STATES
from moorage.store.blobs import digests_in
from moorage.store.check import is_directory
from moorage.store.manifest import unknown_in
from moorage.store.postgres.blobs import Blobs
from moorage.store.postgres.cluster import Cluster
from moorage.store.postgres.database import Database
from moorage.store.postgres.manifests import decoded, stored_manifest
from moorage.store.postgres.queries import Queries
from moorage.store.postgres.spool import SpooledBlobs
from moorage.store.postgres.stored_files import StoredFiles
from moorage.store.replay import EventRow, JournalRow
from moorage.store.roots import attached_roots
from moorage.store.snapshot import END
from moorage.store.tree import parent_of


class PostgresSnapshot:
    """See `Snapshot`."""

    spool = None

    def __init__(self, cluster: Cluster, id: str, scratch: BinaryIO) -> None:
        self._database = database = cluster.database
        self._id = id
        document = stored_manifest(database, id)
        self.manifest, self.unknown_members = decoded(document), unknown_in(document)
        folder = self.manifest.folder
        self.roots = attached_roots(Path(folder), self.manifest.folder_only) if folder else ()
        self.records = Queries(database, id, is_attached=folder is not None)
        self._blobs = Blobs(database, id, cluster.bucket)
        self.blobs = SpooledBlobs(database, self._blobs, scratch)

    def events(self, through: int = END) -> Iterator[EventRow]:
        query = """SELECT session, seq, turn, type, at, data FROM events
            WHERE workspace = %s AND number <= %s ORDER BY number"""
        for session, seq, turn, kind, at, data in self._database.stream(query, self._id, through):
            yield EventRow(session, seq, turn, kind, at, msgspec.Raw(data))

    def journal(self, after: int = 0, through: int = END) -> Iterator[JournalRow]:
        query = """SELECT session, seq, j.turn, kind, repositories, changes FROM journal j
            LEFT JOIN events e USING (workspace, session, seq)
            WHERE workspace = %s AND coalesce(e.number, 1) BETWEEN %s AND %s ORDER BY j.number"""
        for row in self._database.stream(query, self._id, after + 1, through):
            session, seq, turn, kind, repositories, changes = row
            yield JournalRow(
                session, seq, turn, kind, msgspec.Raw(repositories), msgspec.Raw(changes)
            )

    def end_of(self, turn: str) -> tuple[int, str] | None:
        query = """SELECT number, at FROM events
            WHERE workspace = %s AND turn = %s ORDER BY number DESC LIMIT 1"""
        return next(iter(self._database.rows(query, self._id, turn)), None)

    def stored_files(self) -> dict[bytes, Entry]:
        return StoredFiles(self._database, self._id, self._blobs).entries()

    def needed_blobs(self, since: str, through: int = END) -> set[str]:
        return needed_blobs(self._database, self._id, since, through=through)

    def stored_blobs(self) -> dict[str, int]:
        query = "SELECT digest, size FROM blobs WHERE workspace = %s"
        return dict(self._database.rows(query, self._id))

    def own_problems(self) -> Iterator[str]:
        files = self.stored_files()
        for path in files:
            if (parent := parent_of(path)) and not is_directory(files.get(parent)):
                yield f"The file {path!r} lies below something that is not a directory."


def needed_blobs(
    database: Database, workspace: str, since: str, after: int = 0, through: int = END
) -> set[str]:
    """In a transaction: see `Snapshot.needed_blobs`."""
    query = """SELECT data FROM events WHERE workspace = %s AND number > %s AND number <= %s
        AND position('"digest"' IN data) > 0 AND (at >= %s OR turn IN
        (SELECT id FROM turns WHERE workspace = %s AND state = ANY(%s)))"""
    found = database.stream(query, workspace, after, through, since, workspace, list(OPEN_STATES))
    return {digest for (data,) in found for digest in digests_in(data)}


@contextmanager
def snapshot_of(cluster: Cluster, id: str) -> Iterator[PostgresSnapshot]:
    with cluster.database.transaction(snapshot=True), tempfile.TemporaryFile() as scratch:
        yield PostgresSnapshot(cluster, id, scratch)
