"""What every transport provides: ordered packets both ways, and a way to listen."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Protocol

from moorage.protocols.nnrp.carriers.address import Address
from moorage.protocols.nnrp.errors import ConnectionClosedError, NnrpError
from moorage.protocols.nnrp.state.machine import Encoded
from moorage.protocols.nnrp.wire import Decoder, Packet

LINGER_SECONDS = 2
CONGESTION_BYTES = 256 * 1024


class Receiver(Protocol):
    def packets_received(self, packets: Iterable[Packet]) -> None:
        """Reading `packets` decodes them, and may raise `MalformedError`."""

    def carrier_closed(self, error: NnrpError) -> None: ...


Adopt = Callable[["Carrier"], Receiver]
"""Called once for each new carrier, before anything has been read."""


class Carrier(ABC):
    receiver: Receiver

    def __init__(self, address: Address) -> None:
        self.address = address
        self.decoder = Decoder()
        self.reads = 0
        self.writes = 0
        """These two rise whenever the peer sends something, or takes something."""
        self.writable = asyncio.Event()
        self.writable.set()
        self.closed = asyncio.Event()

    @abstractmethod
    def write(self, packets: list[Encoded]) -> None:
        """Never blocks. Wait for `writable` before writing much more."""

    @abstractmethod
    def set_reading(self, is_reading: bool) -> None: ...

    @abstractmethod
    def abort(self) -> None: ...

    @abstractmethod
    def _close(self) -> None: ...

    def close(self) -> None:
        """Send what is waiting, for a moment at most, and then disconnect."""
        if not self.closed.is_set():
            asyncio.get_running_loop().call_later(LINGER_SECONDS, self.abort)
            self._close()

    def _ended(self, cause: object = None) -> None:
        if self.closed.is_set():
            return
        self.closed.set()
        self.writable.set()
        if not isinstance(cause, NnrpError):
            where = " in the middle of a packet" if self.decoder.is_mid_packet else ""
            why = f": {cause}" if cause else ""
            cause = ConnectionClosedError(f"The connection to {self.address} ended{where}{why}.")
        self.receiver.carrier_closed(cause)


class Listener:
    def __init__(self, address: Address, stop: Callable[[], object]) -> None:
        self.address = address
        """With the port that was really bound."""
        self.closed = asyncio.Event()
        self._stop = stop

    def close(self) -> None:
        if not self.closed.is_set():
            self.closed.set()
            self._stop()
