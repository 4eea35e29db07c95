"""Showing the other processes on this machine that a turn is alive, and hearing from them.

A running turn locks a file of its own, and the kernel frees that lock if its process dies. Another
process appends a line to the file in order to cancel the turn, or to answer its question.
"""

import asyncio
import fcntl
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from glob import glob

import msgspec

from moorage.core.events import ApprovalDecided
from moorage.runtime.lease import open_lock_file

Message = ApprovalDecided | None
"""An answer, or `None` to cancel the turn."""

_POLL_SECONDS = 0.1


class TurnLocks:
    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._own: list[str] = []

    @contextmanager
    def holding(self, turn: str, on_message: Callable[[Message], None]) -> Iterator[None]:
        """Enter it with the lease, and leave it only when the turn's last event is stored."""
        # One process may resume a turn before the one that left it waiting has let go.
        path = f"{self._directory}/{_prefix(turn)}{os.urandom(4).hex()}"
        with ExitStack() as stack:
            stack.callback(os.close, descriptor := open_lock_file(path))
            stack.callback(_remove, path)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            stack.callback(_Listener(descriptor, on_message).stop)
            self._own.append(turn)
            stack.callback(self._own.remove, turn)
            yield

    def is_held(self, turn: str) -> bool:
        """Needs the lease, since it removes what a dead process has left."""
        return turn in self._own or bool(self._held_files(turn))

    def send(self, turn: str, message: Message) -> None:
        """Needs the lease. A turn that has just stopped running does not get the message."""
        for path in self._held_files(turn):
            with suppress(FileNotFoundError), open(path, "r+b", 0) as file:
                file.seek(0, os.SEEK_END)
                file.write(msgspec.json.encode(message) + b"\n")

    def _held_files(self, turn: str) -> list[str]:
        held = []
        for name in glob(f"{_prefix(turn)}*", root_dir=self._directory):
            path = f"{self._directory}/{name}"
            with suppress(FileNotFoundError), open(path, "rb", 0) as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    held.append(path)
                else:
                    os.unlink(path)
        return held


class _Listener:
    def __init__(self, descriptor: int, on_message: Callable[[Message], None]) -> None:
        self._descriptor = descriptor
        self._on_message = on_message
        self._unread = b""
        self._timer = asyncio.get_running_loop().call_later(_POLL_SECONDS, self._read)

    def stop(self) -> None:
        self._timer.cancel()

    def _read(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_POLL_SECONDS, self._read)
        *lines, self._unread = (self._unread + os.read(self._descriptor, 1 << 16)).split(b"\n")
        for line in lines:
            self._on_message(msgspec.json.decode(line, type=Message))


def _prefix(turn: str) -> str:
    """A caller may give a turn any ID, so that is no safe name for a file."""
    return f"{hashlib.sha256(turn.encode(errors='replace')).hexdigest()[:32]}-"


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)
