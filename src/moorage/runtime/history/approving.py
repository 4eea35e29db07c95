"""Applying what a command did earlier, whole or in part: on approval, or from kept changes."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from moorage.core import events
from moorage.core.effects import Change, TimeChange, changes_of, steps_of
from moorage.core.events import EventData
from moorage.core.records import TurnInfo
from moorage.core.store import BlobBatch, FileUpdate, NotAppliedError, Obstacle, WorkspaceStore
from moorage.core.text import listed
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
    reconciler = Reconciler(store, find_output, blobs, selection.keep, may_leave_folders=False)
    fitted = await reconciler.fit(chains_of(steps), raced)
    if fitted.left and not (fitted.steps or selection.keep):
        raise NotAppliedError([Obstacle(step, "changed") for step in steps])
    is_whole = not (rest or fitted.left)
    steps, times = await as_applied_now(
        store, turn, fitted.steps, times if is_whole else (), is_whole=is_whole
    )
    notes = (*fitted.notes, *notes)
    return Prepared(changes_of(steps), times, changes_of(rest), fitted.left, notes, blobs)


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
