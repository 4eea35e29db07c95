"""Undo and redo: taking a whole turn's changes back, or putting them there again."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Literal

from moorage.core import events
from moorage.core.effects import Change, Step, changes_of, path_label, same_entry, steps_of
from moorage.core.errors import ConflictError, NotFoundError, StateError
from moorage.core.git_paths import git_path
from moorage.core.records import TurnInfo
from moorage.core.store import (
    Commit,
    FileUpdate,
    JournalEntry,
    NotAppliedError,
    Obstacle,
    WorkspaceStore,
)
from moorage.core.text import listed
from moorage.runtime.applier import applier_of
from moorage.runtime.control.scheduler import Scheduler
from moorage.runtime.log.external_effects import lasting_effects
from moorage.runtime.log.recovery import halt
from moorage.runtime.path_kinds import is_cache
from moorage.runtime.transaction.stored_steps import as_reversed_now

Direction = Literal["undo", "redo"]
Reversal = events.EffectsUndone | events.EffectsRedone


def _net_steps(entries: Iterable[JournalEntry]) -> list[Step]:
    """What a run of journal entries did in all, as one step for each path."""
    net: dict[tuple[str, bytes], Step] = {}
    for entry in entries:
        for step in steps_of(entry.changes):
            first = net.get((step.root, step.path), step)
            net[step.root, step.path] = Step(step.root, step.path, first.before, step.after)
    return [step for step in net.values() if not same_entry(step.before, step.after)]


async def turn_changes(store: WorkspaceStore, turn: str) -> list[Change]:
    """What the turn's commands changed, whether or not it was undone since."""
    journal = await store.journal(turn=turn)
    return changes_of(_net_steps(entry for entry in journal if entry.kind == "command"))


async def reverse_last(
    store: WorkspaceStore, scheduler: Scheduler, session: str | None, direction: Direction
) -> Reversal:
    """Undo the turn that changed the files last, or redo the one that was undone last."""

    async def reverse() -> Reversal:
        turn = await store.last_changed_turn(session, undone=direction == "redo")
        if turn is None:
            remark = await _remark(store, session) if direction == "undo" else ""
            raise StateError(f"There is nothing to {direction}.", remark)
        async with scheduler.session_lock(turn.session):
            turn = await store.turn(turn.id) or turn  # It may have gone on meanwhile.
            if turn.state == "running" and scheduler.is_running(turn):
                raise StateError("The newest turn is still running.", "Wait for it, or cancel it.")
            commit = await _plan(store, turn, direction, session)
            # A turn that waits for approval cannot go on from files that were taken back.
            await halt(store, turn.id, events.TurnCancelled())
            try:
                [event] = await applier_of(store).apply(commit, None)
            except NotAppliedError as error:
                raise _refusal(direction, error.obstacles, (), error.put_aside) from error
        assert isinstance(event.data, Reversal)
        return event.data

    return await scheduler.write(reverse, changes_files=True)


async def _remark(store: WorkspaceStore, session: str | None) -> str:
    effects = await lasting_effects(store, session, "")
    return f"These outside effects remain: {listed(effects[::-1])}." if effects else ""


async def _plan(
    store: WorkspaceStore, turn: TurnInfo, direction: Direction, session: str | None
) -> Commit:
    """The commit that reverses the turn's newest effect, unless that would harm later work."""
    journal = await store.journal(turn=turn.id)
    entries = journal if journal[-1].kind == "command" else journal[-1:]
    steps = [step.reversed() for step in _net_steps(entries)]
    _check_roots(store, steps, direction)
    steps, notes = await as_reversed_now(store, turn, steps)
    obstacles = await applier_of(store).review(steps, None)
    skipped = {obstacle.step for obstacle in obstacles}
    taken = [step for step in steps if step not in skipped]
    if any(o.kind == "expired" for o in obstacles) or await _loses_content(store, taken):
        raise StateError(
            f"Cannot {direction}: the old content of this turn's files is no longer stored.",
            "Nothing was changed. gc drops it after retention_days; fsck finds other damage.",
        )
    blocking, edited = [o for o in obstacles if not _can_leave(o)], _edited_in_between(entries)
    if blocking or edited:
        raise _refusal(direction, blocking, edited)
    await _check_repositories(store, entries, steps, direction)
    changes = changes_of(taken)
    left = tuple(path_label(o.step.root, o.step.path) for o in obstacles if o.kind != "done")
    reversal: Reversal = events.EffectsRedone(turn.id, changes, left, notes)
    if direction == "undo":
        outside = await lasting_effects(store, session, turn.started_at)
        reversal = events.EffectsUndone(turn.id, changes, left, tuple(outside), notes)
    update = FileUpdate(turn.id, direction, changes, 0)
    return Commit(turn.session, None, [reversal], files=update)


def _refusal(
    direction: Direction,
    obstacles: Sequence[Obstacle],
    edited: Sequence[Step],
    put_aside: Sequence[str] = (),
) -> ConflictError:
    changed = [*edited, *(each.step for each in obstacles if not each.reason)]
    reasons = [each.reason for each in obstacles if each.reason]
    remedy = "Deal with that, and try again."
    if names := sorted({path_label(step.root, step.path) for step in changed}):
        reasons.insert(0, f"These were changed since: {listed(names)}.")
        remedy = "Put them back as they were, or keep things as they are."
    paths = sorted({*names, *(path_label(each.step.root, each.step.path) for each in obstacles)})
    cause = " ".join([f"Cannot {direction}.", *reasons, *put_aside])
    return ConflictError(cause, f"Nothing was changed. {remedy}", paths)


def _check_roots(store: WorkspaceStore, steps: list[Step], direction: Direction) -> None:
    roots = {root.name for root in store.roots}
    if paths := [path_label(step.root, step.path) for step in steps if step.root not in roots]:
        raise ConflictError(
            f"Cannot {direction}, because the turn changed a git directory outside the folder, "
            "which this workspace does not have.",
            "Nothing was changed. An export or a fork leaves it with the original folder.",
            sorted(paths),
        )


async def _loses_content(store: WorkspaceStore, steps: list[Step]) -> bool:
    """After `gc`, the folder may hold the last copy of what the steps would remove."""
    try:
        for digest in {step.before.digest for step in steps if step.before and step.before.digest}:
            await store.read_blob(digest, 0, 0)
    except NotFoundError:
        return True
    return False


def _can_leave(obstacle: Obstacle) -> bool:
    """A step may be skipped if it is done, is about a cache, or would remove a folder in use."""
    if obstacle.kind == "occupied":
        return obstacle.step.after is None
    return obstacle.kind == "done" or is_cache(obstacle.step.path)


def _edited_in_between(entries: list[JournalEntry]) -> list[Step]:
    """Paths that the user changed between two of the turn's commands."""
    latest: dict[tuple[str, bytes], Step] = {}
    edited = []
    for entry in entries:
        for step in steps_of(entry.changes):
            earlier = latest.get((step.root, step.path))
            if earlier and not same_entry(earlier.after, step.before):
                git = git_path(step.root, step.path)
                # The repository's fingerprint judges the index, which `git status` rewrites.
                if not (is_cache(step.path) or (git and git.is_index)):
                    edited.append(step)
            latest[step.root, step.path] = step
    return edited


async def _check_repositories(
    store: WorkspaceStore, entries: list[JournalEntry], steps: list[Step], direction: Direction
) -> None:
    """A commit that the user made since may rest on the very objects that would be removed."""
    at_risk = {
        (step.root, git.directory)
        for step in steps
        if (git := git_path(step.root, step.path))
        and (git.is_index or (git.is_object and step.after is None))
    }
    for place in sorted(at_risk):
        states = [
            r for entry in entries for r in entry.repositories if (r.root, r.directory) == place
        ]
        is_unbroken = all(earlier.after == later.before for earlier, later in pairwise(states))
        now = await store.repository_fingerprint(*place)
        if not (states and is_unbroken and states[-1].after == now):
            name = path_label(*place)
            raise ConflictError(
                f"Cannot {direction}, because the git repository {name} was changed since, and "
                "may need the objects that would be removed.",
                "Nothing was changed. Use git revert or git reset instead.",
                [name],
            )
