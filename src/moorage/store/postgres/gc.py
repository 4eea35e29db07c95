"""Dropping content that the retained history no longer needs, while turns go on."""

import time

from msgspec.structs import replace

from moorage.core.maintenance import GarbageReport
from moorage.store.postgres.cluster import Cluster
from moorage.store.postgres.manifests import decoded, save_manifest, stored_manifest
from moorage.store.postgres.snapshot import snapshot_of
from moorage.store.snapshot import needed_blobs

_ORPHAN_SECONDS = 24 * 3600  # No upload is this long without its row, unless its process died.

_UNUSED = """DELETE FROM blobs b WHERE workspace = %s AND digest = ANY(%s) AND kept_until < now()
    AND NOT EXISTS (SELECT FROM files WHERE workspace = b.workspace AND digest = b.digest)
    RETURNING digest, size, object"""


def collect_garbage(cluster: Cluster, id: str, before: str) -> GarbageReport:
    database = cluster.database
    last_event = "SELECT last_event FROM leases WHERE workspace = %s"
    with snapshot_of(cluster, id) as snapshot:
        [(seen,)] = database.rows(last_event, id)
        garbage = snapshot.stored_blobs().keys() - snapshot.needed_blobs(before)
        promised = snapshot.needed_blobs(snapshot.manifest.expired_before)
    with database.transaction():
        # Commits wait for this lock, so none can name a blob between this look and its end.
        database.rows(f"{last_event} FOR UPDATE", id)
        garbage -= needed_blobs(snapshot.records, "", after=seen)
        dropped = database.rows(_UNUSED, id, list(garbage))
        manifest = decoded(stored_manifest(database, id))
        if any(digest in promised for digest, _, _ in dropped):
            manifest = replace(manifest, expired_before=max(before, manifest.expired_before))
            save_manifest(database, manifest)
    _delete_objects(cluster, id, {key for _, _, key in dropped if key})
    return GarbageReport(len(dropped), sum(row[1] for row in dropped), manifest.expired_before)


def _delete_objects(cluster: Cluster, id: str, keys: set[str]) -> None:
    bucket, oldest = cluster.bucket(), time.time() - _ORPHAN_SECONDS
    old = {key for key, written in bucket.listing(id).items() if written < oldest}
    query = "SELECT object FROM blobs WHERE workspace = %s AND object IS NOT NULL"
    for key in keys | (old - {key for (key,) in cluster.database.rows(query, id)}):
        bucket.delete(key)
