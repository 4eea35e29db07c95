"""Showing the other processes on this machine that a turn is alive, and hearing from them.

A running turn locks a file that starts with its name, and the kernel frees that lock if its process
dies. Another process appends a line to the file in order to cancel the turn, or to answer it.
"""

import asyncio
import fcntl
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from glob import glob

import msgspec

from moorage.core.errors import StoreError
from moorage.core.events import ApprovalDecided

Message = ApprovalDecided | None
"""An answer, or `None` to cancel the turn."""

_POLL_SECONDS = 0.1
_PREFIX = "turn-"
_NO_TURN = bytes(hashlib.sha256().digest_size)


class TurnLocks:
    def __init__(self, scratch: str) -> None:
        self.directory = f"{scratch}/locks"
        self._own: list[str] = []
        # Creating and removing a file for each turn would slow every flush of the filesystem.
        self._spare: _LockFile | None = None

    @contextmanager
    def holding(self, turn: str, on_message: Callable[[Message], None]) -> Iterator[None]:
        """Enter it with the lease, and leave it only when the turn's last event is stored."""
        file, self._spare = self._spare or _LockFile(self.directory), None
        self._own.append(turn)
        try:
            file.listen(_name_of(turn), on_message)
            yield
        finally:
            self._own.remove(turn)
            if self._spare is None and file.clear():
                self._spare = file
            else:
                file.remove()

    def is_held(self, turn: str) -> bool:
        """Needs the lease, since it removes what a dead process has left."""
        return turn in self._own or bool(self._held_files(turn))

    def is_any_held(self) -> bool:
        """Needs the lease."""
        return any(name != _NO_TURN for _, name in self._live_files())

    def send(self, turn: str, message: Message) -> None:
        """Needs the lease. A turn that has just stopped running does not get the message."""
        for path in self._held_files(turn):
            with suppress(FileNotFoundError), open(path, "r+b", 0) as file:
                file.seek(0, os.SEEK_END)
                file.write(msgspec.json.encode(message) + b"\n")

    def close(self) -> None:
        if self._spare:
            self._spare.remove()
            self._spare = None

    def _held_files(self, turn: str) -> list[str]:
        """One process may resume a turn before the one that left it waiting has let go."""
        return [path for path, name in self._live_files() if name == _name_of(turn)]

    def _live_files(self) -> Iterator[tuple[str, bytes]]:
        for name in glob(f"{_PREFIX}*", root_dir=self.directory):
            path = f"{self.directory}/{name}"
            with suppress(FileNotFoundError), open(path, "rb", 0) as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    yield path, file.read(len(_NO_TURN))
                else:
                    os.unlink(path)


class _LockFile:
    def __init__(self, directory: str) -> None:
        self._path = f"{directory}/{_PREFIX}{os.urandom(8).hex()}"
        self._descriptor = open_lock_file(self._path)
        self._timer: asyncio.TimerHandle | None = None
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def listen(self, name: bytes, on_message: Callable[[Message], None]) -> None:
        try:
            os.pwrite(self._descriptor, name, 0)
        except OSError as error:
            raise _unwritable(self._path, error) from error
        os.lseek(self._descriptor, 0, os.SEEK_END)  # Skip the messages for earlier turns.
        self._read_later(on_message, b"")

    def clear(self) -> bool:
        """Return whether it can serve another turn."""
        self._stop_reading()
        with suppress(OSError):
            return os.pwrite(self._descriptor, _NO_TURN, 0) == len(_NO_TURN)
        return False

    def remove(self) -> None:
        self._stop_reading()
        with suppress(OSError):
            os.unlink(self._path)
        os.close(self._descriptor)

    def _stop_reading(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _read_later(self, on_message: Callable[[Message], None], unread: bytes) -> None:
        def read() -> None:
            *lines, rest = (unread + os.read(self._descriptor, 1 << 16)).split(b"\n")
            self._read_later(on_message, rest)
            for line in lines:
                on_message(msgspec.json.decode(line, type=Message))

        self._timer = asyncio.get_running_loop().call_later(_POLL_SECONDS, read)


def open_lock_file(path: str) -> int:
    try:
        if not os.path.isdir(directory := os.path.dirname(path)):
            with suppress(FileExistsError):
                os.mkdir(directory, 0o700)
        return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise _unwritable(path, error) from error


def _unwritable(path: str, error: OSError) -> StoreError:
    return StoreError(
        f"Cannot write {path}: {error.strerror}.",
        "Check that the disk has free space, and that the workspace has not been moved.",
    )


def _name_of(turn: str) -> bytes:
    """A caller may give a turn an ID of any length."""
    return hashlib.sha256(turn.encode(errors="replace")).digest()
