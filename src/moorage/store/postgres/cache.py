"""One machine's copy of a workspace's files, for a sandbox to show. Everything blocks.

It is never the truth: whenever its state is in doubt it is thrown away and fetched again.
"""

import fcntl
import itertools
import os
import stat
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from moorage.core.effects import FOLDER, Entry, Step, steps_of
from moorage.core.errors import StoreError
from moorage.core.scope import WHOLE, Scope
from moorage.core.text import listed
from moorage.store.apply import Applier
from moorage.store.blobs import INLINE_LIMIT, BlobSource
from moorage.store.check import is_directory
from moorage.store.durable import sync_filesystem
from moorage.store.postgres.blobs import Blobs
from moorage.store.postgres.lease import Hold
from moorage.store.postgres.queries import Queries
from moorage.store.postgres.stored_files import StoredFiles
from moorage.store.tree import Tree, remove_tree

_FETCHED_AT_ONCE = 256
_LARGE_AT_ONCE = 16  # Each is an open temporary file, and many workspaces may be fetched at once.
_FOR_EVER = 1 << 62
# The policy reads this to learn which files git would run, whatever the scope.
_ALWAYS = frozenset({b".git/config"})


class _Level(Struct, frozen=True):
    """The journal entry that the copy has reached, and the scopes whose files it has."""

    entry: int
    stamp: str
    scopes: tuple[Scope, ...]
    version: int = 1

    def has(self, path: bytes, entry: Entry) -> bool:
        # Every directory and link is there, since a scope may name a file by way of them.
        if entry.type != "file" or path in _ALWAYS or WHOLE in self.scopes:
            return True
        return any(scope.can_read(os.fsdecode(path)) for scope in self.scopes)

    def covers(self, scope: Scope) -> bool:
        return any(scope.shows_no_more_than(wider) for wider in self.scopes)


class FileCache:
    """Each open handle has a directory to itself, so that a paused worker can spoil no other's."""

    def __init__(
        self, top: Path, workspace: str, files: StoredFiles, queries: Queries, blobs: Blobs
    ) -> None:
        self._files = files
        self._queries = queries
        self._blobs = blobs
        with _explained(top):
            self._directory, self._lock = _claim(top, workspace)
            self.folder, self.scratch = self._directory / "files", self._directory / "scratch"
            self.folder.mkdir(exist_ok=True)
            self.scratch.mkdir(exist_ok=True)
            self._level = self._take_level()

    def is_ready(self, hold: Hold, scope: Scope) -> bool:
        level = self._level
        is_level = level and (level.entry, level.stamp) == (hold.last_entry, hold.stamp)
        return bool(level and is_level and level.covers(scope))

    def hydrate(self, hold: Hold, scope: Scope) -> None:
        with _explained(self._directory):
            level = self._caught_up(hold)
            if not level.covers(scope):
                wider = replace(level, scopes=(*level.scopes, scope, *self._link_targets(scope)))
                entries = self._files.entries().items()
                self._place({p: e for p, e in entries if wider.has(p, e) and not level.has(p, e)})
                self._level = wider

    def follow(
        self, hold: Hold, steps: Sequence[Step], staged: Mapping[str, str], blobs: BlobSource
    ) -> None:
        """Take the newest journal entry straight from the sandbox, if the copy was level before."""
        level = self._level
        if level is None or level.entry != hold.last_entry - 1 or FOLDER not in staged:
            return
        self._level = None
        with suppress(OSError, StoreError), ExitStack() as stack:
            tree, source = (
                stack.enter_context(Tree(str(path), writable=True))
                for path in (self.folder, staged[FOLDER])
            )
            _apply(Applier(tree, blobs, 0, _FOR_EVER, source), sorted(steps, key=lambda s: s.path))
            self._level = replace(level, entry=hold.last_entry, stamp=hold.stamp)

    def close(self) -> None:
        """Only a copy that was flushed and closed is trusted by the next process."""
        with suppress(OSError):
            if self._level:
                sync_filesystem(str(self.folder))
                (self._directory / "level.json").write_bytes(msgspec.json.encode(self._level))
        os.close(self._lock)

    def _take_level(self) -> _Level | None:
        path = self._directory / "level.json"
        try:
            level = msgspec.json.decode(path.read_bytes(), type=_Level)
        except (FileNotFoundError, ValueError):
            return None
        path.unlink()
        os.fsync(self._lock)
        return level if level.version == 1 else None

    def _caught_up(self, hold: Hold) -> _Level:
        level = self._level
        if level and self._queries.stamp_of(level.entry) == level.stamp:
            journal = self._queries.journal(None, None, level.entry)
            paths = {step.path for entry in journal for step in steps_of(entry.changes)}
            entries = self._files.entries(paths) if paths else {}
        else:
            self._level, level = None, _Level(0, "", ())
            remove_tree(self.folder)
            self.folder.mkdir()
            paths, entries = set(), self._files.entries()
        # If this fails part way, doing it again with these paths and more puts all right.
        self._place(dict.fromkeys(paths) | {p: e for p, e in entries.items() if level.has(p, e)})
        self._level = replace(level, entry=hold.last_entry, stamp=hold.stamp)
        return self._level

    def _link_targets(self, scope: Scope) -> list[Scope]:
        """A sandbox shows what the scope's paths really name."""
        top = self.folder.resolve()
        real = (Path(os.path.realpath(top / path)) for path in scope.only or ())
        inside = tuple(str(path.relative_to(top)) for path in real if path.is_relative_to(top))
        return [replace(scope, only=inside)] if inside and inside != scope.only else []

    def _place(self, wanted: Mapping[bytes, Entry | None]) -> None:
        with Tree(str(self.folder), writable=True) as tree:
            _apply(Applier(tree, self._blobs, 0, _FOR_EVER, None), list(_removals(tree, wanted)))
            new = [
                Step(FOLDER, path, None, wanted[path]) for path in sorted(wanted) if wanted[path]
            ]
            for steps in _batches(new):
                digests = {step.after.digest for step in steps if step.after and step.after.digest}
                with self._blobs.fetched(digests) as blobs:
                    _apply(Applier(tree, blobs, 0, _FOR_EVER, None), steps)


def remove_unused(top: Path, seconds: float) -> None:
    """Remove the copies that no process has had open for so long."""
    for directory in top.glob("*"):
        with suppress(OSError), ExitStack() as stack:
            stack.callback(os.close, lock := os.open(directory, os.O_RDONLY))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if time.time() - os.fstat(lock).st_mtime > seconds:
                (directory / "level.json").unlink(missing_ok=True)
                remove_tree(directory)


def _claim(top: Path, workspace: str) -> tuple[Path, int]:
    top.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    top.mkdir(mode=0o700, exist_ok=True)
    for number in itertools.count():
        (directory := top / f"{workspace}-{number}").mkdir(exist_ok=True)
        lock = os.open(directory, os.O_RDONLY)
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(lock).st_nlink:  # `remove_unused` may just have had it.
                break
        os.close(lock)
    return directory, lock


def _batches(steps: Iterable[Step]) -> Iterator[list[Step]]:
    batch: list[Step] = []
    large = 0
    for step in steps:
        batch.append(step)
        large += bool(step.after and step.after.size > INLINE_LIMIT)
        if len(batch) == _FETCHED_AT_ONCE or large == _LARGE_AT_ONCE:
            yield batch
            batch, large = [], 0
    if batch:
        yield batch


def _removals(tree: Tree, wanted: Mapping[bytes, Entry | None]) -> Iterable[Step]:
    for path in sorted(wanted):
        if status := tree.lstat(path):
            found = Entry("directory" if stat.S_ISDIR(status.st_mode) else "file", 0)
            if not (is_directory(found) and is_directory(wanted[path])):
                yield Step(FOLDER, path, found, None)


def _apply(applier: Applier, steps: Sequence[Step]) -> None:
    if troubles := applier.apply(steps, synced=False):
        raise OSError(0, listed(troubles).rstrip("."))


@contextmanager
def _explained(directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"Could not copy the workspace's files to {directory}: {error.strerror}.",
            "Check that the disk has free space and that this user may write there.",
        ) from error
