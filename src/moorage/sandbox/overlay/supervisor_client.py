"""The owner's end of one supervisor process."""

import contextlib
import errno
import os
import select
import socket
import subprocess
from collections.abc import Sequence
from typing import Any

from moorage.core.errors import SandboxError
from moorage.sandbox.cooperative import readable
from moorage.sandbox.launching import bare_environment, command_line, unexpected_end
from moorage.sandbox.native.overlay_supervisor import wire
from moorage.sandbox.overlay.remedies import refusal


class SupervisorClient:
    """Starts the supervisor at once, so that it boots while its plan is being made."""

    def __init__(self, lock: int, namespaces: Sequence[int] = ()) -> None:
        self._channel, their_channel = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._lifeline, their_lifeline = socket.socketpair()
        for end in (self._channel, their_channel, self._lifeline, their_lifeline):
            end.setblocking(True)  # Whatever `socket.setdefaulttimeout` was told.
        with their_channel, their_lifeline:
            self._process = subprocess.Popen(
                command_line("overlay_supervisor", os.getpid(), lock, *namespaces),
                stdin=their_channel.fileno(),
                stdout=their_lifeline.fileno(),
                stderr=their_lifeline.fileno(),
                pass_fds=[lock, *namespaces],
                cwd="/",
                env=bare_environment(),
                start_new_session=True,
            )
        self._news = select.poll()
        self._news.register(self._channel, select.POLLIN)
        self._discards = bytearray()
        self.is_awaited = False

    @property
    def is_idle(self) -> bool:
        """Between commands, a supervisor has something to say only if it has failed."""
        return self._process.poll() is None and not self._news.poll(0)

    def send(self, message: tuple[object, ...], fds: Sequence[int] = ()) -> None:
        # If it has died, the next `receive` says why.
        with contextlib.suppress(ConnectionError):
            wire.send(self._channel, message, fds)

    async def receive(self) -> tuple[tuple[Any, ...], list[int]]:
        self.is_awaited = True
        try:
            await readable(self._channel.fileno())
        finally:
            self.is_awaited = False
        return self._read()

    async def refresh(self) -> None:
        done, doing = os.pipe()
        try:
            self.send((wire.REFRESH,), [doing])
            os.close(doing)
            await readable(done)
        finally:
            os.close(done)

    async def new_socket(self, family: int) -> socket.socket:
        """A TCP socket in the sandbox's network. Raises `OSError` unless a command is running."""
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ours:
            with theirs:
                self.send((wire.SOCKET, int(family)), [theirs.fileno()])
            await readable(ours.fileno())
            try:
                return socket.socket(fileno=wire.receive(ours)[1][0])
            except EOFError:
                raise ConnectionRefusedError from None

    def open(self, directory: int, name: bytes, flags: int) -> int:
        """Open one of the user's own files whatever its mode. This blocks."""
        # The reply has a socket of its own, since a wrapped program's end may be awaited.
        reply, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with reply:
            with theirs:
                self.send((wire.OPEN, name, flags), [directory, theirs.fileno()])
            reply.setblocking(True)
            try:
                (_, code), fds = wire.receive(reply)
            except EOFError:
                code, fds = errno.EACCES, []
        if code:
            raise OSError(code, os.strerror(code))
        return fds[0]

    def discard(self, slot: int) -> None:
        """Have a slot removed soon. A request that finds the parent busy goes with the next one."""
        self._discards += slot.to_bytes(8, "little")
        with contextlib.suppress(BlockingIOError, ConnectionError):
            sent = self._lifeline.send(self._discards, socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)
            del self._discards[:sent]

    def stop(self) -> None:
        """Block until no process of the sandbox remains."""
        self._lifeline.shutdown(socket.SHUT_WR)
        self._process.wait()

    def close(self) -> None:
        self.stop()
        self._channel.close()
        self._lifeline.close()

    def _read(self) -> tuple[tuple[Any, ...], list[int]]:
        try:
            message, fds = wire.receive(self._channel)
        except EOFError:
            self.stop()
            raise SandboxError(
                unexpected_end(self._complaints()),
                "Nothing was changed. A new one is made for the next command.",
            ) from None
        if message[0] == wire.FAILED:
            self.stop()
            raise refusal(*message[1:])
        return message[1:], fds

    def _complaints(self) -> bytes:
        try:
            return self._lifeline.recv(65536, socket.MSG_DONTWAIT)
        except OSError:
            return b""
