"""One machine's copy of a workspace's files, for a sandbox to show. Everything blocks.

It is never the truth: whenever its state is in doubt it is thrown away and fetched again.
"""

import fcntl
import itertools
import os
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from moorage.core.effects import Entry, steps_of
from moorage.core.entries import is_directory
from moorage.core.errors import MoorageError, StoreError
from moorage.core.scope import WHOLE, Scope
from moorage.store.blobs import INLINE_LIMIT, BlobSource
from moorage.store.durable import sync_filesystem
from moorage.store.folder.staging import Inheritance, Maker
from moorage.store.postgres.blobs import Blobs
from moorage.store.postgres.queries import Position, Queries
from moorage.store.postgres.stored_files import StoredFiles
from moorage.store.postgres.writer import Application
from moorage.store.tree import Tree, remove_tree

_FETCHED_AT_ONCE = 256
_LARGE_AT_ONCE = 16  # Each is an open temporary file, and many workspaces may be fetched at once.
# The policy reads this to learn which files git would run, whatever the scope.
_ALWAYS = frozenset({b".git/config"})

_File = tuple[bytes, Entry]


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
        self._version: int | None = None
        with _explained(top):
            self._directory, self._lock = _claim(top, workspace)
            self.folder, self.scratch = self._directory / "files", self._directory / "scratch"
            self.folder.mkdir(exist_ok=True)
            self.scratch.mkdir(exist_ok=True)
            self._level = self._take_level()

    def is_ready(self, position: Position, scope: Scope) -> bool:
        level = self._level
        is_level = level and (level.entry, level.stamp) == (position.entry, position.stamp)
        return bool(
            level and is_level and position.version == self._version and level.covers(scope)
        )

    def hydrate(self, position: Position, scope: Scope) -> None:
        with _explained(self._directory):
            level = self._caught_up(position)
            if not level.covers(scope):
                wider = replace(level, scopes=(*level.scopes, scope, *self._link_targets(scope)))
                entries = self._files.entries().items()
                self._place({p: e for p, e in entries if wider.has(p, e) and not level.has(p, e)})
                self._level = wider

    def follow(
        self,
        last_entry: int,
        position: Position,
        application: Application,
        staged: str | None,
        blobs: BlobSource,
    ) -> None:
        """Take in a commit that has just followed `last_entry`, if the copy was level before.

        Its files come straight from the sandbox, if it has `staged` them.
        """
        level, version, self._version = self._level, self._version, None
        if level is None or level.entry != last_entry or (application.entries and not staged):
            return
        self._level = None
        with suppress(OSError, MoorageError), ExitStack() as stack:
            tree = stack.enter_context(Tree(str(self.folder), writable=True))
            source = stack.enter_context(Tree(staged, writable=True)) if staged else None
            _remove(tree, application.entries)
            _make(tree, sorted(_present(application.entries).items()), blobs, source)
            _retime(tree, application.times)
            self._level = replace(level, entry=position.entry, stamp=position.stamp)
            self._version = version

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

    def _caught_up(self, position: Position) -> _Level:
        level = self._level
        if level and (level.entry, level.stamp) == (position.entry, position.stamp):
            paths, entries = set[bytes](), dict[bytes, Entry]()
        elif level and self._queries.stamp_of(level.entry) == level.stamp:
            journal = self._queries.journal(None, None, level.entry)
            paths = {step.path for entry in journal for step in steps_of(entry.changes)}
            entries = self._files.entries(paths) if paths else {}
            self._files.touch(paths)  # A command on a branch may be running over this copy.
        else:
            self._level, level = None, _Level(0, "", ())
            remove_tree(self.folder)
            self.folder.mkdir()
            paths, entries = set(), self._files.entries()
        # If this fails part way, doing it again with these paths and more puts all right.
        self._place(dict.fromkeys(paths) | {p: e for p, e in entries.items() if level.has(p, e)})
        if retimed := self._files.retimed(level.entry):
            with Tree(str(self.folder)) as tree:
                _retime(tree, {path: entry.mtime_ns for path, entry in retimed.items()})
        self._level = replace(level, entry=position.entry, stamp=position.stamp)
        self._version = position.version
        return self._level

    def _link_targets(self, scope: Scope) -> list[Scope]:
        """A sandbox shows what the scope's paths really name."""
        top = self.folder.resolve()
        real = (Path(os.path.realpath(top / path)) for path in scope.only or ())
        inside = tuple(str(path.relative_to(top)) for path in real if path.is_relative_to(top))
        return [replace(scope, only=inside)] if inside and inside != scope.only else []

    def _place(self, wanted: Mapping[bytes, Entry | None]) -> None:
        with Tree(str(self.folder), writable=True) as tree:
            _remove(tree, wanted)
            for batch in _batches(sorted(_present(wanted).items())):
                with self._blobs.fetched({e.digest for _, e in batch if e.digest}) as blobs:
                    _make(tree, batch, blobs, None)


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


def _batches(files: Iterable[_File]) -> Iterator[list[_File]]:
    batch: list[_File] = []
    large = 0
    for file in files:
        batch.append(file)
        large += file[1].size > INLINE_LIMIT
        if len(batch) == _FETCHED_AT_ONCE or large == _LARGE_AT_ONCE:
            yield batch
            batch, large = [], 0
    if batch:
        yield batch


def _present(entries: Mapping[bytes, Entry | None]) -> dict[bytes, Entry]:
    return {path: entry for path, entry in entries.items() if entry}


def _remove(tree: Tree, wanted: Mapping[bytes, Entry | None]) -> None:
    """Clear these paths, except of directories that are to stay. No other program writes here."""
    for path in sorted(wanted, reverse=True):
        if (status := tree.lstat(path)) is None:
            continue
        if not stat.S_ISDIR(status.st_mode):
            parent, name = tree.locate(path)
            os.unlink(name, dir_fd=parent)
        elif not is_directory(wanted[path]):
            tree.remove_directory(path)


def _make(tree: Tree, files: Iterable[_File], blobs: BlobSource, staged: Tree | None) -> None:
    maker, inherited = Maker(blobs), Inheritance(tree.directory(b""))
    for path, entry in files:
        parent, name = at = tree.locate(path)
        if staged and entry.type == "file":
            source, _ = staged.locate(path)
            os.rename(name, name, src_dir_fd=source, dst_dir_fd=parent)
        elif not (is_directory(entry) and tree.lstat(path)):
            maker.make(at, entry, inherited, "")
        if is_directory(entry):
            tree.set_directory_mode(path, entry.mode)


def _retime(tree: Tree, times: Mapping[bytes, int]) -> None:
    for path, time_ns in times.items():
        if tree.lstat(path):
            parent, name = tree.locate(path)
            os.utime(name, ns=(time_ns, time_ns), dir_fd=parent, follow_symlinks=False)


@contextmanager
def _explained(directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"Could not copy the workspace's files to {directory}: {error.strerror}.",
            "Check that the disk has free space and that this user may write there.",
        ) from error
