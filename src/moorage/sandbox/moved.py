"""Keeping no content for a file that a command only moved, or only gave a new mode.

That is known only once the whole view has been compared. So a file that may be one is at first just
hashed, and is read a second time if it turns out to have been made, changed or deleted after all.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import cast

from msgspec.structs import replace

from moorage.core.blobs import BlobWriter
from moorage.core.effects import Entry, Step
from moorage.core.omissions import Omission, OmittingWriter
from moorage.core.renames import move_sources
from moorage.sandbox.entries import Measure, is_git_index
from moorage.sandbox.tree import Cursor

_SMALLEST = 1024
"""A smaller file takes hardly more room than a note of where it is."""


class MovedFiles:
    """Of one root. With a writer that is no `OmittingWriter`, all content is kept at once."""

    def __init__(self, root: str, host: Cursor, view: Cursor, blobs: BlobWriter) -> None:
        self._root = root
        self._host = host
        self._view = view
        self._blobs = blobs
        self._old: set[bytes] = set()
        self._new: set[bytes] = set()

    def measure_for(self, path: bytes, status: os.stat_result, *, is_old: bool) -> Measure | None:
        # Any `git status` rewrites an index, so its file could not stand in for it.
        if status.st_size < _SMALLEST or is_git_index(self._root, path):
            return None
        if not (stat.S_ISREG(status.st_mode) and hasattr(self._blobs, "omit")):
            return None
        (self._old if is_old else self._new).add(path)
        return cast(OmittingWriter, self._blobs).measure

    def settled(self, steps: list[Step]) -> list[Step]:
        """Keep what was only hashed, unless it has merely moved. Both cursors are at the root."""
        if not (self._old or self._new):
            return steps
        omissions = []
        for source, target in _unchanged_files(steps):
            if (entry := source.before) and (source.path in self._old or target.path in self._new):
                for path in {source.path, target.path}:
                    omissions.append(Omission(entry.digest or "", entry.size, self._root, path))
                self._old.discard(source.path)
                self._new.discard(target.path)
        if omissions:
            cast(OmittingWriter, self._blobs).omit(omissions)
        paths = {step.path for step in steps}
        old, new = (
            self._keep(self._host, self._old & paths),
            self._keep(self._view, self._new & paths),
        )
        kept = (
            Step(s.root, s.path, _as_kept(s.before, s.path, old), _as_kept(s.after, s.path, new))
            for s in steps
        )
        return [step for step in kept if step.before or step.after]

    def _keep(self, cursor: Cursor, paths: set[bytes]) -> dict[bytes, tuple[str, int] | None]:
        """The digest and the size of each, unless another program has removed it meanwhile."""
        kept: dict[bytes, tuple[str, int] | None] = dict.fromkeys(paths)
        for path in sorted(paths):
            directory, _, name = path.rpartition(b"/")
            with suppress(FileNotFoundError, NotADirectoryError):
                cursor.go_to(directory)
                fd = cursor.open(name)
                try:
                    kept[path] = self._blobs.put_file(fd)
                finally:
                    os.close(fd)
        return kept


def _unchanged_files(steps: list[Step]) -> Iterator[tuple[Step, Step]]:
    """Pairs of the step that a file's content leaves, and the step that it arrives in."""
    by_path = {step.path: step for step in steps}
    for (_, target), source in move_sources(sorted(steps, key=lambda step: step.path)).items():
        yield source, by_path[target]
    for step in steps:
        if step.before and step.after and step.before.digest == step.after.digest:
            yield step, step


def _as_kept(
    entry: Entry | None, path: bytes, kept: dict[bytes, tuple[str, int] | None]
) -> Entry | None:
    if entry is None or path not in kept:
        return entry
    found = kept[path]
    return found and replace(entry, digest=found[0], size=found[1])
