"""The relay's start. Its standard streams are the user's.

The arguments are a socket to the owner, and the program's terminal and three pipes, each -1 if it
has none. On the socket, `s` asks it to give the terminal back for a while, and `r` to take it
again. It answers each with a byte, and ends once both the socket and the program's output have.
"""

import os
import select
import signal
import sys
import termios
import threading
import time
import tty
from contextlib import suppress
from typing import Any

from .screen import Screen

_CHUNK = 1 << 16
_SECONDS_FOR_ANSWERS = 0.05


def main() -> None:
    owner, terminal, stdin, *outputs = map(int, sys.argv[1:])
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    if stdin >= 0:
        threading.Thread(target=_pour, args=(0, stdin, stdin), daemon=True).start()
    pouring = [
        threading.Thread(target=_pour, args=(pipe, number, pipe))
        for number, pipe in enumerate(outputs, start=1)
        if pipe >= 0
    ]
    for thread in pouring:
        thread.start()
    if terminal >= 0:
        _Terminal(terminal, has_keyboard=stdin < 0).serve(owner)
    for thread in pouring:
        thread.join()
    with suppress(ConnectionError):
        while os.read(owner, 1):  # The program may still be reading its input.
            pass
    os._exit(0)


def _pour(source: int, target: int, pipe: int) -> None:
    """Closing the program's `pipe` passes on the end of its input, or that its reader has gone."""
    with suppress(OSError):
        while select.select([source], [], [])[0] and (data := os.read(source, _CHUNK)):
            _write(target, data)
    os.close(pipe)


def _write(target: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(target, data) :]
        except BlockingIOError:
            select.select([], [target], [])


class _Terminal:
    def __init__(self, master: int, has_keyboard: bool) -> None:
        self._master = master
        self._has_keyboard = has_keyboard
        self._screen = Screen()
        self._typed = b""
        self._modes: tuple[list[Any], list[Any]] | None = None
        """The user's own and the raw ones, while the keyboard is taken."""
        os.set_blocking(master, False)

    def serve(self, owner: int) -> None:
        sources = [self._master, owner]
        try:
            self._take()
            while True:
                keyboard = [0] if self._modes and not self._typed else []
                ready = select.select(sources + keyboard, [self._master] * bool(self._typed), [])[0]
                if 0 in ready:
                    self._read_keys()
                if self._typed:
                    with suppress(BlockingIOError):
                        self._typed = self._typed[os.write(self._master, self._typed) :]
                if self._master in ready:
                    self._show()
                elif owner in ready and not self._obey(owner):
                    sources.remove(owner)
        except OSError:
            return  # No process has the terminal open any more.
        finally:
            self._give_back(is_last=True)

    def _read_keys(self) -> None:
        try:
            self._typed = os.read(0, _CHUNK)
        except BlockingIOError:
            return
        except OSError:
            self._typed = b""
        if not self._typed:  # The user's terminal has hung up.
            self._modes = None

    def _show(self) -> None:
        with suppress(BlockingIOError):
            if not (data := os.read(self._master, _CHUNK)):
                raise OSError
            with suppress(OSError):  # The program must be able to end, with nobody watching.
                _write(1, data)
            self._screen.note(data)

    def _obey(self, owner: int) -> bool:
        with suppress(ConnectionError):
            if request := os.read(owner, 1):
                self._take() if request == b"r" else self._give_back(is_last=False)
                return bool(os.write(owner, request))
        return False

    def _take(self) -> None:
        if self._has_keyboard and not self._modes:
            with suppress(termios.error):
                own = termios.tcgetattr(0)
                tty.setraw(0, termios.TCSADRAIN)
                self._modes = own, termios.tcgetattr(0)

    def _give_back(self, is_last: bool) -> None:
        modes, self._modes = self._modes, None
        with suppress(OSError, termios.error):
            if is_last:
                _write(1, self._screen.resetting())
            if modes and self._screen.may_answer:
                time.sleep(_SECONDS_FOR_ANSWERS)
                termios.tcflush(0, termios.TCIFLUSH)
            # If Moorage was killed, the user's shell may have set modes of its own by now.
            if modes and termios.tcgetattr(0) == modes[1]:
                termios.tcsetattr(0, termios.TCSADRAIN, modes[0])
