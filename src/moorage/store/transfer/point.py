"""The files at the end of a turn, as far as the journal knows them, and where it does not."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime

import msgspec

from moorage.core.effects import FOLDER, Change, Entry, Step, is_plain_path, same_entry, steps_of
from moorage.core.errors import NotFoundError
from moorage.core.git_index import staged_paths
from moorage.core.text import listed
from moorage.store.check import is_file
from moorage.store.replay import JournalRow
from moorage.store.snapshot import Snapshot
from moorage.store.tree import Tree, ancestors_of, parent_of

_MILLISECOND = 10**6
_CLOCK_LAG = 10 * _MILLISECOND  # A file's time may be this far behind the log's.

_AS_NOW = "Written outside Moorage since that turn, and copied as they are now"
_AS_FOUND = (
    "Changed outside Moorage, perhaps since that turn, and copied as a later turn found them"
)
_UNSURE = "Changed outside Moorage, perhaps since that turn, and copied as they are now"
_MISSING = "Deleted outside Moorage, perhaps since that turn, and left out"
_FOLDERS = "Files that Moorage never saw may have been deleted since that turn from"


class Point:
    """In `states`, a path is as the turn left it, or else as the first later change found it.

    Every other path is taken from the folder, and shown to `look_at`. `through` is the number of
    the turn's last event.
    """

    def __init__(self, snapshot: Snapshot, tree: Tree | None, turn: str) -> None:
        info, end = snapshot.records.turn(turn), snapshot.end_of(turn)
        if info is None or end is None:
            raise NotFoundError(f"There is no turn {turn}.", "`moorage log` lists them.")
        self.through, ended_at = end
        self.states: dict[bytes, Entry | None] = {}
        self._tree = tree
        self._table = snapshot.blobs.table
        self._ended_ns = _nanoseconds(ended_at)
        self._since_ns = max(_nanoseconds(info.started_at), self._ended_ns - _CLOCK_LAG)
        # An import or a fork has made every file anew, which says nothing of its content.
        manifest = snapshot.manifest
        self._trusts_ctime = manifest.created_at <= ended_at and not manifest.imported
        self._recorded: dict[bytes, Entry | None] = {}
        self._doubts: dict[str, set[bytes]] = defaultdict(set)
        for row in snapshot.journal(through=self.through):
            left = {step.path: step.after for step in _steps(row)}
            self._recorded |= left
            self.states |= left if row.turn == turn else {}
        self._own_folders = {parent_of(path) for path in self.states}
        for step in (step for row in snapshot.journal(after=self.through) for step in _steps(row)):
            if step.path not in self.states:
                self.states[step.path] = step.before
                self._look_at_found(step.path, step.before)
        if tree:
            self.look_at(b"", os.fstat(tree.directory(b"")))
            self._doubts[_MISSING].update(self._missing(tree))

    @property
    def notes(self) -> list[str]:
        """Every path that may differ from what it was. Ask once all paths have been looked at."""
        if not self._tree:
            return []  # Nothing but Moorage can change the files that a store holds.
        doubts = self._doubts
        return [
            f"{remark}: {listed(sorted(map(_label, doubts[remark])), len(doubts[remark]))}."
            for remark in (_AS_NOW, _UNSURE, _AS_FOUND, _MISSING, _FOLDERS)
            if doubts.get(remark)
        ]

    def look_at(self, path: bytes, status: os.stat_result) -> None:
        """Judge a path that is copied from the folder."""
        touched_ns = max(status.st_mtime_ns, status.st_ctime_ns if self._trusts_ctime else 0)
        if stat.S_ISDIR(status.st_mode):
            since_ns = self._ended_ns if path in self._own_folders else self._since_ns
            if status.st_mtime_ns > since_ns and not (path.endswith(b".git") or b".git/" in path):
                self._doubts[_FOLDERS].add(path + b"/" if path else b"./")
        elif touched_ns > self._since_ns:
            self._doubts[_AS_NOW if touched_ns > self._ended_ns else _UNSURE].add(path)

    def is_omitted(self, entry: Entry) -> bool:
        """Whether a file was to stand in for this content, which is nowhere now."""
        return any(omission.path for omission in self._table.omissions(entry.digest))

    def present_path(self, path: bytes, entry: Entry) -> tuple[bytes, os.stat_result] | None:
        """Where the file that was at `path` is now, if it is anywhere."""
        places = [each.path for each in self._table.omissions(entry.digest) if each.root == FOLDER]
        for place in sorted(places, key=path.__ne__):
            if (status := self._status(place)) and stat.S_ISREG(status.st_mode):
                self._doubts[_UNSURE].add(path)
                return place, status
        self._doubts[_MISSING].add(path)
        return None

    def _look_at_found(self, path: bytes, found: Entry | None) -> None:
        if path in self._recorded:
            if not same_entry(found, self._recorded[path]):
                self._doubts[_AS_FOUND if found else _MISSING].add(path)
        elif found and found.mtime_ns > self._since_ns:
            self._doubts[_AS_FOUND].add(path)

    def _missing(self, tree: Tree) -> Iterator[bytes]:
        """Files that the journal or git knows, and that may have gone only after the turn."""
        known = dict.fromkeys(_tracked(tree), True)
        known |= {path: bool(entry and entry.digest) for path, entry in self._recorded.items()}
        top = os.fstat(tree.directory(b""))
        for path, was_there in known.items():
            if was_there and path not in self.states and not self._status(path):
                holder = next(filter(None, map(self._status, ancestors_of(path))), top)
                if holder.st_mtime_ns > self._since_ns:
                    yield path

    def _status(self, path: bytes) -> os.stat_result | None:
        with suppress(OSError):
            return self._tree.lstat(path) if self._tree else None
        return None


def _tracked(tree: Tree) -> Iterable[bytes]:
    with suppress(OSError):
        if is_file(tree.entry(b".git/index")):
            return filter(is_plain_path, staged_paths(tree.read(b".git/index")))
    return ()


def _steps(row: JournalRow) -> Iterator[Step]:
    changes = msgspec.json.decode(row.changes, type=list[Change])
    return (step for step in steps_of(changes) if step.root == FOLDER)


def _nanoseconds(at: str) -> int:
    """The end of a time's millisecond."""
    return round(datetime.fromisoformat(at).timestamp() * 1000 + 1) * _MILLISECOND


def _label(path: bytes) -> str:
    return path.decode(errors="replace")
