"""A workspace in a cluster as it is at one moment. Turns may go on meanwhile."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from moorage.core.effects import Entry
from moorage.core.entries import is_directory
from moorage.store.manifest import unknown_in
from moorage.store.postgres.blobs import Blobs
from moorage.store.postgres.cluster import Cluster
from moorage.store.postgres.manifests import decoded, stored_manifest
from moorage.store.postgres.queries import Queries
from moorage.store.postgres.spool import SpooledContent
from moorage.store.postgres.stored_files import StoredFiles
from moorage.store.roots import attached_roots
from moorage.store.snapshot import Snapshot
from moorage.store.tree import parent_of


class PostgresSnapshot(Snapshot):
    blobs: Blobs

    def __init__(self, cluster: Cluster, id: str, scratch: BinaryIO) -> None:
        self._database = database = cluster.database
        self._id = id
        document = stored_manifest(database, id)
        self.manifest, self.unknown_members = decoded(document), unknown_in(document)
        folder = self.manifest.folder
        self.roots = attached_roots(Path(folder), self.manifest.folder_only) if folder else ()
        self.records = Queries(database, id)
        table = SpooledContent(database, id, cluster.bucket, scratch)
        self.blobs = Blobs(table, {root.name: root.path for root in self.roots})

    def stored_files(self) -> dict[bytes, Entry]:
        return StoredFiles(self._database, self._id, self.blobs).entries()

    def own_problems(self) -> Iterator[str]:
        files = self.stored_files()
        for path in files:
            if (parent := parent_of(path)) and not is_directory(files.get(parent)):
                yield f"The file {path!r} lies below something that is not a directory."


@contextmanager
def snapshot_of(cluster: Cluster, id: str) -> Iterator[PostgresSnapshot]:
    with cluster.database.transaction(snapshot=True), tempfile.TemporaryFile() as scratch:
        yield PostgresSnapshot(cluster, id, scratch)
