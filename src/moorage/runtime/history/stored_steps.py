"""Preparing recorded steps to be applied later, forwards or in reverse."""

import stat
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime

from msgspec.structs import replace

from moorage.core.effects import FOLDER, Entry, Step, TimeChange, path_label
from moorage.core.errors import NotFoundError
from moorage.core.records import TurnInfo
from moorage.core.renames import move_sources
from moorage.core.store import WorkspaceStore
from moorage.core.text import listed
from moorage.runtime.applier import applier_of
from moorage.runtime.path_kinds import COMPILED_MAGIC, is_named_as_output
from moorage.runtime.policy.imported_sessions import is_imported

_SET_ID = stat.S_ISUID | stat.S_ISGID
_CLOCK_SLACK_NS = 20_000_000


async def as_applied_now(
    store: WorkspaceStore,
    turn: TurnInfo,
    steps: list[Step],
    times: Sequence[TimeChange],
    *,
    is_whole: bool,
) -> tuple[list[Step], list[TimeChange]]:
    """The steps and the times with which to apply what a command of `turn` did earlier.

    The user may have run a build since, so what the command wrote must look new. But if it built
    something too, the times of a change that `is_whole` stay, or its output would look newer than
    the user's later edits.
    """
    began_ns = int(datetime.fromisoformat(turn.started_at).timestamp() * 10**9) - _CLOCK_SLACK_NS
    written = [step for step in _written(steps) if step.after and step.after.mtime_ns >= began_ns]
    sources = []
    for step in written:
        if not await is_built(store, step):
            sources.append(step)
        elif is_whole:
            return steps, [*times]
    old = [s.after.mtime_ns for s in sources if s.after]
    renewed = await _renewal(store, old + [t.after_ns for t in times if t.after_ns >= began_ns])
    times = [replace(each, after_ns=renewed(each.after_ns)) for each in times]
    return _retimed(steps, sources, renewed), times


async def as_reversed_now(
    store: WorkspaceStore, steps: list[Step], *, is_whole: bool
) -> list[Step]:
    """The steps with which to undo, redo or restore.

    A source whose content changes must look new, so that a build notices. Build output keeps its
    time, as it must not look newer than its sources. So does a file that returns, if the
    change `is_whole`. Otherwise, output that was built without that file may have stayed.
    """
    changed = [
        step
        for step in _written(steps)
        if (step.before or not is_whole) and not await is_built(store, step)
    ]
    renewed = await _renewal(store, [step.after.mtime_ns for step in changed if step.after])
    return _with_true_inodes(_retimed(steps, changed, renewed))


async def with_known_owners(
    store: WorkspaceStore, turn: TurnInfo, steps: Iterable[Step]
) -> tuple[list[Step], tuple[str, ...]]:
    """An archive's word on owners and attributes is not taken. A set-ID bit needs an owner."""
    return _with_owners(steps, is_trusted=not await is_imported(store, turn))


def without_owners(steps: Iterable[Step]) -> tuple[list[Step], tuple[str, ...]]:
    return _with_owners(steps, is_trusted=False)


def _with_owners(steps: Iterable[Step], *, is_trusted: bool) -> tuple[list[Step], tuple[str, ...]]:
    result, weakened = [], []
    for step in steps:
        if after := step.after:
            after = after if is_trusted else replace(after, owner=None, xattrs=None)
            if after.type == "file" and after.owner is None and after.mode & _SET_ID:
                after = replace(after, mode=after.mode & ~_SET_ID)
                weakened.append(path_label(step.root, step.path))
        result.append(step if after is step.after else replace(step, after=after))
    note = f"The history does not say who owned {listed(weakened)}, so set-ID bits were left off."
    return result, (note,) if weakened else ()


def _with_true_inodes(steps: list[Step]) -> list[Step]:
    """An inode in a new state says that the file was moved there, which a recorded one may not."""
    rewritten = {(step.root, step.path) for step in _written(steps)}
    return [
        replace(s, after=replace(s.after, inode=0))
        if s.after and s.after.inode and (s.root, s.path) in rewritten
        else s
        for s in steps
    ]


def _written(steps: Sequence[Step]) -> list[Step]:
    """Those that give a path new content, and not a file that was moved there."""
    moved = move_sources(sorted(steps, key=lambda step: (step.root, step.path)))
    return [
        step
        for step in steps
        if step.after and step.after.digest and (step.root, step.path) not in moved
        if not (step.before and step.before.digest == step.after.digest)
    ]


async def is_built(store: WorkspaceStore, step: Step) -> bool:
    """A guess, from its name or from how its new content starts."""
    if is_named_as_output(step.path):
        return True
    if (after := step.after) and after.digest and after.mode & stat.S_IXUSR:
        with suppress(NotFoundError):
            return (await store.read_blob(after.digest, 0, 8)).startswith(COMPILED_MAGIC)
    return False


async def _renewal(store: WorkspaceStore, times: list[int]) -> Callable[[int], int]:
    """Maps `times` to the present, in order and a nanosecond apart, and any other to itself."""
    now = (await applier_of(store).now()).times_ns[FOLDER] if times else 0
    renewed = {old: now + rank for rank, old in enumerate(sorted(set(times)), start=1)}
    return lambda time_ns: renewed.get(time_ns, time_ns)


def _retimed(steps: list[Step], chosen: list[Step], renewed: Callable[[int], int]) -> list[Step]:
    def retimed(entry: Entry | None) -> Entry | None:
        return entry and replace(entry, mtime_ns=renewed(entry.mtime_ns))

    places = {(step.root, step.path) for step in chosen}
    return [replace(s, after=retimed(s.after)) if (s.root, s.path) in places else s for s in steps]
