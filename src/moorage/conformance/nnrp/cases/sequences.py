"""Series of packets about one operation or object, which both roles must take or refuse alike."""

from collections.abc import Callable, Iterable

from moorage.conformance.nnrp.wire.frames import Identity
from moorage.protocols.nnrp import wire
from moorage.protocols.nnrp.wire import FlowScope, MessageType, Packet, PressureScope


def _flow(session_id: int, scope: FlowScope, **fields: int) -> Packet:
    meta = wire.FlowUpdate(scope, credit_epoch=1, flow_flags=1, **fields)
    return Packet(MessageType.FLOW_UPDATE, meta, b"", session_id)


def flow_in_each_scope(ids: Identity) -> list[Packet]:
    session, frame, operation = ids
    credit = wire.Pressure(operation, 1000, flags=PressureScope.OPERATION)
    return [
        _flow(0, FlowScope.CONNECTION, connection_credit=1000),
        _flow(session, FlowScope.OPERATION, operation_id=operation, operation_credit=1000),
        Packet(MessageType.CREDIT_UPDATE, credit, b"", session, frame),
    ]


def trace_of_the_frame(ids: Identity) -> list[Packet]:
    return [Packet(MessageType.TRACE_CONTEXT, wire.TraceContext(9, 1), b"", *ids[:2], trace_id=9)]


def misplaced_flow(ids: Identity) -> Iterable[tuple[str, bytes]]:
    of_connection = _flow(ids.session_id, FlowScope.CONNECTION, connection_credit=9)
    yield "the connection's credit in a session", of_connection.encode()
    yield "a session's credit in none", _flow(0, FlowScope.SESSION, session_credit=9).encode()


def sending(*packets: tuple[MessageType, object]) -> Callable[[Identity], list[Packet]]:
    return lambda ids: [
        Packet(kind, meta, bytes(getattr(meta, "delta_bytes", 0)), ids.session_id)
        for kind, meta in packets
    ]


def _delta(sequence: int, offset: int = 0, object_id: int = 1) -> tuple[MessageType, object]:
    return MessageType.OBJECT_DELTA, wire.ObjectDelta(object_id, sequence, offset, 4, 4)


def _use(offset: int) -> tuple[MessageType, object]:
    return MessageType.OBJECT_REF, wire.ObjectReference(1, offset=offset, length=4, flags=4)


_DECLARE = MessageType.OBJECT_DECLARE, wire.ObjectDescriptor(1, 7, 1, 2, byte_size=8)
_RELEASE = MessageType.OBJECT_RELEASE, wire.ObjectRelease(1, source_role=1)

whole_life = sending(_DECLARE, _delta(1), _delta(2**32, 4), _use(4), _RELEASE, _DECLARE)
OBJECT_MISUSES = {
    "a delta for another object": sending(_DECLARE, _delta(1, object_id=1 + 2**32)),
    "a repeated sequence": sending(_DECLARE, _delta(2), _delta(2)),
    "a falling sequence": sending(_DECLARE, _delta(2), _delta(1)),
    "a delta past the object's end": sending(_DECLARE, _delta(1, 5)),
    "a reference past the object's end": sending(_DECLARE, _use(5)),
    "a reference after release": sending(_DECLARE, _RELEASE, _use(4)),
}
