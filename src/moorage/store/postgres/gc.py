"""Dropping content that the retained history no longer needs, while turns go on."""

from msgspec.structs import replace

from moorage.core.maintenance import GarbageReport
from moorage.core.retention import Retention
from moorage.store.content import sweeping
from moorage.store.content.retention import plan_for
from moorage.store.postgres.blobs import PostgresContent
from moorage.store.postgres.cluster import Cluster
from moorage.store.postgres.manifests import decoded, save_manifest, stored_manifest
from moorage.store.postgres.snapshot import snapshot_of
from moorage.store.snapshot import namings

_LAST_EVENT = "SELECT last_event FROM event_counts WHERE workspace = %s"


def collect_garbage(
    cluster: Cluster, table: PostgresContent, retention: Retention
) -> GarbageReport:
    database, id = cluster.database, table.workspace
    with snapshot_of(cluster, id) as snapshot:
        [(seen,)] = database.rows(_LAST_EVENT, id)
        size, packs = table.size(), sweeping.rows_by_pack(table).keys()
        plan = plan_for(snapshot, retention)
    with database.transaction():
        # Commits wait for this lock, so none can name a blob between this look and its end.
        database.rows(f"{_LAST_EVENT} FOR UPDATE", id)
        named = {digest for each in namings(snapshot.records, seen) for digest in each.digests}
        evicted = [omission for omission in plan.evicted if omission.digest not in named]
        count = sweeping.sweep(table, replace(plan, expired=plan.expired - named, evicted=evicted))
        left = table.size()
        manifest = sweeping.with_horizon(decoded(stored_manifest(database, id)), plan, retention)
        save_manifest(database, sweeping.as_collected(manifest, plan, left))
    sweeping.compact(table, packs, retention)
    return GarbageReport(count, max(size - table.size(), 0), manifest.expired_before)
