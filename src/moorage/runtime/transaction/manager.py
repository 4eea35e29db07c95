"""One command as a transaction: run it with no lock held, then collect, judge and commit alone."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from weakref import WeakValueDictionary

from msgspec import Struct
from msgspec.structs import replace

from moorage.core import events
from moorage.core.errors import SandboxError
from moorage.core.events import EventData
from moorage.core.records import new_id
from moorage.core.results import BashResult
from moorage.core.sandbox import (
    BRANCHES,
    ENVIRONMENT,
    PARALLEL_COMMANDS,
    SandboxSpec,
    Stream,
    networked,
)
from moorage.core.scope import WHOLE, Scope
from moorage.core.store import BlobBatch
from moorage.core.text import valid_text
from moorage.runtime.applier import applier_of, is_atomic
from moorage.runtime.cancellation import CancelToken, Stopped
from moorage.runtime.dependencies import Dependencies
from moorage.runtime.deployment import Deployment
from moorage.runtime.egress.programs import SHIM, Caller
from moorage.runtime.egress.server import Gateway
from moorage.runtime.log.recorder import DeltaBuffer, Recorder
from moorage.runtime.policy.concerns import Policy
from moorage.runtime.policy.live_approvals import Questions
from moorage.runtime.transaction.execution import Attempt, Command, ExecutionResult
from moorage.runtime.transaction.file_access import FileAccess
from moorage.runtime.transaction.jobs import POLLING, Job, Jobs, as_of_a_job
from moorage.runtime.transaction.outcome import (
    Verdict,
    apply_if_allowed,
    lost_to_another_command,
    outcome_events,
    with_cause_for_job,
)
from moorage.runtime.transaction.output import Outputs
from moorage.runtime.transaction.shell_state import Inheritance, ShellStateStore

RAN_AGAIN = (
    "Another command changed the same files first, so this one ran a second time. "
    "This result is that of the second run."
)

_HasLost = Callable[[Verdict], Awaitable[bool]]


class _Task(Struct, frozen=True):
    """A command, with what it inherits and the turn that it belongs to."""

    recorder: Recorder
    command: Command
    inherited: Inheritance
    scope: Scope
    token: CancelToken


class Transactions:
    def __init__(
        self,
        dependencies: Dependencies,
        deployment: Deployment,
        files: FileAccess,
        gateway: Gateway,
        jobs: Jobs,
        policy: Policy,
    ) -> None:
        self._store = store = dependencies.store
        self._provider = dependencies.provider
        self._settings = dependencies.settings
        self._hidden = dependencies.hidden
        polling = POLLING if self._settings.environment.publish else {}
        self._variables = {**polling, **dependencies.variables}
        self._shown = dependencies.shown
        self._deployment = deployment
        self._files = files
        self._gateway = gateway
        self._jobs = jobs
        self._policy = policy
        self._shell_states = ShellStateStore(store, deployment.documents)
        self._slots = asyncio.Semaphore(self._settings.limits.parallel)
        self._session_queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def ready_scope(self, recorder: Recorder) -> Scope:
        """The session's scope, once the roots hold what it shows."""
        scope = self._settings.scope & (await self._shell_states.inherited(recorder)).scope
        async with self._files.locked():
            await self._files.show(recorder.session, scope)
        return scope

    async def lasting_spec(self, recorder: Recorder) -> SandboxSpec:
        """For a wrapped program, which runs beside the session's commands."""
        scope = self._settings.scope & (await self._shell_states.inherited(recorder)).scope
        async with self._files.locked():
            layers = await self._files.show(recorder.session, scope)
        return self._spec(scope, layers, background=True)

    async def working_directory(self, recorder: Recorder) -> str:
        """Where the session's next command starts. Empty means the folder."""
        return (await self._shell_states.inherited(recorder)).shell.directory

    async def run(self, recorder: Recorder, command: Command, token: CancelToken) -> None:
        """Carry out the command whose intent is the last thing that `recorder` stored."""
        async with AsyncExitStack() as stack:
            with token.stoppable():
                # A session's commands keep their order, since each inherits the last one's shell.
                queue = self._session_queues.setdefault(recorder.session, asyncio.Lock())
                await stack.enter_async_context(queue)
                await stack.enter_async_context(self._slots)
            if _started(recorder).call:  # An `exec` has only just been given its mode.
                await recorder.follow_the_mode()
            inherited = await self._shell_states.inherited(recorder)
            scope = self._settings.scope & inherited.scope & command.scope
            task = _Task(recorder, command, inherited, scope, token)
            if command.background:
                await self._start_job(task)
            elif self._must_run_alone(scope):
                await self._run_alone(task)
            elif not await self._run_beside_others(task):
                await self._run_alone(task, RAN_AGAIN)

    def _must_run_alone(self, scope: Scope) -> bool:
        return (
            self._settings.limits.parallel == 1
            or PARALLEL_COMMANDS not in self._provider.capabilities
            or not is_atomic(self._store)
            # Another command could fetch into the cache a file that this one must not see.
            or (self._deployment.holds_files and scope != WHOLE)
        )

    async def _run_alone(self, task: _Task, *notes: str) -> None:
        async with AsyncExitStack() as stack:
            layers = await self._lock_and_show(stack, task)
            attempt = await self._prepare(task, layers)
            stack.push_async_callback(attempt.release)
            attempt.caller.notes += notes
            await self._finish(task, attempt, *await self._execute(task, attempt))

    async def _run_beside_others(self, task: _Task) -> bool:
        """Return false, with its end not recorded, if it lost a race and should run again."""
        began = time.monotonic()
        async with AsyncExitStack() as stack:
            layers = await self._lock_and_show(stack, task)
            retimings = self._files.retimings()
            await stack.aclose()
            attempt = await self._prepare(task, layers)
            stack.push_async_callback(attempt.release)
            result, unsent = await self._execute(task, attempt)
            try:
                await self._lock(stack, task.token)
            except Stopped as stop:
                result = result.stopped(stop.kind)

            async def has_lost(verdict: Verdict) -> bool:
                if attempt.caller.has_called_out or self._jobs.ran_since(began):
                    return False  # It may have had effects that must not be repeated.
                was_retimed = self._files.retimings() != retimings
                return await lost_to_another_command(
                    task.recorder.store, verdict, result.since, was_retimed=was_retimed
                )

            return await self._finish(task, attempt, result, unsent, has_lost)

    async def _lock(self, stack: AsyncExitStack, token: CancelToken) -> None:
        with token.stoppable():
            await stack.enter_async_context(self._files.locked())

    async def _lock_and_show(self, stack: AsyncExitStack, task: _Task) -> Mapping[str, str]:
        await self._lock(stack, task.token)
        return await self._files.show(task.recorder.session, task.scope)

    async def _prepare(self, task: _Task, layers: Mapping[str, str]) -> Attempt:
        if layers and BRANCHES not in self._provider.capabilities:
            raise SandboxError(
                f"The {self._provider.name} sandbox cannot run commands on a branch.",
                "Work in the folder itself, or use the overlay or mirror sandbox on Linux.",
            )
        spec = self._spec(task.scope, layers, background=task.command.background)
        if not spec.background and (jobs := self._jobs.sandboxes(task.recorder.session)):
            spec = replace(spec, jobs=jobs)
        recorder, shell = task.recorder, task.inherited.shell
        caller = Caller(
            recorder.session, recorder.mode, notes=[*task.inherited.notes], scope=spec.scope
        )
        sandbox = await self._provider.acquire(spec)
        caller.sandbox = networked(sandbox)
        outputs = Outputs(spec.limits, spec.scratch)
        return Attempt(task.command, sandbox, spec, shell, self._gateway, caller, outputs)

    def _spec(self, scope: Scope, layers: Mapping[str, str], *, background: bool) -> SandboxSpec:
        asked = self._settings.environment
        if (asked.variables or asked.paths) and ENVIRONMENT not in self._provider.capabilities:
            raise SandboxError(
                f"The {self._provider.name} sandbox cannot be given variables or shown paths.",
                "Leave out --env, --show and [environment], or use the overlay or mirror sandbox.",
            )
        return SandboxSpec(
            self._store.roots,
            self._store.scratch,
            self._hidden,
            scope=scope,
            limits=self._settings.limits,
            programs=dict.fromkeys(self._gateway.programs, SHIM),
            on_connection=self._gateway.accept,
            background=background,
            parallel=PARALLEL_COMMANDS in self._provider.capabilities,
            layers=layers,
            variables=self._variables,
            shown=self._shown,
            address_for=self._gateway.address_for,
        )

    async def _execute(
        self, task: _Task, attempt: Attempt
    ) -> tuple[ExecutionResult, list[EventData]]:
        """Run it, with its output and its questions going to the log. Return what is unsent too."""
        recorder = task.recorder
        execution, deltas = _started(recorder).execution, DeltaBuffer(recorder)

        def on_text(stream: Stream, text: str) -> None:
            deltas.add(events.OutputDelta(execution, stream, ""), text)

        def on_tail(stream: Stream, text: str, left_out: int) -> None:
            deltas.add(events.OutputTail(execution, stream, "", left_out), text)

        attempt.outputs.on_text, attempt.outputs.on_tail = on_text, on_tail
        attempt.caller.questions = questions = Questions(self._deployment.approvals, recorder)
        try:
            result = await attempt.execute(
                execution, await applier_of(recorder.store).now(), task.token
            )
        finally:
            attempt.outputs.on_tail = None
            unsent: list[EventData] = [*await deltas.drain()]
            await questions.close()
        assert recorder.progress.execution is not None
        return result, [*unsent, *recorder.progress.execution.lost_answers()]

    async def _finish(
        self,
        task: _Task,
        attempt: Attempt,
        result: ExecutionResult,
        unsent: list[EventData],
        has_lost: _HasLost | None = None,
    ) -> bool:
        """Collect its changes and `_commit`. Unless it was stopped, this needs the commit lock."""
        recorder = task.recorder
        is_stopped = result.was_stopped
        async with recorder.lease.held(within_turn=True) if is_stopped else self._files.writing():
            blobs = recorder.store.blob_batch()
            result = await attempt.collect(result, blobs)
            shell = result.shell if result.finished.status == "exited" else None
            before = [*unsent, *self._shell_states.changes(recorder.session, task.inherited, shell)]
            started = _started(recorder)
            is_over = await self._commit(recorder, started, result, blobs, before, has_lost)
            if unsent and not is_over:
                await recorder.record(*unsent)
            return is_over

    async def _commit(
        self,
        recorder: Recorder,
        started: events.CommandStarted,
        result: ExecutionResult,
        blobs: BlobBatch,
        before: Sequence[EventData] = (),
        has_lost: _HasLost | None = None,
    ) -> bool:
        """Record its end after the events `before`, unless it `has_lost` and should run again."""
        execution = recorder.progress.execution
        undecided = list(execution.undecided) if execution else []
        finished = replace(result.finished, sandbox=self._provider.name)

        def describe(verdict: Verdict) -> list[EventData]:
            return [*before, *outcome_events(started, finished, undecided, verdict)]

        if result.report.steps:
            await recorder.follow_the_mode()
        if verdict := await apply_if_allowed(recorder, result, self._policy, blobs, describe):
            if has_lost and await has_lost(verdict):
                return False
            if started.job is not None:
                verdict = await with_cause_for_job(recorder.store, verdict, result.since)
            await recorder.record(*describe(verdict), blobs=blobs.held)
        elif result.report.times and not result.report.steps:
            self._files.count_retiming()
        return True

    async def _start_job(self, task: _Task) -> None:
        async def prepare() -> Attempt:
            async with AsyncExitStack() as stack:
                layers = await self._lock_and_show(stack, task)
                return await self._prepare(task, layers)

        recorder = task.recorder
        started, turn = _started(recorder), await self._store.turn(recorder.turn)
        assert turn is not None
        run = partial(self._run_job, recorder)
        finished = await self._jobs.start(started.execution, turn.first_seq, prepare, run)
        result = ExecutionResult(finished, None)
        await self._commit(recorder, started, result, self._store.blob_batch())

    async def _run_job(self, starter: Recorder, job: Job) -> BashResult:
        """The end of a job is a turn of its own, stored in one commit."""
        attempt, caller, store = job.attempt, job.attempt.caller, starter.store
        text = valid_text(attempt.command.text)
        started = events.CommandStarted(new_id("x"), text, job=job.number)
        result = await attempt.execute(
            started.execution, await applier_of(store).now(), CancelToken()
        )
        job.mark_exited()
        async with self._files.exclusive():
            await self._deployment.hydrate(Scope(only=()))  # To notice other machines' changes.
            blobs = store.blob_batch()
            result = as_of_a_job(await attempt.collect(result, blobs), job.is_stopping)
            await self._jobs.follow_the_mode(job)
            recorder = Recorder(
                store, starter.lease, caller.session, new_id("t"), caller.mode, starter.folder
            )
            opening = events.TurnStarted("exec", f"[job {job.number}] {text}", caller.mode)
            await self._commit(recorder, started, result, blobs, [opening, started])
        assert recorder.progress.execution is not None
        return recorder.progress.execution.result()


def _started(recorder: Recorder) -> events.CommandStarted:
    assert recorder.progress.execution is not None
    return recorder.progress.execution.started
