"""Dropping content that the retained history no longer needs."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from moorage.core.maintenance import GarbageReport
from moorage.core.retention import Retention
from moorage.store.content import sweeping
from moorage.store.content.retention import plan_for
from moorage.store.content.writing import Batch
from moorage.store.manifest import write_manifest
from moorage.store.sqlite.blobs import SqliteContent
from moorage.store.sqlite.database import connect, explained
from moorage.store.sqlite.snapshot import snapshot_of


def collect_garbage(
    directory: Path,
    table: SqliteContent,
    retention: Retention,
    batches: Sequence[Batch],
) -> GarbageReport:
    """The `batches` may be for commits that are still to come."""
    with explained(directory), table.storing():
        size, coming = table.size(), {digest for batch in batches for digest in batch.digests}
        with snapshot_of(directory) as snapshot:
            plan = plan_for(snapshot, retention, coming)
        manifest = sweeping.with_horizon(snapshot.manifest, plan, retention)
        if manifest != snapshot.manifest:
            write_manifest(directory, manifest)
        count = sweeping.sweep(table, plan)
        sweeping.compact(table, (), retention)
        with closing(connect(directory / "state.db")) as connection, connection.writing:
            connection.execute("PRAGMA busy_timeout = 100")  # A reader only puts the last step off.
            connection.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")
        left = table.size()
        write_manifest(directory, sweeping.as_collected(manifest, plan, left))
    return GarbageReport(count, max(size - left, 0), manifest.expired_before)
