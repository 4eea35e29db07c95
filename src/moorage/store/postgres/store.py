"""One workspace in a cluster."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path

from moorage.core.blobs import BlobWriter
from moorage.core.cluster import Role
from moorage.core.effects import FOLDER, Entry, Root, Step
from moorage.core.errors import LeaseError, StoreError
from moorage.core.events import Event
from moorage.core.maintenance import CheckReport, ExportReport, GarbageReport
from moorage.core.progress import ProgressSink
from moorage.core.records import SessionInfo, TurnInfo, TurnState
from moorage.core.scope import Scope
from moorage.core.store import Commit, FileInfo, JournalEntry, Obstacle
from moorage.core.threads import run_stoppable, run_to_end
from moorage.store.files import Files
from moorage.store.manifest import Manifest
from moorage.store.postgres.attendance import Attendance
from moorage.store.postgres.blobs import Batch, Blobs
from moorage.store.postgres.cabinet import PostgresCabinet
from moorage.store.postgres.cache import FileCache
from moorage.store.postgres.cluster import Cluster
from moorage.store.postgres.commits import Commits
from moorage.store.postgres.lease import Lease
from moorage.store.postgres.mailbox import PostgresMailbox
from moorage.store.postgres.queries import Queries
from moorage.store.postgres.stored_files import StoredFiles
from moorage.store.postgres.writer import Writer
from moorage.store.roots import attached_roots

SHOWN_AT = "/mnt/workspace"
"""Where commands see files that the store holds. It is the same on every worker."""

_LOOK_SECONDS = 2.0


class PostgresStore:
    """See `WorkspaceStore` and `SharedWorkspace`. `caches` is where to keep copies of files."""

    name = "postgres"

    def __init__(self, cluster: Cluster, manifest: Manifest, role: Role, caches: Path) -> None:
        database, id, folder = cluster.database, manifest.id, manifest.folder
        self.id = id
        self.role = role
        self.holds_files = folder is None
        self._cluster = cluster
        self._run = database.run
        self._imported = manifest.imported
        self._queries = Queries(database, id, is_attached=folder is not None)
        self._blobs = Blobs(database, id, cluster.bucket)
        self._lease = Lease(database, id, is_worker=role == "worker")
        self._attendance = Attendance(database, id)
        self.notes = PostgresCabinet(database, id)
        self.mailbox = PostgresMailbox(database, cluster.notices, id, self._lease)
        self._stored = StoredFiles(database, id, self._blobs)
        # A front runs no command, so it needs no place on its disk.
        self._cache = cache = (
            None
            if role == "front"
            else FileCache(caches, id, self._stored, self._queries, self._blobs)
        )
        self.scratch = str(cache.scratch if cache else caches)
        self.roots: tuple[Root, ...] = (Root(FOLDER, str(cache and cache.folder), SHOWN_AT),)
        self._files: Files | StoredFiles = self._stored
        if folder is not None:
            self.roots = attached_roots(Path(folder), manifest.folder_only)
            self._files = Files(self.roots, self._blobs)
        writer = Writer(database, id, self._queries, for_workers=role != "alone")
        self._commits = Commits(writer, self._blobs, self._files, cache)
        self._writing = asyncio.Lock()
        self._tasks: set[asyncio.Task[list[Event]]] = set()

    async def try_lease(self) -> bool:
        if is_ours := await self._lease.try_acquire():
            self._stored.touched.clear()
        return is_ours

    async def release_lease(self) -> None:
        """Turns that this hold has left due are offered to the workers."""
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if await self._lease.release() and self.role != "worker":
            from moorage.store.postgres.queue import schedule

            with suppress(StoreError):  # The workers' sweep finds them too.
                await self._run(partial(schedule, self._cluster.database, self.id))

    async def commit(self, commit: Commit) -> list[Event]:
        self._tasks.add(task := asyncio.create_task(self._commit(commit)))
        task.add_done_callback(self._tasks.discard)
        return await asyncio.shield(task)

    async def roll_forward(self) -> None:
        if not self.holds_files:
            async with self._writing:
                for entry in await self._run(self._queries.unapplied):
                    await self.confirm_lease()
                    await run_to_end(partial(self._commits.apply, self._lease.hold, entry))
                    self._cluster.notices.announce(self._topic(entry.session))

    async def needs_recovery(self) -> bool:
        with suppress(LeaseError):
            if (hold := self._lease.hold).sound_at == hold.last_event:
                return False
        return await self._run(self._queries.needs_recovery)

    async def read_events(
        self,
        session: str,
        after: int = 0,
        *,
        limit: int | None = None,
        turn: str | None = None,
        types: Collection[str] | None = None,
    ) -> list[Event]:
        return await self._run(partial(self._queries.events, session, after, limit, turn, types))

    async def wait_for_events(self, session: str, after: int) -> None:
        with self._cluster.notices.watching(self._topic(session)) as alarm:
            if not await self.read_events(session, after, limit=1):
                await alarm.sleep(_LOOK_SECONDS)

    async def session(self, session: str) -> SessionInfo | None:
        return await self._run(partial(self._queries.session, session))

    async def sessions(self, limit: int | None = None) -> list[SessionInfo]:
        return await self._run(partial(self._queries.sessions, limit))

    async def turn(self, turn: str) -> TurnInfo | None:
        return await self._run(partial(self._queries.turn, turn))

    async def turns(
        self,
        session: str | None = None,
        *,
        states: Collection[TurnState] | None = None,
        limit: int | None = None,
    ) -> list[TurnInfo]:
        return await self._run(partial(self._queries.turns, session, states, limit))

    async def pending_approvals(self) -> list[Event]:
        return await self._run(self._queries.pending_approvals)

    async def journal(
        self, *, session: str | None = None, turn: str | None = None, after: int = 0
    ) -> list[JournalEntry]:
        return await self._run(partial(self._queries.journal, session, turn, after))

    async def last_changed_turn(self, session: str | None, *, undone: bool) -> TurnInfo | None:
        return await self._run(partial(self._queries.last_changed_turn, session, undone))

    async def check(self, steps: Sequence[Step], *, since_ns: int | None = None) -> list[Obstacle]:
        return await run_to_end(partial(self._files.check, steps, since_ns))

    async def repository_fingerprint(self, root: str, directory: bytes) -> str:
        return await run_to_end(partial(self._files.fingerprint, root, directory))

    def blob_batch(self) -> Batch:
        return Batch(self._blobs)

    async def read_blob(self, digest: str, offset: int = 0, size: int | None = None) -> bytes:
        return await asyncio.to_thread(self._blobs.read, digest, offset, size)

    async def list_directory(self, path: bytes) -> list[FileInfo]:
        return await run_to_end(partial(self._files.list_directory, path))

    async def read_file(self, path: bytes, offset: int, size: int) -> bytes:
        return await asyncio.to_thread(self._files.read, path, offset, size)

    async def capture(self, path: bytes, blobs: BlobWriter) -> Entry | None:
        return await run_to_end(partial(self._files.capture, path, blobs))

    async def imported_through(self, session: str) -> int:
        return self._imported.get(session, 0)

    async def export(self, archive: Path, on_progress: ProgressSink) -> ExportReport:
        from moorage.store.postgres.snapshot import snapshot_of
        from moorage.store.transfer.export import export

        work = partial(export, snapshot_of(self._cluster, self.id), archive)
        return await run_stoppable(work, on_progress)

    async def verify(self, on_progress: ProgressSink) -> CheckReport:
        from moorage.store.fsck import verify
        from moorage.store.postgres.snapshot import snapshot_of

        work = partial(verify, snapshot_of(self._cluster, self.id))
        return await run_stoppable(work, on_progress)

    async def collect_garbage(self, before: str) -> GarbageReport:
        from moorage.store.postgres.gc import collect_garbage

        return await run_to_end(partial(collect_garbage, self._cluster, self.id, before))

    async def close(self) -> None:
        await self.release_lease()
        cache, self._cache = self._cache, None
        if cache:
            await run_to_end(cache.close)

    async def hydrate(self, scope: Scope) -> None:
        if self._cache and self.holds_files and not self._cache.is_ready(self._lease.hold, scope):
            async with self._writing:
                await run_to_end(partial(self._cache.hydrate, self._lease.hold, scope))

    async def check_servers(self) -> None:
        await run_to_end(self._cluster.check)

    async def stow(self, blobs: Mapping[str, bytes]) -> None:
        await run_to_end(partial(self._blobs.store, blobs))

    async def confirm_lease(self) -> None:
        await self._lease.confirm()

    async def wait_for_loss(self) -> None:
        with suppress(LeaseError):
            await self._lease.hold.over.wait()

    async def is_with_a_worker(self) -> bool:
        return await self._lease.is_held_by_a_worker()

    async def due_turns(self) -> list[TurnInfo]:
        return await self._run(self._queries.due_turns)

    def attended(self, session: str | None) -> AbstractContextManager[None]:
        return self._attendance.attended(session)

    async def is_attended(self, session: str) -> bool:
        return await self._attendance.is_attended(session)

    async def _commit(self, commit: Commit) -> list[Event]:
        async with self._writing:
            hold = self._lease.hold
            # Uploads and files may take long, and must not keep the lease from being renewed.
            run = run_to_end if commit.blobs or commit.files else self._run
            try:
                stored = await run(partial(self._commits.store, hold, commit))
            except LeaseError:
                hold.over.set()
                raise
        self._cluster.notices.announce(self._topic(commit.session))
        return stored

    def _topic(self, session: str) -> str:
        return f"events {self.id} {session[:200]}"
