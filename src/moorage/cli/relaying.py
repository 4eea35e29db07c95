"""Connecting a wrapped program to this process's own terminal or pipes."""

import asyncio
import fcntl
import os
import signal
import socket
import subprocess
import termios
from contextlib import suppress

from moorage.core.wrapping import Wiring
from moorage.runtime.wrapping.program import WrappedProgram
from moorage.sandbox.launching import bare_environment, command_line

_OUTPUT_MODES = 1
_SIZE_BYTES = 8


def own_wiring() -> Wiring:
    """The program has a terminal if standard output is one."""
    if not os.isatty(1):
        return Wiring(joins_outputs=os.path.samestat(os.fstat(1), os.fstat(2)))
    return Wiring(tuple(filter(os.isatty, range(3))), set_up_terminal=_copy_terminal)


async def relay(program: WrappedProgram) -> int:
    """Return the program's exit status, once its output has passed and the terminal is restored."""
    loop, terminal = asyncio.get_running_loop(), program.terminal
    pipes, program.pipes = program.pipes, {}
    control, theirs = socket.socketpair()
    with control:
        with theirs:
            given = [theirs.fileno(), terminal, *map(pipes.get, range(3))]
            process = subprocess.Popen(
                command_line("relay", *(-1 if fd is None else fd for fd in given)),
                pass_fds=[fd for fd in given if fd is not None],
                env=bare_environment(),
                # It then outlives a kill of this whole process group, and can restore the terminal.
                start_new_session=terminal is not None and 0 not in pipes,
            )
        for fd in pipes.values():
            os.close(fd)
        control.setblocking(False)
        if terminal is not None:
            loop.add_signal_handler(signal.SIGWINCH, _copy_size, terminal)
            _copy_size(terminal)
        suspending = asyncio.create_task(_follow_suspensions(program, control))
        try:
            return await program.wait()
        finally:
            suspending.cancel()
            loop.remove_signal_handler(signal.SIGWINCH)
            await asyncio.wait([suspending])
            control.shutdown(socket.SHUT_WR)
            await asyncio.to_thread(process.wait)


async def _follow_suspensions(program: WrappedProgram, control: socket.socket) -> None:
    """When the program stops on Ctrl-Z, so does this process, and `fg` continues both."""
    loop = asyncio.get_running_loop()

    async def ask(request: bytes) -> None:
        with suppress(ConnectionError):
            await loop.sock_sendall(control, request)
            await loop.sock_recv(control, 1)

    while (terminal := program.terminal) is not None:
        await program.suspended()
        await program.end_burst()
        await ask(b"s")
        os.kill(0, signal.SIGTSTP)
        _wait_for_foreground()
        await ask(b"r")
        _copy_size(terminal)
        program.send_signal(signal.SIGCONT)


def _wait_for_foreground() -> None:
    """The kernel stops a background job that does this, until it is in the foreground."""
    with suppress(termios.error):
        termios.tcdrain(0)


def _copy_terminal(master: int) -> None:
    _wait_for_foreground()
    modes = termios.tcgetattr(1)
    if not os.isatty(0):  # The user's terminal is not made raw then, and so still converts output.
        modes[_OUTPUT_MODES] &= ~termios.OPOST
    termios.tcsetattr(master, termios.TCSANOW, modes)
    _copy_size(master)


def _copy_size(master: int) -> None:
    with suppress(OSError):
        fcntl.ioctl(
            master, termios.TIOCSWINSZ, fcntl.ioctl(1, termios.TIOCGWINSZ, bytes(_SIZE_BYTES))
        )
