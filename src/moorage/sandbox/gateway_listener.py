"""The listening socket through which commands reach the gateway."""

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
