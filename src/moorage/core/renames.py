"""Pairing a step that takes content away with the step that puts the same content elsewhere."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from moorage.core.entries import Entry, Step

Sources = dict[tuple[str, bytes], Step]
"""For the root and path of each target, the step that its content came from."""

_Key = Callable[[bytes, Entry], Hashable]


def rename_sources(steps: Sequence[Step]) -> Sources:
    """Pair creations with deletions. `steps` are in path order."""
    deleted = [step for step in steps if step.after is None]
    created = [step for step in steps if step.before is None] if deleted else []
    return _pair(deleted, created, (*_BY_INODE, *_BY_CONTENT), {})


def move_sources(steps: Sequence[Step]) -> Sources:
    """`rename_sources`, and also the files that replaced another or that another replaced."""
    changed = [
        step
        for step in steps
        if step.before is None or step.after is None or step.before.digest != step.after.digest
    ]
    left = [step for step in changed if step.before]
    if not left:
        return {}
    arrived = [step for step in changed if step.after]
    sources = _pair(left, arrived, _BY_INODE, {})
    deleted = [step for step in left if step.after is None]
    return _pair(deleted, [step for step in arrived if step.before is None], _BY_CONTENT, sources)


def _name(path: bytes) -> bytes:
    return path.rpartition(b"/")[2]


# Each key is tried in turn on the files that are still unpaired. A false key matches nothing.
_BY_INODE: tuple[_Key, ...] = (
    lambda path, entry: entry.inode and (entry.inode, _name(path)),
    lambda path, entry: entry.inode,
)
_BY_CONTENT: tuple[_Key, ...] = (
    lambda path, entry: _name(path),
    # Empty files all look alike, so only a kept name or a kept time shows that one moved.
    lambda path, entry: (entry.size or entry.mtime_ns,),
)


def _pair(
    left: Sequence[Step], arrived: Sequence[Step], keys: Sequence[_Key], sources: Sources
) -> Sources:
    taken = {(step.root, step.path) for step in sources.values()}
    for key in keys if left and arrived else ():
        offered: dict[Hashable, list[Step]] = defaultdict(list)
        for step in reversed(left):
            entry = step.before
            is_free = (step.root, step.path) not in taken
            if is_free and entry and entry.digest and (value := key(step.path, entry)):
                offered[step.root, entry.type, entry.digest, value].append(step)
        for step in arrived if offered else ():
            if (entry := step.after) and (step.root, step.path) not in sources:
                wanted = (step.root, entry.type, entry.digest, key(step.path, entry))
                if candidates := offered.get(wanted):
                    sources[step.root, step.path] = source = candidates.pop()
                    taken.add((source.root, source.path))
    return sources
