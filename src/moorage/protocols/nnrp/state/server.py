"""The server's side of one connection, with no I/O and no clock."""

from collections.abc import Mapping
from typing import ClassVar

from msgspec.structs import astuple, replace

from moorage.protocols.nnrp.errors import MalformedError, ProtocolError, RefusedError
from moorage.protocols.nnrp.payload import Payload, result_metadata
from moorage.protocols.nnrp.state import events, lifecycle
from moorage.protocols.nnrp.state.admission import Admission
from moorage.protocols.nnrp.state.capabilities import CAPABILITIES, decode_tokens, encode_tokens
from moorage.protocols.nnrp.state.lifecycle import OperationRecord, SessionRecord
from moorage.protocols.nnrp.state.machine import (
    SHARED_CONNECTION_RULES,
    SHARED_SESSION_RULES,
    Machine,
    Rule,
    SessionRule,
)
from moorage.protocols.nnrp.state.negotiation import answer_hello, answer_patch, check_extensions
from moorage.protocols.nnrp.wire import (
    Budget,
    CloseStatus,
    DropReason,
    ErrorCode,
    InFlightPolicy,
    MessageType,
    OperationState,
    Packet,
    PartialResult,
    Progress,
    ResultDropReason,
    Role,
    SessionCloseAck,
    SessionMigrateAck,
    SessionOpenAck,
    SessionStatus,
)
from moorage.protocols.nnrp.wire.layout import Bytes

_RESERVATIONS = 64
_PARTIAL_RESULT, _RESULT_PUSH = MessageType.PARTIAL_RESULT, MessageType.RESULT_PUSH


class ServerMachine(Machine):
    role = Role.SERVER

    def __init__(self, admission: Admission) -> None:
        super().__init__(admission.limits)
        self._admission = admission
        self._profile_bitmap = 0

    def may_stream(self, operation: OperationRecord, now_ms: int) -> bool:
        """Whether the client will take another partial result now."""
        return (
            (operation.window is None or operation.window.allows(0, now_ms))
            and operation.session.window.allows(0, now_ms)
            and self.window.allows(0, now_ms)
        )

    def partial(self, operation: OperationRecord, data: Bytes, object_id: int = 0) -> None:
        meta = PartialResult(
            operation.id, operation.sequence + 1, object_id, 0, len(data), 2 if object_id else 0
        )
        meta.check()
        operation.advance(lifecycle.PARTIAL)
        self.send(Packet(_PARTIAL_RESULT, meta, data, operation.session.id, operation.frame_id))
        operation.sequence += 1
        if operation.window is not None:
            operation.window.credit -= 1

    def progress(self, operation: OperationRecord, stage: int, percent: int, data: Bytes) -> None:
        operation.progress_sequence += 1
        meta = Progress(operation.id, operation.progress_sequence, stage, percent, 0, len(data))
        meta.check()
        self.send(
            Packet(MessageType.PROGRESS, meta, data, operation.session.id, operation.frame_id)
        )

    def finish(self, operation: OperationRecord, payload: Payload) -> None:
        session = operation.session
        meta = result_metadata(payload, session.terms.accepted_profile_id)
        self.send(Packet(_RESULT_PUSH, meta, b"", session.id, operation.frame_id), payload.parts)
        self._end(
            operation, lifecycle.CANCELLED if operation.is_cancelling else lifecycle.COMPLETED
        )

    def drop(
        self, operation: OperationRecord, reason: int, state: OperationState | None = None
    ) -> None:
        flags = 3 if reason == DropReason.BACKPRESSURE else 1
        meta = ResultDropReason(operation.id, operation.sequence + 1, reason, self.role, flags)
        self._tell(operation, MessageType.RESULT_DROP_REASON, meta)
        self._end(operation, state or lifecycle.state_after_drop(reason))

    def fail(self, operation: OperationRecord, error: RefusedError) -> None:
        # The makers' clients cannot read ERROR within a session, but they can read this pair.
        self.complain(operation.session, error, operation.frame_id)
        self._tell(operation, MessageType.RESULT_DROP)
        self._end(operation, lifecycle.FAILED)

    def expire(self, operation: OperationRecord, now_ms: int) -> None:
        """Drop the operation if its time has come."""
        if not operation.is_over and 0 < operation.due_ms <= now_ms:
            # The makers' wire scenarios expect "superseded" for EXPIRE_AT.
            is_deadline = operation.due_ms == operation.deadline_ms
            self._stop(
                operation, DropReason.DEADLINE_EXPIRED if is_deadline else DropReason.SUPERSEDED
            )

    def end_session(self, session: SessionRecord) -> None:
        session.is_closing = True
        for operation in list(session.by_id.values()):
            self._stop(operation, DropReason.TRANSPORT_CLOSED)
        self._close_if_drained(session)

    def disconnect(self, now_ms: int) -> None:
        for session in self.sessions.values():
            for operation in list(session.by_id.values()):
                operation.advance(lifecycle.FAILED)
                session.remove(operation)
                self._admission.give_back(operation)
                self.events.append(events.Stopped(operation))
            self._admission.release(session, parked_at_ms=now_ms)
            self.events.append(events.SessionEnded(session))
        self.sessions.clear()

    def _stop(
        self, operation: OperationRecord, reason: int, state: OperationState | None = None
    ) -> None:
        self.events.append(events.Stopped(operation))
        self.drop(operation, reason, state)

    def _end(self, operation: OperationRecord, state: OperationState) -> None:
        operation.advance(state)
        operation.session.remove(operation)
        self._admission.give_back(operation)
        if operation.session.is_closing:
            self._close_if_drained(operation.session)

    def _close_if_drained(self, session: SessionRecord) -> None:
        if not session.by_id and self.sessions.get(session.id) is session:
            del self.sessions[session.id]
            self._admission.release(session)
            self._acknowledge_close(session, CloseStatus.CLOSED)
            self.events.append(events.SessionEnded(session))

    def _acknowledge_close(self, session: SessionRecord, status: CloseStatus) -> None:
        ack = SessionCloseAck(status, session.last_operation_id)
        self.send(Packet(MessageType.SESSION_CLOSE_ACK, ack, b"", session.id))

    def _on_hello(self, packet: Packet, now_ms: int) -> None:
        if self.is_greeted:
            raise ProtocolError("CLIENT_HELLO came twice.")
        check_extensions(packet.body[packet.meta.auth_bytes :])
        answer = answer_hello(packet.meta, self.limits)
        self.is_greeted, self._profile_bitmap = True, answer.accepted_profile_bitmap
        self.send(Packet(MessageType.SERVER_HELLO_ACK, answer))

    def _on_open(self, packet: Packet, now_ms: int) -> None:
        try:
            session = self._admission.admit(packet, self._profile_bitmap, now_ms)
        except RefusedError as error:
            why = error.cause.encode()
            refusal = SessionOpenAck(
                session_status=SessionStatus.REJECTED,
                session_error_code=error.wire_code,
                session_extension_bytes=len(why),
            )
            self.send(Packet(MessageType.SESSION_OPEN_ACK, refusal, why))
            if error.wire_code == ErrorCode.SESSION_AUTH_FAILED:
                raise  # One guess for each connection.
            return
        self._add_session(session)
        self.send(
            Packet(MessageType.SESSION_OPEN_ACK, session.terms, session.resume_token, session.id)
        )
        self.events.append(events.SessionOpened(session))

    def _on_migrate(self, packet: Packet, now_ms: int) -> None:
        """Declined. A client changes transport by resuming its session on the new one."""
        refusal = SessionMigrateAck(1, packet.meta.last_result_frame_id, 0, now_ms * 1000)
        self.send(Packet(MessageType.SESSION_MIGRATE_ACK, refusal, b"", packet.session_id))

    def _on_patch(self, session: SessionRecord, packet: Packet, now_ms: int) -> None:
        session.settings = answer_patch(session.settings, packet.meta)
        self.send(Packet(MessageType.SESSION_PATCH_ACK, session.settings, b"", session.id))

    def _on_session_close(self, session: SessionRecord, packet: Packet, now_ms: int) -> None:
        close = packet.meta
        if (
            session.by_id
            and close.in_flight_policy == InFlightPolicy.DRAIN
            and close.drain_timeout_ms
        ):
            self._acknowledge_close(session, CloseStatus.DRAINING)
            if not session.is_closing:
                self.events.append(events.SessionDraining(session, close.drain_timeout_ms))
            session.is_closing = True
        else:
            self.end_session(session)

    def _on_capability(self, session: SessionRecord, packet: Packet, now_ms: int) -> None:
        try:
            common = decode_tokens(packet.body, packet.meta.capability_count) & CAPABILITIES
        except MalformedError:
            return  # No encoding is specified, so another one is left to the application.
        body = encode_tokens(common)
        answer = replace(packet.meta, capability_count=len(common), body_bytes=len(body))
        self.send(Packet(MessageType.CAPABILITY_NEGOTIATION, answer, body, session.id))

    def _on_submit(self, session: SessionRecord, packet: Packet, now_ms: int) -> None:
        operation_id, used = packet.meta.operation_id, session.used_ids
        if packet.frame_id <= session.last_frame_id:
            raise ProtocolError(f"Frame {packet.frame_id} does not follow {session.last_frame_id}.")
        if operation_id in used or operation_id in session.by_id:
            raise ProtocolError(f"Operation {operation_id} was submitted before.")
        operation = session.add(operation_id, packet.frame_id)
        operation.body_bytes = len(packet.body)
        has_room = self._admission.take(operation)
        if session.is_closing:
            self.drop(operation, DropReason.TRANSPORT_CLOSED)
        elif len(session.by_id) > session.terms.max_in_flight_operations or not has_room:
            self.drop(operation, DropReason.BACKPRESSURE)
        if session.reservations:
            self._apply_reservations(operation, now_ms)
        if not operation.is_over:
            self.events.append(events.Submitted(operation, packet))

    def _apply_reservations(self, operation: OperationRecord, now_ms: int) -> None:
        session = operation.session
        reserved, session.reservations = session.reservations, []
        for packet in reserved:
            self._on_scheduling(session, packet, now_ms)

    def _on_scheduling(self, session: SessionRecord, packet: Packet, now_ms: int) -> None:
        meta = packet.meta
        if packet.frame_id > session.last_frame_id:  # It may come just before its submit.
            if len(session.reservations) >= _RESERVATIONS:
                raise ProtocolError("Too many schedules are waiting for their submits.")
            session.reservations.append(packet)
        elif operation := session.find(packet, meta.operation_id):
            if packet.type is MessageType.PRIORITY_UPDATE:
                operation.priority = meta.priority_class
                operation.priority_delta = meta.priority_delta
                return
            if packet.type is MessageType.DEADLINE:
                operation.deadline_ms = meta.deadline_unix_ms
            else:
                operation.expire_at_ms = meta.deadline_unix_ms
            self.events.append(events.Rescheduled(operation))
            self.expire(operation, now_ms)

    def _on_cancel(self, session: SessionRecord, packet: Packet, now_ms: int) -> None:
        """A cancelled operation may wind down first. An aborted one ends at once."""
        operation_id = packet.meta.operation_id if packet.meta else 0
        is_whole_session = packet.meta is not None and not (operation_id or packet.frame_id)
        named = session.by_id.values() if is_whole_session else [session.find(packet, operation_id)]
        for operation in list(filter(None, named)):
            if packet.type is MessageType.ABORT:
                self._stop(operation, DropReason.PEER_CANCELLED, lifecycle.FAILED)
            elif operation.state is lifecycle.ACCEPTED:
                self._stop(operation, DropReason.PEER_CANCELLED)
            elif not operation.is_cancelling:
                operation.is_cancelling = True
                self.events.append(events.Stopped(operation))

    def _on_supersede(self, session: SessionRecord, packet: Packet, now_ms: int) -> None:
        if operation := session.find(packet, packet.meta.old_operation_id):
            self._stop(operation, DropReason.SUPERSEDED)

    def _on_budget(self, session: SessionRecord, packet: Packet, now_ms: int) -> None:
        budget = packet.meta
        owner = session.find(packet, budget.operation_id) if budget.operation_id else session
        if owner is not None:
            if budget.flags & 2 and owner.budget:
                amounts = zip(astuple(owner.budget)[1:-1], astuple(budget)[1:-1], strict=True)
                budget = Budget(budget.operation_id, *(old + new for old, new in amounts))
            owner.budget = budget

    connection_rules: ClassVar[Mapping[MessageType, Rule]] = {
        **SHARED_CONNECTION_RULES,
        MessageType.CLIENT_HELLO: _on_hello,
        MessageType.SESSION_OPEN: _on_open,
        MessageType.SESSION_MIGRATE: _on_migrate,
    }
    session_rules: ClassVar[Mapping[MessageType, SessionRule]] = {
        **SHARED_SESSION_RULES,
        MessageType.SESSION_PATCH: _on_patch,
        MessageType.SESSION_CLOSE: _on_session_close,
        MessageType.CAPABILITY_NEGOTIATION: _on_capability,
        MessageType.FRAME_SUBMIT: _on_submit,
        MessageType.FRAME_CANCEL: _on_cancel,
        MessageType.CANCEL: _on_cancel,
        MessageType.ABORT: _on_cancel,
        MessageType.PRIORITY_UPDATE: _on_scheduling,
        MessageType.DEADLINE: _on_scheduling,
        MessageType.EXPIRE_AT: _on_scheduling,
        MessageType.SUPERSEDE: _on_supersede,
        MessageType.BUDGET_UPDATE: _on_budget,
    }
