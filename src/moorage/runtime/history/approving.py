"""Applying what a command did earlier, whole or in part: on approval, or from kept changes."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from moorage.core import events
from moorage.core.effects import Change, Step, TimeChange, changes_of, path_label, steps_of
from moorage.core.events import EventData
from moorage.core.records import TurnInfo
from moorage.core.store import BlobBatch, FileUpdate, NotAppliedError, Obstacle, WorkspaceStore
from moorage.core.text import listed
from moorage.runtime.history.git_merge import by_repository, merge_repository
from moorage.runtime.history.journal import place_of
from moorage.runtime.history.reconcile import Reconciler, chains_of
from moorage.runtime.history.selection import Selection, split
from moorage.runtime.history.stored_steps import as_applied_now, with_known_owners
from moorage.runtime.log.recorder import Recorder
from moorage.runtime.policy.build_output import FindOutput
from moorage.runtime.policy.imported_sessions import is_imported
from moorage.runtime.transaction.outcome import Verdict, conflict_verdict, resting_events


class Prepared(NamedTuple):
    """`changes` fit the files as they are now. `rest` is what was not selected."""

    changes: list[Change]
    times: list[TimeChange]
    rest: list[Change]
    left: tuple[str, ...]
    notes: tuple[str, ...]
    blobs: BlobBatch


async def prepare(
    store: WorkspaceStore,
    find_output: FindOutput,
    turn: TurnInfo,
    changes: list[Change],
    selection: Selection,
    times: Sequence[TimeChange] = (),
    raced: Collection[str] = (),
) -> Prepared:
    """Or raise `NotAppliedError`. What the user has already done themselves is left out, so that
    no later undo takes it back."""
    blobs, notes = store.blob_batch(), tuple[str, ...]()
    steps, rest = await split(store, [*steps_of(changes)], selection, blobs)
    if await is_imported(store, turn):
        steps, notes = await with_known_owners(store, turn, steps)
    moved = dict[str, list[str]]()
    if (turn.kind == "merge" or selection.keep) and hasattr(store, "capture_in"):
        steps, staying, moved = await _saving_commits(store, blobs, turn, steps, raced)
        rest = [*rest, *staying]
    reconciler = Reconciler(store, find_output, blobs, selection.keep, may_leave_folders=False)
    fitted = await reconciler.fit(chains_of(steps), raced)
    if fitted.left and not (fitted.steps or selection.keep):
        raise NotAppliedError([Obstacle(step, "changed") for step in steps])
    is_whole = not (rest or fitted.left or moved)
    steps, times = await as_applied_now(
        store, turn, fitted.steps, times if is_whole else (), is_whole=is_whole
    )
    saved = [note for label, told in moved.items() if label not in fitted.left for note in told]
    notes = (*fitted.notes, *saved, *notes)
    return Prepared(changes_of(steps), times, changes_of(rest), fitted.left, notes, blobs)


async def _saving_commits(
    store: WorkspaceStore,
    blobs: BlobBatch,
    turn: TurnInfo,
    steps: list[Step],
    raced: Collection[str],
) -> tuple[list[Step], list[Step], dict[str, list[str]]]:
    """Give the turn's commits refs of their own in each repository that has moved since.

    Return the steps to take, those that stay on a branch, and the notes for each such repository.
    """
    session = await store.session(turn.session)
    branch = session.merges if session else None
    name, owner = (branch, "branch") if branch else (turn.id, "turn")
    taken, groups = by_repository(steps)
    staying, moved = list[Step](), dict[str, list[str]]()
    for repository, group in groups.items():
        merged = await merge_repository(store, blobs, name, group, owner, raced)
        if merged.notes and (branch or not merged.staying):
            moved[path_label(*repository).rstrip("/")] = merged.notes
            staying += [step for step in group if place_of(step) in merged.staying]
            taken += merged.steps
        else:
            taken += group
    return taken, staying, moved


async def decide_files(
    recorder: Recorder,
    find_output: FindOutput,
    turn: TurnInfo,
    decision: events.ApprovalDecided,
    selection: Selection,
) -> None:
    """Apply or deny a waiting command's changes. An approval needs the sole right to the files.

    A selection that is not acceptable raises an error, and leaves the approval pending.
    """
    execution = recorder.progress.execution
    assert execution is not None and execution.effects is not None
    others = [name for name in execution.undecided if name != decision.id]
    started, pending = execution.started, execution.effects

    def describe(*verdicts: Verdict) -> list[EventData]:
        reports = [verdict.report(started.execution) for verdict in verdicts]
        return [decision, events.TurnResumed(), *reports, *resting_events(started, others)]

    if not decision.approved:
        await recorder.record(*describe(Verdict("discarded", pending.changes, kept=True)))
        return
    try:
        ready = await prepare(
            recorder.store,
            find_output,
            turn,
            pending.changes,
            selection,
            pending.times,
            pending.raced,
        )
        left = [f"Left as they were: {listed([*ready.left])}."] if ready.left else []
        is_as_asked = not (ready.rest or ready.left or ready.notes)
        reported = pending.changes if is_as_asked else ready.changes
        verdicts = [Verdict("discarded", ready.rest, kept=True)] if ready.rest else []
        verdicts += [Verdict("applied", reported, notes=(*ready.notes, *left))]
        update = FileUpdate(recorder.turn, "command", ready.changes, 0, times=ready.times)
        await recorder.apply(update, None, *describe(*verdicts), blobs=ready.blobs.held)
    except NotAppliedError as error:
        conflict = conflict_verdict(pending.changes, error, None)
        await recorder.record(*describe(replace(conflict, raced=pending.raced)))
