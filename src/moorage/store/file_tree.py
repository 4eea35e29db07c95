"""The two halves of a store: the files, and the log that says what has happened to them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Protocol, TypeGuard

from msgspec.structs import replace

from moorage.core import events
from moorage.core.blobs import BlobWriter
from moorage.core.effects import FOLDER, Entry, Step, is_plain_path, path_label
from moorage.core.errors import NotFoundError, UsageError
from moorage.core.events import Event
from moorage.core.git_paths import git_path
from moorage.core.store import Commit, FileInfo, JournalEntry, Moment, Obstacle, Repository
from moorage.core.text import inert_line


class FileTree(Protocol):
    """A workspace's files, in a folder or as rows. See `AtomicStore` for each operation."""

    async def now(self) -> Moment: ...

    async def review(
        self, steps: Sequence[Step], since: Moment | None, held: Mapping[str, bytes] | None = None
    ) -> list[Obstacle]: ...

    async def apply(self, commit: Commit, since: Moment | None) -> list[Event]: ...

    async def recover(self) -> list[str]: ...

    async def check(self, steps: Sequence[Step], since_ns: int | None) -> list[Obstacle]: ...

    async def commit(self, commit: Commit) -> list[Event]:
        """One that has a file update."""

    def fingerprint(self, root: str, directory: bytes) -> str:
        """This and the rest block."""

    def list_directory(self, path: bytes) -> list[FileInfo]: ...

    def read(self, path: bytes, offset: int, size: int) -> bytes: ...

    def capture(self, root: str, path: bytes, blobs: BlobWriter) -> Entry | None: ...


class Journal(Protocol):
    """What a folder needs of its log. Each call raises `LeaseError` without the lease."""

    async def write(
        self, commit: Commit, repositories: Sequence[Repository] = (), *, is_applied: bool = True
    ) -> list[Event]:
        """Unless its file update `is_applied`, its events stay unseen until `mark_applied`."""

    async def last_entry(self) -> int:
        """The newest entry's number, once every write that has begun has ended."""

    async def unapplied(self) -> list[JournalEntry]: ...

    async def mark_applied(self, entry: JournalEntry) -> None:
        """This also stores its `repositories`."""


def with_notes(commit: Commit, notes: Sequence[str]) -> Commit:
    payloads = [
        replace(each, notes=(*each.notes, *notes)) if _tells_of_the_update(each) else each
        for each in (commit.payloads if notes else ())
    ]
    return replace(commit, payloads=payloads) if notes else commit


def _tells_of_the_update(data: object) -> TypeGuard[events.EffectsReported | events.Reversal]:
    is_applied = isinstance(data, events.EffectsReported) and data.outcome == "applied"
    return is_applied or isinstance(data, events.Reversal)


def repositories_touched(steps: Iterable[Step]) -> list[tuple[str, bytes]]:
    found = ((step.root, git_path(step.root, step.path)) for step in steps)
    return sorted({(root, git.directory) for root, git in found if git})


@contextmanager
def reading(path: bytes) -> Iterator[None]:
    """Refuse what is no path of the folder, and explain a failure to read one."""
    name = inert_line(path_label(FOLDER, path))
    if path and not is_plain_path(path):
        raise UsageError(f"{name} is not a plain path inside the folder.")
    try:
        yield
    except OSError as error:
        raise NotFoundError(f"Could not read {name or 'the folder'}: {error.strerror}.") from error


def not_a_file(path: bytes) -> NotFoundError:
    return NotFoundError(f"{inert_line(path_label(FOLDER, path))} is not a file.")
