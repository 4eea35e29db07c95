"""Background jobs: commands that run beside the others. Their changes are judged at their end."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from moorage.core import events
from moorage.core.effects import SyncReport
from moorage.core.errors import MoorageError, NotFoundError, UsageError
from moorage.core.results import BashResult, stricter
from moorage.core.sandbox import BACKGROUND_JOBS, Sandbox, SandboxProvider, ShellState, Stream
from moorage.core.settings import Limits
from moorage.core.store import WorkspaceStore
from moorage.core.tasks import shielded
from moorage.core.text import counted, inert_line
from moorage.runtime.egress.programs import Caller, Reply
from moorage.runtime.log.recorder import mode_chosen_since
from moorage.runtime.log.tool_results import job_ending
from moorage.runtime.path_kinds import is_cache
from moorage.runtime.presence import Presence, announced
from moorage.runtime.transaction.execution import Attempt, ExecutionResult
from moorage.runtime.transaction.output import plain_text

_LOG_BYTES = 1 << 20
_REMEMBERED_JOBS = 64
_FIRST_WORDS_SECONDS = 0.5
_REFRESH_SECONDS = 0.5
_UNLIMITED_SECONDS = 365 * 24 * 3600
_ENDED_ON_REQUEST = 128 + 15
POLLING = {
    # A job is shown edits, but the kernel does not announce them, so watchers must poll.
    "CHOKIDAR_USEPOLLING": "1",
    "WATCHPACK_POLLING": "true",
    "WATCHFILES_FORCE_POLLING": "true",
    "TSC_WATCHFILE": "DynamicPriorityPolling",
    "PYTHONUNBUFFERED": "1",
}


class JobInfo(Struct, frozen=True):
    """`log` is the end of both streams together. `result` is set once its end has been stored."""

    number: int
    command: str
    running: bool
    log: str
    result: BashResult | None = None


class Job:
    task: asyncio.Task[None]

    def __init__(self, number: int, attempt: Attempt, started_seq: int) -> None:
        self.number = number
        self.attempt = attempt
        self.started_seq = started_seq
        self.log = bytearray()
        self.exited = asyncio.Event()
        self.exited_at = 0.0
        self.result: BashResult | None = None
        self.failure: MoorageError | None = None
        self.is_stopping = False
        self.is_told = False
        attempt.command = replace(attempt.command, timeout=_UNLIMITED_SECONDS, on_output=self._keep)
        attempt.shell = ShellState(attempt.shell.directory, {**POLLING, **attempt.shell.variables})

    def mark_exited(self) -> None:
        self.exited_at = time.monotonic()
        self.exited.set()

    def info(self) -> JobInfo:
        log = plain_text(self.log.decode(errors="replace"))
        text = self.attempt.command.text
        return JobInfo(self.number, text, not self.exited.is_set(), log, self.result)

    def ending(self) -> str:
        return job_ending(self.number, self.attempt.caller.mode, self.result or str(self.failure))

    async def stop(self) -> None:
        if not (self.exited.is_set() or self.is_stopping):
            self.is_stopping = True
            self.attempt.sandbox.terminate()
        await self.exited.wait()

    def _keep(self, _: Stream, data: bytes) -> None:
        self.log += data
        del self.log[:-_LOG_BYTES]


class Jobs:
    """One workspace's jobs in this process. A session sees only its own."""

    def __init__(self, provider: SandboxProvider, limits: Limits, store: WorkspaceStore) -> None:
        self._provider = provider
        self._limits = limits
        self._store = store
        self._jobs: list[Job] = []
        self._numbers = itertools.count(1)
        self._starting = asyncio.Lock()

    async def start(
        self,
        execution: str,
        started_seq: int,
        prepare: Callable[[], Awaitable[Attempt]],
        run: Callable[[Job], Awaitable[BashResult]],
    ) -> events.CommandFinished:
        """Start a job, and give the result of the command that asked for it."""
        async with self._starting:  # Or two sessions could pass the limit together.
            if refusal := self._refusal():
                return events.CommandFinished(execution, "exited", 1, "unchanged", notes=(refusal,))
            job = Job(next(self._numbers), await prepare(), started_seq)
        job.task = asyncio.create_task(_run(job, run, self._store.scratch))
        settled = [each for each in self._jobs if each.task.done()]
        self._jobs = [each for each in self._jobs if each not in settled[:-_REMEMBERED_JOBS]]
        self._jobs.append(job)
        with suppress(TimeoutError):
            await asyncio.wait_for(job.exited.wait(), _FIRST_WORDS_SECONDS)
        number = job.number
        note = f"Started job {number}. Use `job log {number}` and `job stop {number}`."
        if job.exited.is_set():
            note = f"Started job {number}, which has already ended."
        so_far = job.info().log[-self._limits.output_bytes :]
        return events.CommandFinished(execution, "exited", 0, "unchanged", so_far, notes=(note,))

    @property
    def are_busy(self) -> bool:
        """Whether any still runs, or has yet to store its end."""
        return any(not job.task.done() for job in self._jobs)

    @property
    def busy_sessions(self) -> set[str]:
        return {job.attempt.caller.session for job in self._jobs if not job.task.done()}

    def ran_since(self, moment: float) -> bool:
        """Whether any has been running since this `time.monotonic()`."""
        return any(not job.exited.is_set() or job.exited_at >= moment for job in self._jobs)

    def of(self, session: str) -> list[Job]:
        return [job for job in self._jobs if job.attempt.caller.session == session]

    def sandboxes(self, session: str) -> dict[int, Sandbox]:
        """Those of the session's running jobs, by number."""
        return {j.number: j.attempt.sandbox for j in self.of(session) if not j.exited.is_set()}

    def find(self, session: str, number: object) -> Job:
        for job in self.of(session):
            if str(job.number) == str(number):
                return job
        raise NotFoundError(
            f"This session has no job {inert_line(str(number))}.",
            "Jobs end with the Moorage process that started them.",
        )

    async def stop(self, job: Job) -> BashResult:
        await job.stop()
        await shielded(job.task)
        if job.failure:
            raise job.failure
        assert job.result is not None
        return job.result

    async def refresh(self) -> None:
        """Show the running jobs the files as they are now."""
        for job in self._running():
            await job.attempt.sandbox.hydrate()

    async def news(self, session: str) -> list[str]:
        """For the model: what came of each job that has ended since it was last told."""
        lines = []
        for job in self.of(session):
            if job.exited.is_set() and not job.is_told:
                await shielded(job.task)
                job.is_told = True
                lines.append(job.ending())
        return lines

    async def program(self, caller: Caller, arguments: list[str]) -> Reply:
        """The sandbox's `job`."""
        match arguments:
            case [] | ["list"]:
                return Reply("".join(map(_summary, self.of(caller.session))).encode())
            case ["log", number]:
                job = self.find(caller.session, number)
                notes = "".join(f"{note}\n" for note in job.attempt.caller.notes)
                return Reply(bytes(job.log), notes)
            case ["stop", number]:
                await self.find(caller.session, number).stop()
                return Reply()
        raise UsageError("Usage: job list | job log NUMBER | job stop NUMBER")

    async def close(self) -> list[str]:
        return await self.stop_all(self._jobs)

    async def stop_all(self, jobs: list[Job]) -> list[str]:
        """End them, and say what came of those that still ran."""
        running = [job for job in jobs if not job.exited.is_set()]
        await asyncio.gather(*(job.stop() for job in jobs))
        await asyncio.gather(*(shielded(job.task) for job in jobs))
        return [job.ending() for job in running]

    def _running(self) -> list[Job]:
        return [job for job in self._jobs if not job.exited.is_set()]

    def _refusal(self) -> str:
        if BACKGROUND_JOBS not in self._provider.capabilities:
            return (
                f"The {self._provider.name} sandbox has no background jobs. Start the program "
                "with & and use it within the same command."
            )
        if len(self._running()) >= self._limits.jobs:
            most = counted(self._limits.jobs, "job")
            return f"Nothing was started: the limit is {most} at once (limits.jobs)."
        return ""

    async def follow_the_mode(self, job: Job) -> None:
        """A user who has tightened the session since the job began expects that to hold for it."""
        caller = job.attempt.caller
        if chosen := await mode_chosen_since(self._store, caller.session, job.started_seq):
            caller.mode = stricter(caller.mode, chosen)


async def _run(job: Job, run: Callable[[Job], Awaitable[BashResult]], scratch: str) -> None:
    following = asyncio.create_task(_follow_the_user(job))
    try:
        with announced(scratch, Presence(job.attempt.caller.session)):
            job.result = await run(job)
    except MoorageError as error:
        job.failure = error
    finally:
        job.exited.set()
        following.cancel()
        await job.attempt.release()


async def _follow_the_user(job: Job) -> None:
    """Edits made in an editor pass through no transaction."""
    while True:
        await asyncio.sleep(_REFRESH_SECONDS)
        await job.attempt.sandbox.hydrate()


def as_of_a_job(ending: ExecutionResult, was_stopped: bool) -> ExecutionResult:
    """Being stopped is how a server ends. Caches are dropped, or later commands' would conflict."""
    finished, report = ending.finished, ending.report
    if was_stopped and finished.status == "timed_out":
        finished = replace(finished, status="killed", notes=("It did not end when asked to.",))
    steps = [step for step in report.steps if not is_cache(step.path)]
    is_whole = ending.is_whole or (was_stopped and finished.exit_code == _ENDED_ON_REQUEST)
    alike = [path for path in report.alike if not is_cache(path.encode(errors="replace"))]
    report = SyncReport(steps, report.vanished, times=report.times, alike=alike)
    return replace(ending, finished=finished, report=report, is_whole=is_whole)


def _summary(job: Job) -> str:
    state = "ended" if job.exited.is_set() else "running"
    return f"{job.number}\t{state}\t{inert_line(job.attempt.command.text[:200])}\n"
