"""Deciding what becomes of a command's changes, applying them, and saying so in events."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from moorage.core import events
from moorage.core.effects import Change, Step, TimeChange, changes_of
from moorage.core.events import EventData
from moorage.core.results import Outcome
from moorage.core.store import BlobBatch, FileUpdate, NotAppliedError
from moorage.core.text import valid_text
from moorage.runtime.applier import applier_of
from moorage.runtime.log.recorder import Recorder
from moorage.runtime.policy.concerns import Policy
from moorage.runtime.policy.git_view import Contents
from moorage.runtime.transaction.execution import ExecutionResult
from moorage.runtime.transaction.sqlite_reads import only_read
from moorage.runtime.transaction.stored_steps import as_approved_now


class Verdict(Struct, frozen=True):
    outcome: Outcome
    changes: list[Change]
    conflicts: tuple[str, ...] = ()
    concerns: tuple[events.Concern, ...] = ()
    notes: tuple[str, ...] = ()
    times: tuple[TimeChange, ...] = ()

    def report(self, execution: str) -> events.EffectsReported:
        return events.EffectsReported(
            execution, self.outcome, self.changes, self.conflicts, self.notes, self.times
        )


Describe = Callable[[Verdict], Sequence[EventData]]
"""Gives the events that record a verdict."""


async def conclude(
    recorder: Recorder,
    ending: ExecutionResult,
    policy: Policy,
    blobs: BlobBatch,
    describe: Describe,
) -> None:
    """Record the end of a command, and apply its changes if nothing stands in the way."""
    report, since = ending.report, ending.since
    steps, notes = await _without_reads(recorder, ending, blobs)
    verdict = await _judge(recorder, ending, steps, policy, blobs)
    verdict = replace(verdict, notes=(*notes, *verdict.notes))
    if verdict.outcome == "applied" or (
        verdict.outcome == "unchanged" and _sets_times(recorder, ending)
    ):
        update = FileUpdate(
            recorder.turn, "command", verdict.changes, 0, report.staged, report.times
        )
        try:
            await recorder.apply(update, since, *describe(verdict), blobs=blobs.held)
            return
        except NotAppliedError as error:
            verdict = _conflict(verdict.changes, error)
    await recorder.record(*describe(verdict), blobs=blobs.held)


async def apply_approved(
    recorder: Recorder, pending: events.EffectsReported, describe: Describe
) -> None:
    steps, times, notes = await as_approved_now(recorder.store, recorder.turn, pending)
    while True:
        update = FileUpdate(recorder.turn, "command", changes_of(steps), 0, times=times)
        try:
            await recorder.apply(
                update, None, *describe(Verdict("applied", pending.changes, notes=notes))
            )
            return
        except NotAppliedError as error:
            if blocking := [each for each in error.obstacles if each.kind != "done"]:
                refusal = NotAppliedError(blocking, error.put_aside)
                await recorder.record(*describe(_conflict(pending.changes, refusal)))
                return
            # What the user has already done is theirs, and no later undo may take it back.
            done = {(each.step.root, each.step.path) for each in error.obstacles}
            steps = [step for step in steps if (step.root, step.path) not in done]


def _sets_times(recorder: Recorder, ending: ExecutionResult) -> bool:
    return bool(ending.report.times) and ending.is_whole and recorder.mode != "read-only"


async def _without_reads(
    recorder: Recorder, ending: ExecutionResult, blobs: BlobBatch
) -> tuple[list[Step], list[str]]:
    """Leave out what SQLite does to an open database's files just in order to read it."""
    steps, notes = ending.report.steps, []
    for database, dropped in await only_read(recorder.store, steps, blobs):
        steps = [step for step in steps if step not in dropped]
        notes.append(
            f"{database} is open in another program, so the command read a copy of it, and its "
            "files were left as they are."
        )
    return steps, notes


async def _judge(
    recorder: Recorder, ending: ExecutionResult, steps: list[Step], policy: Policy, blobs: BlobBatch
) -> Verdict:
    changes = changes_of(steps)
    if ending.finished.exit_code is None or ending.is_refused:
        return Verdict("discarded", changes)
    if not changes:
        return Verdict("unchanged", changes)
    if recorder.mode == "read-only" or not ending.is_whole:
        return Verdict("discarded", changes)
    concerns = await policy.concerns(
        recorder.session, recorder.mode, changes, Contents(blobs.read, ending.report.staged)
    )
    if not (concerns or ending.report.vanished):
        return Verdict("applied", changes)
    # Nobody is asked about what could not be applied anyway.
    obstacles = await applier_of(recorder.store).review(steps, ending.since, blobs.held)
    if obstacles or ending.report.vanished:
        return _conflict(changes, NotAppliedError(obstacles), ending.report.vanished)
    return Verdict("pending", changes, concerns=concerns, times=(*ending.report.times,))


def _conflict(changes: list[Change], error: NotAppliedError, more: Sequence[str] = ()) -> Verdict:
    conflicts = tuple(sorted(map(valid_text, {*error.paths, *more})))
    return Verdict("conflict", changes, conflicts, notes=tuple(map(valid_text, error.notes)))


def outcome_events(
    started: events.CommandStarted,
    finished: events.CommandFinished,
    undecided: list[str],
    verdict: Verdict,
) -> list[EventData]:
    """`undecided` are the requests that the command made while it ran, and that still wait."""
    execution = started.execution
    payloads: list[EventData] = [replace(finished, outcome=verdict.outcome)]
    if verdict.changes:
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
