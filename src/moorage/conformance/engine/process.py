"""A subject that is a process: started in a group of its own, watched, and always cleaned up."""

import asyncio
import os
import shlex
import signal
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import cast

from moorage.conformance.engine.failures import Failure, SubjectUnusable
from moorage.core.text import byte_size

OUTPUT_LIMIT = 32_000_000

_KEPT_STDERR = 16_384
_GRACE_SECONDS = 2.0


class Process:
    """Reading from it raises `Failure` if it has crashed or flooded, and waits if it hangs."""

    def __init__(self, command: Sequence[str], must_live: bool, output_limit: int) -> None:
        self.command = tuple(command)
        self.status: int | None = None  # Negative for a signal.
        self.failure: Failure | None = None
        self._must_live = must_live
        self._output_limit = output_limit
        self._output_size = 0
        self._stdout = bytearray()
        self._stderr = bytearray()
        self._is_stderr_cut = False
        self._open_pipes = {1, 2}
        self.is_stopping = False
        self._is_group_gone = False
        self._changed = asyncio.Event()
        self._transport: asyncio.SubprocessTransport

    @property
    def pid(self) -> int:
        return self._transport.get_pid()

    @property
    def stderr(self) -> str:
        """The end of its standard error, from the start of a line, so no secret is cut in two."""
        kept = self._stderr.partition(b"\n")[2] if self._is_stderr_cut else self._stderr
        return kept.decode(errors="replace")

    @property
    def ending(self) -> str:
        if self.status is None:
            return "a process that is still running"
        if self.status < 0:
            return f"death by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"exit status {self.status}"

    def write(self, data: bytes) -> None:
        """Never blocks. What a dead process cannot take is dropped, and the next read says why."""
        if not (pipe := self._stdin()).is_closing():
            pipe.write(data)

    def close_stdin(self) -> None:
        self._stdin().close()

    async def read_line(self) -> bytes:
        """The next line of standard output, without its ending."""
        searched = 0
        while (end := self._stdout.find(b"\n", searched)) < 0:
            searched = len(self._stdout)
            await self._more_than(searched, "a line of output")
        return self._take(end + 1)[:-1].removesuffix(b"\r")

    async def finish(self) -> tuple[int, bytes]:
        """Wait for it to end by itself. Gives its exit status and the output not yet read."""
        self._must_live = False
        await self._until(lambda: self.status is not None)
        self._signal(signal.SIGKILL)  # A child that it left behind would hold the pipes open.
        await self._within(_GRACE_SECONDS, lambda: not self._open_pipes)
        if self.failure:
            raise self.failure
        assert self.status is not None
        return self.status, self._take(len(self._stdout))

    async def failed(self) -> Failure:
        """Wait until it floods, or ends although it must live."""
        await self._until(lambda: self.failure is not None)
        await self.settle()
        assert self.failure
        return self.failure

    async def settle(self, seconds: float = 0.25) -> None:
        """A dying process closes its sockets before its status and last words arrive."""
        await self._within(seconds, lambda: self.status is not None and not self._open_pipes)

    async def stop(self, grace: float = _GRACE_SECONDS) -> None:
        """End its whole process group: politely, and after `grace` seconds by force."""
        self.is_stopping = True
        try:
            self._signal(signal.SIGTERM)
            await self._within(grace, lambda: self.status is not None)
        finally:
            self._signal(signal.SIGKILL)
            self._is_group_gone = True
            try:
                await self._until(lambda: self.status is not None)
                await self.settle()
            finally:
                self._transport.close()

    def _stdin(self) -> asyncio.WriteTransport:
        return cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))

    def _take(self, size: int) -> bytes:
        taken = bytes(self._stdout[:size])
        del self._stdout[:size]
        return taken

    async def _more_than(self, size: int, expected: str) -> None:
        await self._until(
            lambda: len(self._stdout) > size or 1 not in self._open_pipes or self.status is not None
        )
        if len(self._stdout) <= size:
            await self._within(_GRACE_SECONDS, lambda: 1 not in self._open_pipes)
            await self.settle(_GRACE_SECONDS)
        if self.failure and self.failure.finding.kind == "flood":
            raise self.failure
        if len(self._stdout) <= size:
            if self.status:
                raise Failure(expected, self.ending, "crash")
            raise Failure(expected, f"the end of its output, and {self.ending}", "closed")

    async def _until(self, is_met: Callable[[], bool]) -> None:
        while not is_met():
            self._changed.clear()
            await self._changed.wait()

    async def _within(self, seconds: float, is_met: Callable[[], bool]) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._until(is_met)

    def _signal(self, number: int) -> None:
        if self._is_group_gone:
            return  # Its number may be another group's by now.
        try:
            os.killpg(self.pid, number)
        except (ProcessLookupError, PermissionError):
            self._is_group_gone = True


class _Pipes(asyncio.SubprocessProtocol):
    def __init__(self, process: Process) -> None:
        self._process = process

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process._transport = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        process = self._process
        process._output_size += len(data)
        if process._output_size > process._output_limit:
            expected = f"at most {byte_size(process._output_limit)} of output"
            seen = f"more, on standard {'output' if fd == 1 else 'error'}"
            process.failure = process.failure or Failure(expected, seen, "flood")
            process._signal(signal.SIGKILL)
        elif fd == 1:
            process._stdout += data
        else:
            process._stderr += data
            process._is_stderr_cut |= len(process._stderr) > _KEPT_STDERR
            del process._stderr[:-_KEPT_STDERR]
        process._changed.set()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._process._open_pipes.discard(fd)
        self._process._changed.set()

    def process_exited(self) -> None:
        process = self._process
        process.status = process._transport.get_returncode()
        process._signal(0)
        if process._must_live and not process.is_stopping and not process.failure:
            process.failure = Failure("the subject to keep running", process.ending, "crash")
        process._changed.set()


@asynccontextmanager
async def supervise(
    command: Sequence[str],
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    must_live: bool = False,
    output_limit: int = OUTPUT_LIMIT,
) -> AsyncIterator[Process]:
    """Run `command` for the length of the block, with `env` added to the kit's environment."""
    if not command:
        raise SubjectUnusable("The subject's command is empty.")
    process = Process(command, must_live, output_limit)
    try:
        await asyncio.get_running_loop().subprocess_exec(
            lambda: _Pipes(process),
            *command,
            env={**os.environ, **(env or {})},
            cwd=cwd,
            start_new_session=True,
        )
    except OSError as error:
        raise SubjectUnusable(
            f"Cannot start {shlex.quote(command[0])}: {error.strerror}.",
            "Give the program and each of its arguments as separate words.",
        ) from None
    try:
        yield process
    finally:
        await process.stop()
