"""Running one command in its sandbox, and gathering its output and its changes."""

import time
from contextlib import closing

from msgspec import Struct
from msgspec.structs import replace

from moorage.core import events
from moorage.core.blobs import BlobWriter
from moorage.core.effects import SyncReport
from moorage.core.errors import UsageError
from moorage.core.events import EventData
from moorage.core.records import new_id
from moorage.core.sandbox import ExecRequest, OutputSink, Sandbox, Stream
from moorage.core.settings import Limits
from moorage.core.text import valid_text
from moorage.runtime.output import Capture
from moorage.runtime.recorder import DeltaBuffer, Recorder
from moorage.runtime.stopping import Stopped, StopSwitch


class Command(Struct, frozen=True):
    """`call` is the tool call behind it. A command without one is a whole turn by itself."""

    text: str
    timeout: float
    call: str | None = None
    on_output: OutputSink | None = None

    def __post_init__(self) -> None:
        if "\0" in self.text:
            raise UsageError("A command cannot hold a NUL character.", "Write it as \\0 in printf.")
        if not 0 < self.timeout < float("inf"):
            raise UsageError("The timeout must be a number of seconds above zero.")

    def intent(self) -> events.CommandStarted:
        return events.CommandStarted(new_id("x"), valid_text(self.text), self.call)


class Ending(Struct, frozen=True):
    """How a run went and what it left. The outcome in `finished` is still to be decided."""

    finished: events.CommandFinished
    report: SyncReport
    unsent: list[EventData]


async def execute(
    recorder: Recorder,
    sandbox: Sandbox,
    command: Command,
    limits: Limits,
    switch: StopSwitch,
    blobs: BlobWriter,
) -> Ending:
    assert recorder.ledger.execution is not None
    execution = recorder.ledger.execution.started.execution
    deltas = DeltaBuffer(recorder)
    stdout = Capture(
        events.OutputDelta(execution, "stdout", ""), deltas, limits, recorder.store.scratch
    )
    stderr = Capture(
        events.OutputDelta(execution, "stderr", ""), deltas, limits, recorder.store.scratch
    )

    def on_output(stream: Stream, data: bytes) -> None:
        (stdout if stream == "stdout" else stderr).add(data)
        if command.on_output:
            command.on_output(stream, data)

    request = ExecRequest(command.text.encode(errors="surrogateescape"), command.timeout)
    began = time.monotonic()
    with closing(stdout), closing(stderr):
        try:
            with switch.stoppable():
                ended = await sandbox.exec(request, on_output)
        except Stopped as stop:
            report = SyncReport()
            finished = events.CommandFinished(execution, stop.kind, None, "discarded")
        else:
            report = await sandbox.collect(blobs)
            notes = tuple(map(valid_text, (*ended.notes, *report.notes)))
            finished = events.CommandFinished(
                execution, ended.status, ended.code, "discarded", notes=notes
            )
        finally:
            unsent: list[EventData] = [*await deltas.drain()]
        stdout_text, stdout_spill = stdout.finish(blobs)
        stderr_text, stderr_spill = stderr.finish(blobs)
    finished = replace(
        finished,
        stdout=stdout_text,
        stderr=stderr_text,
        stdout_spill=stdout_spill,
        stderr_spill=stderr_spill,
        seconds=round(time.monotonic() - began, 4),
    )
    return Ending(finished, report, unsent)
