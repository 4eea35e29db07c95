"""A workspace, and the handles that share it."""

from collections.abc import Collection, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

from moorage.core.blobs import BlobWriter
from moorage.core.effects import FOLDER, Entry, Root, Step, steps_of
from moorage.core.errors import LeaseError, NotFoundError, UsageError
from moorage.core.events import ErrorReported, Event
from moorage.core.git_paths import git_path
from moorage.core.progress import ProgressSink
from moorage.core.records import SessionInfo, TurnInfo, TurnState, new_id, timestamp
from moorage.core.store import Commit, FileInfo, FileUpdate, JournalEntry, Obstacle, Repository

from .blobs import Blobs
from .folder import Folder
from .log import Log
from .steps import check, take


def unsupported(operation: str, capability: str) -> NoReturn:
    raise UsageError(
        f"The memory store cannot {operation}: it lacks the capability `{capability}`.",
        "Use a store that claims it, such as Moorage's own.",
    )


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.id, self.created_at = new_id("ws"), timestamp()
        self.folder, self.log, self.blobs = Folder(folder), Log(), Blobs()
        self.journal: list[JournalEntry] = []
        self.holder: MemoryStore | None = None

    def apply(self, session: str, update: FileUpdate) -> None:
        steps = list(steps_of(update.changes))
        gits = {
            git.directory for s in steps if s.root == FOLDER and (git := git_path(s.root, s.path))
        }
        before = {git: self.folder.fingerprint(git) for git in sorted(gits)}
        problems = take(self.folder, self.blobs, steps, update.checked_ns)
        touched = [
            Repository(FOLDER, git, before[git], self.folder.fingerprint(git)) for git in before
        ]
        number = len(self.journal) + 1
        self.journal.append(
            JournalEntry(number, session, update.turn, update.kind, update.changes, touched)
        )
        self.log.append(session, None, [ErrorReported("conflict", text) for text in problems])


class MemoryStore:
    """One handle. `commit` never yields to the loop, so it is ordered and whole (WF-3, WF-26)."""

    name = "memory"

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._log, self._folder = workspace, workspace.log, workspace.folder
        self._scratch = TemporaryDirectory(prefix="memory-store-")
        self.id, self.scratch = workspace.id, self._scratch.name
        self.roots = (Root(FOLDER, str(workspace.folder.top)),)

    async def try_lease(self) -> bool:
        self._workspace.holder = self._workspace.holder or self
        return self._workspace.holder is self

    async def release_lease(self) -> None:
        if self._workspace.holder is self:
            self._workspace.holder = None

    def _require_lease(self) -> None:
        if self._workspace.holder is not self:
            raise LeaseError("This handle does not hold the lease.", "Take it with `try_lease`.")

    async def commit(self, commit: Commit) -> list[Event]:
        self._require_lease()
        events = self._log.append(commit.session, commit.turn, commit.payloads)
        self._workspace.blobs.stored.update(commit.blobs or {})
        if commit.files:
            self._workspace.apply(commit.session, commit.files)
        return events

    async def roll_forward(self) -> None:
        self._require_lease()  # No commit is ever left half applied, so there is nothing to finish.

    async def needs_recovery(self) -> bool:
        return bool(await self.turns(states=["running"]))

    async def read_events(
        self,
        session: str,
        after: int = 0,
        *,
        limit: int | None = None,
        turn: str | None = None,
        types: Collection[str] | None = None,
    ) -> list[Event]:
        events = self._log.events.get(session, [])[max(after, 0) :]
        return [e for e in events if turn in (None, e.turn) and (types is None or e.type in types)][
            :limit
        ]

    async def wait_for_events(self, session: str, after: int) -> None:
        while len(self._log.events.get(session, [])) <= after:
            await self._log.grown.wait()

    async def session(self, session: str) -> SessionInfo | None:
        return self._log.sessions.get(session)

    async def sessions(self, limit: int | None = None) -> list[SessionInfo]:
        return list(reversed(self._log.sessions.values()))[:limit]

    async def turn(self, turn: str) -> TurnInfo | None:
        return self._log.turns.get(turn)

    async def turns(
        self,
        session: str | None = None,
        *,
        states: Collection[TurnState] | None = None,
        limit: int | None = None,
    ) -> list[TurnInfo]:
        turns = [
            turn for turn in reversed(self._log.turns.values()) if session in (None, turn.session)
        ]
        return [turn for turn in turns if states is None or turn.state in states][:limit]

    async def pending_approvals(self) -> list[Event]:
        return list(self._log.approvals.values())

    async def journal(
        self, *, session: str | None = None, turn: str | None = None, after: int = 0
    ) -> list[JournalEntry]:
        entries = self._workspace.journal[max(after, 0) :]
        return [e for e in entries if session in (None, e.session) and turn in (None, e.turn)]

    async def last_changed_turn(self, session: str | None, *, undone: bool) -> TurnInfo | None:
        turns = [self._log.turns.get(entry.turn) for entry in await self.journal(session=session)]
        return next((turn for turn in reversed(turns) if turn and turn.undone == undone), None)

    async def check(self, steps: Sequence[Step], *, since_ns: int | None = None) -> list[Obstacle]:
        return check(self._folder, self._workspace.blobs, steps, since_ns)

    async def repository_fingerprint(self, root: str, directory: bytes) -> str:
        if root != FOLDER:
            raise NotFoundError(f"The memory store has no root {root!r}.")
        return self._folder.fingerprint(directory)

    def blob_batch(self) -> Blobs:
        return self._workspace.blobs

    async def read_blob(self, digest: str, offset: int = 0, size: int | None = None) -> bytes:
        return self._workspace.blobs.read(digest)[offset:][:size]

    async def list_directory(self, path: bytes) -> list[FileInfo]:
        return self._folder.listing(path)

    async def read_file(self, path: bytes, offset: int, size: int) -> bytes:
        return self._folder.read(path, offset, size)

    async def capture(self, path: bytes, blobs: BlobWriter) -> Entry | None:
        return self._folder.entry(path, blobs.put)

    async def imported_through(self, session: str) -> int:
        return 0  # Nothing is ever imported.

    async def export(self, archive: Path, on_progress: ProgressSink) -> NoReturn:
        unsupported("export", "portable")

    async def verify(self, on_progress: ProgressSink) -> NoReturn:
        unsupported("verify", "gc")

    async def collect_garbage(self, before: str) -> NoReturn:
        unsupported("collect garbage", "gc")

    async def close(self) -> None:
        await self.release_lease()
        self._scratch.cleanup()
