"""One workspace in a cluster."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from moorage.core.cluster import Role
from moorage.core.effects import FOLDER, Root
from moorage.core.errors import LeaseError, StoreError
from moorage.core.events import Event
from moorage.core.maintenance import GarbageReport
from moorage.core.records import TurnInfo
from moorage.core.retention import Retention
from moorage.core.scope import Scope
from moorage.core.store import Commit
from moorage.core.threads import run_to_end
from moorage.store.base import BaseStore
from moorage.store.content.writing import Batch, store_ahead
from moorage.store.folder.files import Folder
from moorage.store.folder.location import Location
from moorage.store.manifest import Manifest, moved_workspace
from moorage.store.postgres.blobs import LARGEST_HELD, Blobs, PostgresContent
from moorage.store.postgres.cache import FileCache
from moorage.store.postgres.cluster import Cluster
from moorage.store.postgres.commits import Commits
from moorage.store.postgres.documents import PostgresDocuments
from moorage.store.postgres.lease import Lease, LeaseKey
from moorage.store.postgres.manifests import decoded, stored_manifest
from moorage.store.postgres.plans import PlanRow
from moorage.store.postgres.presence import Presence
from moorage.store.postgres.queries import Queries
from moorage.store.postgres.row_tree import RowTree
from moorage.store.postgres.rpc import PostgresMailbox
from moorage.store.postgres.stored_files import StoredFiles
from moorage.store.postgres.writer import Writer
from moorage.store.roots import attached_roots

if TYPE_CHECKING:
    from moorage.store.snapshot import Snapshot

T = TypeVar("T")

SHOWN_AT = "/mnt/workspace"
"""Where commands see files that the store holds. It is the same on every worker."""

_LOOK_SECONDS = 2.0


class PostgresStore(BaseStore):
    """See `AtomicStore` and `SharedWorkspace`. `caches` is where to keep copies of files.

    With a `branch`, it has that branch's lease, and only reads the folder's files.
    """

    name = "postgres"
    _queries: Queries
    _blobs: Blobs

    def __init__(
        self,
        cluster: Cluster,
        manifest: Manifest,
        role: Role,
        caches: Path,
        branch: str | None = None,
    ) -> None:
        database, id, folder = cluster.database, manifest.id, manifest.folder
        self.id = id
        self.role = role
        self.branch = branch
        self._key = key = LeaseKey(id, branch or "")
        self._caches = caches
        self.holds_files = folder is None
        self._cluster = cluster
        self._manifest = manifest
        self._queries = Queries(database, id)
        attached = attached_roots(Path(folder), manifest.folder_only) if folder else ()
        paths = {root.name: root.path for root in attached}
        self._blobs = Blobs(PostgresContent(database, id, cluster.bucket), paths)
        self._lease = Lease(database, key, is_worker=role == "worker")
        self._presence = Presence(database, id)
        self.notes = PostgresDocuments(database, id)
        self.mailbox = PostgresMailbox(database, cluster.notices, self._lease)
        self._stored = StoredFiles(database, id, self._blobs)
        # A front runs no command, so it needs no place on its disk.
        self._cache = cache = (
            None
            if role == "front"
            else FileCache(caches, id, self._stored, self._queries, self._blobs)
        )
        self.scratch = str(cache.scratch if cache else caches)
        self.roots: tuple[Root, ...] = (Root(FOLDER, str(cache and cache.folder), SHOWN_AT),)
        writer = Writer(database, key, self._queries, for_workers=role != "alone")
        self._commits = commits = Commits(
            database, self._lease, writer, self._queries, self._blobs, self._announce
        )
        self._files = RowTree(self._stored, commits, self._blobs, cache)
        if folder is not None:
            self.roots = attached
            location = Location(paths, self.scratch, None, PlanRow(database, id, self._lease))
            self._files = Folder(location, self._blobs, commits, is_local=False)

    def for_branch(self, name: str) -> "PostgresStore":
        return PostgresStore(self._cluster, self._manifest, self.role, self._caches, name)

    async def try_lease(self) -> bool:
        is_ours = await self._lease.try_acquire()
        if is_ours and await self.has_moved():
            await self.release_lease()
            raise moved_workspace()
        return is_ours

    async def has_moved(self) -> bool:
        folder = self._manifest.folder
        return bool(folder) and (await self._query(self._read_manifest)).folder != folder

    async def release_lease(self) -> None:
        """Turns that this hold has left due are offered to the workers."""
        await self._commits.drain()
        if await self._lease.release() and self.role != "worker":
            from moorage.store.postgres.queue import schedule

            with suppress(StoreError):  # The workers' sweep finds them too.
                await self._query(partial(schedule, self._cluster.database, *self._key))

    async def needs_recovery(self) -> bool:
        with suppress(LeaseError):
            if (hold := self._lease.hold).sound_at == hold.last_event:
                return False
        return await self._query(partial(self._queries.needs_recovery, self._key.branch))

    async def recover(self) -> list[str]:
        # A plan that is half carried out may belong to a live holder of the folder's lease.
        return [] if self.branch else await super().recover()

    async def wait_for_events(self, session: str, after: int) -> None:
        with self._cluster.notices.watching(self._topic(session)) as alarm:
            if not await self.read_events(session, after, limit=1):
                await alarm.sleep(_LOOK_SECONDS)

    def blob_batch(self) -> Batch:
        return Batch(self._blobs, LARGEST_HELD)

    async def read_blob(self, digest: str, offset: int = 0, size: int | None = None) -> bytes:
        return await asyncio.to_thread(self._blobs.read, digest, offset, size)

    async def collect(self, retention: Retention) -> GarbageReport:
        from moorage.store.postgres.gc import collect_garbage

        return await run_to_end(
            partial(collect_garbage, self._cluster, self._blobs.table, retention)
        )

    async def close(self) -> None:
        await self.release_lease()
        cache, self._cache = self._cache, None
        if cache:
            await run_to_end(cache.close)

    async def hydrate(self, scope: Scope) -> None:
        if (cache := self._cache) is None or not self.holds_files:
            return
        if self.branch:
            if not cache.is_ready(await self._query(self._queries.folder_position), scope):
                await self._commits.in_order(lambda _: self._hydrate_from_snapshot(cache, scope))
        elif not cache.is_ready(self._lease.hold.position, scope):
            await self._commits.in_order(lambda hold: cache.hydrate(hold.position, scope))

    async def check_servers(self) -> None:
        await run_to_end(self._cluster.check)

    async def stow(self, blobs: Mapping[str, bytes]) -> None:
        await run_to_end(partial(store_ahead, self._blobs.table, blobs))

    async def confirm_lease(self) -> None:
        await self._lease.confirm()

    async def wait_for_loss(self) -> None:
        with suppress(LeaseError):
            await self._lease.hold.over.wait()

    async def is_with_a_worker(self) -> bool:
        return await self._lease.is_held_by_a_worker()

    async def due_turns(self) -> list[TurnInfo]:
        return await self._query(partial(self._queries.due_turns, self._key.branch))

    async def abandoned_turns(self) -> list[TurnInfo]:
        return await self._query(partial(self._queries.abandoned_turns, self._key.branch))

    async def branches_to_recover(self) -> list[str]:
        return await self._query(self._queries.branches_to_recover)

    def attended(self, session: str | None) -> AbstractContextManager[None]:
        return self._presence.attended(session)

    async def is_attended(self, session: str) -> bool:
        return await self._presence.is_attended(session)

    async def _query(self, work: Callable[[], T]) -> T:
        return await self._cluster.database.run(work)

    async def _write(self, commit: Commit) -> list[Event]:
        return await self._commits.write(commit)

    async def _newest_entry(self) -> int | None:
        with suppress(LeaseError):
            return None if self.branch else self._lease.hold.last_entry
        return None

    def _hydrate_from_snapshot(self, cache: FileCache, scope: Scope) -> None:
        """Another machine may be changing the folder meanwhile."""
        with self._cluster.database.transaction(snapshot=True):
            cache.hydrate(self._queries.folder_position(), scope)

    def _snapshot(self) -> AbstractContextManager["Snapshot"]:
        from moorage.store.postgres.snapshot import snapshot_of

        return snapshot_of(self._cluster, self.id)

    def _read_manifest(self) -> Manifest:
        return decoded(stored_manifest(self._cluster.database, self.id))

    def _announce(self, session: str) -> None:
        self._cluster.notices.announce(self._topic(session))

    def _topic(self, session: str) -> str:
        return f"events {self.id} {session[:200]}"
