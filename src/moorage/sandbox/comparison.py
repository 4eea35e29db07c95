"""Turning the differences between a view and its root into steps, alike for every provider."""

import os
import stat
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Self

from msgspec.structs import replace

from moorage.core.blobs import BlobWriter
from moorage.core.effects import Entry, Step, TimeChange, path_label, same_entry
from moorage.core.git_paths import git_path
from moorage.sandbox.entries import Measure, describe, is_git_index, is_unchanged
from moorage.sandbox.identity import Identities
from moorage.sandbox.moved import MovedFiles
from moorage.sandbox.tree import Cursor

_MOST_BUSY = 64


class Comparison:
    """Both cursors must be in the directory of the path that a call names.

    `since_ns` is when the command began, by the clock of the root's files.
    """

    def __init__(
        self, root: str, host: Cursor, view: Cursor, blobs: BlobWriter, since_ns: int
    ) -> None:
        self.steps: list[Step] = []
        self.times: list[TimeChange] = []
        self.alike: list[str] = []
        self._root = root
        self._host = host
        self._view = view
        self._blobs = blobs
        self._since_ns = since_ns
        self._identities = Identities(blobs, since_ns)
        self._moved = MovedFiles(root, host, view, blobs)
        self._open = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def is_unchanged(
        self, path: bytes, old: os.stat_result | None, new: os.stat_result | None
    ) -> bool:
        """Whether a file or a link needs no step. A change of its time is noted."""
        if not (old and new and is_unchanged(self._root, path, self._host, old, self._view, new)):
            return False
        self.alike.append(path_label(self._root, path))
        if not is_git_index(self._root, path):
            self._note_time(path, old.st_mtime_ns, new.st_mtime_ns)
        return True

    def note_directory(self, path: bytes, old: os.stat_result | None, new: os.stat_result) -> None:
        if git_path(self._root, path) is None:
            self._note_time(path, old.st_mtime_ns if old else 0, new.st_mtime_ns, is_directory=True)

    def measure_for(self, path: bytes, new: os.stat_result) -> Measure | None:
        """What to `describe` the view's file with."""
        return self._moved.measure_for(path, new, is_old=False) if self._is_aged(new) else None

    def before(
        self, path: bytes, old: os.stat_result | None, new: os.stat_result | None
    ) -> Entry | None:
        if old is None:
            return None
        # The file may be elsewhere now if its path has gone, was emptied, or holds an older one.
        may_have_moved = new is None or new.st_size == 0 or self._is_aged(new)
        measure = self._moved.measure_for(path, old, is_old=True) if may_have_moved else None
        entry = describe(self._host, _name(path), old, self._blobs, measure)
        if entry.type != "file":
            return entry
        if old.st_nlink > 1:
            self._identities.linked.add(path)
        if old.st_ctime_ns > self._since_ns and len(self._identities.busy) < _MOST_BUSY:
            self._identities.busy[path] = self._keep_open(self._host, path)
        return replace(entry, inode=old.st_ino)

    def add(self, path: bytes, before: Entry | None, after: Entry | None, *, is_copy: bool) -> None:
        """`is_copy` says that the view's file began as a copy of one of the host's."""
        if same_entry(before, after):
            if after is None or after.type != "directory":
                self.alike.append(path_label(self._root, path))
            return
        self.steps.append(Step(self._root, path, before, after))
        if is_copy and after and after.type == "file":
            self._identities.copies[path] = None
            if path in self._identities.busy:
                self._identities.copies[path] = self._keep_open(self._view, path)

    def finish(self, replaced: Iterable[bytes]) -> list[str]:
        """Return the labels of the `replaced` directories in which the command changed anything.

        Both cursors must be back at the root.
        """
        self.steps = self._moved.settled(self._identities.traced(self.steps))
        return [
            path_label(self._root, directory)
            for directory in replaced
            if any(step.path.startswith(directory + b"/") for step in self.steps)
        ]

    def _is_aged(self, new: os.stat_result) -> bool:
        """A rename and a chmod keep a file's time, where writing makes it the present."""
        return new.st_mtime_ns <= self._since_ns

    def _note_time(
        self, path: bytes, before_ns: int, after_ns: int, *, is_directory: bool = False
    ) -> None:
        if before_ns != after_ns:
            self.times.append(TimeChange(self._root, path, before_ns, after_ns, is_directory))

    def _keep_open(self, cursor: Cursor, path: bytes) -> int:
        self._open.callback(os.close, fd := cursor.open(_name(path)))
        return fd


def is_directory(status: os.stat_result | None) -> bool:
    return status is not None and stat.S_ISDIR(status.st_mode)


def _name(path: bytes) -> bytes:
    return path.rpartition(b"/")[2]
