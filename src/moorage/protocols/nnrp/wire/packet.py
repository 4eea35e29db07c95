"""A packet: the 40-byte header, fixed metadata and a body, back to back."""

import struct
from collections.abc import Mapping
from typing import Any, NoReturn, Self

from msgspec import Struct

from moorage.protocols.nnrp.errors import MalformedError, TooLargeError
from moorage.protocols.nnrp.wire import control, data, objects, sessions
from moorage.protocols.nnrp.wire.codes import FlowScope, MessageType
from moorage.protocols.nnrp.wire.layout import Bytes, Layout

MAX_PACKET_BYTES = 64 * 1024 * 1024
HEADER_BYTES = 40

METADATA: Mapping[MessageType, type[Layout] | None] = {
    MessageType.CLIENT_HELLO: sessions.ClientHello,
    MessageType.SERVER_HELLO_ACK: sessions.ServerHelloAck,
    MessageType.SESSION_PATCH: sessions.SessionPatch,
    MessageType.SESSION_PATCH_ACK: sessions.SessionPatchAck,
    MessageType.CLOSE: None,
    MessageType.ERROR: sessions.Error,
    MessageType.SESSION_OPEN: sessions.SessionOpen,
    MessageType.SESSION_OPEN_ACK: sessions.SessionOpenAck,
    MessageType.SESSION_CLOSE: sessions.SessionClose,
    MessageType.SESSION_CLOSE_ACK: sessions.SessionCloseAck,
    MessageType.FRAME_SUBMIT: data.FrameSubmit,
    MessageType.FRAME_CANCEL: None,
    MessageType.RESULT_PUSH: data.ResultPush,
    MessageType.RESULT_DROP: None,
    MessageType.CACHE_PUT: objects.CachePut,
    MessageType.CACHE_ACK: objects.CacheAck,
    MessageType.CACHE_INVALIDATE: objects.CacheInvalidate,
    MessageType.FLOW_UPDATE: control.FlowUpdate,
    MessageType.RESULT_HINT: control.ResultHint,
    MessageType.TRANSPORT_PROBE: sessions.TransportProbe,
    MessageType.TRANSPORT_PROBE_ACK: sessions.TransportProbeAck,
    MessageType.SESSION_MIGRATE: sessions.SessionMigrate,
    MessageType.SESSION_MIGRATE_ACK: sessions.SessionMigrateAck,
    MessageType.PING: None,
    MessageType.PONG: None,
    MessageType.CANCEL: control.ControlRequest,
    MessageType.ABORT: control.ControlRequest,
    MessageType.PRIORITY_UPDATE: control.Scheduling,
    MessageType.DEADLINE: control.Scheduling,
    MessageType.EXPIRE_AT: control.Scheduling,
    MessageType.SUPERSEDE: control.Supersede,
    MessageType.BUDGET_UPDATE: control.Budget,
    MessageType.PROGRESS: control.Progress,
    MessageType.PARTIAL_RESULT: control.PartialResult,
    MessageType.BACKPRESSURE: control.Pressure,
    MessageType.CREDIT_UPDATE: control.Pressure,
    MessageType.CAPABILITY_NEGOTIATION: control.Capability,
    MessageType.DEGRADE_PROFILE: control.Capability,
    MessageType.ROUTE_HINT: control.RouteHint,
    MessageType.EXECUTION_HINT: control.RouteHint,
    MessageType.TRACE_CONTEXT: control.TraceContext,
    MessageType.RESULT_DROP_REASON: control.ResultDropReason,
    MessageType.OBJECT_DECLARE: objects.ObjectDescriptor,
    MessageType.OBJECT_REF: objects.ObjectReference,
    MessageType.OBJECT_RELEASE: objects.ObjectRelease,
    MessageType.OBJECT_PATCH: objects.ObjectDelta,
    MessageType.OBJECT_DELTA: objects.ObjectDelta,
    MessageType.CACHE_REFERENCE: objects.CacheReference,
    MessageType.CACHE_MISS: objects.CacheMiss,
    MessageType.ERROR_RECOVERABLE: control.RecoverableError,
    MessageType.RETRY_AFTER: control.RetryAfter,
}

# Magic, major version and wire format are read as one field, since all three are fixed.
_HEADER = struct.Struct("<6sBBIIIIIHHQ")
_OPENING = b"NNRP\x01\x00"
_KNOWN_FLAGS = 0x3F
# The length of these bodies is in the header alone.
_FREE_BODIES = (MessageType.FRAME_SUBMIT, MessageType.RESULT_PUSH, MessageType.CLOSE)
_SHAPES = {
    int(kind): (kind, form, form.size if form else 0, kind in _FREE_BODIES)
    for kind, form in METADATA.items()
}
_NEEDS_TIME = frozenset({MessageType.DEADLINE, MessageType.EXPIRE_AT})
_HAS_HEADER_RULE = _NEEDS_TIME | {
    MessageType.BACKPRESSURE,
    MessageType.FLOW_UPDATE,
    MessageType.TRACE_CONTEXT,
}


class Header(Struct, frozen=True):
    """A header alone, whatever lengths it claims."""

    type: MessageType
    flags: int = 0
    meta_len: int = 0
    body_len: int = 0
    session_id: int = 0
    frame_id: int = 0
    view_id: int = 0
    route_id: int = 0
    trace_id: int = 0

    def encode(self) -> bytes:
        rest = (getattr(self, name) for name in self.__struct_fields__[1:])
        try:
            return _HEADER.pack(_OPENING, self.type, HEADER_BYTES, *rest)
        except struct.error as error:
            raise MalformedError(f"A field of {self!r} does not fit: {error}.") from None

    @classmethod
    def decode(cls, data: Bytes) -> Self:
        if len(data) != HEADER_BYTES:
            raise MalformedError(f"A header takes {HEADER_BYTES} bytes, not {len(data)}.")
        opening, code, length, flags, *rest = _HEADER.unpack(data)
        if opening[:4] != _OPENING[:4]:
            raise MalformedError(
                f"The packet begins with {opening[:4]!r}, not NNRP.",
                "Check the address, and that both sides agree on TLS.",
            )
        if opening != _OPENING:
            raise MalformedError(f"Version {opening[4]}, wire format {opening[5]} is not NNRP/1.")
        if length != HEADER_BYTES:
            raise MalformedError(f"The header claims {length} bytes, not {HEADER_BYTES}.")
        if code not in _SHAPES:
            raise MalformedError(f"Message type {code:#04x} is unknown.")
        if flags > _KNOWN_FLAGS:
            raise MalformedError(f"The header's flags {flags:#x} include a reserved bit.")
        return cls(MessageType(code), flags, *rest)


class Packet(Struct, gc=False):
    """`meta` is an instance of `METADATA[type]`. A large body is a view, and is never copied."""

    type: MessageType
    meta: Any = None
    body: Bytes = b""
    session_id: int = 0
    frame_id: int = 0
    flags: int = 0
    view_id: int = 0
    route_id: int = 0
    trace_id: int = 0

    def encode(self) -> bytes:
        """The bytes as given, valid or not. `Packet.decode` tells which."""
        return self.encode_head(len(self.body)) + self.body

    def encode_head(self, body_len: int) -> bytes:
        meta: bytes = b"" if self.meta is None else self.meta.encode()
        try:
            header = _HEADER.pack(
                _OPENING,
                self.type,
                HEADER_BYTES,
                self.flags,
                len(meta),
                body_len,
                self.session_id,
                self.frame_id,
                self.view_id,
                self.route_id,
                self.trace_id,
            )
        except struct.error as error:
            raise MalformedError(f"A header field does not fit: {error}.") from None
        return header + meta

    @staticmethod
    def decode(data: Bytes, limit: int = MAX_PACKET_BYTES) -> "Packet":
        """Exactly one packet."""
        view = memoryview(data)
        head = decode_head(view, 0, len(view), limit)
        if head is None or head[1] + head[2] != len(view):
            raise MalformedError(f"These {len(view)} bytes are not exactly one packet.")
        packet, start, length = head
        packet.body = view[start:] if length > 32 * 1024 else bytes(view[start:])
        return packet


def decode_head(
    view: memoryview, start: int, end: int, limit: int
) -> tuple[Packet, int, int] | None:
    """The packet at `start` without its body, and where and how long that is.

    `None` means that more bytes are needed. Every check is made before the body is looked at.
    """
    if end - start < HEADER_BYTES:
        return None
    (opening, code, length, flags, meta_len, body_len, session, frame, view_id, route, trace) = (
        _HEADER.unpack_from(view, start)
    )
    start += HEADER_BYTES
    shape = _SHAPES.get(code)
    if shape is None or opening != _OPENING or length != HEADER_BYTES or flags > _KNOWN_FLAGS:
        _explain(view[start - HEADER_BYTES : start])
    kind, form, size, is_free = shape
    if meta_len != size:
        raise MalformedError(f"{kind.name} takes {size} bytes of metadata, not {meta_len}.")
    if HEADER_BYTES + size + body_len > limit:
        raise TooLargeError(f"A body of {body_len:,} bytes is over the limit of {limit:,}.")
    if end - start < size:
        return None
    meta, declared = None, 0
    if form is not None:
        meta = form.decode(view[start : start + size])
        meta.check()
        for name in form.body_fields:
            declared += getattr(meta, name)
    if declared != body_len and not is_free:
        raise MalformedError(f"{kind.name} declares a body of {declared} bytes, not {body_len}.")
    packet = Packet(kind, meta, b"", session, frame, flags, view_id, route, trace)
    if kind in _HAS_HEADER_RULE:
        _check_against_header(packet)
    return packet, start + size, body_len


def _explain(header: memoryview) -> NoReturn:
    Header.decode(header)
    raise AssertionError("The quick test and the full one disagree.")


def _check_against_header(packet: Packet) -> None:
    kind, meta = packet.type, packet.meta
    if kind in _NEEDS_TIME and not meta.deadline_unix_ms:
        raise MalformedError(f"{kind.name} needs a time.")
    if kind is MessageType.BACKPRESSURE and not meta.pressure_level:
        raise MalformedError("BACKPRESSURE needs a level.")
    if kind is MessageType.TRACE_CONTEXT and packet.trace_id not in (0, meta.trace_id):
        raise MalformedError("TRACE_CONTEXT and its header name different traces.")
    if kind is MessageType.FLOW_UPDATE and (meta.scope_kind == FlowScope.CONNECTION) != (
        packet.session_id == 0
    ):
        raise MalformedError("FLOW_UPDATE has a scope that does not match its session.")
