"""One command as a transaction: record, run, collect, decide, check, commit, apply."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from msgspec.structs import replace

from moorage.core import events
from moorage.core.documents import DocumentStore
from moorage.core.events import EventData
from moorage.core.progress import Progress, ProgressSink
from moorage.core.records import new_id
from moorage.core.results import BashResult
from moorage.core.sandbox import SandboxSpec, Stream
from moorage.core.scope import Scope
from moorage.core.store import BlobBatch
from moorage.core.text import valid_text
from moorage.runtime.applier import applier_of
from moorage.runtime.cancellation import CancelToken
from moorage.runtime.dependencies import Dependencies
from moorage.runtime.egress.host_policy import HostPolicy
from moorage.runtime.egress.programs import SHIM, Caller
from moorage.runtime.egress.server import Gateway
from moorage.runtime.lease import SharedLease
from moorage.runtime.log.recorder import DeltaBuffer, Recorder
from moorage.runtime.policy.concerns import Policy
from moorage.runtime.policy.live_approvals import ApprovalBroker, Questions
from moorage.runtime.policy.rules import RuleBook
from moorage.runtime.transaction.execution import Attempt, Command, ExecutionResult
from moorage.runtime.transaction.jobs import Job, Jobs
from moorage.runtime.transaction.outcome import (
    Verdict,
    apply_approved,
    conclude,
    outcome_events,
    resting_events,
)
from moorage.runtime.transaction.output import Outputs, whole_output
from moorage.runtime.transaction.shell_state import Inheritance, ShellStateStore


class Transactions:
    """Runs a workspace's commands one at a time, since each needs the files to hold still."""

    def __init__(
        self, dependencies: Dependencies, rules: RuleBook, lease: SharedLease, notes: DocumentStore
    ) -> None:
        store, provider, settings = dependencies.store, dependencies.provider, dependencies.settings
        hosts = HostPolicy(settings.network, rules, notes)
        self.rules = rules
        self.jobs = Jobs(provider, settings.limits, store, self._leased_exclusive, self._settle_job)
        self.broker = ApprovalBroker(dependencies.shared)
        self.broker.on_approved["host"] = hosts.grant_later
        self.gateway = Gateway(hosts.dial, hosts.direct)
        self.gateway.programs |= {"job": self.jobs.program, "output": partial(whole_output, store)}
        self._store = store
        self._applier = applier_of(store)
        self._policy = Policy(store, rules, notes, dependencies.find_git)
        self._on_progress = dependencies.on_progress
        self._provider = provider
        self._settings = settings
        self._hidden = dependencies.hidden
        self._shared = dependencies.shared
        self._lease = lease
        self._shell_states = ShellStateStore(store, notes)
        self._lock = asyncio.Lock()

    @asynccontextmanager
    async def exclusive(self) -> AsyncIterator[None]:
        """The sole right to the files, which are brought level with the journal first."""
        async with self._lock:
            for note in await self._applier.recover():
                self._on_progress(Progress(note))
            await self._refresh_jobs()
            yield
            await self._refresh_jobs()

    async def ready_scope(self, recorder: Recorder) -> Scope:
        """The session's scope, once the roots hold what it shows."""
        scope = self._settings.scope & (await self._shell_states.inherited(recorder)).scope
        await self._hydrate(scope)
        return scope

    async def run(self, recorder: Recorder, command: Command, token: CancelToken) -> None:
        """Carry out the command whose intent is the last thing that `recorder` stored."""
        async with AsyncExitStack() as stack:
            with token.stoppable():
                await stack.enter_async_context(self.exclusive())
            inherited = await self._shell_states.inherited(recorder)
            if command.background:
                await self._start_job(recorder, command, inherited)
                return
            attempt = await self._prepare(recorder, command, inherited)
            stack.push_async_callback(attempt.sandbox.release)
            blobs = self._store.blob_batch()
            ending, unsent = await self._attend(recorder, attempt, token, blobs)
            shell = ending.shell if ending.finished.status == "exited" else None
            unsent += self._shell_states.changes(recorder.session, inherited, shell)
            await self._conclude(recorder, _started(recorder), ending, blobs, unsent)

    async def decide(self, recorder: Recorder, decision: events.ApprovalDecided) -> None:
        """Act on one request of a waiting turn, which runs again if that was its last."""
        execution = recorder.progress.execution
        assert execution is not None
        request = execution.undecided[decision.id]
        others = [name for name in execution.undecided if name != decision.id]
        resting = resting_events(execution.started, others)
        if request.kind != "files":
            await recorder.record(decision, events.TurnResumed())
            if decision.approved:
                await self.broker.on_approved[request.kind](recorder, request)
            if resting:
                await recorder.record(*resting)
            return
        pending = execution.effects
        assert pending is not None

        def describe(verdict: Verdict) -> list[EventData]:
            return [decision, events.TurnResumed(), verdict.report(request.execution), *resting]

        async with self.exclusive():
            if decision.approved:
                await apply_approved(recorder, pending, describe)
            else:
                await recorder.record(*describe(Verdict("discarded", pending.changes)))

    async def close(self, on_progress: ProgressSink) -> None:
        for line in await self.jobs.close():
            on_progress(Progress(line))
        await self.gateway.close()

    async def _hydrate(self, scope: Scope) -> None:
        if self._shared:
            await self._shared.hydrate(scope)

    async def _refresh_jobs(self) -> None:
        if self.jobs.are_busy:
            await self._hydrate(Scope(only=()))
            await self.jobs.refresh()

    async def _prepare(
        self, recorder: Recorder, command: Command, inherited: Inheritance
    ) -> Attempt:
        spec = SandboxSpec(
            self._store.roots,
            self._store.scratch,
            self._hidden,
            scope=self._settings.scope & inherited.scope & command.scope,
            limits=self._settings.limits,
            programs=dict.fromkeys(self.gateway.programs, SHIM),
            on_connection=self.gateway.accept,
            background=command.background,
        )
        caller = Caller(recorder.session, recorder.mode, notes=[*inherited.notes])
        await self._hydrate(spec.scope)
        sandbox = await self._provider.acquire(spec)
        return Attempt(command, sandbox, spec, inherited.shell, self.gateway, caller)

    async def _attend(
        self, recorder: Recorder, attempt: Attempt, token: CancelToken, blobs: BlobBatch
    ) -> tuple[ExecutionResult, list[EventData]]:
        """Run it, with its output and its questions going to the log. Return what is unsent too."""
        execution, deltas = _started(recorder).execution, DeltaBuffer(recorder)

        def on_text(stream: Stream, text: str) -> None:
            deltas.add(events.OutputDelta(execution, stream, ""), text)

        attempt.caller.questions = questions = Questions(self.broker, recorder)
        outputs = Outputs(self._settings.limits, self._store.scratch, on_text)
        try:
            ending = await attempt.run(execution, await self._applier.now(), outputs, token, blobs)
        finally:
            unsent: list[EventData] = [*await deltas.drain()]
            await questions.close()
        assert recorder.progress.execution is not None
        return ending, [*unsent, *recorder.progress.execution.lost_answers()]

    async def _conclude(
        self,
        recorder: Recorder,
        started: events.CommandStarted,
        ending: ExecutionResult,
        blobs: BlobBatch,
        before: Sequence[EventData] = (),
    ) -> None:
        undecided = (
            list(recorder.progress.execution.undecided) if recorder.progress.execution else []
        )
        finished = replace(ending.finished, sandbox=self._provider.name)

        def describe(verdict: Verdict) -> list[EventData]:
            return [*before, *outcome_events(started, finished, undecided, verdict)]

        await conclude(recorder, ending, self._policy, blobs, describe)

    async def _start_job(
        self, recorder: Recorder, command: Command, inherited: Inheritance
    ) -> None:
        started = _started(recorder)
        prepare = partial(self._prepare, recorder, command, inherited)
        turn = await self._store.turn(recorder.turn)
        assert turn is not None
        finished = await self.jobs.start(started.execution, turn.first_seq, prepare)
        await self._conclude(
            recorder, started, ExecutionResult(finished, None), self._store.blob_batch()
        )

    @asynccontextmanager
    async def _leased_exclusive(self) -> AsyncIterator[None]:
        """A job runs without the lease, which its blobs need, or `gc` could take them."""
        async with self._lease.held(), self.exclusive():
            yield

    async def _settle_job(self, job: Job, ending: ExecutionResult, blobs: BlobBatch) -> BashResult:
        """The end of a job is a turn of its own, stored in one commit."""
        caller, text = job.attempt.caller, valid_text(job.attempt.command.text)
        recorder = Recorder(self._store, caller.session, new_id("t"), caller.mode)
        started = events.CommandStarted(new_id("x"), text, job=job.number)
        ending = replace(ending, finished=replace(ending.finished, execution=started.execution))
        opening: list[EventData] = [
            events.TurnStarted("exec", f"[job {job.number}] {text}", caller.mode),
            started,
        ]
        await self._conclude(recorder, started, ending, blobs, opening)
        assert recorder.progress.execution is not None
        return recorder.progress.execution.result()


def _started(recorder: Recorder) -> events.CommandStarted:
    assert recorder.progress.execution is not None
    return recorder.progress.execution.started
