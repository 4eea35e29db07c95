"""WebSocket: exactly one packet in each binary message."""

import asyncio
import logging
from collections import deque
from collections.abc import Iterator
from typing import Any

from websockets.asyncio import client, server
from websockets.asyncio.connection import Connection
from websockets.exceptions import ConnectionClosed, ConnectionClosedOK, WebSocketException

from moorage.protocols.nnrp.carriers.address import Address
from moorage.protocols.nnrp.carriers.base import CONGESTION_BYTES, Adopt, Carrier, Listener
from moorage.protocols.nnrp.carriers.stream import bind_tcp
from moorage.protocols.nnrp.carriers.tls import ClientTls, ServerTls
from moorage.protocols.nnrp.errors import MalformedError
from moorage.protocols.nnrp.state.machine import Encoded
from moorage.protocols.nnrp.wire import MAX_PACKET_BYTES, Packet

_LOGGER = logging.getLogger(__name__)
_LOGGER.addHandler(logging.NullHandler())  # A stranger's failed handshake is not news.
_OPTIONS: dict[str, Any] = {
    "compression": None,
    "logger": _LOGGER,
    "max_queue": 4,
    "max_size": MAX_PACKET_BYTES,
    "ping_interval": None,
}


class WebSocketCarrier(Carrier):
    def __init__(self, address: Address, socket: Connection, adopt: Adopt) -> None:
        super().__init__(address)
        self._socket = socket
        self._backlog: deque[bytes] = deque()
        self._backlog_bytes = 0
        self._is_closing = False
        self._has_work, self._may_read = asyncio.Event(), asyncio.Event()
        self._may_read.set()
        self.task = asyncio.create_task(self._read())
        self.receiver = adopt(self)

    def write(self, packets: list[Encoded]) -> None:
        for packet in packets:
            self._backlog.append(b"".join(packet) if isinstance(packet, tuple) else packet)
            self._backlog_bytes += len(self._backlog[-1])
        if self._backlog_bytes > CONGESTION_BYTES and not self.closed.is_set():
            self.writable.clear()
        self._has_work.set()

    def set_reading(self, is_reading: bool) -> None:
        (self._may_read.set if is_reading else self._may_read.clear)()

    def abort(self) -> None:
        if not self.closed.is_set():
            self._socket.transport.abort()
            self._may_read.set()

    def _close(self) -> None:
        self._is_closing = True
        self._has_work.set()
        self._may_read.set()

    async def _read(self) -> None:
        writing, cause = asyncio.create_task(self._write()), None
        try:
            while await self._may_read.wait():
                message = await self._socket.recv()
                self.reads += 1
                self.receiver.packets_received(self._decode(message))
        except ConnectionClosed as error:
            cause = None if isinstance(error, ConnectionClosedOK) else error
        finally:
            writing.cancel()
            self.abort()
            self._ended(cause)

    def _decode(self, message: str | bytes) -> Iterator[Packet]:
        if isinstance(message, str):
            raise MalformedError("A WebSocket text message cannot hold a packet.")
        yield Packet.decode(message, self.decoder.limit)

    async def _write(self) -> None:
        try:
            while not self._is_closing or self._backlog:
                await self._has_work.wait()
                while self._backlog:
                    await self._socket.send(self._backlog[0])
                    self._backlog_bytes -= len(self._backlog.popleft())
                    self.writes += 1
                self._has_work.clear()
                self.writable.set()
            await self._socket.close()
        except ConnectionClosed:
            self._may_read.set()  # The reader reports it.


async def connect(address: Address, tls: ClientTls | None, adopt: Adopt) -> None:
    secure: dict[str, Any] = {}
    if tls:
        secure = {"ssl": tls.context(), "server_hostname": tls.server_name or address.host}
    try:
        socket = await client.connect(
            str(address), host=address.host, port=address.port, proxy=None, **secure, **_OPTIONS
        )
    except (WebSocketException, ValueError) as error:
        raise ConnectionError(str(error)) from None
    WebSocketCarrier(address, socket, adopt)


async def listen(address: Address, tls: ServerTls | None, adopt: Adopt) -> Listener:
    async def carry(socket: server.ServerConnection) -> None:
        await WebSocketCarrier(address, socket, adopt).task

    context = tls.context() if tls else None
    bound, address = await bind_tcp(address)
    # Browsers send an Origin. Refusing them keeps web pages away from a server on loopback.
    listening = await server.serve(carry, sock=bound, ssl=context, origins=[None], **_OPTIONS)
    return Listener(address, listening.server.close)
