"""The part of a client connection that its sessions and operations use."""

import asyncio
from collections import defaultdict, deque

from moorage.protocols.nnrp.carriers.base import Carrier
from moorage.protocols.nnrp.errors import NnrpError, StalledError
from moorage.protocols.nnrp.limits import Limits
from moorage.protocols.nnrp.link import Link
from moorage.protocols.nnrp.state import ClientMachine, events
from moorage.protocols.nnrp.wire import MessageType

# More than socket buffers hold, so that a server that obeys backpressure never meets it.
_UNREAD_LIMIT_BYTES = 32 * 1024 * 1024


class Exchange(Link[ClientMachine]):
    """Waits for the answers to requests, and stops reading while too much is unread."""

    def __init__(self, carrier: Carrier, limits: Limits) -> None:
        super().__init__(carrier, ClientMachine(limits))
        self.unread_bytes = 0
        self._asked: defaultdict[tuple[MessageType, int], deque[asyncio.Future[events.Answered]]]
        self._asked = defaultdict(deque)

    def expect(self, kind: MessageType, session_id: int = 0) -> asyncio.Future[events.Answered]:
        """The answer to the request that has just been queued."""
        if self.error:
            raise self.error
        self._asked[kind, session_id].append(answer := self.loop.create_future())
        self.flush()
        return answer

    async def answer(self, kind: MessageType, session_id: int = 0) -> events.Answered:
        timeout = self.machine.limits.handshake_timeout
        try:
            return await asyncio.wait_for(self.expect(kind, session_id), timeout)
        except TimeoutError:
            error = StalledError(
                f"{self.carrier.address} sent no {kind.name} within {timeout:g} s."
            )
            self.end(error)
            raise error from None

    def count_unread(self, change: int) -> None:
        self.unread_bytes += change
        if self.is_reading != (self.unread_bytes < _UNREAD_LIMIT_BYTES):
            self.is_reading = not self.is_reading
            self.carrier.set_reading(self.is_reading)

    def fail_answers(self, error: NnrpError, session_id: int | None = None) -> None:
        """Tell those who wait on this session, or on any, that no answer will come."""
        for key in [key for key in self._asked if session_id in (None, key[1])]:
            for answer in self._asked.pop(key):
                if not answer.done():
                    answer.set_exception(error)
