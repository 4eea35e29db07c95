"""One server connection, and the queue that all of a server's connections share."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from moorage.protocols.nnrp.carriers.base import Carrier
from moorage.protocols.nnrp.errors import ConnectionClosedError, NnrpError, StalledError
from moorage.protocols.nnrp.link import Link, now_ms
from moorage.protocols.nnrp.payload import Payload
from moorage.protocols.nnrp.server.request import Handler, Request, ServerSession
from moorage.protocols.nnrp.state import (
    Admission,
    OperationRecord,
    ServerMachine,
    SessionRecord,
    events,
)

# Until it has a session, a peer is a stranger, and needs no more than a probe.
_STRANGER_PACKET_BYTES = 1024 * 1024


class Workload:
    """Runs so many handlers at once. The rest start by priority, then by arrival."""

    def __init__(
        self,
        handler: Handler,
        admission: Admission,
        on_session: Callable[[ServerSession], None] | None,
    ) -> None:
        self.admission, self.on_session = admission, on_session
        self.links: set[ServerLink] = set()
        self.running: set[Request] = set()
        self._handler = handler
        self._queued: list[Request] = []

    def add(self, request: Request) -> None:
        if len(self.running) < self.admission.limits.running:
            self.running.add(request)
            request._start(self._handler)
        else:
            self._queued.append(request)

    def remove(self, request: Request) -> None:
        if request not in self.running:
            self._queued.remove(request)
            return
        self.running.remove(request)
        if self._queued and (live := [each for each in self._queued if not each._record.is_over]):
            self._queued.remove(first := min(live, key=lambda each: each.priority))
            self.add(first)


class ServerLink(Link[ServerMachine]):
    def __init__(self, carrier: Carrier, workload: Workload) -> None:
        super().__init__(carrier, ServerMachine(workload.admission))
        carrier.decoder.limit = min(carrier.decoder.limit, _STRANGER_PACKET_BYTES)
        self._workload = workload
        self._sessions: dict[SessionRecord, ServerSession] = {}
        self._requests: dict[OperationRecord, Request] = {}
        self._timers: dict[SessionRecord, asyncio.TimerHandle] = {}
        self._is_stranger = True
        self._busy_at = self.loop.time()
        workload.links.add(self)

    def conclude(self, request: Request) -> None:
        del self._requests[request._record]
        if not self._requests:
            self.flush()
        else:
            self.flush_soon()
        if request._timer:
            request._timer.cancel()
        if self.machine.events:
            self.react()
        self._workload.remove(request)

    def watch(self, silence: float) -> None:
        limits, now = self.machine.limits, self.loop.time()
        if self._waiters and silence > limits.idle_timeout:
            self.end(StalledError("The peer held its operations back, and then went silent."))
        elif self._requests:
            self._busy_at = now
        elif self._is_stranger and now - self._busy_at > limits.handshake_timeout:
            self.end(StalledError("The peer opened no session in time."))
        elif min(silence, now - self._busy_at) > limits.idle_timeout:
            self.end(ConnectionClosedError("The connection was idle."))

    def ended(self, error: NnrpError) -> None:
        self._workload.links.discard(self)
        self.machine.disconnect(now_ms())
        self.react()

    def _later(self, delay_ms: int, action: Callable[[], None]) -> asyncio.TimerHandle:
        def act() -> None:
            action()
            self.react()
            self.flush()

        return self.loop.call_later(delay_ms / 1000, act)

    def _on_session_opened(self, event: events.SessionOpened) -> None:
        self._is_stranger, self.carrier.decoder.limit = False, self.machine.limits.packet_bytes
        self._sessions[event.session] = session = ServerSession(self, event.session)
        if self._workload.on_session:
            self.loop.call_soon(self._workload.on_session, session)

    def _on_session_draining(self, event: events.SessionDraining) -> None:
        session = event.session
        self._timers[session] = self._later(
            event.timeout_ms, lambda: self.machine.end_session(session)
        )

    def _on_session_ended(self, event: events.SessionEnded) -> None:
        self._sessions.pop(event.session)._end(self.error)
        if timer := self._timers.pop(event.session, None):
            timer.cancel()

    def _on_noticed(self, event: events.Noticed) -> None:
        if session := self._sessions.get(event.session):
            session._notice(event.packet)

    def _on_submitted(self, event: events.Submitted) -> None:
        record = event.operation
        payload = Payload.of_packet(event.packet)
        request = Request(self, self._sessions[record.session], record, payload, self.conclude)
        self._requests[record] = request
        if record.due_ms:
            self._set_timer(request)
        self._workload.add(request)

    def _on_rescheduled(self, event: events.Rescheduled) -> None:
        if request := self._requests.get(event.operation):
            self._set_timer(request)

    def _set_timer(self, request: Request) -> None:
        record, due_ms = request._record, request._record.due_ms
        if request._timer:
            request._timer.cancel()
        request._timer = self._later(due_ms - now_ms(), lambda: self.machine.expire(record, due_ms))

    def _on_stopped(self, event: events.Stopped) -> None:
        if request := self._requests.get(event.operation):
            if request._task:
                # Not at once: a task that is cancelled before its first step cleans nothing up.
                self.loop.call_soon(request._task.cancel)
            else:
                self.conclude(request)

    reactions: ClassVar[Mapping[type, Callable[[Any, Any], None]]] = {
        events.FlowChanged: Link.wake,
        events.Noticed: _on_noticed,
        events.SessionOpened: _on_session_opened,
        events.SessionDraining: _on_session_draining,
        events.SessionEnded: _on_session_ended,
        events.Submitted: _on_submitted,
        events.Rescheduled: _on_rescheduled,
        events.Stopped: _on_stopped,
    }
