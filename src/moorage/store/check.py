"""Checking steps against the files before anything is changed."""

import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from moorage.core.effects import Entry, Step, path_label, same_entry
from moorage.core.entries import is_directory
from moorage.core.git_index import staged_digest
from moorage.core.git_paths import git_path
from moorage.core.store import Obstacle
from moorage.core.text import inert_line
from moorage.store.blobs import BlobSource
from moorage.store.tree import TreeView, parent_of


def is_file(entry: Entry | None) -> bool:
    return entry is not None and entry.type == "file"


@dataclass
class Checker:
    """Checks the steps of one root.

    With `is_touched`, a path has changed if that says so of its ctime. Without, its content is
    compared. A path that has changed is no obstacle if `is_tolerated` says so of its step.
    """

    tree: TreeView
    blobs: BlobSource
    is_touched: Callable[[int], bool] | None
    is_tolerated: Callable[[Step], bool] = lambda step: False
    _usable_parents: set[bytes] = field(default_factory=set)
    _removed: set[bytes] = field(default_factory=set)

    def obstacles(self, steps: Sequence[Step]) -> list[Obstacle]:
        """`steps` are in path order, and so is the result."""
        return [*self._find(steps)][::-1]

    def _find(self, steps: Sequence[Step]) -> Iterator[Obstacle]:
        made = {step.path for step in steps if is_directory(step.after)}
        self._usable_parents = {b"", *made}
        if self.is_touched:
            # Below a directory that is still to be made there is nothing, once it is found absent.
            new = {step.path for step in steps if step.before is None} & made
            steps = [step for step in steps if parent_of(step.path) not in new]
        # Children come first, so that a directory is judged knowing what will have left it.
        for step in reversed(steps):
            try:
                obstacle = self._of_path(step) or self._of_surroundings(step)
            except OSError as error:
                name = inert_line(path_label(step.root, step.path))
                obstacle = Obstacle(step, "changed", f"{name} could not be read: {error.strerror}.")
            if obstacle:
                yield obstacle
            elif step.after is None:
                self._removed.add(step.path)

    def _of_path(self, step: Step) -> Obstacle | None:
        if self.is_touched:
            status = self.tree.lstat(step.path)
            if status is None or step.before is None:
                is_changed = status is not None or step.before is not None
            else:  # Unlike mtime, ctime cannot be set back, and it also moves on a rename or chmod.
                is_changed = self.is_touched(status.st_ctime_ns) and not self.is_tolerated(step)
            return Obstacle(step, "changed") if is_changed else None
        current = self.tree.entry(step.path)
        if not self._holds_before(step, current):
            is_made = step.before is None and is_directory(step.after) and is_directory(current)
            if is_made or same_entry(current, step.after):
                return Obstacle(step, "done")
            return None if self.is_tolerated(step) else Obstacle(step, "changed")
        if step.after and step.after.digest and not self.blobs.can_restore(step.after.digest):
            return Obstacle(step, "expired")
        return None

    def _of_surroundings(self, step: Step) -> Obstacle | None:
        if step.before is None and (parent := parent_of(step.path)) not in self._usable_parents:
            status = self.tree.lstat(parent)
            if status is None or not stat.S_ISDIR(status.st_mode):
                return Obstacle(step, "changed")
            self._usable_parents.add(parent)
        goes_away = is_directory(step.before) and not is_directory(step.after)
        if goes_away and not self._removed.issuperset(self.tree.children(step.path)):
            return Obstacle(step, "occupied")
        return None

    def _holds_before(self, step: Step, current: Entry | None) -> bool:
        """Whether `current` is what the step starts from. A `git status` since does not count."""
        if same_entry(current, step.before):
            return True
        git = git_path(step.root, step.path)
        if not (git and git.is_index and is_file(current) and step.before and step.before.digest):
            return False
        expected = staged_digest(self.blobs.read(step.before.digest))
        return staged_digest(self.tree.read(step.path)) == expected
