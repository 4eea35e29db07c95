"""TCP, with or without TLS, and Unix sockets: packets back to back on a stream."""

import asyncio
import contextlib
import errno
import os
import socket
import stat
from collections import deque
from typing import Any, cast

from msgspec.structs import replace

from moorage.protocols.nnrp.carriers.address import Address
from moorage.protocols.nnrp.carriers.base import Adopt, Carrier, Listener
from moorage.protocols.nnrp.carriers.tls import ClientTls, ServerTls
from moorage.protocols.nnrp.state.machine import Encoded

# asyncio copies what the socket will not take at once, so large bodies are fed to it in slices.
_SLICE_BYTES = 256 * 1024


class StreamCarrier(Carrier, asyncio.BufferedProtocol):
    _transport: asyncio.Transport

    def __init__(self, address: Address, adopt: Adopt) -> None:
        super().__init__(address)
        self._adopt = adopt
        self._backlog: deque[memoryview] = deque()
        self._is_full = False
        self._is_closing = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)  # asyncio has set TCP_NODELAY.
        self.receiver = self._adopt(self)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self.decoder.buffer()

    def buffer_updated(self, nbytes: int) -> None:
        self.reads += 1
        self.receiver.packets_received(self.decoder.filled(nbytes))

    def connection_lost(self, exc: Exception | None) -> None:
        self._backlog.clear()
        self._ended(exc)

    def pause_writing(self) -> None:
        self._is_full = True
        self.writable.clear()

    def resume_writing(self) -> None:
        self._is_full = False
        self.writes += 1
        self._pump()

    def write(self, packets: list[Encoded]) -> None:
        if not self._is_full and tuple not in map(type, packets):
            if not self._transport.is_closing():
                self._transport.write(b"".join(cast(list[bytes], packets)))
            return
        for packet in packets:
            self._backlog += map(memoryview, packet if isinstance(packet, tuple) else (packet,))
        self._pump()

    def set_reading(self, is_reading: bool) -> None:
        if not self._transport.is_closing():
            (self._transport.resume_reading if is_reading else self._transport.pause_reading)()

    def abort(self) -> None:
        if not self.closed.is_set():
            self._transport.abort()

    def _close(self) -> None:
        self._is_closing = True
        self._pump()

    def _pump(self) -> None:
        if self._transport.is_closing():
            return
        while self._backlog and not self._is_full and not self._transport.is_closing():
            piece = self._backlog.popleft()
            if len(piece) > _SLICE_BYTES:
                self._backlog.appendleft(piece[_SLICE_BYTES:])
            self._transport.write(piece[:_SLICE_BYTES])
        if not self._is_full:
            self.writable.set()
        if self._is_closing and not self._backlog:
            self._transport.close()


async def connect(address: Address, tls: ClientTls | None, adopt: Adopt) -> None:
    loop, carrier = asyncio.get_running_loop(), StreamCarrier(address, adopt)
    if address.scheme == "unix":
        await loop.create_unix_connection(lambda: carrier, address.path)
        return
    secure: dict[str, Any] = (
        {"ssl": tls.context(), "server_hostname": tls.server_name} if tls else {}
    )
    await loop.create_connection(lambda: carrier, address.host, address.port, **secure)


async def listen(address: Address, tls: ServerTls | None, adopt: Adopt) -> Listener:
    loop = asyncio.get_running_loop()
    if address.scheme == "unix":
        server = await loop.create_unix_server(
            lambda: StreamCarrier(address, adopt), sock=_bind_unix(address.path)
        )

        def stop() -> None:
            server.close()
            with contextlib.suppress(OSError):
                os.unlink(address.path)

        return Listener(address, stop)
    secure: dict[str, Any] = {"ssl": tls.context(), "ssl_handshake_timeout": 10} if tls else {}
    bound, address = await bind_tcp(address)
    server = await loop.create_server(lambda: StreamCarrier(address, adopt), sock=bound, **secure)
    return Listener(address, server.close)


async def bind_tcp(address: Address) -> tuple[socket.socket, Address]:
    """One socket, since a name with several addresses would get a port for each."""
    loop = asyncio.get_running_loop()
    found = await loop.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    family, kind, protocol, _, place = min(found, key=lambda entry: entry[0])
    bound = socket.socket(family, kind, protocol)  # asyncio reads `protocol` to set TCP_NODELAY.
    try:
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind(place)
    except OSError:
        bound.close()
        raise
    return bound, replace(address, port=bound.getsockname()[1])


def _bind_unix(path: str) -> socket.socket:
    """For this user alone. asyncio would take the path from a live server, so it is done here."""
    with contextlib.suppress(FileNotFoundError), socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        if stat.S_ISSOCK(os.lstat(path).st_mode) and probe.connect_ex(path) == errno.ECONNREFUSED:
            os.unlink(path)
    bound = socket.socket(socket.AF_UNIX)
    try:
        bound.bind(path)
        os.chmod(path, 0o600)  # Nobody can connect before `listen`.
    except OSError:
        bound.close()
        raise
    return bound
