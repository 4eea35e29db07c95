"""Finding what a command changed in a copy, and comparing that with the host as it is now."""

import os
import stat
from collections.abc import Iterator

from moorage.core.blobs import BlobWriter
from moorage.core.effects import Step, path_label, same_entry
from moorage.sandbox.entries import describe, is_unchanged
from moorage.sandbox.mirror.copy import Index, signature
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
        self.steps: list[Step] = []
        self.vanished: list[str] = []
        self._root = root
        self._host = host
        self._copy = copy
        self._index = index
        self._blobs = blobs

    def run(self) -> Iterator[int]:
        """Yield the size of each path that was touched, before it is read."""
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
            _, was = self._index.get(level.prefix, {}).get(name, (None, None))
            is_touched = was != (new and signature(new))
            if not (is_touched or _is_directory(new)):
                continue
            old = self._host.status(name) if level.on_host else None
            if is_touched:
                yield (new.st_size if new else 0) + (old.st_size if old else 0)
                self._compare(level.prefix + name, name, old, new, was_there=was is not None)
            in_copy, on_host = _is_directory(new), _is_directory(old)
            for cursor, is_in in ((self._copy, in_copy), (self._host, on_host)):
                if is_in:
                    cursor.enter(name)
            if in_copy or on_host:
                levels.append(self._level(level.prefix + name + b"/", in_copy, on_host))

    def _level(self, prefix: bytes, in_copy: bool, on_host: bool) -> _Level:
        names = {*self._index.get(prefix, ()), *(self._copy.names() if in_copy else ())}
        return _Level(prefix, names, in_copy, on_host)

    def _compare(
        self,
        path: bytes,
        name: bytes,
        old: os.stat_result | None,
        new: os.stat_result | None,
        was_there: bool,
    ) -> None:
        if old and new and is_unchanged(self._root, path, self._host, old, self._copy, new):
            return
        before = old and describe(self._host, name, old, self._blobs)
        after = new and describe(self._copy, name, new, self._blobs)
        if not same_entry(before, after):
            self.steps.append(Step(self._root, path, before, after))
        if was_there and after and not before:
            self.vanished.append(path_label(self._root, path))


def _is_directory(status: os.stat_result | None) -> bool:
    return status is not None and stat.S_ISDIR(status.st_mode)
