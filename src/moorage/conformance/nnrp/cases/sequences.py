"""Series of packets about one operation, which both roles must take or refuse alike."""

from collections.abc import Iterable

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
