"""Reading the files of a workspace that owns them, which are rows. Everything blocks."""

import errno
import os
import stat
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from moorage.core.blobs import BlobWriter
from moorage.core.effects import FOLDER, Entry, Step, is_plain_path, portable_path
from moorage.core.entries import is_directory
from moorage.core.store import FileInfo, Obstacle, Repository
from moorage.store import repository
from moorage.store.blobs import BlobSource, WithHeld
from moorage.store.check import Checker
from moorage.store.file_tree import not_a_file, reading, repositories_touched
from moorage.store.postgres.blobs import Blobs
from moorage.store.postgres.database import Database
from moorage.store.postgres.tables import key_of
from moorage.store.tree import ENTRY_TYPES, parent_of

_TYPE_BITS = {kind: bits for bits, kind in ENTRY_TYPES.items()}


class StoredFiles:
    """It answers as a folder does, on any machine and with no copy of them."""

    def __init__(self, database: Database, workspace: str, blobs: Blobs) -> None:
        self.touched: dict[bytes, int] = {}
        """When this process changed each path, or saw it change. A job can outlast a lease."""
        self._database = database
        self._workspace = workspace
        self._blobs = blobs
        self._last_ns = 0

    def now(self) -> int:
        """The clock of `touched`, which never repeats itself or goes back."""
        self._last_ns = max(self._last_ns + 1, time.time_ns())
        return self._last_ns

    def touch(self, paths: Iterable[bytes]) -> None:
        self.touched |= dict.fromkeys(paths, self.now())

    def entries(self, paths: Iterable[bytes] | None = None) -> dict[bytes, Entry]:
        """Of those paths that exist, or of all."""
        if paths is None:
            return self._select("")
        return self._select("AND key = ANY(%b)", [*map(key_of, paths)])

    def children(self, path: bytes) -> dict[bytes, Entry]:
        return self._select("AND parent = %s", key_of(path))

    def retimed(self, entry: int) -> dict[bytes, Entry]:
        """Those whose time alone has changed since that journal entry."""
        return self._select("AND retimed_at >= %s::bigint", entry)

    def check(
        self, steps: Sequence[Step], since_ns: int | None, held: Collection[str] = ()
    ) -> list[Obstacle]:
        """`held` are the blobs that are about to be stored."""
        ours = sorted(filter(_is_possible, steps), key=lambda step: step.path)
        tree = _View(self, self._blobs)
        tree.load({path for step in ours for path in (step.path, parent_of(step.path)) if path})
        restored = {step.after.digest for step in ours if step.after and step.after.digest}
        blobs = self._blobs.having(restored if since_ns is None else (), held)
        found = Checker(tree, blobs, None if since_ns is None else since_ns.__lt__).obstacles(ours)
        return [*(Obstacle(step, "changed") for step in steps if not _is_possible(step)), *found]

    def repositories(self, steps: Sequence[Step], held: Mapping[str, bytes]) -> list[Repository]:
        """The fingerprints on either side of these steps."""
        tree, places = _View(self, WithHeld(self._blobs, held)), repositories_touched(steps)
        earlier = [repository.fingerprint(tree, directory) for _, directory in places]
        if places:
            tree.change({step.path: step.after for step in steps})
        return [
            Repository(root, directory, before, repository.fingerprint(tree, directory))
            for (root, directory), before in zip(places, earlier, strict=True)
        ]

    def fingerprint(self, root: str, directory: bytes) -> str:
        if root != FOLDER:
            return "unreadable"
        return repository.fingerprint(_View(self, self._blobs), directory)

    def list_directory(self, path: bytes) -> list[FileInfo]:
        with reading(path):
            if path and not is_directory(entry := self._entry(path)):
                code = errno.ENOTDIR if entry else errno.ENOENT
                raise OSError(code, os.strerror(code))
        return [
            FileInfo(text, entry.type, entry.size, entry.mtime_ns, encoded)
            for child, entry in sorted(self.children(path).items())
            for text, encoded in [portable_path(child)]
        ]

    def read(self, path: bytes, offset: int, size: int) -> bytes:
        entry = self._entry(path)
        if entry is None or entry.type != "file":
            raise not_a_file(path)
        return self._blobs.read(entry.digest or "", offset, size)

    def capture(self, root: str, path: bytes, blobs: BlobWriter) -> Entry | None:
        """Its content is a blob already."""
        return self._entry(path) if root == FOLDER else None

    def _entry(self, path: bytes) -> Entry | None:
        with reading(path):
            return self.entries([path]).get(path)

    def _select(self, condition: str, *values: object) -> dict[bytes, Entry]:
        query = "SELECT path, type, mode, size, digest, mtime_ns FROM files WHERE workspace = %s"
        found = self._database.rows(f"{query} {condition}", self._workspace, *values)
        return {path: Entry(*columns) for path, *columns in found}


class _Status(NamedTuple):
    st_mode: int
    st_size: int
    st_ctime_ns: int


class _View:
    """A `TreeView` that asks for nothing twice."""

    def __init__(self, files: StoredFiles, blobs: BlobSource) -> None:
        self._files = files
        self._blobs = blobs
        self._entries: dict[bytes, Entry | None] = {}
        self._children: dict[bytes, set[bytes]] = {}
        self._changed: dict[bytes, set[bytes]] = {}
        self._contents: dict[str, bytes] = {}

    def load(self, paths: set[bytes]) -> None:
        self._entries |= dict.fromkeys(paths) | self._files.entries(paths)

    def change(self, entries: Mapping[bytes, Entry | None]) -> None:
        """From now on, show the files as they would be with these."""
        self._entries |= entries
        for path in entries:
            self._changed.setdefault(parent_of(path), set()).add(path)

    def entry(self, path: bytes) -> Entry | None:
        if path not in self._entries:
            self.load({path})
        return self._entries[path]

    def lstat(self, path: bytes) -> _Status | None:
        if (entry := self.entry(path)) is None:
            return None
        mode = _TYPE_BITS[entry.type] | stat.S_IMODE(entry.mode)
        return _Status(mode, entry.size, self._files.touched.get(path, 0))

    def read(self, path: bytes) -> bytes:
        entry = self.entry(path)
        assert entry is not None and entry.digest is not None
        if entry.digest not in self._contents:
            self._contents[entry.digest] = self._blobs.read(entry.digest)
        return self._contents[entry.digest]

    def children(self, path: bytes) -> list[bytes]:
        if path not in self._children:
            found = self._files.children(path)
            self._children[path] = set(found)
            for child, entry in found.items():
                self._entries.setdefault(child, entry)
        candidates = self._children[path] | self._changed.get(path, set())
        return sorted(child for child in candidates if self._entries[child])


def _is_possible(step: Step) -> bool:
    return step.root == FOLDER and is_plain_path(step.path)
