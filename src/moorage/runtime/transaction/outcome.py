"""Deciding what becomes of a command's changes, applying them, and saying so in events."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import PurePosixPath

from msgspec import Struct
from msgspec.structs import replace

from moorage.core import events
from moorage.core.effects import Change, Step, TimeChange, changes_of, path_label, steps_of
from moorage.core.events import EventData
from moorage.core.results import Outcome
from moorage.core.store import (
    BlobBatch,
    FileUpdate,
    Moment,
    NotAppliedError,
    Obstacle,
    WorkspaceStore,
)
from moorage.core.text import inert_line, valid_text
from moorage.runtime.applier import applier_of
from moorage.runtime.log.recorder import Recorder
from moorage.runtime.policy.concerns import Policy
from moorage.runtime.policy.git_view import Contents
from moorage.runtime.transaction.execution import ExecutionResult
from moorage.runtime.transaction.sqlite_reads import without_reads

_MOST_CAUSES = 10


class Verdict(Struct, frozen=True):
    outcome: Outcome
    changes: list[Change]
    conflicts: tuple[str, ...] = ()
    concerns: tuple[events.Concern, ...] = ()
    notes: tuple[str, ...] = ()
    times: tuple[TimeChange, ...] = ()
    kept: bool = False
    raced: tuple[str, ...] = ()

    def report(self, execution: str) -> events.EffectsReported:
        return events.EffectsReported(
            execution,
            self.outcome,
            self.changes,
            self.conflicts,
            self.notes,
            self.times,
            self.kept,
            self.raced,
        )


Describe = Callable[[Verdict], Sequence[EventData]]
"""Gives the events that record a verdict."""


async def apply_if_allowed(
    recorder: Recorder,
    result: ExecutionResult,
    policy: Policy,
    blobs: BlobBatch,
    describe: Describe,
) -> Verdict | None:
    """Apply a command's changes and record its end, or else return the verdict unrecorded."""
    report, since = result.report, result.since
    store, is_raced = recorder.folder or recorder.store, partial(_was_written, began=since)
    steps, notes = await without_reads(store, report.steps, blobs, is_raced)
    verdict = await _judge(recorder, result, steps, policy, blobs)
    verdict = replace(verdict, notes=(*notes, *verdict.notes))
    if verdict.outcome == "applied" or (
        verdict.outcome == "unchanged" and _sets_times(recorder, result)
    ):
        update = FileUpdate(
            recorder.turn, "command", verdict.changes, 0, report.staged, report.times
        )
        try:
            await recorder.apply(update, since, *describe(verdict), blobs=blobs.held)
            return None
        except NotAppliedError as error:
            return conflict_verdict(verdict.changes, error, since)
    return verdict


async def lost_to_another_command(
    store: WorkspaceStore, verdict: Verdict, since: Moment | None, *, was_retimed: bool
) -> bool:
    """Whether Moorage's own commits explain a conflict. One with a person's edit is reported.

    `was_retimed` tells that another command, such as `touch`, set times, which no journal lists.
    """
    if verdict.outcome != "conflict" or verdict.notes:
        return False
    if was_retimed:
        return True
    changed = await _committed_since(store, since)
    parents = {parent for path in changed for parent in _parents_of(path)}
    return all(
        path in changed or path in parents or not changed.isdisjoint(_parents_of(path))
        for path in verdict.conflicts
    )


async def with_cause_for_job(
    store: WorkspaceStore, verdict: Verdict, since: Moment | None
) -> Verdict:
    """A job's conflict is usually with a later command, and not with the user."""
    changed = await _committed_since(store, since) if verdict.conflicts else set()
    notes = [
        f"{inert_line(path)} was changed by a later command while this job had its own copy."
        for path in verdict.conflicts[:_MOST_CAUSES]
        if path in changed
    ]
    return replace(verdict, notes=(*verdict.notes, *notes))


async def _committed_since(store: WorkspaceStore, since: Moment | None) -> set[str]:
    entries = await store.journal(after=since.entry) if since and since.entry is not None else []
    steps = (step for entry in entries for step in steps_of(entry.changes))
    return {valid_text(path_label(step.root, step.path)) for step in steps}


def _parents_of(path: str) -> list[str]:
    return [str(parent) for parent in PurePosixPath(path).parents]


def _sets_times(recorder: Recorder, result: ExecutionResult) -> bool:
    return bool(result.report.times) and result.is_whole and recorder.mode != "read-only"


async def _judge(
    recorder: Recorder, result: ExecutionResult, steps: list[Step], policy: Policy, blobs: BlobBatch
) -> Verdict:
    changes = changes_of(steps)
    if result.finished.exit_code is None or result.is_refused:
        return Verdict("discarded", changes)
    if recorder.mode == "read-only" or not (result.is_whole or changes):
        return Verdict("discarded" if changes else "unchanged", changes)
    review = partial(applier_of(recorder.store).review, steps, result.since, blobs.held)
    if not result.is_whole:
        return Verdict("discarded", changes, kept=True, raced=_raced(await review(), result.since))
    # Two increments of one counter write the same bytes, and must not pass for one change.
    if alike := set(map(valid_text, result.report.alike)):
        alike &= await _committed_since(recorder.store, result.since)
    if alike:
        raced, conflicts = _raced(await review(), result.since), tuple(sorted(alike))
        return Verdict("conflict", changes, conflicts, kept=bool(changes), raced=raced)
    if not changes:
        return Verdict("unchanged", changes)
    concerns: tuple[events.Concern, ...] = ()
    if recorder.folder is None:  # A branch's changes are judged when they are merged.
        contents = Contents(blobs.read, result.report.staged)
        concerns = await policy.concerns(recorder.session, recorder.mode, changes, contents)
    if not (concerns or result.report.vanished):
        return Verdict("applied", changes)
    # Nobody is asked about what could not be applied anyway.
    if (obstacles := await review()) or result.report.vanished:
        error = NotAppliedError(obstacles)
        return conflict_verdict(changes, error, result.since, result.report.vanished)
    return Verdict("pending", changes, concerns=concerns, times=(*result.report.times,))


def conflict_verdict(
    changes: list[Change], error: NotAppliedError, since: Moment | None, more: Sequence[str] = ()
) -> Verdict:
    """`since` is when the command began, if it has only just ended."""
    conflicts = tuple(sorted(map(valid_text, {*error.paths, *more})))
    notes, raced = tuple(map(valid_text, error.notes)), _raced(error.obstacles, since)
    return Verdict("conflict", changes, conflicts, notes=notes, kept=bool(changes), raced=raced)


def _was_written(step: Step, began: Moment | None) -> bool:
    """Whether someone else may have written the file since the command `began`."""
    if began is None:
        return True
    return step.before is not None and step.before.mtime_ns > began.times_ns[step.root]


def _raced(obstacles: Sequence[Obstacle], since: Moment | None) -> tuple[str, ...]:
    return tuple(
        path_label(each.step.root, each.step.path)
        for each in obstacles
        if since
        if each.kind == "changed" or (each.kind == "in_use" and _was_written(each.step, since))
    )


def outcome_events(
    started: events.CommandStarted,
    finished: events.CommandFinished,
    undecided: list[str],
    verdict: Verdict,
) -> list[EventData]:
    """`undecided` are the requests that the command made while it ran, and that still wait."""
    execution = started.execution
    payloads: list[EventData] = [replace(finished, outcome=verdict.outcome)]
    if verdict.changes or verdict.conflicts:
        payloads.append(verdict.report(execution))
    elif verdict.notes:
        payloads = [
            replace(finished, outcome=verdict.outcome, notes=finished.notes + verdict.notes)
        ]
    if verdict.outcome == "pending":
        payloads += [
            events.ApprovalRequested(
                execution, "files", execution, started.command, verdict.concerns
            )
        ]
        undecided = [*undecided, execution]
    if finished.exit_code is None:
        reason = "The command was stopped first."
        payloads += [events.ApprovalDecided(name, False, reason) for name in undecided]
        return payloads if started.call else [*payloads, events.TurnCancelled()]
    return payloads + resting_events(started, undecided)


def resting_events(started: events.CommandStarted, undecided: list[str]) -> list[EventData]:
    if undecided:
        return [events.TurnWaiting(undecided[-1])]
    return [] if started.call else [events.TurnCompleted()]
