"""The parent of a wrapped program, which leads its session as a login shell would.

The kernel ignores Ctrl-Z for a process whose parent is in another session, so the supervisor cannot
be that parent. The leader talks to the owner on a socket of its own:

    leader                                              owner
    the numbers of the piped streams + their other
        ends, and the terminal's master side            (), once the terminal is set up
    whether the program was found
    (), each time that the program stops                a signal to send to it, at any time
"""

import _signal  # type: ignore[import-not-found]  # `signal` imports enum, which is slow.
import _socket
import os
import select

from .. import linux
from ..lifetime import RESETTABLE_SIGNALS
from . import wire

_TIOCSCTTY = 0x540E
_CAPABILITY_VERSION = 0x20080522
_FAILED = 125
# Descriptors 3 and 4 are the script, and a pipe on which it says that the program is missing.
_SCRIPT = b". /dev/fd/3"


def start(
    plan: wire.Plan, script: int, socket: int, on_terminal: tuple[int, ...], joins_outputs: bool
) -> int:
    """Return the leader's process id. It exits with the program's status."""
    if pid := os.fork():
        return pid
    code = _FAILED
    try:
        _detach([script, socket])
        owner = _socket.socket(fileno=socket)
        streams, terminal = _make_streams(owner, on_terminal, joins_outputs)
        missing, telling = os.pipe()
        if not (program := os.fork()):
            _become_program(plan, [*streams, script, telling], terminal)
        # The terminal stays open, so that its master side hears of no end before the program's.
        for fd in {*streams, telling}.difference([terminal]):
            os.close(fd)
        wire.send(owner, (not os.read(missing, 1),))
        code = _attend(program, owner)
    finally:
        os._exit(code)


def _detach(kept: list[int]) -> None:
    """Keep none of the supervisor's descriptors or capabilities, and start a session."""
    os.closerange(3, min(kept))
    os.closerange(min(kept) + 1, max(kept))
    os.closerange(max(kept) + 1, os.sysconf("SC_OPEN_MAX"))
    linux.call("capset", linux.pack((4, _CAPABILITY_VERSION), (4, 0)), bytes(24))
    _signal.pthread_sigmask(_signal.SIG_BLOCK, RESETTABLE_SIGNALS)
    os.setsid()


def _make_streams(
    owner: _socket.socket, on_terminal: tuple[int, ...], joins_outputs: bool
) -> tuple[list[int], int | None]:
    """The program's three streams, and its terminal. That is new, and is not the user's."""
    master, terminal = os.openpty() if on_terminal else (None, None)
    streams, theirs = list[int](), dict[int, int]()
    for number in range(3):
        if terminal is not None and number in on_terminal:
            streams.append(terminal)
        elif number == 2 and joins_outputs:
            streams.append(streams[1])
        else:
            reading, writing = os.pipe()
            streams.append(writing if number else reading)
            theirs[number] = reading if number else writing
    if terminal is not None:
        linux.call("ioctl", terminal, _TIOCSCTTY, 0)
    given = [*theirs.values(), *([] if master is None else [master])]
    wire.send(owner, tuple(theirs), given)
    for fd in given:
        os.close(fd)
    wire.receive(owner)
    return streams, terminal


def _become_program(plan: wire.Plan, descriptors: list[int], terminal: int | None) -> None:
    os.setpgid(0, 0)
    if terminal is not None:
        os.tcsetpgrp(terminal, os.getpid())
    # By way of higher numbers, so that none is replaced before it has been moved.
    spare = max(*descriptors, len(descriptors)) + 1
    moved = [os.dup2(fd, spare + index, False) for index, fd in enumerate(descriptors)]
    for number, fd in enumerate(moved):
        os.dup2(fd, number)
    for number in RESETTABLE_SIGNALS:
        _signal.signal(number, _signal.SIG_DFL)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, [])
    os.execve(plan.shell, [b"bash", b"--norc", b"-c", _SCRIPT], plan.environment)


def _attend(program: int, owner: _socket.socket) -> int:
    mask = linux.pack((8, 1 << (_signal.SIGCHLD - 1)))
    child_signals = linux.call("signalfd4", -1, mask, len(mask), os.O_CLOEXEC)
    while True:
        pid, status = os.waitpid(program, os.WNOHANG | os.WUNTRACED)
        if pid and not os.WIFSTOPPED(status):
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code
        if pid:
            wire.send(owner, ())
        elif child_signals in select.select([child_signals, owner.fileno()], [], [])[0]:
            os.read(child_signals, 4096)
        else:
            os.kill(-os.getpgid(program), *wire.receive(owner)[0])
