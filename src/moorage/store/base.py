"""What the built-in stores have in common: they answer from a log's queries and a file tree."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from moorage.core.blobs import BlobWriter
from moorage.core.branching import LayerUpdate
from moorage.core.effects import FOLDER, Entry, Root, Step
from moorage.core.events import Event
from moorage.core.maintenance import CheckReport, ExportReport, GarbageReport
from moorage.core.progress import ProgressSink
from moorage.core.records import SessionInfo, TurnInfo, TurnState, timestamp
from moorage.core.retention import Retention
from moorage.core.store import Commit, FileInfo, JournalEntry, Moment, Obstacle
from moorage.core.threads import run_stoppable, run_to_end
from moorage.store.content.reading import Blobs
from moorage.store.file_tree import FileTree
from moorage.store.manifest import Manifest
from moorage.store.queries import Queries

if TYPE_CHECKING:
    from moorage.store.snapshot import Snapshot

T = TypeVar("T")

_UNCHECKED_GROWTH = 256 << 10
"""A process looks at the history's size each time that it has been given this much content."""


class BaseStore(ABC):
    """Part of an `AtomicStore` and a `BudgetedStore`. A subclass adds the lease and the writing."""

    _queries: Queries
    _files: FileTree
    _blobs: Blobs
    _manifest: Manifest
    roots: tuple[Root, ...]

    @abstractmethod
    async def _query(self, work: Callable[[], T]) -> T:
        """Run one of `_queries`."""

    @abstractmethod
    async def _write(self, commit: Commit) -> list[Event]:
        """Store a commit that has no file update."""

    @abstractmethod
    async def _newest_entry(self) -> int | None:
        """The number of the journal's, if that is known."""

    @abstractmethod
    def _snapshot(self) -> AbstractContextManager["Snapshot"]: ...

    @abstractmethod
    def _read_manifest(self) -> Manifest:
        """This blocks."""

    @abstractmethod
    async def collect(self, retention: Retention) -> GarbageReport: ...

    @abstractmethod
    async def has_moved(self) -> bool:
        """Whether the workspace has been given another folder since this was opened."""

    async def collect_garbage(self, before: str) -> GarbageReport:
        return await self.collect(Retention(before))

    async def history_size(self) -> int:
        return await run_to_end(self._blobs.table.size)

    async def is_collection_due(self, interval: float, budget: int) -> bool:
        taken = self._blobs.taken
        if not (taken > _UNCHECKED_GROWTH or (taken and self._is_overdue(interval))):
            return False
        self._blobs.taken = 0
        self._manifest = await self._query(self._read_manifest)  # Another process may have done it.
        if self._is_overdue(interval):
            return True
        return await self._query(self._blobs.table.size) - self._manifest.uncounted > budget

    def _is_overdue(self, interval: float) -> bool:
        return max(self._manifest.created_at, self._manifest.collected_at) < timestamp(interval)

    async def commit(self, commit: Commit) -> list[Event]:
        return await (self._files.commit(commit) if commit.files else self._write(commit))

    async def now(self) -> Moment:
        entry = await self._newest_entry()
        return replace(await self._files.now(), entry=entry)

    async def review(
        self, steps: Sequence[Step], since: Moment | None, held: Mapping[str, bytes] | None = None
    ) -> list[Obstacle]:
        return await self._files.review(steps, since, held)

    async def apply(self, commit: Commit, since: Moment | None) -> list[Event]:
        return await (self._files.apply(commit, since) if commit.files else self._write(commit))

    async def recover(self) -> list[str]:
        return await self._files.recover()

    async def roll_forward(self) -> None:
        await self._files.recover()

    async def check(self, steps: Sequence[Step], *, since_ns: int | None = None) -> list[Obstacle]:
        return await self._files.check(steps, since_ns)

    async def repository_fingerprint(self, root: str, directory: bytes) -> str:
        return await run_to_end(partial(self._files.fingerprint, root, directory))

    async def list_directory(self, path: bytes) -> list[FileInfo]:
        return await run_to_end(partial(self._files.list_directory, path))

    async def read_file(self, path: bytes, offset: int, size: int) -> bytes:
        return await run_to_end(partial(self._files.read, path, offset, size))

    async def capture(self, path: bytes, blobs: BlobWriter) -> Entry | None:
        return await self.capture_in(FOLDER, path, blobs)

    async def capture_in(self, root: str, path: bytes, blobs: BlobWriter) -> Entry | None:
        return await run_to_end(partial(self._files.capture, root, path, blobs))

    async def write_layer(self, update: LayerUpdate) -> None:
        from moorage.store.layer import write_layer

        [root] = [root.path for root in self.roots if root.name == update.root]
        await run_to_end(partial(write_layer, update, root, self._blobs))

    async def read_events(
        self,
        session: str,
        after: int = 0,
        *,
        limit: int | None = None,
        turn: str | None = None,
        types: Collection[str] | None = None,
    ) -> list[Event]:
        return await self._query(partial(self._queries.events, session, after, limit, turn, types))

    async def session(self, session: str) -> SessionInfo | None:
        return await self._query(partial(self._queries.session, session))

    async def sessions(self, limit: int | None = None) -> list[SessionInfo]:
        return await self._query(partial(self._queries.sessions, limit))

    async def turn(self, turn: str) -> TurnInfo | None:
        return await self._query(partial(self._queries.turn, turn))

    async def turns(
        self,
        session: str | None = None,
        *,
        states: Collection[TurnState] | None = None,
        limit: int | None = None,
    ) -> list[TurnInfo]:
        return await self._query(partial(self._queries.turns, session, states, limit))

    async def pending_approvals(self) -> list[Event]:
        return await self._query(self._queries.pending_approvals)

    async def journal(
        self, *, session: str | None = None, turn: str | None = None, after: int = 0
    ) -> list[JournalEntry]:
        return await self._query(partial(self._queries.journal, session, turn, after))

    async def last_changed_turn(self, session: str | None, *, undone: bool) -> TurnInfo | None:
        return await self._query(partial(self._queries.last_changed_turn, session, undone))

    async def imported_through(self, session: str) -> int:
        return self._manifest.imported.get(session, 0)

    async def export(self, archive: Path, on_progress: ProgressSink) -> ExportReport:
        from moorage.store.transfer.export import export

        return await run_stoppable(partial(export, self._snapshot(), archive), on_progress)

    async def verify(self, on_progress: ProgressSink) -> CheckReport:
        from moorage.store.fsck import verify

        return await run_stoppable(partial(verify, self._snapshot()), on_progress)
