"""Reading a sync report out of the upper layers. The cost follows the change, never the tree."""

import contextlib
import os
import stat
from collections.abc import Iterator, Mapping

from moorage.core.blobs import BlobWriter
from moorage.core.effects import Entry, Root, Step, SyncReport, path_label, same_entry
from moorage.sandbox.entries import describe, describe_file, is_unchanged, is_whiteout
from moorage.sandbox.tree import Cursor, Opener

_MARKS = "user.overlay."
_OPAQUE = "user.overlay.opaque"
_COPIED_UP = "user.overlay.origin"


class Collector:
    def __init__(self, blobs: BlobWriter, opener: Opener, began_ns: int) -> None:
        self._blobs = blobs
        self._opener = opener
        self._began_ns = began_ns
        self._walks: dict[str, _Walk] = {}
        self._last: _Walk | None = None

    @property
    def position(self) -> str:
        """The path that is being read, for a message."""
        return repr(path_label(self._last.root, self._last.path)) if self._last else "the top"

    def collecting(self, uppers: Mapping[Root, str]) -> Iterator[int]:
        """Do the work, first yielding the number of bytes that each piece of it will read."""
        for root, upper_path in uppers.items():
            with Cursor(upper_path, self._opener) as upper:
                if names := upper.names():
                    with Cursor(root.path, self._opener) as lower:
                        walk = _Walk(root.name, upper, lower, self._blobs, self._began_ns)
                        self._walks[upper_path] = self._last = walk
                        yield from walk.run(names)

    def report(self) -> SyncReport:
        walks = self._walks.values()
        return SyncReport(
            steps=[step for walk in walks for step in walk.steps],
            vanished=[label for walk in walks for label in walk.vanished()],
            staged={walk.root: path for path, walk in self._walks.items() if walk.can_stage},
        )


class _Level:
    """One directory on the way down. It may be in either layer, or in both.

    `hidden` holds the lower names that no longer show through, and are not in the upper layer.
    """

    def __init__(self, prefix: bytes, names: list[bytes] | None, in_lower: bool) -> None:
        self.prefix = prefix
        self.in_upper = names is not None
        self.in_lower = in_lower
        self.names = names or []
        self.hidden: list[bytes] = []
        self.opaque = False


class _Walk:
    """Compares one upper layer with its root, without recursion, so that depth is no limit."""

    def __init__(
        self, root: str, upper: Cursor, lower: Cursor, blobs: BlobWriter, began_ns: int
    ) -> None:
        self.root = root
        self.path = b""
        self.steps: list[Step] = []
        self.can_stage = True
        self._upper = upper
        self._lower = lower
        self._blobs = blobs
        self._began_ns = began_ns
        self._levels: list[_Level] = []
        self._orphans: list[tuple[bytes, Entry]] = []

    def run(self, names: list[bytes]) -> Iterator[int]:
        self._levels.append(_Level(b"", names, in_lower=True))
        while True:
            level = self._levels[-1]
            if level.names or level.hidden:
                in_upper = bool(level.names)
                name = (level.names or level.hidden).pop()
                self.path = level.prefix + name
                new = self._upper.status(name) if in_upper else None
                old = self._lower.status(name) if level.in_lower else None
                yield (new.st_size if new else 0) + (old.st_size if old else 0)
                if new and is_whiteout(new):
                    self.can_stage &= level.in_lower
                    new = None
                self._compare(level, name, old, new)
            elif len(self._levels) == 1:
                return
            else:
                self._levels.pop()
                if level.in_upper:
                    self._upper.leave()
                if level.in_lower:
                    self._lower.leave()

    def vanished(self) -> list[str]:
        """Copies of lower files that have nothing beneath them, and that no rename explains."""
        if not self._orphans:
            return []
        moved = {step.before.digest for step in self.steps if step.before and step.before.digest}
        return [
            path_label(self.root, path) for path, new in self._orphans if new.digest not in moved
        ]

    def _compare(
        self, level: _Level, name: bytes, old: os.stat_result | None, new: os.stat_result | None
    ) -> None:
        if old and new and is_unchanged(self.root, self.path, self._lower, old, self._upper, new):
            return
        before = old and describe(self._lower, name, old, self._blobs)
        if new and stat.S_ISREG(new.st_mode):
            after: Entry | None = self._take_file(level, name, new, is_new=old is None)
        else:
            after = new and describe(self._upper, name, new, self._blobs)
        if not same_entry(before, after):
            self.steps.append(Step(self.root, self.path, before, after))
        was_directory = before is not None and before.type == "directory"
        if after and after.type == "directory":
            self._descend(level, name, after, before is None, was_directory)
        elif was_directory:
            self._lower.enter(name)
            self._levels.append(below := _Level(self.path + b"/", None, in_lower=True))
            below.hidden = self._lower.names()

    def _descend(
        self, level: _Level, name: bytes, entry: Entry, is_new: bool, in_lower: bool
    ) -> None:
        self._upper.enter(name)
        marks = os.listxattr(self._upper.fd)
        self._levels.append(below := _Level(self.path + b"/", self._upper.names(), in_lower))
        below.opaque = level.opaque or _OPAQUE in marks
        if is_new and _COPIED_UP in marks:
            self._orphans.append((self.path, entry))
        if marks and not in_lower:
            self._unmark(self._upper.fd, marks)
        if in_lower:
            self._lower.enter(name)
            if below.opaque:
                below.hidden = list(set(self._lower.names()).difference(below.names))

    def _take_file(self, level: _Level, name: bytes, status: os.stat_result, is_new: bool) -> Entry:
        """Describe an upper file, and make it fit to be moved into the user's folder."""
        fd = self._upper.open(name)
        try:
            entry = describe_file(fd, status, self._blobs)
            if status.st_nlink > 1:
                self.can_stage = False
            elif marks := os.listxattr(fd):
                self._unmark(fd, marks)
                if is_new and _COPIED_UP in marks and self._host_changed(level):
                    self._orphans.append((self.path, entry))
            return entry
        finally:
            os.close(fd)

    def _unmark(self, fd: int, marks: list[str]) -> None:
        with contextlib.suppress(OSError):
            for mark in marks:
                if mark.startswith(_MARKS):
                    os.removexattr(fd, mark)
            return
        self.can_stage = False

    def _host_changed(self, level: _Level) -> bool:
        """Whether the host has added or removed a name in this directory during the command."""
        return level.in_lower and os.fstat(self._lower.fd).st_ctime_ns >= self._began_ns
