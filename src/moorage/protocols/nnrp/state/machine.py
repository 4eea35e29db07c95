"""The rules that a client and a server share."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from moorage.core.text import inert_line
from moorage.protocols.nnrp.errors import (
    ConnectionClosedError,
    ProtocolError,
    RefusedError,
    TooLargeError,
)
from moorage.protocols.nnrp.limits import Limits
from moorage.protocols.nnrp.state.cache import CacheKey
from moorage.protocols.nnrp.state.credit import Window
from moorage.protocols.nnrp.state.events import Event, FlowChanged, Noticed
from moorage.protocols.nnrp.state.lifecycle import OperationRecord, SessionRecord
from moorage.protocols.nnrp.wire import (
    CacheAck,
    CacheMiss,
    CacheStatus,
    Error,
    ErrorCode,
    ErrorScope,
    MessageType,
    MissReason,
    Packet,
    PressureScope,
    RecoverableError,
    Role,
    TransportProbeAck,
)
from moorage.protocols.nnrp.wire.layout import Bytes

Encoded = bytes | tuple[Bytes, ...]
"""One packet. A large one stays in parts, so that its body is not copied."""

Rule = Callable[[Any, Packet, int], None]
SessionRule = Callable[[Any, SessionRecord, Packet, int], None]

_JOIN_BELOW_BYTES = 32 * 1024
_DIAGNOSTIC_BYTES = 2000
_MISS_REASONS: dict[int, MissReason] = {
    ErrorCode.CACHE_MISS: MissReason.NOT_FOUND,
    ErrorCode.LEASE_EXPIRED: MissReason.EXPIRED,
}
_BEFORE_HELLO = {
    MessageType.CLIENT_HELLO,
    MessageType.SERVER_HELLO_ACK,
    MessageType.TRANSPORT_PROBE,
    MessageType.TRANSPORT_PROBE_ACK,
    MessageType.ERROR,
    MessageType.CLOSE,
}
# About an operation, but sent too often, or too plainly answered, to be worth a notice.
_UNNOTICED = {
    MessageType.FRAME_SUBMIT,
    MessageType.PARTIAL_RESULT,
    MessageType.PROGRESS,
    MessageType.RESULT_PUSH,
}


def diagnostic(body: Bytes) -> str:
    """A peer's own words, made safe to show."""
    return inert_line(str(body[:_DIAGNOSTIC_BYTES], "utf-8", "replace"))


def operation_of(meta: object) -> int:
    """The operation that a control packet is about, or 0."""
    return getattr(meta, "operation_id", 0) or getattr(meta, "old_operation_id", 0)


class Machine:
    """Give it packets with `receive`; then empty `events` and `outgoing`.

    Times are Unix milliseconds. If `receive` raises, the connection is over: for a `ProtocolError`
    call `refuse`, send what is outgoing, and close.
    """

    role: ClassVar[Role]
    connection_rules: ClassVar[Mapping[MessageType, Rule]]
    session_rules: ClassVar[Mapping[MessageType, SessionRule]]

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.events: list[Event] = []
        self.outgoing: list[Encoded] = []
        self.outgoing_bytes = 0
        self.is_greeted = False
        self.sessions: dict[int, SessionRecord] = {}
        self.window = Window()
        self.peer_packet_bytes = self._peer_body_bytes = limits.packet_bytes
        self._highest_session_id = 0

    def receive(self, packet: Packet, now_ms: int) -> None:
        kind = packet.type
        session = self.sessions.get(packet.session_id)
        if session is not None and (session_rule := self.session_rules.get(kind)):
            session_rule(self, session, packet, now_ms)
            if kind not in _UNNOTICED:
                self.events.append(Noticed(session, packet))
        elif not self.is_greeted and kind not in _BEFORE_HELLO:
            raise ProtocolError(f"{kind.name} came before the handshake.")
        elif rule := self.connection_rules.get(kind):
            rule(self, packet, now_ms)
        elif kind not in self.session_rules:
            raise ProtocolError(f"{kind.name} is not for a {self.role.name.lower()} to receive.")
        elif kind is MessageType.FRAME_SUBMIT or not (
            0 < packet.session_id <= self._highest_session_id
        ):  # Anything else may have crossed the session's end on the wire.
            raise ProtocolError(
                f"{kind.name} names session {packet.session_id}, which is not open."
            )

    def take_outgoing(self) -> list[Encoded]:
        taken, self.outgoing, self.outgoing_bytes = self.outgoing, [], 0
        return taken

    def send(self, packet: Packet, parts: tuple[Bytes, ...] = ()) -> None:
        """Queue `packet`. With `parts`, they are its body."""
        parts = parts or (packet.body,)
        size = len(parts[0]) if len(parts) == 1 else sum(map(len, parts))
        head = packet.encode_head(size)
        if size > (most := min(self._peer_body_bytes, self.peer_packet_bytes - len(head))):
            raise TooLargeError(
                f"A body of {size:,} bytes is over the limit of {most:,}.", "Send it in pieces."
            )
        whole = (head, *parts)
        self.outgoing.append(b"".join(whole) if size < _JOIN_BELOW_BYTES else whole)
        self.outgoing_bytes += len(head) + size

    def refuse(self, wire_code: int, text: str) -> None:
        """Tell the peer why the connection is about to end."""
        body = text.encode(errors="replace")[:_DIAGNOSTIC_BYTES]
        meta = Error(wire_code, ErrorScope.CONNECTION, is_fatal=1, diagnostic_bytes=len(body))
        self.outgoing.append(Packet(MessageType.ERROR, meta, body).encode())

    def complain(self, session: SessionRecord, error: RefusedError, frame_id: int = 0) -> None:
        body = error.cause.encode(errors="replace")[:_DIAGNOSTIC_BYTES]
        meta = RecoverableError(
            error.wire_code,
            ErrorScope.FRAME if frame_id else ErrorScope.SESSION,
            source_role=self.role,
            related_session_id=session.id,
            related_frame_id=frame_id,
            diagnostic_bytes=len(body),
        )
        self.send(Packet(MessageType.ERROR_RECOVERABLE, meta, body, session.id, frame_id))

    def _add_session(self, session: SessionRecord) -> None:
        self.sessions[session.id] = session
        self._highest_session_id = max(self._highest_session_id, session.id)

    def _tell(self, operation: OperationRecord, kind: MessageType, meta: object = None) -> None:
        self.send(Packet(kind, meta, b"", operation.session.id, operation.frame_id))

    def _on_ping(self, packet: Packet, now_ms: int) -> None:
        self.send(Packet(MessageType.PONG, None, b"", packet.session_id, packet.frame_id))

    def _on_probe(self, packet: Packet, now_ms: int) -> None:
        ack = TransportProbeAck(packet.meta.probe_id, now_ms * 1000)
        self.send(Packet(MessageType.TRANSPORT_PROBE_ACK, ack))

    def _on_close(self, packet: Packet, now_ms: int) -> None:
        raise ConnectionClosedError(f"The peer closed the connection. {diagnostic(packet.body)}")

    def _on_error(self, packet: Packet, now_ms: int) -> None:
        if packet.meta.is_fatal:
            raise RefusedError(
                packet.meta.error_code, f"The peer ended the connection: {diagnostic(packet.body)}"
            )

    def _on_connection_flow(self, packet: Packet, now_ms: int) -> None:
        if not packet.session_id:
            self.window.apply(packet, now_ms)
            self.events.append(FlowChanged())

    def _on_flow(self, session: SessionRecord, packet: Packet, now_ms: int) -> None:
        meta, window, operation_id = packet.meta, session.window, 0
        if packet.type is MessageType.FLOW_UPDATE:
            operation_id = meta.operation_id
        elif packet.type is not MessageType.RETRY_AFTER:
            operation_id = meta.scope_id if meta.flags & PressureScope.OPERATION else 0
            window = self.window if meta.flags & PressureScope.CONNECTION else window
        if operation_id:
            if (operation := session.by_id.get(operation_id)) is None:
                return
            window = operation.window = operation.window or Window()
        window.apply(packet, now_ms)
        self.events.append(FlowChanged())

    def _on_trace(self, session: SessionRecord, packet: Packet, now_ms: int) -> None:
        if not packet.frame_id:
            session.trace = packet.meta
        elif operation := session.find(packet):
            operation.trace = packet.meta

    def _on_object(self, session: SessionRecord, packet: Packet, now_ms: int) -> None:
        self._only_notice(session, packet, now_ms)
        try:
            session.objects.apply(packet)
        except RefusedError as error:
            self.complain(session, error)

    def _on_cache_put(self, session: SessionRecord, packet: Packet, now_ms: int) -> None:
        put, key = packet.meta, _key(packet)
        lease_ms = self._lease_ms(put.ttl_ms)
        status, code = CacheStatus.REPLACED if key in session.cache else CacheStatus.ACCEPTED, 0
        try:
            expiry = now_ms + lease_ms
            session.cache.put(key, put.object_kind, packet.body, expires_ms=expiry, now_ms=now_ms)
        except RefusedError as error:
            status, code, lease_ms = CacheStatus.REJECTED, error.wire_code, 0
        most = self.limits.stored_bytes
        ack = CacheAck(key.namespace, status, key.high, key.low, lease_ms, most, code)
        self.send(Packet(MessageType.CACHE_ACK, ack, b"", session.id))

    def _on_cache_reference(self, session: SessionRecord, packet: Packet, now_ms: int) -> None:
        """A hit renews the lease and has no reply."""
        key, expiry = _key(packet), now_ms + self._lease_ms(packet.meta.expiration_hint_ms)
        try:
            session.cache.renew(key, expires_ms=expiry, now_ms=now_ms)
        except RefusedError as error:
            reason = _MISS_REASONS.get(error.wire_code, MissReason.INVALIDATED)
            miss = CacheMiss(key.namespace, packet.meta.profile_id, reason, key.high, key.low)
            self.send(Packet(MessageType.CACHE_MISS, miss, b"", session.id))

    def _on_cache_invalidate(self, session: SessionRecord, packet: Packet, now_ms: int) -> None:
        session.cache.invalidate(packet.meta)

    def _only_notice(self, session: SessionRecord, packet: Packet, now_ms: int) -> None:
        """Advice, which is for the application to take or leave."""
        if operation_id := operation_of(packet.meta):
            session.find(packet, operation_id)  # Raises if the pair of ids is wrong.

    def _ignore(self, packet: Packet, now_ms: int) -> None:
        """Advice with no session to take it."""

    def _lease_ms(self, wanted_ms: int) -> int:
        usual_ms = int(self.limits.lease * 1000)
        return min(wanted_ms or usual_ms, 10 * usual_ms)


def _key(packet: Packet) -> CacheKey:
    return CacheKey(packet.meta.cache_namespace, packet.meta.cache_key_hi, packet.meta.cache_key_lo)


_FLOW = (
    MessageType.FLOW_UPDATE,
    MessageType.BACKPRESSURE,
    MessageType.CREDIT_UPDATE,
    MessageType.RETRY_AFTER,
)
_ADVICE = (
    MessageType.CAPABILITY_NEGOTIATION,
    MessageType.DEGRADE_PROFILE,
    MessageType.ROUTE_HINT,
    MessageType.EXECUTION_HINT,
    MessageType.TRACE_CONTEXT,
    MessageType.ERROR_RECOVERABLE,
)
SHARED_CONNECTION_RULES: Mapping[MessageType, Rule] = {
    **dict.fromkeys(_FLOW, Machine._on_connection_flow),
    **dict.fromkeys(_ADVICE, Machine._ignore),
    MessageType.PING: Machine._on_ping,
    MessageType.PONG: Machine._ignore,
    MessageType.TRANSPORT_PROBE: Machine._on_probe,
    MessageType.CLOSE: Machine._on_close,
    MessageType.ERROR: Machine._on_error,
}
SHARED_SESSION_RULES: Mapping[MessageType, SessionRule] = {
    # Either role may send any control packet. Those with no rule of their own are only advice.
    **{kind: Machine._only_notice for kind in MessageType if kind >= MessageType.CANCEL},
    **dict.fromkeys(_FLOW, Machine._on_flow),
    MessageType.RESULT_HINT: Machine._only_notice,
    MessageType.TRACE_CONTEXT: Machine._on_trace,
    MessageType.OBJECT_DECLARE: Machine._on_object,
    MessageType.OBJECT_REF: Machine._on_object,
    MessageType.OBJECT_RELEASE: Machine._on_object,
    MessageType.OBJECT_PATCH: Machine._on_object,
    MessageType.OBJECT_DELTA: Machine._on_object,
    MessageType.CACHE_PUT: Machine._on_cache_put,
    MessageType.CACHE_ACK: Machine._only_notice,
    MessageType.CACHE_REFERENCE: Machine._on_cache_reference,
    MessageType.CACHE_INVALIDATE: Machine._on_cache_invalidate,
}
