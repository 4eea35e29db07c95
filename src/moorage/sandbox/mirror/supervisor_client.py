"""The owner's end of one supervisor process."""

import contextlib
import errno
import marshal
import os
import subprocess

from moorage.core.errors import SandboxError
from moorage.core.sandbox import OutputSink
from moorage.core.text import inert_line
from moorage.sandbox.cooperative import readable
from moorage.sandbox.launching import bare_environment, command_line, unexpected_end
from moorage.sandbox.native.lifetime import Ending
from moorage.sandbox.native.mirror_supervisor.config import STOP, Config
from moorage.sandbox.output import OutputPipes

_LANDLOCK = (
    "The mirror needs Linux 6.2 or later with `landlock` in its `lsm=` list. In a container, the "
    "seccomp profile must allow the three landlock calls."
)
_SECCOMP = "The mirror needs seccomp, and cannot run inside a sandbox that listens to it already."


class Supervisor:
    def __init__(self, config: Config, file: str) -> None:
        with open(file, "wb") as stored:
            marshal.dump(vars(config), stored)
        self._pipes, outputs = zip(os.pipe(), os.pipe(), strict=True)
        try:
            self._process = subprocess.Popen(
                command_line("mirror_supervisor", file, *outputs),
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=outputs,
                cwd="/",
                env=bare_environment(),
                start_new_session=True,
            )
        except BaseException:
            for fd in self._pipes:
                os.close(fd)
            raise
        finally:
            for fd in outputs:
                os.close(fd)

    def tell(self, order: bytes) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError, ValueError):
            self._process.stdin.write(order)

    def stop(self) -> None:
        """Block until none of the command's processes remains."""
        self.tell(STOP)
        self._process.wait()

    async def finish(self, on_output: OutputSink) -> Ending:
        assert self._process.stdout is not None and self._process.stderr is not None
        with self._process, OutputPipes(self._pipes, on_output, lambda: self.tell(STOP)):
            try:
                await readable(self._process.stdout.fileno())
                said = self._process.stdout.read()
            finally:
                self.stop()
            # A process that outlives a killed supervisor could hold the pipe open.
            os.set_blocking(self._process.stderr.fileno(), False)
            complaints = self._process.stderr.read() or b""
        match marshal.loads(said) if said else None:
            case (str(status), int(code), str(excess), list(strays)):
                return status, code, excess, strays
            case (number, str(cause)):
                is_seccomp = cause.startswith("seccomp") or number == errno.EBUSY
                remedy = _SECCOMP if is_seccomp else _LANDLOCK
                raise SandboxError(f"The sandbox failed: {inert_line(cause)}.", remedy)
        raise SandboxError(unexpected_end(complaints), "Nothing was changed.")
