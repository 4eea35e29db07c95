"""A workspace's directory as it is at one moment, read on a connection of its own."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from moorage.core.errors import NotFoundError
from moorage.store.content.reading import Blobs
from moorage.store.manifest import read_manifest, unknown_members
from moorage.store.roots import roots_of
from moorage.store.snapshot import Snapshot
from moorage.store.sqlite import database
from moorage.store.sqlite.blobs import SqliteContent
from moorage.store.sqlite.queries import Queries


class SqliteSnapshot(Snapshot):
    def __init__(
        self, directory: Path, connection: database.Connection, table: SqliteContent
    ) -> None:
        manifest = read_manifest(directory)
        if manifest is None:
            raise NotFoundError(f"{directory} holds no workspace.")
        self.manifest = manifest
        self.unknown_members = unknown_members(directory)
        self.roots = roots_of(directory, manifest)
        self.spool = directory / "scratch"
        self.records = Queries(connection)
        self.connection = connection
        self.blobs = Blobs(table, {root.name: root.path for root in self.roots})

    def own_problems(self) -> Iterator[str]:
        for (finding,) in self.connection.execute("PRAGMA integrity_check").fetchall():
            if finding != "ok":
                yield f"The database is damaged: {finding}."


@contextmanager
def snapshot_of(directory: Path) -> Iterator[SqliteSnapshot]:
    with (
        database.explained(directory),
        closing(database.connect(directory / "state.db")) as connection,
        closing(SqliteContent(directory)) as table,
    ):
        connection.execute("BEGIN")
        yield SqliteSnapshot(directory, connection, table)
