"""The client's side of one connection, with no I/O and no clock."""

from collections.abc import Mapping
from typing import ClassVar

from msgspec import Struct

from moorage.protocols.nnrp.errors import ProtocolError
from moorage.protocols.nnrp.limits import Limits
from moorage.protocols.nnrp.payload import TOKEN_SCHEMA, Payload, submit_metadata
from moorage.protocols.nnrp.state import events, lifecycle
from moorage.protocols.nnrp.state.credit import UNLIMITED
from moorage.protocols.nnrp.state.lifecycle import OperationRecord, SessionRecord
from moorage.protocols.nnrp.state.machine import (
    SHARED_CONNECTION_RULES,
    SHARED_SESSION_RULES,
    Machine,
    Rule,
    SessionRule,
)
from moorage.protocols.nnrp.state.negotiation import HELLO, check_answer, check_extensions
from moorage.protocols.nnrp.wire import (
    MAX_PACKET_BYTES,
    CloseStatus,
    ControlRequest,
    DropReason,
    ErrorScope,
    InFlightPolicy,
    MessageType,
    OperationState,
    Packet,
    Pressure,
    PressureLevel,
    PressureScope,
    Profile,
    Role,
    Scheduling,
    ServerHelloAck,
    SessionClose,
    SessionCloseAck,
    SessionOpen,
    SessionStatus,
    Stage,
    Supersede,
)

_FRAME_SUBMIT = MessageType.FRAME_SUBMIT
_NOT_RUNNING = (lifecycle.ACCEPTED, lifecycle.WAITING_TOOL)
_USER_CANCELLED = 1
_RECEIVER_QUEUE_FULL = 1
_DISCARD_AND_SAY_WHY = 3


class Ticket(Struct, frozen=True):
    """What resumes a session after its connection is lost. It works once, and is a secret."""

    session_id: int
    token: bytes
    resume_from_operation_id: int = 0
    """The resumed session numbers its operations from the one after this."""

    def __repr__(self) -> str:
        return f"Ticket(session_id={self.session_id})"


class ClientMachine(Machine):
    role = Role.CLIENT

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self.terms = ServerHelloAck()
        self.in_flight = 0
        self._has_said_hello = False
        self._opening = 0
        self._sequence = 0

    def hello(self) -> None:
        self._has_said_hello = True
        self.send(Packet(MessageType.CLIENT_HELLO, HELLO))

    def open_session(
        self,
        *,
        profile: int = Profile.TOKEN,
        schema: tuple[int, int] | None = None,
        priority: int = 1,
        max_in_flight: int | None = None,
        resumable: bool = False,
        ticket: Ticket | None = None,
        token: bytes = b"",
    ) -> None:
        schema_id, schema_version = schema or (TOKEN_SCHEMA if profile == Profile.TOKEN else (0, 0))
        resume_token = ticket.token if ticket else b""
        meta = SessionOpen(
            requested_session_id=ticket.session_id if ticket else 0,
            profile_id=profile,
            priority_class=priority,
            session_flags=1 if resumable or ticket else 0,
            schema_id=schema_id,
            schema_version=schema_version,
            max_in_flight_operations=max_in_flight or self.terms.max_concurrent_frames,
            resume_token_bytes=len(resume_token),
            auth_bytes=len(token),
        )
        self.send(Packet(MessageType.SESSION_OPEN, meta, resume_token + token))
        self._opening += 1

    def close_session(self, session: SessionRecord, drain_ms: int) -> None:
        session.is_closing = True
        policy = InFlightPolicy.ABORT if session.by_id and not drain_ms else InFlightPolicy.DRAIN
        meta = SessionClose(0, policy, drain_ms, session.last_operation_id)
        self.send(Packet(MessageType.SESSION_CLOSE, meta, b"", session.id))

    def may_submit(self, session: SessionRecord, now_ms: int) -> bool:
        in_flight = len(session.by_id)
        return (
            session.window.allows(in_flight, now_ms)
            and self.window.allows(self.in_flight, now_ms)
            and in_flight < (session.terms.max_in_flight_operations or UNLIMITED)
        )

    def submit(
        self, session: SessionRecord, payload: Payload, deadline_ms: int = 0, operation_id: int = 0
    ) -> OperationRecord:
        """Call it only when `may_submit`."""
        operation_id = operation_id or session.last_operation_id + 1
        frame_id = session.last_frame_id + 1
        meta = submit_metadata(payload, operation_id)
        self.send(Packet(_FRAME_SUBMIT, meta, b"", session.id, frame_id), payload.parts)
        operation = session.add(operation_id, frame_id)
        self.in_flight += 1
        if deadline_ms:
            self.schedule(operation, MessageType.DEADLINE, deadline_ms)
            # Ahead of the submit, so that work which is late already never starts.
            self.outgoing.insert(-1, self.outgoing.pop())
        return operation

    def cancel(self, operation: OperationRecord, *, abort: bool = False) -> None:
        operation.is_cancelling = True
        flags = 2 if abort else 1
        meta = ControlRequest(operation.id, self._next(), _USER_CANCELLED, self.role, flags)
        self._tell(operation, MessageType.ABORT if abort else MessageType.CANCEL, meta)

    def prioritize(self, operation: OperationRecord, priority: int, delta: int = 0) -> None:
        meta = Scheduling(operation.id, self._next(), priority, delta)
        self._tell(operation, MessageType.PRIORITY_UPDATE, meta)

    def schedule(self, operation: OperationRecord, kind: MessageType, at_ms: int) -> None:
        meta = Scheduling(operation.id, self._next(), 0, 0, max(at_ms, 1), _DISCARD_AND_SAY_WHY)
        self._tell(operation, kind, meta)

    def supersede(self, old: OperationRecord, new: OperationRecord) -> None:
        meta = Supersede(old.id, new.id, self._next(), DropReason.SUPERSEDED, flags=1)
        self._tell(old, MessageType.SUPERSEDE, meta)

    def hold(self, operation: OperationRecord) -> None:
        level, scope = PressureLevel.PAUSED, PressureScope.OPERATION
        meta = Pressure(operation.id, 0, level, _RECEIVER_QUEUE_FULL, flags=scope)
        self._tell(operation, MessageType.BACKPRESSURE, meta)

    def release(self, operation: OperationRecord) -> None:
        meta = Pressure(operation.id, UNLIMITED, flags=PressureScope.OPERATION)
        self._tell(operation, MessageType.CREDIT_UPDATE, meta)

    def _next(self) -> int:
        self._sequence += 1
        return self._sequence

    def _end(self, operation: OperationRecord, state: OperationState, packet: Packet) -> None:
        if operation.state in _NOT_RUNNING:  # Nothing on the wire need say that it has started.
            operation.state = lifecycle.RUNNING
        operation.advance(state)
        operation.session.remove(operation)
        self.in_flight -= 1
        self.events.append(events.Ended(operation, packet))

    def _on_hello_ack(self, packet: Packet, now_ms: int) -> None:
        if self.is_greeted or not self._has_said_hello:
            raise ProtocolError("SERVER_HELLO_ACK answers nothing.")
        check_answer(HELLO, packet.meta)
        check_extensions(packet.body)
        self.is_greeted, self.terms = True, packet.meta
        if most := self.terms.max_body_bytes:
            # Upstream's servers announce `MAX_PACKET_BYTES`, and count the whole packet against it.
            self._peer_body_bytes, self.peer_packet_bytes = most, max(most, MAX_PACKET_BYTES)
        self.events.append(events.Answered(packet))

    def _on_open_ack(self, packet: Packet, now_ms: int) -> None:
        if not self._opening:
            raise ProtocolError("SESSION_OPEN_ACK answers nothing.")
        self._opening -= 1
        terms, session = packet.meta, None
        if terms.session_status in (SessionStatus.OPENED, SessionStatus.RESUMED):
            if not terms.session_id or terms.session_id in self.sessions:
                raise ProtocolError(f"The server cannot give out session {terms.session_id}.")
            session = SessionRecord(terms, self.limits)
            session.resume_token = bytes(packet.body[: terms.resume_token_bytes])
            session.window.credit = terms.granted_operation_credit
            self._add_session(session)
        self.events.append(events.Answered(packet, session))

    def _on_connection_answer(self, packet: Packet, now_ms: int) -> None:
        self.events.append(events.Answered(packet))

    def _on_answer(self, session: SessionRecord, packet: Packet, now_ms: int) -> None:
        if packet.type is MessageType.SESSION_PATCH_ACK:
            session.settings = packet.meta
        self.events.append(events.Answered(packet, session))

    def _on_close_ack(self, session: SessionRecord, packet: Packet, now_ms: int) -> None:
        if packet.meta.close_status == CloseStatus.DRAINING and session.by_id:
            return
        self._end_session(session, packet)

    def _on_session_close(self, session: SessionRecord, packet: Packet, now_ms: int) -> None:
        ack = SessionCloseAck(CloseStatus.CLOSED, session.last_operation_id)
        self.send(Packet(MessageType.SESSION_CLOSE_ACK, ack, b"", session.id))
        self._end_session(session, packet)

    def _end_session(self, session: SessionRecord, packet: Packet) -> None:
        session.is_closing = True
        for operation in list(session.by_id.values()):
            self._end(operation, lifecycle.FAILED, packet)
        del self.sessions[session.id]
        self.events.append(events.SessionEnded(session))

    def _on_partial(self, session: SessionRecord, packet: Packet, now_ms: int) -> None:
        meta = packet.meta
        if operation := session.find(packet, meta.operation_id):
            if meta.result_sequence < operation.sequence:
                raise ProtocolError(f"The partial results of {operation.id} are out of order.")
            operation.sequence, operation.state = meta.result_sequence, lifecycle.PARTIAL
            self.events.append(events.Updated(operation, packet))

    def _on_progress(self, session: SessionRecord, packet: Packet, now_ms: int) -> None:
        if operation := session.find(packet, packet.meta.operation_id):
            if packet.meta.stage_code == Stage.WAITING_DEPENDENCY:
                operation.state = lifecycle.WAITING_TOOL
            elif operation.state in _NOT_RUNNING:
                operation.state = lifecycle.RUNNING
            self.events.append(events.Updated(operation, packet))

    def _on_result(self, session: SessionRecord, packet: Packet, now_ms: int) -> None:
        if operation := session.find(packet):
            self._end(operation, lifecycle.COMPLETED, packet)

    def _on_drop(self, session: SessionRecord, packet: Packet, now_ms: int) -> None:
        meta = packet.meta
        if operation := session.find(packet, meta.operation_id if meta else 0):
            state = lifecycle.state_after_drop(meta.drop_reason_code if meta else 0)
            self._end(operation, state, packet if meta else operation.error or packet)

    def _on_session_error(self, session: SessionRecord, packet: Packet, now_ms: int) -> None:
        meta = packet.meta
        is_frame = meta.error_scope == ErrorScope.FRAME
        operation = session.by_frame.get(meta.related_frame_id) if is_frame else None
        if packet.type is MessageType.ERROR_RECOVERABLE:
            if operation:
                operation.error = packet
        elif operation:
            self._end(operation, lifecycle.FAILED, packet)
        elif meta.error_scope == ErrorScope.SESSION and meta.is_fatal:
            self._end_session(session, packet)
        elif not is_frame:
            self._on_error(packet, now_ms)

    connection_rules: ClassVar[Mapping[MessageType, Rule]] = {
        **SHARED_CONNECTION_RULES,
        MessageType.SERVER_HELLO_ACK: _on_hello_ack,
        MessageType.SESSION_OPEN_ACK: _on_open_ack,
        MessageType.TRANSPORT_PROBE_ACK: _on_connection_answer,
    }
    session_rules: ClassVar[Mapping[MessageType, SessionRule]] = {
        **SHARED_SESSION_RULES,
        MessageType.SESSION_PATCH_ACK: _on_answer,
        MessageType.CAPABILITY_NEGOTIATION: _on_answer,
        MessageType.CACHE_ACK: _on_answer,
        MessageType.SESSION_MIGRATE_ACK: Machine._only_notice,
        MessageType.SESSION_CLOSE: _on_session_close,
        MessageType.SESSION_CLOSE_ACK: _on_close_ack,
        MessageType.PARTIAL_RESULT: _on_partial,
        MessageType.PROGRESS: _on_progress,
        MessageType.RESULT_PUSH: _on_result,
        MessageType.RESULT_DROP: _on_drop,
        MessageType.RESULT_DROP_REASON: _on_drop,
        MessageType.ERROR: _on_session_error,
        MessageType.ERROR_RECOVERABLE: _on_session_error,
    }
