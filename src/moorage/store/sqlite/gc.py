"""Dropping content that the retained history no longer needs. Events are never dropped."""

from pathlib import Path

from msgspec.structs import replace

from moorage.core.maintenance import GarbageReport
from moorage.store.manifest import write_manifest
from moorage.store.sqlite.database import transaction
from moorage.store.sqlite.snapshot import snapshot_of


def collect_garbage(directory: Path, before: str) -> GarbageReport:
    with snapshot_of(directory) as snapshot:
        manifest, connection = snapshot.manifest, snapshot.connection
        needed, stored = snapshot.needed_blobs(before), snapshot.stored_blobs()
        garbage = stored.keys() - needed
        if not garbage.isdisjoint(snapshot.needed_blobs(manifest.expired_before)):
            # Written first, so that after a crash no blob is missing without an explanation.
            manifest = replace(manifest, expired_before=max(before, manifest.expired_before))
            write_manifest(directory, manifest)
        connection.execute("COMMIT")
        with transaction(connection):
            connection.executemany("DELETE FROM blobs WHERE digest = ?", ((d,) for d in garbage))
        for digest in garbage:
            snapshot.blobs.path(digest).unlink(missing_ok=True)
        for leftover in (directory / "blobs").glob(".*.tmp"):
            leftover.unlink(missing_ok=True)
        with connection.writing:
            connection.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")
    return GarbageReport(len(garbage), sum(stored[d] for d in garbage), manifest.expired_before)
