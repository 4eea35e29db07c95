"""Finding what a running program has changed in one root, at a cost that follows the change."""

import heapq
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from moorage.core.blobs import BlobWriter
from moorage.core.effects import Entry, Step, path_label, same_entry
from moorage.core.git_index import staged_digest
from moorage.sandbox.entries import describe, is_git_index, is_unchanged
from moorage.sandbox.overlay.live.finder import Finder, name_of, parent_of
from moorage.sandbox.overlay.live.ledger import (
    Ledger,
    Mark,
    Record,
    is_directory,
    is_file,
    mark_of,
    version_of,
)

SPARE = b".moorage-incoming-"
"""Starts the name of a file that is being copied into the view."""

_OPAQUE = "user.overlay.opaque"
_LARGEST_BASE = 1 << 20
_ROOM_FOR_BASES = 64 << 20
_ATTEMPTS = 5


class Since(NamedTuple):
    """By the clock of the root's files. The program's change came after `written_ns`, and it could
    see every file that was put in place before `replaced_ns`."""

    written_ns: int
    replaced_ns: int


class _Base(NamedTuple):
    """The root's version that a change began from. A small file's content is kept for merging."""

    mark: Mark | None
    since: Since
    is_known: bool = True
    content: bytes | None = None


class Outgoing:
    """`changed` has the paths that no snapshot covers yet."""

    def __init__(self, root: str, ledger: Ledger, watch: Callable[[int, bytes], bool]) -> None:
        self.changed: set[bytes] = set()
        self.steps: list[Step] = []
        self.raced: list[str] = []
        self._root = root
        self._ledger = ledger
        self._watch = watch
        self._bases: dict[bytes, _Base] = {}
        self._room = _ROOM_FOR_BASES
        self._collected: dict[bytes, Record | None] = {}

    def noticing(
        self, paths: Iterable[bytes], upper: Finder, root: Finder, since: Since, is_deep: bool
    ) -> Iterator[bool]:
        """Look at these paths and in any new directory. Yield whether each one has changed."""
        pending, names = sorted(paths, reverse=True), None
        while pending:
            if name_of(path := pending.pop()).startswith(SPARE):
                continue
            status = upper.status(path) if path else None
            has_changed = bool(path) and self._differs(path, status)
            if has_changed:
                self.changed.add(path)
                if path not in self._bases:
                    self._bases[path] = self._base(path, root, since, is_file(mark_of(status)))
            if status and has_changed and status.st_nlink > 1 and is_file(mark_of(status)):
                # The kernel tells only of the name through which a file was written.
                names = self._names_by_inode() if names is None else names
                pending += names.pop(status.st_ino, ())
            is_entered = (not path or is_directory(mark_of(status))) and upper.enter(path)
            if is_entered and (self._watch(upper.cursor.fd, path) or is_deep):
                pending += {*upper.children(path), *self._ledger.children(path)}
            yield has_changed

    def collecting(
        self, upper: Finder, root: Finder, blobs: BlobWriter, since: Since, now_ns: int
    ) -> Iterator[int]:
        """Work out `steps`. A file that is written after `now_ns` is looked at again next time."""
        queue = sorted(seen := {*self.changed, *self._collected})
        found: dict[bytes, Record | None] = {}
        self.steps, self.raced, unfinished = [], [], set()
        while queue:
            path = heapq.heappop(queue)
            yield ((status := upper.status(path)) and status.st_size) or 0
            for attempts_left in reversed(range(_ATTEMPTS)):
                try:
                    below = self._compare(path, upper, root, blobs, since, found)
                    break
                except FileNotFoundError:  # It was removed just as it was being read.
                    if not attempts_left:
                        raise
            if (record := found[path]) and record.view and record.view[2] > now_ns:
                unfinished.add(path)
            for child in set(below) - seen:
                seen.add(child)
                heapq.heappush(queue, child)
        self.changed, self._collected = unfinished, found

    def settle(self) -> list[bytes]:
        """Return the paths of the last snapshot."""
        settled, self._collected = self._collected, {}
        self._ledger.update(settled)
        self._bases = {
            p: b for p, b in self._bases.items() if p in self.changed and p not in settled
        }
        self._room = _ROOM_FOR_BASES - sum(len(b.content or b"") for b in self._bases.values())
        return [*settled]

    def is_unsettled(self, path: bytes) -> bool:
        return path in self.changed or path in self._collected

    def _names_by_inode(self) -> dict[int, list[bytes]]:
        names: dict[int, list[bytes]] = {}
        for path, record in (self._ledger.records | self._collected).items():
            if record and record.view:
                names.setdefault(record.view[1], []).append(path)
        return names

    def _differs(self, path: bytes, status: os.stat_result | None) -> bool:
        record = self._collected.get(path, self._ledger.records.get(path))
        return version_of(status) != record.view if record else status is not None

    def _base(self, path: bytes, root: Finder, since: Since, keeps_content: bool) -> _Base:
        record = self._ledger.records.get(path)
        if record is None and self._ledger.is_hidden(path):
            return _Base(None, since)
        mark = mark_of(status := root.status(path))
        if record and record.root != mark:
            return _Base(record.root, since)
        if not record and status and not is_directory(mark):
            # Until it is refreshed, an overlay shows a file that has been replaced by a rename.
            directory_ns = os.fstat(root.cursor.fd).st_mtime_ns
            was_replaced = min(status.st_ctime_ns, directory_ns) > since.replaced_ns
            if status.st_ctime_ns > since.written_ns or was_replaced:
                return _Base(mark, since, is_known=False)
        is_index = is_git_index(self._root, path)
        is_wanted = keeps_content and (is_index or not (record and record.entry))
        largest = self._room if is_index else min(self._room, _LARGEST_BASE)
        if is_wanted and mark and is_file(mark) and mark.size <= largest:
            with suppress(OSError), open(root.cursor.open(name_of(path)), "rb") as file:
                content = file.read(largest)
                if mark_of(os.fstat(file.fileno())) == mark:
                    self._room -= len(content)
                    return _Base(mark, since, content=content)
        return _Base(mark, since)

    def _compare(
        self,
        path: bytes,
        upper: Finder,
        root: Finder,
        blobs: BlobWriter,
        since: Since,
        found: dict[bytes, Record | None],
    ) -> list[bytes]:
        """Add the path to `found`, and return those below it that must be compared too."""
        record, is_hidden = self._ledger.records.get(path), self._ledger.is_hidden(path, found)
        new = mark_of(status := upper.status(path))
        if status is None and not is_hidden and not (record and record.view):
            found[path] = None  # The root's version shows.
            return []
        if (base := self._bases.get(path)) is None:
            above = self._bases.get(parent_of(path))
            base = self._bases[path] = self._base(
                path, root, above.since if above else since, False
            )
        hides = is_hidden or not is_directory(new) or self._is_opaque(path, upper, root, base)
        mark, entry = self._add_step(path, status, base, upper, root, blobs)
        found[path] = Record(version_of(status), mark, hides, entry) if status else None
        below = [] if is_directory(new) else self._ledger.children(path)
        if hides and is_directory(base.mark) and not (record and record.hides):
            below += root.children(path)
        return below

    def _is_opaque(self, path: bytes, upper: Finder, root: Finder, base: _Base) -> bool:
        """A new directory is made opaque. While it is in use, the overlay would not notice the
        copy that the root is about to get, and so would mark no deletion of that copy's files."""
        directory = upper.cursor.open(name_of(path))
        try:
            if not is_directory(base.mark) and not is_directory(mark_of(root.status(path))):
                with suppress(PermissionError):
                    os.setxattr(directory, _OPAQUE, b"y")
                return True
            return _OPAQUE in os.listxattr(directory)
        finally:
            os.close(directory)

    def _add_step(
        self,
        path: bytes,
        status: os.stat_result | None,
        base: _Base,
        upper: Finder,
        root: Finder,
        blobs: BlobWriter,
    ) -> tuple[Mark | None, Entry | None]:
        """Return what the root has if the step is taken, and the entry that the step stores."""
        name, new, old = name_of(path), mark_of(status), mark_of(current := root.status(path))
        if new == old and (new is None or new == Mark(new.mode)):
            return old, None
        if (
            status
            and current
            and is_unchanged(self._root, path, root.cursor, current, upper.cursor, status)
        ):
            return old, None
        after = describe(upper.cursor, name, status, blobs) if status and new else None
        is_as_it_was = base.is_known and (old == base.mark or self._has_staged(path, root, base))
        if is_as_it_was or not self._can_describe(path, base):
            before = current and describe(root.cursor, name, current, blobs)
            if not is_as_it_was:
                self.raced.append(path_label(self._root, path))
        else:
            before = self._described(path, base, blobs)
            if same_entry(before, after) or self._has_staged(path, upper, base):
                return base.mark, None
        self.steps.append(Step(self._root, path, before, after))
        return new, after

    def _has_staged(self, path: bytes, side: Finder, base: _Base) -> bool:
        """Whether it is a git index that was only refreshed, as by any `git status`."""
        if base.content is None or not is_git_index(self._root, path):
            return False
        if not is_file(mark_of(side.status(path))):
            return False
        with open(side.cursor.open(name_of(path)), "rb") as file:
            return staged_digest(file.read(_ROOM_FOR_BASES)) == staged_digest(base.content)

    def _can_describe(self, path: bytes, base: _Base) -> bool:
        record = self._ledger.records.get(path)
        has_content = base.content is not None or bool(record and record.entry)
        return base.is_known and (base.mark is None or is_directory(base.mark) or has_content)

    def _described(self, path: bytes, base: _Base, blobs: BlobWriter) -> Entry | None:
        if (mark := base.mark) is None:
            return None
        if is_directory(mark):
            return Entry("directory", stat.S_IMODE(mark.mode))
        if base.content is None:
            return self._ledger.records[path].entry
        digest = blobs.put(base.content)
        return Entry("file", stat.S_IMODE(mark.mode), mark.size, digest, mark.mtime_ns)
