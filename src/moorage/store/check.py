"""Checking steps against the files before anything is changed."""

import stat
from collections.abc import Iterator, Sequence

from moorage.core.effects import Entry, Step, same_entry
from moorage.core.git_index import staged_digest
from moorage.core.git_paths import git_path
from moorage.core.store import Obstacle
from moorage.store.blobs import BlobSource
from moorage.store.tree import TreeView, parent_of


def is_directory(entry: Entry | None) -> bool:
    return entry is not None and entry.type == "directory"


def holds_before(tree: TreeView, blobs: BlobSource, step: Step, current: Entry | None) -> bool:
    """Whether `current` is what the step starts from. A `git status` since does not count."""
    if same_entry(current, step.before):
        return True
    git = git_path(step.root, step.path)
    if not (git and git.is_index and current and current.type == "file"):
        return False
    expected = step.before and step.before.digest
    return bool(expected) and (
        staged_digest(tree.read(step.path)) == staged_digest(blobs.read(expected or ""))
    )


def untouched_since(tree: TreeView, step: Step, since_ns: int) -> bool:
    status = tree.lstat(step.path)
    if status is None or step.before is None:
        return status is None and step.before is None
    # Unlike mtime, ctime cannot be set back, and it also moves on a rename or a chmod.
    return status.st_ctime_ns <= since_ns


def find_obstacles(
    tree: TreeView, blobs: BlobSource, steps: Sequence[Step], since_ns: int | None
) -> Iterator[Obstacle]:
    """`steps` are those of one root, in path order."""
    made = {step.path for step in steps if is_directory(step.after)}
    usable_parents = {b"", *made}
    if since_ns is not None:
        # Below a directory that is still to be made there is nothing, once it is found absent.
        new = {step.path for step in steps if step.before is None} & made
        steps = [step for step in steps if parent_of(step.path) not in new]
    removed: set[bytes] = set()
    # Children come first, so that a directory is judged knowing what will have left it.
    for step in reversed(steps):
        try:
            obstacle = _judge(tree, blobs, step, since_ns, usable_parents, removed)
        except OSError:
            obstacle = Obstacle(step, "changed")
        if obstacle:
            yield obstacle
        elif step.after is None:
            removed.add(step.path)


def _judge(
    tree: TreeView,
    blobs: BlobSource,
    step: Step,
    since_ns: int | None,
    usable_parents: set[bytes],
    removed: set[bytes],
) -> Obstacle | None:
    if since_ns is not None:
        if not untouched_since(tree, step, since_ns):
            return Obstacle(step, "changed")
    elif not holds_before(tree, blobs, step, current := tree.entry(step.path)):
        is_made = step.before is None and is_directory(step.after) and is_directory(current)
        return Obstacle(step, "done" if is_made or same_entry(current, step.after) else "changed")
    elif step.after and step.after.digest and not blobs.can_restore(step.after.digest):
        return Obstacle(step, "expired")
    if step.before is None and (parent := parent_of(step.path)) not in usable_parents:
        status = tree.lstat(parent)
        if status is None or not stat.S_ISDIR(status.st_mode):
            return Obstacle(step, "changed")
        usable_parents.add(parent)
    goes_away = is_directory(step.before) and not is_directory(step.after)
    if goes_away and not removed.issuperset(tree.children(step.path)):
        return Obstacle(step, "occupied")
    return None
