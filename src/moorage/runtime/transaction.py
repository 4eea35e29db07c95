"""One command as a transaction: record, run, collect, decide, check, commit, apply."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from msgspec import Struct
from msgspec.structs import replace

from moorage.core import events
from moorage.core.effects import Change, SyncReport, changes_of, path_label, steps_of
from moorage.core.events import EventData
from moorage.core.results import Outcome
from moorage.core.sandbox import (
    SandboxProvider,
    SandboxSpec,
)
from moorage.core.settings import Limits
from moorage.core.store import BlobBatch, FileUpdate, WorkspaceStore
from moorage.core.text import valid_text
from moorage.runtime.execution import Command, Ending, execute
from moorage.runtime.policy import find_concerns
from moorage.runtime.recorder import Recorder
from moorage.runtime.stopping import StopSwitch


class _Verdict(Struct, frozen=True):
    outcome: Outcome
    conflicts: tuple[str, ...] = ()
    concerns: tuple[events.Concern, ...] = ()
    update: FileUpdate | None = None


class Transactions:
    """Runs a workspace's commands one at a time, since each needs the files to hold still."""

    def __init__(
        self,
        store: WorkspaceStore,
        provider: SandboxProvider,
        limits: Limits,
        hidden: tuple[str, ...],
    ) -> None:
        self._store = store
        self._provider = provider
        self._limits = limits
        self._spec = SandboxSpec(store.roots, store.scratch, hidden)
        self._lock = asyncio.Lock()

    @asynccontextmanager
    async def exclusive(self) -> AsyncIterator[None]:
        """The sole right to the files, which are brought level with the journal first."""
        async with self._lock:
            await self._store.roll_forward()
            yield

    async def run(self, recorder: Recorder, command: Command, switch: StopSwitch) -> None:
        """Carry out the command whose intent is the last thing that `recorder` stored."""
        assert recorder.ledger.execution is not None
        started = recorder.ledger.execution.started
        blobs = self._store.blob_batch()
        async with AsyncExitStack() as stack:
            with switch.stoppable():
                await stack.enter_async_context(self.exclusive())
            sandbox = await self._provider.acquire(self._spec)
            stack.push_async_callback(sandbox.release)
            began_ns = time.time_ns()
            await sandbox.hydrate()
            ending = await execute(recorder, sandbox, command, self._limits, switch, blobs)
            changes = changes_of(ending.report.steps)
            verdict = await self._judge(recorder, ending, changes, began_ns, blobs)
            payloads = ending.unsent + _outcome_events(started, ending.finished, changes, verdict)
            await recorder.record(*payloads, blobs=blobs.held, files=verdict.update)

    async def decide(self, recorder: Recorder, decision: events.ApprovalDecided) -> None:
        """Apply or drop the pending changes of a waiting turn, which then runs again."""
        execution = recorder.ledger.execution
        assert execution is not None and execution.effects is not None
        changes = execution.effects.changes
        async with self.exclusive():
            verdict = _Verdict("discarded")
            if decision.approved:
                verdict = await self._check(recorder, changes, None, SyncReport())
            effects = events.EffectsReported(
                execution.started.execution, verdict.outcome, changes, verdict.conflicts
            )
            closing = [] if execution.started.call else [events.TurnCompleted()]
            await recorder.record(
                decision, events.TurnResumed(), effects, *closing, files=verdict.update
            )

    async def _judge(
        self,
        recorder: Recorder,
        ending: Ending,
        changes: list[Change],
        began_ns: int,
        blobs: BlobBatch,
    ) -> _Verdict:
        if ending.finished.exit_code is None:
            return _Verdict("discarded")
        if not changes:
            return _Verdict("unchanged")
        # A command that was cut short may have left anything half done.
        if recorder.mode == "read-only" or ending.finished.status != "exited":
            return _Verdict("discarded")
        concerns = await find_concerns(
            self._store, recorder.session, recorder.mode, changes, blobs.read
        )
        verdict = await self._check(recorder, changes, began_ns, ending.report)
        if verdict.conflicts or not concerns:
            return verdict
        return _Verdict("pending", concerns=concerns)

    async def _check(
        self, recorder: Recorder, changes: list[Change], began_ns: int | None, report: SyncReport
    ) -> _Verdict:
        steps = report.steps or list(steps_of(changes))
        checked_ns = time.time_ns()
        obstacles = await self._store.check(steps, since_ns=began_ns)
        blocking = [obstacle.step for obstacle in obstacles if obstacle.kind != "done"]
        conflicts = {*report.vanished, *(path_label(step.root, step.path) for step in blocking)}
        if conflicts:
            return _Verdict("conflict", tuple(sorted(map(valid_text, conflicts))))
        if obstacles:
            # What the user has already done is theirs, and no later undo may take it back.
            done = {obstacle.step for obstacle in obstacles}
            changes = changes_of(step for step in steps if step not in done)
        update = FileUpdate(recorder.turn, "command", changes, checked_ns, report.staged)
        return _Verdict("applied", update=update if changes else None)


def _outcome_events(
    started: events.CommandStarted,
    finished: events.CommandFinished,
    changes: list[Change],
    verdict: _Verdict,
) -> list[EventData]:
    execution = started.execution
    payloads: list[EventData] = [replace(finished, outcome=verdict.outcome)]
    if changes:
        payloads += [events.EffectsReported(execution, verdict.outcome, changes, verdict.conflicts)]
    if verdict.outcome == "pending":
        payloads += [
            events.ApprovalRequested(
                execution, "files", execution, started.command, verdict.concerns
            ),
            events.TurnWaiting(execution),
        ]
    elif started.call is None:
        payloads += [
            events.TurnCancelled() if finished.exit_code is None else events.TurnCompleted()
        ]
    return payloads
