"""The supervisor's start and its loop.

The arguments are the file with its config, and descriptors for the command's two outputs. It writes
(status, code, excess, strays) to standard output, marshalled, or else (errno, cause).
"""

import _signal  # type: ignore[import-not-found]  # `signal` imports enum, which is slow.
import marshal
import os
import select
import sys
import time

from .. import usage
from ..lifetime import GRACE, GRACE_WHEN_ASKED, Ending, ending
from .config import TERMINATE, Config

if sys.platform == "darwin":
    from .seatbelt import Jail
else:
    from .jail import Jail


def main() -> None:
    with open(sys.argv[1], "rb") as file:
        config = Config(**marshal.load(file))
    outputs = [int(fd) for fd in sys.argv[2:4]]
    for fd in map(int, sys.argv[2:]):
        os.set_inheritable(fd, False)
    result: tuple[object, ...]
    try:
        result = _Watch(config, outputs).run()
    except OSError as error:
        result = (error.errno, error.strerror)
    try:
        os.write(1, marshal.dumps(result))
    finally:
        os._exit(0)


class _Watch:
    def __init__(self, config: Config, outputs: list[int]) -> None:
        self._config = config
        self._child_signals, wake = os.pipe()
        os.set_blocking(wake, False)
        _signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        self._jail = Jail(config)
        self._shell = self._jail.start(outputs)
        self._code: int | None = None
        self._grace = GRACE
        self._deadline = time.monotonic() + config.timeout

    def run(self) -> Ending:
        try:
            excess = self._wait()
            strays = self._jail.names() if self._reap() else []
            code = self._code
        finally:
            while self._reap():
                self._signal_all(_signal.SIGKILL)
                select.select([], [], [], 0.001)
        return ending(code, excess, strays)

    def _wait(self) -> str:
        """Return when it is time to end what is left, with the limit that was passed, if any."""
        next_look = time.monotonic() + usage.INTERVAL
        while (now := time.monotonic()) < self._deadline:
            if now >= next_look:
                if excess := self._jail.excess():
                    return excess
                next_look = time.monotonic() + usage.INTERVAL
            watched = [0, self._child_signals, *self._jail.listeners]
            patience = max(min(next_look, self._deadline) - now, 0)
            for fd in select.select(watched, [], [], patience)[0]:
                if fd == self._child_signals:
                    os.read(fd, 4096)
                    if not self._reap():
                        return ""
                elif fd != 0:
                    self._jail.serve(fd)
                elif os.read(0, 1) == TERMINATE:
                    self._grace = GRACE_WHEN_ASKED
                    self._deadline = time.monotonic() + self._grace
                    self._signal_all(_signal.SIGTERM)
                else:
                    return ""
        return ""

    def _reap(self) -> bool:
        """Collect the processes that have ended, and say whether any is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._shell and self._code is None:
                    self._code = os.waitstatus_to_exitcode(ended[1])
                    self._deadline = time.monotonic() + self._grace
        except ChildProcessError:
            return self._jail.has_orphans()
        return True

    def _signal_all(self, number: int) -> None:
        for pid in self._jail.processes():
            try:
                os.kill(int(pid), number)
            except (ProcessLookupError, PermissionError):
                continue
