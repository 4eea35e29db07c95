"""One command's shell: started ahead of time, given its script, and ended with its descendants.

Starting bash is most of what a small command costs, so it is done before the command is known.
Bash waits on a pipe, which it takes for its start-up file. Meanwhile its `-c` argument is only room
for a script. We write the real one over that, as `setproctitle` does, and bash then runs it exactly
as if it had been started with it. Where that cannot be done, the room holds an `eval` of the same.
"""

import os
import time

from .. import linux, usage
from ..lifetime import GRACE, GRACE_WHEN_ASKED, RESETTABLE_SIGNALS, Ending, ending
from . import wire

_SIGKILL, _SIGTERM = 9, 15
_ROOM = b'eval -- "$BASH_EXECUTION_STRING"'.ljust(32 * 1024)
_NAME = b"bash"
_INTERVAL_WHEN_WRAPPED = 0.5  # Such a program is mostly idle, and must then cost next to nothing.
_PRELUDE = (
    b"exec 3<&-; %s unset BASH_ENV OLDPWD; export OLDPWD; SECONDS=0; "
    b"BASH_EXECUTION_STRING=%s; : bash"
)
_ARGUMENTS = slice(45, 47)  # Their start and end in /proc/PID/stat, counting from after the name.


class Shell:
    """`deadline` is set while a command runs, and is when `finish` is due at the latest."""

    def __init__(self, plan: wire.Plan, outputs: list[int]) -> None:
        self.deadline: float | None = None
        self.next_look = 0.0
        self._limits = (0, 0)
        self._excess = ""
        self._grace = GRACE
        self._interval = usage.INTERVAL
        self._outputs = outputs
        self._code: int | None = None
        waiting, self._prelude = os.pipe()
        try:
            self._pid = _spawn(plan, [*outputs, waiting], setsid=True)
        except NotImplementedError:
            # A Python built against old headers. Our own session has no terminal either.
            self._pid = _spawn(plan, [*outputs, waiting], setpgroup=0)
        os.close(waiting)

    def run(self, script: bytes, setup: bytes, timeout: float, limits: tuple[int, int]) -> None:
        if len(script) <= len(_ROOM):
            self._fill_room(script)
        with open(self._prelude, "wb", buffering=0) as prelude:
            prelude.write(_PRELUDE % (setup, _quoted(script)))
        self.deadline = time.monotonic() + timeout
        self.next_look = time.monotonic() + usage.INTERVAL
        self._limits = limits

    def give_way(self, leader: int, limits: tuple[int, int]) -> None:
        """Watch a wrapped program's leader, with no time limit, in place of the waiting bash."""
        os.kill(self._pid, _SIGKILL)
        os.waitpid(self._pid, 0)
        os.close(self._prelude)
        self._pid, self._limits, self._interval = leader, limits, _INTERVAL_WHEN_WRAPPED
        self.deadline = float("inf")

    def terminate(self) -> None:
        self._grace = GRACE_WHEN_ASKED
        self.deadline = time.monotonic() + self._grace
        _signal_all(_SIGTERM)

    def is_due(self) -> bool:
        """Whether the command is out of time, or over one of its other limits."""
        if self.deadline is None:
            return False
        if (now := time.monotonic()) >= self.next_look:
            self._excess = usage.excess(_processes(), *self._limits)
            self.next_look = time.monotonic() + self._interval
        return bool(self._excess) or now >= self.deadline

    def close(self) -> None:
        for fd in self._outputs:
            os.close(fd)

    def _fill_room(self, script: bytes) -> None:
        # While the kernel loads bash, the arguments end at 0, and then for a moment at their start.
        for _ in range(1000):
            try:
                fields = linux.read_file(b"/proc/%d/stat" % self._pid).rpartition(b")")[2].split()
                start, end = map(int, fields[_ARGUMENTS])
                if end - start > len(_ROOM):
                    room = end - len(_NAME + b"\0") - len(_ROOM + b"\0")
                    linux.write_memory(self._pid, room, script.ljust(len(_ROOM), b"\0"))
                    return
            except FileNotFoundError:
                pass
            except OSError:
                return
            time.sleep(0.0001)

    def reap(self) -> bool:
        """Collect the processes that have ended, and say whether that was all of them."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._pid and self._code is None:
                    self._code = os.waitstatus_to_exitcode(ended[1])
                    self.deadline = time.monotonic() + self._grace
        except ChildProcessError:
            return True
        return False

    def finish(self) -> Ending:
        """End whatever is left."""
        strays = []
        if not self.reap():
            strays = usage.names(_processes()[:100])
            _end_all()
        return ending(self._code, self._excess, strays)


def _spawn(plan: wire.Plan, descriptors: list[int], **apart: int) -> int:
    # This shares our memory until it executes, which costs far less than a fork.
    return os.posix_spawn(
        plan.shell,
        [plan.shell, b"-c", b"--", _ROOM, _NAME],
        {**plan.environment, b"BASH_ENV": b"/dev/fd/3"},
        file_actions=[
            (os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(descriptors, start=1)
        ],
        setsigmask=(),
        setsigdef=RESETTABLE_SIGNALS,
        **apart,  # type: ignore[arg-type]
    )


def _quoted(text: bytes) -> bytes:
    return b"'" + text.replace(b"'", b"'\\''") + b"'"


def _signal_all(number: int) -> None:
    """As process 1, we inherit every orphan, and one signal reaches all of them at once."""
    if os.getpid() != 1:
        raise RuntimeError("The supervisor is not in a PID namespace of its own.")
    try:
        os.kill(-1, number)
    except ProcessLookupError:
        return


def _end_all() -> None:
    _signal_all(_SIGKILL)
    try:
        while True:
            os.wait()
    except ChildProcessError:
        return


def _processes() -> list[bytes]:
    return [pid for pid in os.listdir(b"/proc") if pid.isdigit() and pid != b"1"]
