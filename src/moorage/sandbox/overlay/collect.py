"""Reading a sync report out of the upper layers. The cost follows the change, never the tree."""

import contextlib
import os
import stat
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from moorage.core.attributes import xattr_names
from moorage.core.blobs import BlobWriter
from moorage.core.effects import Entry, Root, SyncReport, path_label
from moorage.core.sandbox import SandboxSpec
from moorage.sandbox.comparison import Comparison
from moorage.sandbox.entries import OVERLAY_MARKS, describe, describe_open, is_whiteout
from moorage.sandbox.layered import cursor_in
from moorage.sandbox.native import linux
from moorage.sandbox.tree import Cursor, Opener

_OPAQUE = "user.overlay.opaque"
_COPIED_UP = "user.overlay.origin"
_FLUSHED_EARLY = 32 << 20
_START_WRITING = 2


class Layer(NamedTuple):
    """A root's upper layer. `replaced` are directories that the host has swapped for others."""

    path: str
    since_ns: int
    replaced: Sequence[bytes]


class Collector:
    def __init__(self, spec: SandboxSpec, blobs: BlobWriter, opener: Opener) -> None:
        self.report = SyncReport()
        self._spec = spec
        self._blobs = blobs
        self._opener = opener
        self._walk: _Walk | None = None

    @property
    def position(self) -> str:
        """The path that is being read, for a message."""
        return repr(path_label(self._walk.root, self._walk.path)) if self._walk else "the top"

    def collecting(self, layers: Mapping[Root, Layer]) -> Iterator[int]:
        """Do the work, first yielding the number of bytes that each piece of it will read."""
        for root, layer in layers.items():
            with Cursor(layer.path, self._opener) as upper:
                if names := upper.names():
                    yield from self._collecting(root, layer, upper, names)

    def _collecting(
        self, root: Root, layer: Layer, upper: Cursor, names: list[bytes]
    ) -> Iterator[int]:
        with (
            cursor_in(root, self._spec, self._opener) as lower,
            Comparison(root.name, lower, upper, self._blobs, layer.since_ns) as comparison,
        ):
            self._walk = _Walk(root.name, upper, lower, comparison, self._blobs, layer.since_ns)
            yield from self._walk.run(names)
            self.report.vanished.extend(comparison.finish(layer.replaced))
        self.report.steps.extend(comparison.steps)
        self.report.times.extend(comparison.times)
        self.report.alike.extend(comparison.alike)
        self.report.vanished.extend(self._walk.vanished())
        if self._walk.can_stage:
            self.report.staged[root.name] = layer.path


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
        self,
        root: str,
        upper: Cursor,
        lower: Cursor,
        comparison: Comparison,
        blobs: BlobWriter,
        since_ns: int,
    ) -> None:
        self.root = root
        self.path = b""
        self.can_stage = True
        self._upper = upper
        self._lower = lower
        self._blobs = blobs
        self._comparison = comparison
        self._since_ns = since_ns
        self._levels: list[_Level] = []
        self._orphans: set[bytes] = set()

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
        steps = self._comparison.steps
        moved = {step.before.digest for step in steps if step.before and step.before.digest}
        return [
            path_label(self.root, step.path)
            for step in steps
            if step.path in self._orphans and step.after and step.after.digest not in moved
        ]

    def _compare(
        self, level: _Level, name: bytes, old: os.stat_result | None, new: os.stat_result | None
    ) -> None:
        after: Entry | None
        comparison, is_copy = self._comparison, False
        if comparison.is_unchanged(self.path, old, new):
            return
        if new and new.st_size > _FLUSHED_EARLY and new.st_mtime_ns > self._since_ns:
            _start_flushing(self._upper.open(name))
        before = comparison.before(self.path, old, new)
        if new and stat.S_ISREG(new.st_mode):
            after, is_copy = self._take_file(level, name, new, is_new=old is None)
        else:
            after = new and describe(self._upper, name, new, self._blobs)
        comparison.add(self.path, before, after, is_copy=is_copy)
        was_directory = before is not None and before.type == "directory"
        if new and stat.S_ISDIR(new.st_mode):
            comparison.note_directory(self.path, old, new)
            self._descend(level, name, before is None, was_directory)
        elif was_directory:
            self._lower.enter(name)
            self._levels.append(below := _Level(self.path + b"/", None, in_lower=True))
            below.hidden = self._lower.names()

    def _descend(self, level: _Level, name: bytes, is_new: bool, in_lower: bool) -> None:
        self._upper.enter(name)
        marks = os.listxattr(self._upper.fd)
        self._levels.append(below := _Level(self.path + b"/", self._upper.names(), in_lower))
        below.opaque = level.opaque or _OPAQUE in marks
        if is_new and _COPIED_UP in marks:
            self._orphans.add(self.path)
        if marks and not in_lower:
            self._unmark(self._upper.fd, marks)
        if in_lower:
            self._lower.enter(name)
            if below.opaque:
                below.hidden = list(set(self._lower.names()).difference(below.names))

    def _take_file(
        self, level: _Level, name: bytes, status: os.stat_result, is_new: bool
    ) -> tuple[Entry, bool]:
        """Describe an upper file, and make it fit to be moved into the user's folder.

        Also say whether it was copied up from a lower one.
        """
        fd = self._upper.open(name)
        try:
            marks = xattr_names(fd)
            measure, is_copy = self._comparison.measure_for(self.path, status), _COPIED_UP in marks
            entry = describe_open(fd, status, marks, self._blobs, measure)
            if status.st_nlink > 1:
                self.can_stage = False
            elif marks:
                self._unmark(fd, marks)
            # The kernel marks no copy of a file that had several links, or was deleted already.
            # Such a copy is older than the command, though the command has written to it.
            began_earlier = status.st_atime_ns <= self._since_ns < status.st_mtime_ns
            if is_new and (is_copy or began_earlier) and self._host_changed(level):
                self._orphans.add(self.path)
            return entry, is_copy
        finally:
            os.close(fd)

    def _unmark(self, fd: int, marks: list[str]) -> None:
        with contextlib.suppress(OSError):
            for mark in marks:
                if mark.startswith(OVERLAY_MARKS):
                    os.removexattr(fd, mark)
            return
        self.can_stage = False

    def _host_changed(self, level: _Level) -> bool:
        """Whether the host has added or removed a name in this directory during the command."""
        return level.in_lower and os.fstat(self._lower.fd).st_ctime_ns > self._since_ns


def _start_flushing(fd: int) -> None:
    """A new file must reach the disk before it is applied, which it can do while it is hashed."""

    def flush() -> None:
        # Unlike `fsync`, this leaves any error of the disk for the flush that a commit rests on.
        with contextlib.suppress(OSError), open(fd, "rb", 0):
            linux.call("sync_file_range", fd, 0, 0, _START_WRITING)

    threading.Thread(target=flush, daemon=True).start()
