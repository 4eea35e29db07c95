"""A workspace's directory as it is at one moment, read on a connection of its own."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from moorage.core.errors import NotFoundError
from moorage.store.manifest import read_manifest, unknown_members
from moorage.store.roots import roots_of
from moorage.store.snapshot import Snapshot
from moorage.store.sqlite import database
from moorage.store.sqlite.blobs import Blobs
from moorage.store.sqlite.queries import Queries


class SqliteSnapshot(Snapshot):
    blobs: Blobs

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

    def own_problems(self) -> Iterator[str]:
        for (finding,) in self.connection.execute("PRAGMA integrity_check").fetchall():
            if finding != "ok":
                yield f"The database is damaged: {finding}."

    def stored_blobs(self) -> dict[str, int]:
        sizes = dict(self.connection.execute("SELECT digest, length(data) FROM blobs"))
        return sizes | {p.name: p.stat().st_size for p in (self.directory / "blobs").glob("??/*")}


@contextmanager
def snapshot_of(directory: Path) -> Iterator[SqliteSnapshot]:
    with (
        database.explained(directory),
        closing(database.connect(directory / "state.db")) as connection,
        closing(Blobs(directory)) as blobs,
    ):
        connection.execute("BEGIN")
        yield SqliteSnapshot(directory, connection, blobs)
