"""The workspace store for one machine."""

import asyncio
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from moorage.core.blobs import BlobWriter
from moorage.core.effects import Entry, Step, steps_of
from moorage.core.events import Event
from moorage.core.maintenance import CheckReport, ExportReport, GarbageReport
from moorage.core.progress import ProgressSink
from moorage.core.records import SessionInfo, TurnInfo, TurnState
from moorage.core.store import Commit, FileInfo, JournalEntry, Obstacle, Repository
from moorage.core.threads import run_stoppable, run_to_end
from moorage.store.files import Files, report_of, repositories_touched
from moorage.store.manifest import Manifest
from moorage.store.roots import roots_of
from moorage.store.sqlite import database
from moorage.store.sqlite.blobs import Batch, Blobs
from moorage.store.sqlite.lease import Lease
from moorage.store.sqlite.queries import Queries
from moorage.store.sqlite.writer import Writer

T = TypeVar("T")

_POLL_SECONDS = 0.1  # Other processes cannot wake us, so a waiting reader also looks now and then.
_INLINE_STEPS = 8
_INLINE_BYTES = 256 * 1024


class SqliteStore:
    """See `WorkspaceStore`. `SqliteCatalog` finds or makes the directory."""

    name = "sqlite"

    def __init__(self, directory: Path, manifest: Manifest) -> None:
        self.directory = directory
        self.id = manifest.id
        self.scratch = str(directory / "scratch")
        self.roots = roots_of(directory, manifest)
        self._imported = manifest.imported
        with database.explained(directory):
            self._connection = database.connect(directory / "state.db")
            try:
                if database.missing_migrations(self._connection):
                    database.migrate(self._connection)
                self._lease = Lease(directory, self._connection)
            except BaseException:
                self._connection.close()
                raise
        self._queries = Queries(self._connection)
        self._writer = Writer(directory, self._connection, self._lease)
        self._blobs = Blobs(directory)
        self._files = Files(self.roots, self._blobs)
        self._readers: dict[str, set[asyncio.Future[None]]] = defaultdict(set)

    async def try_lease(self) -> bool:
        is_ours = self._explained(self._lease.try_acquire)
        if is_ours and self._lease.was_taken_between:
            self._writer.forget()
        return is_ours

    async def release_lease(self) -> None:
        self._writer.flush()
        self._lease.release()

    async def commit(self, commit: Commit) -> list[Event]:
        if commit.files is None:
            written = await self._writer.submit(commit)
        else:
            steps = list(steps_of(commit.files.changes))
            repositories = [
                Repository(*place, before=await self.repository_fingerprint(*place), after="")
                for place in repositories_touched(steps)
            ]
            written = await self._writer.submit(commit, repositories)
            assert written.journal_number is not None
            files = commit.files
            entry = JournalEntry(
                written.journal_number,
                commit.session,
                files.turn,
                files.kind,
                files.changes,
                repositories,
            )
            await self._apply(entry, steps, files.checked_ns, files.staged)
        self._wake(commit.session)
        return written.events

    async def roll_forward(self) -> None:
        for entry in self._explained(self._queries.unapplied):
            self._explained(self._lease.verify)
            await self._apply(entry, list(steps_of(entry.changes)), None, {})
            self._wake(entry.session)

    async def needs_recovery(self) -> bool:
        return self._explained(self._queries.needs_recovery)

    async def read_events(
        self,
        session: str,
        after: int = 0,
        *,
        limit: int | None = None,
        turn: str | None = None,
        types: Collection[str] | None = None,
    ) -> list[Event]:
        return self._explained(partial(self._queries.events, session, after, limit, turn, types))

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

    async def session(self, session: str) -> SessionInfo | None:
        return self._explained(partial(self._queries.session, session))

    async def sessions(self, limit: int | None = None) -> list[SessionInfo]:
        return self._explained(partial(self._queries.sessions, limit))

    async def turn(self, turn: str) -> TurnInfo | None:
        return self._explained(partial(self._queries.turn, turn))

    async def turns(
        self,
        session: str | None = None,
        *,
        states: Collection[TurnState] | None = None,
        limit: int | None = None,
    ) -> list[TurnInfo]:
        return self._explained(partial(self._queries.turns, session, states, limit))

    async def pending_approvals(self) -> list[Event]:
        return self._explained(self._queries.pending_approvals)

    async def journal(
        self, *, session: str | None = None, turn: str | None = None, after: int = 0
    ) -> list[JournalEntry]:
        return self._explained(partial(self._queries.journal, session, turn, after))

    async def last_changed_turn(self, session: str | None, *, undone: bool) -> TurnInfo | None:
        return self._explained(partial(self._queries.last_changed_turn, session, undone))

    async def check(self, steps: Sequence[Step], *, since_ns: int | None = None) -> list[Obstacle]:
        return await self._on_files(steps, partial(self._files.check, steps, since_ns))

    async def repository_fingerprint(self, root: str, directory: bytes) -> str:
        return await run_to_end(partial(self._files.fingerprint, root, directory))

    def blob_batch(self) -> Batch:
        return Batch(self._blobs)

    async def read_blob(self, digest: str, offset: int = 0, size: int | None = None) -> bytes:
        return self._explained(partial(self._blobs.read, digest, offset, size))

    async def list_directory(self, path: bytes) -> list[FileInfo]:
        return await run_to_end(partial(self._files.list_directory, path))

    async def read_file(self, path: bytes, offset: int, size: int) -> bytes:
        return await run_to_end(partial(self._files.read, path, offset, size))

    async def capture(self, path: bytes, blobs: BlobWriter) -> Entry | None:
        return await run_to_end(partial(self._files.capture, path, blobs))

    async def imported_through(self, session: str) -> int:
        return self._imported.get(session, 0)

    async def export(self, archive: Path, on_progress: ProgressSink) -> ExportReport:
        from moorage.store.sqlite.snapshot import snapshot_of
        from moorage.store.transfer.export import export

        work = partial(export, snapshot_of(self.directory), archive)
        return await run_stoppable(work, on_progress)

    async def verify(self, on_progress: ProgressSink) -> CheckReport:
        from moorage.store.fsck import verify
        from moorage.store.sqlite.snapshot import snapshot_of

        return await run_stoppable(partial(verify, snapshot_of(self.directory)), on_progress)

    async def collect_garbage(self, before: str) -> GarbageReport:
        from moorage.store.sqlite.gc import collect_garbage

        self._explained(self._lease.verify)
        return await run_to_end(partial(collect_garbage, self.directory, before))

    async def close(self) -> None:
        self._writer.flush()
        self._blobs.close()
        self._connection.close()
        self._lease.close()

    async def _apply(
        self,
        entry: JournalEntry,
        steps: list[Step],
        checked_ns: int | None,
        staged: Mapping[str, str],
    ) -> None:
        work = partial(self._files.apply, steps, entry.number, checked_ns, staged)
        if troubles := await self._on_files(steps, work):
            await self._writer.submit(report_of(entry, troubles))
        repositories = [
            replace(known, after=await self.repository_fingerprint(known.root, known.directory))
            for known in entry.repositories
        ]
        self._explained(partial(self._writer.finish_applying, entry.number, repositories))

    async def _on_files(self, steps: Sequence[Step], work: Callable[[], T]) -> T:
        """Small work is done in place, since a trip to a thread would cost more than it does."""
        entries = (entry for step in steps for entry in (step.before, step.after) if entry)
        if len(steps) <= _INLINE_STEPS and sum(entry.size for entry in entries) <= _INLINE_BYTES:
            return self._explained(work)
        return await run_to_end(partial(self._explained, work))

    def _explained(self, work: Callable[[], T]) -> T:
        try:
            return work()
        except (sqlite3.Error, OSError) as error:
            raise database.explain(error, self.directory) from error

    def _wake(self, session: str) -> None:
        for woken in self._readers.get(session, ()):
            if not woken.done():
                woken.set_result(None)
