"""Deciding what becomes of a command's changes, and saying so in events."""

import time

from msgspec import Struct
from msgspec.structs import replace

from moorage.core import events
from moorage.core.effects import Change, SyncReport, changes_of, path_label, steps_of
from moorage.core.events import EventData
from moorage.core.results import Outcome
from moorage.core.store import BlobBatch, FileUpdate
from moorage.core.text import valid_text
from moorage.runtime.execution import Ending
from moorage.runtime.policy import find_concerns
from moorage.runtime.recorder import Recorder
from moorage.runtime.rules import RuleBook


class Verdict(Struct, frozen=True):
    outcome: Outcome
    changes: list[Change]
    conflicts: tuple[str, ...] = ()
    concerns: tuple[events.Concern, ...] = ()
    update: FileUpdate | None = None


async def judge(recorder: Recorder, ending: Ending, rules: RuleBook, blobs: BlobBatch) -> Verdict:
    changes = changes_of(ending.report.steps)
    if ending.finished.exit_code is None or ending.is_refused:
        return Verdict("discarded", changes)
    if not changes:
        return Verdict("unchanged", changes)
    if recorder.mode == "read-only" or not ending.is_whole:
        return Verdict("discarded", changes)
    concerns = await find_concerns(
        recorder.store, recorder.session, recorder.mode, changes, blobs.read, rules
    )
    verdict = await check(recorder, changes, ending.began_ns, ending.report)
    if verdict.conflicts or not concerns:
        return verdict
    return Verdict("pending", changes, concerns=concerns)


async def check(
    recorder: Recorder, changes: list[Change], began_ns: int | None, report: SyncReport
) -> Verdict:
    steps = report.steps or list(steps_of(changes))
    checked_ns = time.time_ns()
    obstacles = await recorder.store.check(steps, since_ns=began_ns)
    blocking = [obstacle.step for obstacle in obstacles if obstacle.kind != "done"]
    conflicts = {*report.vanished, *(path_label(step.root, step.path) for step in blocking)}
    if conflicts:
        return Verdict("conflict", changes, tuple(sorted(map(valid_text, conflicts))))
    # What the user has already done is theirs, and no later undo may take it back.
    done = {obstacle.step for obstacle in obstacles}
    ours = changes_of(step for step in steps if step not in done) if done else changes
    update = FileUpdate(recorder.turn, "command", ours, checked_ns, report.staged)
    return Verdict("applied", changes, update=update if ours else None)


def outcome_events(
    started: events.CommandStarted,
    finished: events.CommandFinished,
    verdict: Verdict,
    undecided: list[str],
) -> list[EventData]:
    """`undecided` are the requests that the command made while it ran, and that still wait."""
    execution = started.execution
    payloads: list[EventData] = [replace(finished, outcome=verdict.outcome)]
    if verdict.changes:
        payloads += [
            events.EffectsReported(execution, verdict.outcome, verdict.changes, verdict.conflicts)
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
