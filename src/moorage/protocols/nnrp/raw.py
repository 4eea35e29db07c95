"""Bare packets on any transport, in either role and with no rules: for testers and proxies."""

import asyncio
from collections import deque
from collections.abc import Iterable
from typing import Self

from moorage.protocols.nnrp.carriers.base import Carrier, Listener
from moorage.protocols.nnrp.carriers.opening import bind_all, dial
from moorage.protocols.nnrp.errors import MalformedError, NnrpError
from moorage.protocols.nnrp.routes import Route
from moorage.protocols.nnrp.wire import Packet

__all__ = ["Channel", "ChannelListener", "listen_for_channels", "open_channel"]

_UNREAD_PACKETS = 1024


class Channel:
    def __init__(self, carrier: Carrier) -> None:
        self.transport = carrier.address.transport
        self._carrier = carrier
        self._unread: deque[Packet] = deque()
        self._changed = asyncio.Event()
        self._error: NnrpError | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def send(self, packet: Packet | bytes) -> None:
        """Bytes go out as they are: in one write, or as one WebSocket message."""
        if self._carrier.closed.is_set() and self._error:
            raise self._error
        self._carrier.write([packet.encode() if isinstance(packet, Packet) else packet])
        await self._carrier.writable.wait()

    async def receive(self) -> Packet:
        """The next packet. After the last: `ConnectionClosedError` or `MalformedError`."""
        while not self._unread:
            if self._error:
                raise self._error
            self._changed.clear()
            self._carrier.set_reading(True)
            await self._changed.wait()
        return self._unread.popleft()

    def abort(self) -> None:
        self._carrier.abort()

    async def aclose(self) -> None:
        self._carrier.close()
        await self._carrier.closed.wait()

    def packets_received(self, packets: Iterable[Packet]) -> None:
        if self._error:
            return
        try:
            self._unread.extend(packets)
        except MalformedError as error:
            self._error = error
            self._carrier.close()
        if len(self._unread) > _UNREAD_PACKETS:
            self._carrier.set_reading(False)
        self._changed.set()

    def carrier_closed(self, error: NnrpError) -> None:
        self._error = self._error or error
        self._changed.set()


class ChannelListener:
    """Closing it closes the channels that it accepted, too."""

    def __init__(self) -> None:
        self._listeners: list[Listener] = []
        self._channels: list[Channel] = []
        self._arrivals: asyncio.Queue[Channel] = asyncio.Queue()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    @property
    def urls(self) -> list[str]:
        return [str(listener.address) for listener in self._listeners]

    async def accept(self) -> Channel:
        return await self._arrivals.get()

    async def aclose(self) -> None:
        await asyncio.gather(*(channel.aclose() for channel in self._channels))
        for listener in self._listeners:
            listener.close()

    def _adopt(self, carrier: Carrier) -> Channel:
        self._channels.append(channel := Channel(carrier))
        self._arrivals.put_nowait(channel)
        return channel


async def open_channel(route: Route | str, *, timeout: float = 10) -> Channel:
    return await dial(Route(route) if isinstance(route, str) else route, Channel, timeout)


async def listen_for_channels(*routes: Route | str) -> ChannelListener:
    listener = ChannelListener()
    given = (Route(route) if isinstance(route, str) else route for route in routes)
    listener._listeners = await bind_all(given, listener._adopt)
    return listener
