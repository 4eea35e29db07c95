"""The sockets through which commands reach the gateway, and look names up."""

import asyncio
import contextlib
import socket
from collections.abc import Callable


class GatewayListener:
    def __init__(self, listener: socket.socket, hand_to: Callable[[socket.socket], None]) -> None:
        self.port: int = listener.getsockname()[1]
        self._listener = listener
        self._hand_to = hand_to
        self._loop = asyncio.get_running_loop()
        listener.setblocking(False)
        self._loop.add_reader(listener.fileno(), self._accept)

    def close(self) -> None:
        self._loop.remove_reader(self._listener.fileno())
        self._listener.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            self._hand_to(self._listener.accept()[0])


class NameListener:
    def __init__(self, listener: socket.socket, address_for: Callable[[str], str]) -> None:
        self._listener = listener
        self._address_for = address_for
        self._loop = asyncio.get_running_loop()
        listener.setblocking(False)
        self._loop.add_reader(listener.fileno(), self._answer)

    def close(self) -> None:
        self._loop.remove_reader(self._listener.fileno())
        self._listener.close()

    def _answer(self) -> None:
        from moorage.sandbox.resolver import answer

        with contextlib.suppress(OSError):
            query, asker = self._listener.recvfrom(512)
            if reply := answer(query, self._address_for):
                self._listener.sendto(reply, asker)
