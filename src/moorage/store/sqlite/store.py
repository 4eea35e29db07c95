"""The workspace store for one machine."""

import asyncio
import sqlite3
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakSet

from moorage.core.events import Event
from moorage.core.maintenance import GarbageReport
from moorage.core.retention import Retention
from moorage.core.store import Commit
from moorage.core.threads import run_to_end
from moorage.store.base import BaseStore
from moorage.store.blobs import INLINE_LIMIT
from moorage.store.content.reading import Blobs
from moorage.store.content.writing import Batch
from moorage.store.folder.files import Folder
from moorage.store.folder.location import Location
from moorage.store.manifest import MAJOR, Manifest, migrated, read_manifest, write_manifest
from moorage.store.roots import borrowed_objects, roots_of
from moorage.store.sqlite import database
from moorage.store.sqlite.blobs import SqliteContent
from moorage.store.sqlite.lease import Lease
from moorage.store.sqlite.plans import PlanFile
from moorage.store.sqlite.queries import Queries
from moorage.store.sqlite.writer import Writer

if TYPE_CHECKING:
    from moorage.store.snapshot import Snapshot

T = TypeVar("T")

_POLL_SECONDS = 0.1  # Other processes cannot wake us, so a waiting reader also looks now and then.


class SqliteStore(BaseStore):
    """See `AtomicStore`. `SqliteCatalog` finds or makes the directory."""

    name = "sqlite"
    _queries: Queries
    _blobs: Blobs

    def __init__(self, directory: Path, manifest: Manifest) -> None:
        self.directory = directory
        self.id = manifest.id
        self.scratch = str(directory / "scratch")
        self.roots = roots_of(directory, manifest)
        self.borrowed = borrowed_objects(manifest)
        paths = {root.name: root.path for root in self.roots}
        with database.explained(directory), ExitStack() as opened:
            connection = database.connect(directory / "state.db")
            opened.callback(connection.close)
            if database.missing_migrations(connection):
                database.migrate(connection)
            self._queries = Queries(connection)
            if manifest.version.major < MAJOR:
                # Last, since until then an earlier release can still use the workspace.
                manifest = migrated(manifest, self._queries.last_event_at())
                write_manifest(directory, manifest)
            self._lease = Lease(directory, connection)
            opened.callback(self._lease.close)
            (holding := directory / "holding").mkdir(0o700, exist_ok=True)
            self._plans = PlanFile(directory)
            opened.callback(self._plans.close)
            self._content = SqliteContent(directory)
            opened.callback(self._content.close)
            self._opened = opened.pop_all()
        self._manifest = manifest
        self._blobs = Blobs(self._content, paths)
        self._batches: WeakSet[Batch] = WeakSet()
        self._writer = Writer(directory, connection, self._lease, self._wake)
        location = Location(paths, str(holding), str(holding), self._plans)
        self._files = Folder(location, self._blobs, self._writer, is_local=True)
        self._readers: dict[str, set[asyncio.Future[None]]] = defaultdict(set)

    async def has_moved(self) -> bool:
        return self._lease.has_moved()

    async def try_lease(self) -> bool:
        is_ours = await self._query(self._lease.try_acquire)
        if is_ours and self._lease.was_taken_between:
            self._writer.forget()
        return is_ours

    async def release_lease(self) -> None:
        self._writer.flush()
        self._lease.release()

    async def needs_recovery(self) -> bool:
        return bool(self._plans.read()) or await self._query(self._queries.needs_recovery)

    async def wait_for_events(self, session: str, after: int) -> None:
        if await self.read_events(session, after, limit=1):
            return
        woken = asyncio.get_running_loop().create_future()
        self._readers[session].add(woken)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await woken
        finally:
            self._readers[session].discard(woken)
            if not self._readers[session]:
                del self._readers[session]

    def blob_batch(self) -> Batch:
        self._batches.add(batch := Batch(self._blobs))
        return batch

    async def read_blob(self, digest: str, offset: int = 0, size: int | None = None) -> bytes:
        if (row := self._blobs.find(digest)) and row.size <= INLINE_LIMIT:
            end = row.size if size is None else offset + size
            return b"".join(self._blobs.blocks_of(row, offset, end))
        return await run_to_end(partial(self._blobs.read, digest, offset, size))

    async def collect(self, retention: Retention) -> GarbageReport:
        from moorage.store.sqlite.gc import collect_garbage

        await self._query(self._lease.verify)
        batches = [*self._batches] if retention.is_automatic else []
        work = partial(collect_garbage, self.directory, self._content, retention, batches)
        return await run_to_end(work)

    async def close(self) -> None:
        self._writer.flush()
        self._opened.close()

    async def _query(self, work: Callable[[], T]) -> T:
        try:
            return work()
        except (sqlite3.Error, OSError) as error:
            raise database.explain(error, self.directory) from error

    async def _write(self, commit: Commit) -> list[Event]:
        return await self._writer.write(commit)

    async def _newest_entry(self) -> int:
        return await self._query(self._queries.last_entry)

    def _snapshot(self) -> AbstractContextManager["Snapshot"]:
        from moorage.store.sqlite.snapshot import snapshot_of

        return snapshot_of(self.directory)

    def _read_manifest(self) -> Manifest:
        return read_manifest(self.directory) or self._manifest

    def _wake(self, session: str) -> None:
        for woken in self._readers.get(session, ()):
            if not woken.done():
                woken.set_result(None)
