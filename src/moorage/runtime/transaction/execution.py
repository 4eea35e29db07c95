"""Running one command in its sandbox, and gathering its output and its changes."""

import time
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from moorage.core import events
from moorage.core.effects import SyncReport, path_label
from moorage.core.errors import MoorageError, UsageError
from moorage.core.records import new_id
from moorage.core.sandbox import (
    ChangeLimitError,
    ExecRequest,
    Exit,
    OutputSink,
    Sandbox,
    SandboxSpec,
    ShellState,
    Stream,
)
from moorage.core.scope import WHOLE, Scope
from moorage.core.store import BlobBatch, Moment
from moorage.core.text import listed, valid_text
from moorage.runtime.cancellation import CancelToken, StopKind, Stopped
from moorage.runtime.egress.programs import Caller
from moorage.runtime.egress.server import Gateway
from moorage.runtime.log.stored_images import store_images
from moorage.runtime.transaction.output import Outputs

_REFUSALS = ("Read-only file system", "Permission denied", "Device or resource busy")


def check_command(text: str, timeout: float | None) -> None:
    if "\0" in text:
        raise UsageError("A command cannot hold a NUL character.", "Write it as \\0 in printf.")
    try:
        text.encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise UsageError(
            "A command cannot hold half of a surrogate pair.", "Pass valid text."
        ) from error
    if timeout is not None and not 0 < timeout < float("inf"):
        raise UsageError("The timeout must be a number of seconds above zero.")


class Command(Struct, frozen=True):
    """`call` is the tool call behind it. A command without one is a whole turn by itself."""

    text: str
    timeout: float
    call: str | None = None
    on_output: OutputSink | None = None
    scope: Scope = WHOLE
    background: bool = False

    def __post_init__(self) -> None:
        check_command(self.text, self.timeout)

    def intent(self) -> events.CommandStarted:
        return events.CommandStarted(new_id("x"), valid_text(self.text), self.call, self.background)


class ExecutionResult(Struct, frozen=True):
    """How a run went and what it left. The outcome in `finished` is still to be decided.

    Unless it `is_whole`, it was cut short and may have left anything half done. One that
    `is_refused` overstepped its limits or its scope. The changes of neither may be applied.
    """

    finished: events.CommandFinished
    since: Moment | None
    is_whole: bool = False
    report: SyncReport = SyncReport()
    shell: ShellState | None = None
    is_refused: bool = False

    @property
    def was_stopped(self) -> bool:
        return self.finished.status in ("cancelled", "interrupted")

    def stopped(self, kind: StopKind) -> "ExecutionResult":
        finished = replace(self.finished, status=kind, exit_code=None)
        return ExecutionResult(finished, self.since)


@dataclass
class Attempt:
    """One run of a command in its sandbox: `execute`, and then `collect`."""

    command: Command
    sandbox: Sandbox
    spec: SandboxSpec
    shell: ShellState
    gateway: Gateway
    caller: Caller
    outputs: Outputs

    async def execute(self, execution: str, since: Moment, token: CancelToken) -> ExecutionResult:
        """Return once its processes have ended."""
        began, shell = time.monotonic(), None
        try:
            ended = await self._exec(since, token)
        except Stopped as stop:
            finished = events.CommandFinished(execution, stop.kind, None, "discarded")
        else:
            shell = ended.shell
            finished = events.CommandFinished(
                execution, ended.status, ended.code, "discarded", notes=ended.notes
            )
        finished = replace(finished, seconds=round(time.monotonic() - began, 4))
        return ExecutionResult(finished, since, finished.status == "exited", shell=shell)

    async def collect(self, result: ExecutionResult, blobs: BlobBatch) -> ExecutionResult:
        """Add its changes and its output. Needs the lease, or `gc` could take their blobs."""
        if not result.was_stopped:
            result = await self._with_changes(result, blobs)
        finished = self.outputs.added_to(result.finished, blobs)
        finished = replace(finished, images=store_images(self.caller.images, blobs))
        notes = (*self.caller.notes, *finished.notes, *self._explanations(finished))
        return replace(result, finished=replace(finished, notes=tuple(map(valid_text, notes))))

    async def release(self) -> None:
        self.outputs.close()
        await self.sandbox.release()

    async def _exec(self, since: Moment, token: CancelToken) -> Exit:
        def on_output(stream: Stream, data: bytes) -> None:
            self.outputs.add(stream, data)
            if self.command.on_output:
                self.command.on_output(stream, data)

        script = self.command.text.encode(errors="surrogateescape")
        async with self.gateway.admitting(self.caller, self.sandbox.gateway_port) as variables:
            request = ExecRequest(
                script, self.command.timeout, self.shell, variables, since.times_ns
            )
            with token.stoppable():
                await self.sandbox.hydrate()
                return await self.sandbox.exec(request, on_output)

    async def _with_changes(self, result: ExecutionResult, blobs: BlobBatch) -> ExecutionResult:
        try:
            report = await self.sandbox.collect(blobs)
        except ChangeLimitError as error:
            self.caller.notes.append(str(error))
            return replace(result, is_refused=True)
        self.caller.notes += report.notes
        if self.caller.reverts and result.is_whole:
            try:
                report = await self._reverting(report, blobs)
            except MoorageError as error:
                self.caller.notes.append(f"Nothing was reverted. {error.cause}")
                result = replace(result, finished=replace(result.finished, exit_code=1))
        if (scope := self.spec.scope) == WHOLE:
            return replace(result, report=report)
        # Whatever the provider let through, nothing out of scope reaches the folder.
        report = replace(report, times=[t for t in report.times if scope.can_write(t.root, t.path)])
        if outside := [s for s in report.steps if not scope.can_write(s.root, s.path)]:
            paths = listed(sorted(path_label(step.root, step.path) for step in outside))
            self.caller.notes.append(f"It wrote where its scope does not allow: {paths}.")
            return replace(result, is_refused=True, report=report)
        return replace(result, report=report)

    async def _reverting(self, report: SyncReport, blobs: BlobBatch) -> SyncReport:
        """The revert stands in for the command's changes, and so is judged as they would be."""
        if report.steps:
            raise UsageError("`history revert` needs a command that changes nothing else.")
        return SyncReport(await self.caller.reverts[-1](blobs))

    def _explanations(self, finished: events.CommandFinished) -> list[str]:
        notes = []
        if finished.status == "timed_out" and not self.command.background:
            notes.append(f"The time limit was {self.command.timeout:g} s.")
        if self.spec.scope != WHOLE and (
            finished.exit_code or any(words in finished.stderr for words in _REFUSALS)
        ):
            notes.append(describe_scope(self.spec.scope))
        return notes


def describe_scope(scope: Scope) -> str:
    parts = [] if scope.only is None else [f"only {listed(list(scope.only)) or 'nothing'} is shown"]
    for paths, word in ((scope.hidden, "hidden"), (scope.read_only, "read-only")):
        if paths:
            parts.append(f"{listed(list(paths))} is {word}")
    return f"What is out of scope is refused: {'; '.join(parts)}."
