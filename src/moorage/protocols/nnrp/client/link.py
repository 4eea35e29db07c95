"""One client connection: matches what arrives with whoever waits for it."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from moorage.protocols.nnrp.carriers.base import Carrier
from moorage.protocols.nnrp.client.exchange import Exchange
from moorage.protocols.nnrp.client.operation import Operation
from moorage.protocols.nnrp.client.session import Session
from moorage.protocols.nnrp.errors import NnrpError, StalledError
from moorage.protocols.nnrp.limits import Limits
from moorage.protocols.nnrp.link import Link, now_ms
from moorage.protocols.nnrp.state import OperationRecord, events
from moorage.protocols.nnrp.wire import MessageType, Packet, TransportProbe


class ClientLink(Exchange):
    def __init__(self, carrier: Carrier, limits: Limits) -> None:
        super().__init__(carrier, limits)
        self.sessions: dict[int, Session] = {}
        self.operations: dict[OperationRecord, Operation] = {}
        self._probe_id = 0
        self._probed_at = 0.0

    def send_probe(self, size: int) -> None:
        self._probe_id += 1
        probe = TransportProbe(self._probe_id, size, now_ms() * 1000)
        self.machine.send(Packet(MessageType.TRANSPORT_PROBE, probe, bytes(size)))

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
        self.fail_answers(error)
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
            self.sessions[event.session.id] = Session(self, event.session, self.operations)

    def _on_noticed(self, event: events.Noticed) -> None:
        if session := self.sessions.get(event.session.id):
            session._notice(event.packet)

    def _on_session_ended(self, event: events.SessionEnded) -> None:
        session = self.sessions.pop(event.session.id)
        self.fail_answers(session._end(), session.id)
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
