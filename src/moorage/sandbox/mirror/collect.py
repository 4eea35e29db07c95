"""Finding what a command changed in a copy, and comparing that with the host as it is now."""

import os
from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from moorage.core.blobs import BlobWriter
from moorage.core.effects import Entry, SyncReport, path_label
from moorage.sandbox.comparison import Comparison, is_directory
from moorage.sandbox.entries import describe
from moorage.sandbox.mirror.copy import Index, Signature, signature
from moorage.sandbox.tree import Cursor


class _Level:
    """One directory on the way down. It may be on either side, or on both."""

    def __init__(self, prefix: bytes, names: set[bytes], in_copy: bool, on_host: bool) -> None:
        self.prefix = prefix
        self.names = names
        self.in_copy = in_copy
        self.on_host = on_host


class Collection:
    """Only names that were in the copy count, so a file that the user has just added is safe."""

    def __init__(self, root: str, host: Cursor, copy: Cursor, index: Index, blobs: BlobWriter):
        self._root = root
        self._host = host
        self._copy = copy
        self._index = index
        self._blobs = blobs
        self._vanished: list[str] = []
        self._replaced: list[bytes] = []

    def run(self, since_ns: int, report: SyncReport) -> Iterator[int]:
        """Add to `report`. Yield the size of each path that was touched, before it is read."""
        with Comparison(self._root, self._host, self._copy, self._blobs, since_ns) as comparison:
            yield from self._walk(comparison)
            report.vanished.extend([*self._vanished, *comparison.finish(self._replaced)])
        report.steps.extend(comparison.steps)
        report.times.extend(comparison.times)
        report.alike.extend(comparison.alike)

    @cached_property
    def _hydrated(self) -> set[Signature]:
        """Each file that was copied, by its inode, size and time, which a rename keeps."""
        return {ours[1:4] for names in self._index.values() for _, ours in names.values()}

    def _walk(self, comparison: Comparison) -> Iterator[int]:
        levels = [self._level(b"", in_copy=True, on_host=True)]
        while levels[-1].names or len(levels) > 1:
            level = levels[-1]
            if not level.names:
                levels.pop()
                for cursor, was_in in ((self._copy, level.in_copy), (self._host, level.on_host)):
                    if was_in:
                        cursor.leave()
                continue
            name = level.names.pop()
            new = self._copy.status(name) if level.in_copy else None
            path = level.prefix + name
            on_host_then, was = self._index.get(level.prefix, {}).get(name, (None, None))
            is_touched = was != (new and signature(new))
            if not (is_touched or is_directory(new)):
                continue
            old = self._host.status(name) if level.on_host else None
            if is_touched:
                yield (new.st_size if new else 0) + (old.st_size if old else 0)
                self._compare(comparison, path, old, new, was)
            in_copy, on_host = is_directory(new), is_directory(old)
            if new and in_copy:
                comparison.note_directory(path, old, new)
            if old and on_host and on_host_then and on_host_then[1] != old.st_ino:
                self._replaced.append(path)
            for cursor, is_in in ((self._copy, in_copy), (self._host, on_host)):
                if is_in:
                    cursor.enter(name)
            if in_copy or on_host:
                levels.append(self._level(path + b"/", in_copy, on_host))

    def _level(self, prefix: bytes, in_copy: bool, on_host: bool) -> _Level:
        names = {*self._index.get(prefix, ()), *(self._copy.names() if in_copy else ())}
        return _Level(prefix, names, in_copy, on_host)

    def _compare(
        self,
        comparison: Comparison,
        path: bytes,
        old: os.stat_result | None,
        new: os.stat_result | None,
        was: Signature | None,
    ) -> None:
        if comparison.is_unchanged(path, old, new):
            return
        before = comparison.before(path, old, new)
        name, measure = path.rpartition(b"/")[2], new and comparison.measure_for(path, new)
        after = new and describe(self._copy, name, new, self._blobs, measure)
        is_copy = new is not None and (
            (was is not None and was[1] == new.st_ino) or signature(new)[1:4] in self._hydrated
        )
        comparison.add(path, before, after and _as_on_the_host(after, before), is_copy=is_copy)
        if was and after and not before:
            self._vanished.append(path_label(self._root, path))


def _as_on_the_host(entry: Entry, before: Entry | None) -> Entry:
    """The copy has neither the host's owners nor its attributes, so a command changes neither."""
    if before and before.type == entry.type:
        is_sparse = entry.sparse or before.sparse
        return replace(entry, owner=before.owner, xattrs=before.xattrs, sparse=is_sparse)
    return replace(entry, owner=None, xattrs=None)
