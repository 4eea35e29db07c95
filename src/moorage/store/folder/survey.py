"""Looking at one root before it is changed, and remembering exactly what was seen."""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Iterator, Sequence

from moorage.core.effects import Step, path_label
from moorage.core.errors import NotFoundError
from moorage.core.file_clock import COARSEST_TICK, file_time
from moorage.core.store import Moment, Obstacle
from moorage.core.text import inert_line
from moorage.store.blobs import BlobSource, digest_of_file
from moorage.store.check import Checker, is_file
from moorage.store.folder.layout import Layout
from moorage.store.folder.writers import Writers
from moorage.store.tree import Tree, ancestors_of, parent_of

LONGEST_APPEND = 16 << 20
_SLACK_NS = int(COARSEST_TICK * 10**9)
# Adding to one of SQLite's files behind the back of a program that has it open would corrupt it.
_NEVER_APPENDED = (b"-wal", b"-shm", b"-journal")


class Observed(Tree):
    """A tree that looks at each path once. What it saw is what a swap later verifies."""

    def __init__(self, root: str) -> None:
        super().__init__(root)
        self._seen: dict[bytes, os.stat_result | None] = {b"": os.fstat(self.directory(b""))}

    def lstat(self, path: bytes) -> os.stat_result | None:
        if path not in self._seen:
            self._seen[path] = super().lstat(path)
        return self._seen[path]

    def status(self, path: bytes) -> os.stat_result:
        """Of a path that is known to exist."""
        status = self.lstat(path)
        assert status is not None
        return status


def touched_since(since: Moment, root: str, path: str, scratch: str) -> Callable[[int], bool]:
    """Tell from a time of a file under `path` whether it is later than `since`.

    The clock may have been set back. If that was before `since`, old files have times that are
    still to come. If it was after, new ones have times from before `since`.
    """
    began, now, looked = since.times_ns[root], file_time(path, scratch), time.monotonic_ns()
    expected = began + looked - since.monotonic_ns
    earliest = began - (expected - now if expected - now > _SLACK_NS else 0)
    latest = max(now, expected) + _SLACK_NS - looked
    return lambda time_ns: earliest < time_ns <= latest + time.monotonic_ns()


def in_use(step: Step, status: os.stat_result, writers: Writers) -> Obstacle:
    programs = ", ".join(dict.fromkeys(map(str, writers.of(status)))) or "another program"
    name = inert_line(path_label(step.root, step.path))
    return Obstacle(step, "in_use", f"{name} is open for writing in {programs}.")


class Survey:
    """`appends` has the bytes to add to each file that is open elsewhere and only gets longer."""

    def __init__(
        self,
        tree: Observed,
        layout: Layout,
        blobs: BlobSource,
        is_touched: Callable[[int], bool] | None,
    ) -> None:
        self.tree = tree
        self.layout = layout
        self.is_touched = is_touched
        self.appends: dict[bytes, bytes] = {}
        self._blobs = blobs
        self._writers = Writers()

    def obstacles(self) -> list[Obstacle]:
        steps = list(self.layout.steps.values())
        checker = Checker(self.tree, self._blobs, self.is_touched, self._has_only_grown)
        found = {obstacle.step.path: obstacle for obstacle in checker.obstacles(steps)}
        for obstacle in self._below_moved_directories(steps):
            found.setdefault(obstacle.step.path, obstacle)
        for step in steps:
            is_done = step.path in found and found[step.path].kind in ("done", "expired")
            if (
                not is_done
                and self._is_in_use(step)
                and (step.path in found or not self._add(step))
            ):
                found[step.path] = in_use(step, self.tree.status(step.path), self._writers)
        return [found[path] for path in sorted(found)]

    def _is_in_use(self, step: Step) -> bool:
        """Whether the step would discard a file that another program has open for writing."""
        if not (is_file(step.before) and self.layout.discards(step)):
            return False
        try:
            status = self.tree.lstat(step.path)
            is_there = status is not None and stat.S_ISREG(status.st_mode)
            return is_there and self._writers.has_any(self.tree, step.path)
        except OSError:
            return False  # It is asked again after the swap.

    def _has_only_grown(self, step: Step) -> bool:
        """Whether the step can take along what has been added to its file."""
        before, status = step.before, self.tree.lstat(step.path)
        if not (before and status and status.st_mode == stat.S_IFREG | before.mode):
            return False
        if self.layout.keeps_bytes(step):
            final = self.layout.steps[self.layout.targets.get(step.path, step.path)].after
            is_chmod = final is not None and final.mode != before.mode
            # Otherwise the difference in mode may be somebody else's chmod.
            if is_chmod and self.is_touched and not self.is_touched(status.st_mtime_ns):
                return False
        elif not (self._is_in_use(step) and self._has_only_appenders(status) and self._add(step)):
            return False
        with self.tree.open_file(step.path) as descriptor:
            return digest_of_file(descriptor, before.size) == (before.digest, before.size)

    def _has_only_appenders(self, status: os.stat_result) -> bool:
        """An editor that is half way through a save also has a file that is short and open."""
        writers = self._writers.of(status)
        return bool(writers) and all(writer.appends for writer in writers)

    def _add(self, step: Step) -> bool:
        """Note the step as an append, if it is one."""
        before, after = step.before, step.after
        if step.path in self.appends:
            return True
        if not (before and after and after.digest and self.layout.makes(step)):
            return False
        if (after.type, after.mode) != ("file", before.mode) or step.path.endswith(_NEVER_APPENDED):
            return False
        if not 0 < after.size - before.size <= LONGEST_APPEND:
            return False
        try:
            with self._blobs.open(after.digest) as blob:
                start, left = hashlib.sha256(), before.size
                while left and (chunk := blob.read(min(left, 1 << 20))):
                    start.update(chunk)
                    left -= len(chunk)
                if start.hexdigest() == before.digest:
                    self.appends[step.path] = blob.read()
        except NotFoundError:
            return False
        return step.path in self.appends

    def _below_moved_directories(self, steps: Sequence[Step]) -> Iterator[Obstacle]:
        """The files of a directory that has taken another's place all have old times."""
        if self.is_touched is None:
            return
        below_moved = {b"": False}
        for step in steps:
            if (parent := parent_of(step.path)) not in below_moved:
                unknown = [parent]
                for ancestor in ancestors_of(parent):
                    if ancestor in below_moved:
                        break
                    unknown.append(ancestor)
                for path in reversed(unknown):
                    below_moved[path] = below_moved[parent_of(path)] or self._was_moved(path)
            if below_moved[parent]:
                yield Obstacle(step, "changed")

    def _was_moved(self, directory: bytes) -> bool:
        """A rename changes a directory's ctime and not its mtime, and also writes to its parent."""
        assert self.is_touched is not None
        if directory in self.layout.steps:
            return False  # It is checked like any other step.
        try:
            status = self.tree.lstat(directory)
        except OSError:
            return False  # So are the steps below it, which then fail with the reason.
        return bool(
            status
            and self.is_touched(status.st_ctime_ns)
            and not self.is_touched(status.st_mtime_ns)
            and self.is_touched(self.tree.status(parent_of(directory)).st_mtime_ns)
        )
