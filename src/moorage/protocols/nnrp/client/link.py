"""One client connection: matches what arrives with whoever waits for it."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from moorage.protocols.nnrp.carriers.base import Carrier
from moorage.protocols.nnrp.client.operation import Operation
from moorage.protocols.nnrp.client.session import Session
from moorage.protocols.nnrp.errors import NnrpError, StalledError
from moorage.protocols.nnrp.limits import Limits
from moorage.protocols.nnrp.link import Link, now_ms
from moorage.protocols.nnrp.state import ClientMachine, OperationRecord, events
from moorage.protocols.nnrp.wire import MessageType, Packet, TransportProbe

# More than socket buffers hold, so that a server that obeys backpressure never meets it.
_UNREAD_LIMIT_BYTES = 32 * 1024 * 1024


class ClientLink(Link[ClientMachine]):
    def __init__(self, carrier: Carrier, limits: Limits) -> None:
        super().__init__(carrier, ClientMachine(limits))
        self.sessions: dict[int, Session] = {}
        self.operations: dict[OperationRecord, Operation] = {}
        self.unread_bytes = 0
        self._asked: defaultdict[tuple[MessageType, int], deque[asyncio.Future[events.Answered]]]
        self._asked = defaultdict(deque)
        self._probe_id = 0
        self._probed_at = 0.0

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

    def send_probe(self, size: int) -> None:
        self._probe_id += 1
        probe = TransportProbe(self._probe_id, size, now_ms() * 1000)
        self.machine.send(Packet(MessageType.TRANSPORT_PROBE, probe, bytes(size)))

    def count_unread(self, change: int) -> None:
        self.unread_bytes += change
        if self.is_reading != (self.unread_bytes < _UNREAD_LIMIT_BYTES):
            self.is_reading = not self.is_reading
            self.carrier.set_reading(self.is_reading)

    def watch(self, silence: float) -> None:
        limit, now = self.machine.limits.stall_timeout, self.loop.time()
        if silence < limit / 4:
            self._probed_at = 0
        elif self._probed_at and now - self._probed_at > limit:
            self.end(StalledError(f"{self.carrier.address} has not answered for {limit:g} s."))
        elif not self._probed_at and (self.operations or self._waiters):
            # A model may think for long. PING would tell, but it ends the makers' sessions.
            self._probed_at = now
            self.send_probe(0)
            self.expect(MessageType.TRANSPORT_PROBE_ACK).cancel()

    def ended(self, error: NnrpError) -> None:
        for answers in self._asked.values():
            _fail(answers, error)
        for operation in self.operations.values():
            operation._settle(error)
        for session in self.sessions.values():
            session._end(error)
        self.operations.clear()

    def _on_answered(self, event: events.Answered) -> None:
        kind = event.packet.type
        session_id = 0 if kind is MessageType.SESSION_OPEN_ACK else event.packet.session_id
        if waiting := self._asked.get((kind, session_id)):
            if not (answer := waiting.popleft()).done():
                answer.set_result(event)
            elif kind is MessageType.SESSION_OPEN_ACK and event.session:
                self.machine.close_session(event.session, 0)  # Its caller has gone.
        if kind is MessageType.SESSION_OPEN_ACK and event.session:
            self.sessions[event.session.id] = Session(self, event.session)

    def _on_noticed(self, event: events.Noticed) -> None:
        if session := self.sessions.get(event.session.id):
            session._notice(event.packet)

    def _on_session_ended(self, event: events.SessionEnded) -> None:
        session = self.sessions.pop(event.session.id)
        session._end()
        for key in [key for key in self._asked if key[1] == session.id]:
            _fail(self._asked.pop(key), session._error)
        self.wake()

    def _on_updated(self, event: events.Updated) -> None:
        self.operations[event.operation]._add(event.packet)

    def _on_ended(self, event: events.Ended) -> None:
        self.operations.pop(event.operation)._conclude(event.packet)
        if self._waiters:
            self.wake()

    reactions: ClassVar[Mapping[type, Callable[[Any, Any], None]]] = {
        events.Answered: _on_answered,
        events.Noticed: _on_noticed,
        events.FlowChanged: Link.wake,
        events.SessionEnded: _on_session_ended,
        events.Updated: _on_updated,
        events.Ended: _on_ended,
    }


def _fail(answers: deque[asyncio.Future[events.Answered]], error: NnrpError | None) -> None:
    while error and answers:
        if not (answer := answers.popleft()).done():
            answer.set_exception(error)
