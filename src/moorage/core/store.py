"""The interface between the runtime and whatever keeps a workspace."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

from moorage.core.blobs import BlobWriter
from moorage.core.effects import Change, Entry, EntryType, Root, Step, TimeChange, path_label
from moorage.core.errors import ConflictError
from moorage.core.events import Event, EventData
from moorage.core.maintenance import CheckReport, ExportReport, GarbageReport
from moorage.core.progress import ProgressSink
from moorage.core.records import SessionInfo, TurnInfo, TurnState
from moorage.core.text import listed

JournalKind = Literal["command", "undo", "redo", "restore"]


class BlobBatch(BlobWriter, Protocol):
    @property
    def held(self) -> Mapping[str, bytes]:
        """Small blobs that are not stored yet. Pass them to the commit that refers to them."""

    def read(self, digest: str) -> bytes:
        """The whole of a blob, held or stored."""


class FileUpdate(Struct, frozen=True):
    """Changes to apply on behalf of `turn`, which passed `check` at the time `checked_ns`."""

    turn: str
    kind: JournalKind
    changes: list[Change]
    checked_ns: int
    staged: Mapping[str, str] = {}
    times: Sequence[TimeChange] = ()


class Commit(Struct, frozen=True):
    """Events, the blobs that they name and the files that they change: all stored, or none."""

    session: str
    turn: str | None
    payloads: Sequence[EventData]
    blobs: Mapping[str, bytes] | None = None
    files: FileUpdate | None = None


class Repository(Struct, frozen=True):
    """Fingerprints of a git directory's refs and index on either side of a journal entry."""

    root: str
    directory: bytes
    before: str
    after: str


class JournalEntry(Struct, frozen=True):
    """One application of changes to the files. `number` rises through the workspace's life."""

    number: int
    session: str
    turn: str
    kind: JournalKind
    changes: list[Change]
    repositories: list[Repository]


class Obstacle(Struct, frozen=True):
    """Why a step cannot be taken as written.

    `changed`: the path is not as the step expects. `done`: it is already as the step would leave
    it. `occupied`: a directory to be removed holds something that no step removes. `expired`: the
    content to be written is no longer stored.

    Only an `AtomicStore` finds the last two, and says more in `reason`. `in_use`: another program
    has the file open for writing. `failed`: the system refused, as when the disk is full.
    """

    step: Step
    kind: Literal["changed", "done", "occupied", "expired", "in_use", "failed"]
    reason: str = ""


class NotAppliedError(ConflictError):
    """A file update met obstacles, so the files are as they were and nothing was stored.

    `notes` has the obstacles' reasons, and names anything that had to be put aside.
    """

    def __init__(self, obstacles: Sequence[Obstacle], put_aside: Sequence[str] = ()) -> None:
        paths = sorted({path_label(each.step.root, each.step.path) for each in obstacles})
        reasons = [each.reason for each in obstacles if each.reason]
        cause = " ".join(reasons) or f"These were changed meanwhile: {listed(paths)}."
        super().__init__(" ".join([cause, *put_aside]), "Nothing was changed.", paths)
        self.obstacles = tuple(obstacles)
        self.put_aside = tuple(put_aside)
        self.notes = (*reasons, *put_aside)


class Moment(Struct, frozen=True):
    """A point in time, as the files tell it. The mappings are by root.

    No change that ended before this moment gave a path a time past `times_ns`, and every later
    change does. `inodes` and `monotonic_ns` let a store notice a replaced root or a reset clock.
    `entry` is the number of the newest journal entry, or 0 if there is none.
    """

    times_ns: Mapping[str, int]
    inodes: Mapping[str, int] = {}
    monotonic_ns: int = 0
    entry: int | None = None


class FileInfo(Struct, frozen=True, omit_defaults=True):
    """As in a `Change`, `path_base64` is there only for a path that is not UTF-8."""

    path: str
    type: EntryType
    size: int
    mtime_ns: int
    path_base64: str | None = None


class WorkspaceStore(Protocol):
    """One workspace: its log, records, blobs and files. Reading never needs the lease."""

    @property
    def name(self) -> str:
        """The kind of store, such as `sqlite`."""

    @property
    def id(self) -> str: ...

    @property
    def roots(self) -> tuple[Root, ...]:
        """Where the files are on this machine. The folder comes first."""

    @property
    def scratch(self) -> str:
        """A directory for a sandbox's files, which is no part of the workspace."""

    async def try_lease(self) -> bool:
        """Take the lease, unless a live holder has it. Earlier holders can then write nothing."""

    async def release_lease(self) -> None: ...

    async def commit(self, commit: Commit) -> list[Event]:
        """Store durably, then apply any files, and only then let readers see the events.

        Commits take effect in the order of the calls, even if a caller is cancelled. Raises
        `LeaseError` without the newest epoch and `StateError` for an event that is out of turn.
        If applying fails the commit stands, and `roll_forward` finishes it. Trouble with single
        paths is added to the session as `error.reported`. `AtomicStore.apply` has no such trouble.
        """

    async def roll_forward(self) -> None:
        """Finish applying whatever was committed. Needs the lease."""

    async def needs_recovery(self) -> bool:
        """Whether any turn is running or any commit half applied, as after a crash."""

    async def read_events(
        self,
        session: str,
        after: int = 0,
        *,
        limit: int | None = None,
        turn: str | None = None,
        types: Collection[str] | None = None,
    ) -> list[Event]: ...

    async def wait_for_events(self, session: str, after: int) -> None:
        """Return when there may be events past `after`, from this process or another."""

    async def session(self, session: str) -> SessionInfo | None: ...

    async def sessions(self, limit: int | None = None) -> list[SessionInfo]:
        """Newest first."""

    async def turn(self, turn: str) -> TurnInfo | None: ...

    async def turns(
        self,
        session: str | None = None,
        *,
        states: Collection[TurnState] | None = None,
        limit: int | None = None,
    ) -> list[TurnInfo]:
        """Newest first."""

    async def pending_approvals(self) -> list[Event]:
        """Each `approval.requested` with no decision yet, oldest first."""

    async def journal(
        self, *, session: str | None = None, turn: str | None = None, after: int = 0
    ) -> list[JournalEntry]:
        """Oldest first."""

    async def last_changed_turn(self, session: str | None, *, undone: bool) -> TurnInfo | None:
        """Of the turns that are undone, or that are not, the one with the newest journal entry."""

    async def check(self, steps: Sequence[Step], *, since_ns: int | None = None) -> list[Obstacle]:
        """Compare each step's `before` with the files.

        With `since_ns`, a path that was touched after that time is `changed`, whatever it holds.
        """

    async def repository_fingerprint(self, root: str, directory: bytes) -> str: ...

    def blob_batch(self) -> BlobBatch: ...

    async def read_blob(self, digest: str, offset: int = 0, size: int | None = None) -> bytes:
        """Raises `NotFoundError` for a blob that is not stored.

        Unless no bytes are asked for, a file of the folder that holds the blob may stand in for it.
        """

    async def list_directory(self, path: bytes) -> list[FileInfo]:
        """What a directory of the folder holds, by name. No link is followed, here or below."""

    async def read_file(self, path: bytes, offset: int, size: int) -> bytes: ...

    async def capture(self, path: bytes, blobs: BlobWriter) -> Entry | None:
        """What is at a path of the folder now. Its content goes to `blobs`."""

    async def imported_through(self, session: str) -> int:
        """How many of the session's events came from an archive, and so are not to be trusted."""

    async def export(self, archive: Path, on_progress: ProgressSink) -> ExportReport:
        """Write the workspace to one file. This and the next two need the lease and no command."""

    async def verify(self, on_progress: ProgressSink) -> CheckReport: ...

    async def collect_garbage(self, before: str) -> GarbageReport:
        """Drop the blobs that no event from `before` on, and no open turn, refers to."""

    async def close(self) -> None: ...


class AtomicStore(WorkspaceStore, Protocol):
    """A store that changes the files whole or not at all, even while other programs use them.

    With `since`, a path that was touched after that moment is `changed`. Without, its content is
    compared. Either way, a file that is only moved, or only given a new mode, may have grown.

    The processes that share such a store share its `scratch` too, and lock files in it.
    """

    async def now(self) -> Moment: ...

    async def review(
        self, steps: Sequence[Step], since: Moment | None, held: Mapping[str, bytes] | None = None
    ) -> list[Obstacle]:
        """What `apply` would meet if it were called now, with `held` as the commit's blobs."""

    async def apply(self, commit: Commit, since: Moment | None) -> list[Event]:
        """Make the commit's file update and store the commit, or raise `NotAppliedError`.

        Whatever could not be kept, such as a file's owner, is added to the `notes` of the commit's
        `effects.*` event. A command's update with nothing but `times` makes no journal entry.
        """

    async def recover(self) -> list[str]:
        """`roll_forward`, returning a sentence for each file that had to be put aside."""
