"""Starting one command's shell, and ending everything that descends from it."""

import os
import time

from . import linux, wire

_SIGKILL = 9
_RESETTABLE_SIGNALS = [number for number in range(1, 32) if number not in (9, 19)]
_LONGEST_ARGUMENT = 128 * 1024 - 1
_FROM_DESCRIPTOR = b'eval "$(</dev/fd/3)" 3<&-'
# Time for the likes of `> >(tee log)`, which end by themselves just after the shell.
_GRACE = 0.1


class Shell:
    """`deadline` is when `finish` is due, at the latest."""

    def __init__(self, plan: wire.Plan, timeout: float, script: int, out: int, err: int) -> None:
        actions = [(os.POSIX_SPAWN_DUP2, out, 1), (os.POSIX_SPAWN_DUP2, err, 2)]
        for pipe in (out, err):
            os.chown(pipe, *plan.user)  # Or else /dev/stdout cannot be opened.
        if (size := os.fstat(script).st_size) <= _LONGEST_ARGUMENT:
            text = os.pread(script, size, 0)
        else:
            text = _FROM_DESCRIPTOR
            actions.append((os.POSIX_SPAWN_DUP2, script, 3))
        os.chdir(plan.roots[0])
        # This shares our memory until it executes, which costs far less than a fork.
        self._pid = os.posix_spawn(
            plan.shell,
            [b"bash", b"-c", b"--", text],
            plan.environment,
            file_actions=actions,
            setsid=True,
            setsigmask=(),
            setsigdef=_RESETTABLE_SIGNALS,
        )
        os.chdir("/")
        self.deadline = time.monotonic() + timeout
        self._code: int | None = None

    def reap(self) -> bool:
        """Collect the processes that have ended, and say whether that was all of them."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._pid and self._code is None:
                    self._code = os.waitstatus_to_exitcode(ended[1])
                    self.deadline = time.monotonic() + _GRACE
        except ChildProcessError:
            return True
        return False

    def finish(self) -> tuple[str, int, list[bytes]]:
        """End whatever is left. Return the status, the code and the names of stray processes."""
        strays = []
        if not self.reap():
            strays = _process_names()
            _end_all()
        if self._code is None:
            return "timed_out", 128 + _SIGKILL, []
        if self._code < 0:
            return "killed", 128 - self._code, strays
        return "exited", self._code, strays


def _end_all() -> None:
    """As process 1, we inherit every orphan, and one signal reaches all of them at once."""
    if os.getpid() != 1:
        raise RuntimeError("The supervisor is not in a PID namespace of its own.")
    try:
        os.kill(-1, _SIGKILL)
        while True:
            os.wait()
    except (ChildProcessError, ProcessLookupError):
        return


def _process_names() -> list[bytes]:
    names = []
    for pid in os.listdir(b"/proc"):
        if pid.isdigit() and pid != b"1":
            try:
                names.append(linux.read_file(b"/proc/%s/comm" % pid).rstrip(b"\n"))
            except OSError:
                continue  # It has just ended.
    return names
