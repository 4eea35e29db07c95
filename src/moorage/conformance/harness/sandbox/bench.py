"""What a sandbox provider's case works with."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from moorage.conformance import Probe
from moorage.core.blobs import digest_of
from moorage.core.effects import Step
from moorage.core.sandbox import ExecRequest, Exit, Sandbox, SandboxProvider, SandboxSpec, Stream

_PATIENCE = 60.0


class Ran(Struct, frozen=True):
    exit: Exit
    stdout: bytes
    stderr: bytes
    steps: dict[bytes, Step]
    times: dict[bytes, int] = {}


class Blobs(dict[str, bytes]):
    def put(self, data: bytes) -> str:
        self[digest_of(data)] = data
        return digest_of(data)

    def put_file(self, descriptor: int) -> tuple[str, int]:
        data = os.pread(descriptor, os.fstat(descriptor).st_size, 0)
        return self.put(data), len(data)


@dataclass
class Bench:
    """`spec` may be replaced before a command. `state` is the directory that it hides."""

    probe: Probe
    provider: SandboxProvider
    folder: Path
    state: Path
    spec: SandboxSpec
    blobs: Blobs = field(default_factory=Blobs)

    @asynccontextmanager
    async def sandbox(self) -> AsyncIterator[Sandbox]:
        sandbox = await self.provider.acquire(self.spec)
        try:
            await sandbox.hydrate()
            yield sandbox
        finally:
            await sandbox.release()

    async def run(self, script: str | ExecRequest) -> Ran:
        async with self.sandbox() as sandbox:
            return await self.run_in(sandbox, script)

    async def run_in(self, sandbox: Sandbox, script: str | ExecRequest) -> Ran:
        request = ExecRequest(script.encode(), _PATIENCE) if isinstance(script, str) else script
        output = {"stdout": bytearray(), "stderr": bytearray()}

        def on_output(stream: Stream, data: bytes) -> None:
            output[stream] += data

        self.probe.sent(request.script)
        async with self.probe.waiting_for("the command to end"):
            ended = await sandbox.exec(request, on_output)
        report = await sandbox.collect(self.blobs)
        steps = {step.path: step for step in report.steps}
        times = {change.path: change.after_ns for change in report.times}
        ran = Ran(ended, bytes(output["stdout"]), bytes(output["stderr"]), steps, times)
        self.probe.received((ran.exit, ran.stdout, ran.stderr, list(steps)))
        return ran
