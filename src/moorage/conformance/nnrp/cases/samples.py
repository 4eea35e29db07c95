"""Packets at the edges of what the specs allow, and just past them, for either role.

The limits here are written from the specs, and not read from Moorage's codec, which they judge.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from moorage.conformance.engine.requirements import read_requirements
from moorage.conformance.nnrp.wire.frames import Identity
from moorage.protocols.nnrp import wire
from moorage.protocols.nnrp.wire import MessageType, Packet
from moorage.protocols.nnrp.wire.packet import HEADER_BYTES

REQUIREMENTS = read_requirements(Path(__file__).parents[1] / "requirements.toml")

U16, U32, U64 = 2**16 - 1, 2**32 - 1, 2**64 - 1
FAR_FUTURE_MS = 2**42  # In 2109. Cut to 32 bits, it is 0.
NAMED = -1  # Stands for the id of the operation that a sample is sent about.
OFFERS = ("profile", "payload_kind", "codec", "compression", "dtype", "layout")
TILE_FIELDS = ("tile_count", "section_count", "tile_base_id", "tile_index_bytes")

_MOST_CODES = 15

Edges = Mapping[str, tuple[int, ...]]


def patched(data: bytes, offset: int, new: bytes) -> bytes:
    return data[:offset] + new + data[offset + len(new) :]


def extension(flags: int, data: bytes = b"abc") -> bytes:
    """A handshake extension from the range for local use, which no peer knows."""
    head = b"\x01\xc0" + flags.to_bytes(2, "little") + len(data).to_bytes(4, "little")
    return head + data + bytes(-len(data) % 8)


class Sample(NamedTuple):
    """`edges` has for each field its highest valid value, and then values that are not valid."""

    kind: MessageType
    meta: Any
    edges: Edges
    reserved: tuple[int, ...] = ()  # Offsets in the metadata: the ends of each reserved field.
    body: bytes = b""
    covers: str = "N67"
    invalid: tuple[Mapping[str, int], ...] = ()  # Other changes that each make it invalid.

    @property
    def name(self) -> str:
        return self.kind.name.lower().replace("_", "-")

    @property
    def operation_field(self) -> str | None:
        names = ("operation_id", "old_operation_id")
        return next((name for name in names if getattr(self.meta, name, 0) == NAMED), None)

    def plain(self, identity: Identity) -> Packet:
        field = self.operation_field
        meta = replace(self.meta, **{field: identity.operation_id}) if field else self.meta
        return Packet(
            self.kind, meta, self.body, identity.session_id, identity.frame_id * bool(field)
        )

    def highest(self, identity: Identity) -> Packet:
        return changed(self.plain(identity), **{name: v[0] for name, v in self.edges.items()})

    def others(self, identity: Identity) -> Iterator[tuple[str, Packet]]:
        """With each lower code and set of flags, and with a diagnostic."""
        plain = self.plain(identity)
        for field, (highest, *invalid) in self.edges.items():
            values = [*range(highest)] if invalid and highest <= _MOST_CODES else []
            if field.endswith("flags"):
                values = [value for value in values if not value & ~highest]
            for value in values:
                if value not in invalid and {field: value} not in self.invalid:
                    yield f"{self.kind.name} with {field} {value}", changed(plain, **{field: value})
        for field in {"diagnostic_bytes", "metadata_bytes"}.intersection(self.meta.body_fields):
            longer = replace(changed(plain, **{field: 3}), body=self.body + b"Kit")
            yield f"{self.kind.name} with {field}", longer

    def corrupted(self, identity: Identity) -> Iterator[tuple[str, bytes]]:
        yield from corruptions(self.plain(identity), self.edges, self.reserved)
        for fields in self.invalid:
            packet = changed(self.plain(identity), **fields)
            if fields.get("body_bytes") == 0:
                packet = replace(packet, body=b"")
            yield f"{self.kind.name} with {fields}", packet.encode()


def changed(packet: Packet, **fields: int) -> Packet:
    return replace(packet, meta=replace(packet.meta, **fields))


def corruptions(
    packet: Packet, edges: Edges, reserved: tuple[int, ...]
) -> Iterator[tuple[str, bytes]]:
    name = packet.type.name
    for field, (_, *invalid) in edges.items():
        for value in invalid:
            yield f"{name} with {field} {value:#x}", changed(packet, **{field: value}).encode()
    for offset in reserved:
        data = patched(packet.encode(), HEADER_BYTES + offset, b"\x01")
        yield f"{name} with its reserved byte {offset} set", data


def malformed_headers(packet: Packet) -> Iterator[tuple[str, str, str, list[bytes]]]:
    """Each fault's case, requirement and description, and `packet` in the forms that have it."""
    data, size = packet.encode(), packet.meta.size

    def at(offset: int, *values: bytes) -> list[bytes]:
        return [patched(data, offset, value) for value in values]

    yield "header.magic", "N1", "another magic", at(0, b"HTTP", b"NNRQ", b"nNRP")
    yield "header.version", "N2", "another major version", at(4, b"\x02", b"\x00")
    yield "header.format", "N2", "another wire format", at(5, b"\x01")
    yield "header.type", "N4", "an unknown type", at(6, b"\xee", b"\x00", b"\x0b", b"\x4a")
    yield "length.header", "N3", "a header of 41 or 39 bytes", at(7, b"\x29", b"\x27")
    longer, shorter = at(12, bytes([size + 1]), bytes([size - 1]))
    yield "length.metadata", "N6", "metadata of another size", [longer + b"\0", shorter[:-1]]
    yield "length.body", "N7", "an undeclared body", [patched(data, 16, b"\x01") + b"\0"]
    yield "reserved.header-flag", "N5", "an unknown flag", at(11, b"\x80") + at(8, b"\x40")


def _flags(mask: int, bits: int) -> tuple[int, ...]:
    return mask, mask + 1, 1 << bits - 1


def _codes(last: int, last_reserved: int = 0x7FFF) -> tuple[int, ...]:
    return last, last + 1, last_reserved


_ROLE = _codes(7, 0x7F)
_STOP = wire.ControlRequest(NAMED, 1, 1, wire.Role.CLIENT, 1)
_STOP_EDGES = {"source_role": _ROLE, "flags": _flags(3, 8), "control_sequence": (U64,)}
_SCHEDULE = wire.Scheduling(NAMED, 1, deadline_unix_ms=FAR_FUTURE_MS)
_TIME_EDGES = {"deadline_unix_ms": (FAR_FUTURE_MS, 0), "flags": _flags(3, 32)}
_PRESSURE = wire.Pressure(0, 4, wire.PressureLevel.SOFT)
_PRESSURE_EDGES = {"pressure_level": (1, 4, 0x7FFF), "flags": (0, 4, 2**31)}
_CAPABILITY = wire.Capability(wire.Profile.TOKEN)
_HINT = wire.RouteHint(NAMED)
_DELTA = wire.ObjectDelta(1, 1, 0, 1, 1)

# What either role may send within a session.
CONTROL = (
    Sample(MessageType.CANCEL, _STOP, _STOP_EDGES, (24, 31)),
    Sample(MessageType.ABORT, _STOP, _STOP_EDGES, (24, 31)),
    Sample(
        MessageType.PRIORITY_UPDATE,
        wire.Scheduling(NAMED, 1, 1),
        {"priority_class": (2,), "priority_delta": (-(2**15),), "flags": _flags(3, 32)},
    ),
    Sample(MessageType.DEADLINE, _SCHEDULE, _TIME_EDGES, covers="N67 N69"),
    Sample(MessageType.EXPIRE_AT, _SCHEDULE, _TIME_EDGES, covers="N67 N69"),
    Sample(MessageType.SUPERSEDE, wire.Supersede(NAMED, 99, 1, 2), {"flags": _flags(1, 16)}),
    Sample(
        MessageType.BUDGET_UPDATE,
        wire.Budget(NAMED, flags=1),
        {"memory_budget_bytes": (U64,), "token_budget": (U32,), "flags": (2, 4, 2**31)},
    ),
    Sample(
        MessageType.PROGRESS,
        wire.Progress(NAMED, 1, 1),
        {"percent_x100": (10_000, 10_001, U16 - 1)},
        covers="N70",
        invalid=({"operation_id": 0},),
    ),
    Sample(
        MessageType.PARTIAL_RESULT,
        wire.PartialResult(NAMED, 1, body_bytes=1),
        {"result_sequence": (U64,), "flags": (1, 4, 2**31)},
        body=b"x",
        covers="N67 N92",
        invalid=({"operation_id": 0}, {"flags": 2}, {"flags": 3}, {"body_bytes": 0}),
    ),
    Sample(
        MessageType.BACKPRESSURE,
        _PRESSURE,
        _PRESSURE_EDGES,
        (28, 31),
        invalid=({"pressure_level": 0},),
    ),
    Sample(MessageType.CREDIT_UPDATE, _PRESSURE, _PRESSURE_EDGES, (28, 31)),
    Sample(MessageType.CAPABILITY_NEGOTIATION, _CAPABILITY, {"flags": (2, 4, 2**31)}),
    Sample(MessageType.DEGRADE_PROFILE, _CAPABILITY, {"flags": (2, 4, 2**31)}),
    Sample(MessageType.ROUTE_HINT, _HINT, {"route_id": (U32,), "flags": (2, 4, 2**31)}),
    Sample(MessageType.EXECUTION_HINT, _HINT, {"flags": (2, 4, 2**31)}),
    Sample(
        MessageType.TRACE_CONTEXT,
        wire.TraceContext(1, 1),
        {"trace_id": (U64,), "span_id": (U64,), "flags": _flags(3, 16)},
        invalid=({"trace_id": 0}, {"span_id": 0}),
    ),
    Sample(
        MessageType.RESULT_DROP_REASON,
        wire.ResultDropReason(NAMED, 1, 1, wire.Role.SERVER, 1),
        {"source_role": _ROLE, "flags": _flags(3, 8)},
        (24, 31),
        invalid=({"operation_id": 0}, {"drop_reason_code": 0}),
    ),
    Sample(
        MessageType.ERROR_RECOVERABLE,
        wire.RecoverableError(11, wire.ErrorScope.SESSION, source_role=wire.Role.RUNTIME),
        {"source_role": _ROLE, "error_scope": (1, 3), "flags": _flags(3, 8)},
    ),
    Sample(
        MessageType.RETRY_AFTER,
        wire.RetryAfter(0, 1, 1, source_role=wire.Role.RUNTIME),
        {"source_role": _ROLE, "flags": _flags(3, 8)},
    ),
    Sample(
        MessageType.OBJECT_DECLARE,
        wire.ObjectDescriptor(2, 1, wire.Role.CLIENT, wire.Role.SERVER, byte_size=1),
        {
            "object_id": (U64,),
            "object_kind": _codes(12),
            "producer_role": _ROLE,
            "consumer_role": _ROLE,
            "memory_location_hint": _codes(6),
            "ownership_hint": _codes(6),
        },
        (40, 47),
    ),
    Sample(MessageType.OBJECT_REF, wire.ObjectReference(1, NAMED), {"flags": _flags(7, 32)}),
    Sample(
        MessageType.OBJECT_RELEASE,
        wire.ObjectRelease(1, NAMED, source_role=wire.Role.CLIENT),
        {"release_reason": _codes(7), "source_role": _ROLE, "flags": _flags(3, 8)},
        (24, 31),
    ),
    Sample(MessageType.OBJECT_PATCH, _DELTA, {"flags": (5, 8, 2**31)}, body=b"x"),
    Sample(MessageType.OBJECT_DELTA, _DELTA, {"flags": (5, 8, 2**31)}, body=b"x"),
    Sample(
        MessageType.CACHE_REFERENCE,
        wire.CacheReference(1, wire.Profile.TOKEN),
        {"reuse_scope": _codes(5), "cache_key_hi": (U64,), "flags": _flags(3, 32)},
        (52, 55),
    ),
    Sample(MessageType.CACHE_MISS, wire.CacheMiss(1), {"miss_reason": _codes(7)}, (28, 31)),
    Sample(
        MessageType.CACHE_PUT,
        wire.CachePut(1, 1, object_bytes=1),
        {"object_kind": (9, 0, 10), "cache_key_lo": (U64,), "flags": _flags(3, 32)},
        body=b"x",
        covers="N80",
    ),
    Sample(MessageType.CACHE_ACK, wire.CacheAck(1), {"status": (2, 3)}, (36, 39), covers="N80"),
    Sample(
        MessageType.CACHE_INVALIDATE,
        wire.CacheInvalidate(),
        {
            "invalidate_scope": (3, 4),
            "cache_namespace": (U32, 1),
            "cache_key_hi": (U64, 1),
            "cache_key_lo": (U64, 1),
        },
        (28, 31),
        covers="N80",
    ),
    Sample(
        MessageType.FLOW_UPDATE,
        wire.FlowUpdate(wire.FlowScope.SESSION, session_credit=4, credit_epoch=1, flow_flags=1),
        {
            "scope_kind": (1, 0, 2, 3),
            "update_reason": (4, 5),
            "backpressure_level": (1, 3),
            "connection_credit": (0, 1),
            "session_credit": (U16,),
            "operation_credit": (0, 1),
            "operation_id": (0, 1),
            "retry_after_ms": (0, 1),
            "credit_epoch": (U32,),
            "flow_flags": (3, 0x11, 2**31 + 1),
        },
        (3, 10, 11),
        covers="N44",
    ),
)
_BY_KIND = {sample.kind: sample for sample in CONTROL}

CLOSE = Sample(
    MessageType.SESSION_CLOSE,
    wire.SessionClose(),
    {"close_reason": (5, 6), "in_flight_policy": (1, 2)},
    (3,),
)

# The samples for objects are about this one.
DECLARATION = _BY_KIND[MessageType.OBJECT_DECLARE]._replace(
    meta=replace(_BY_KIND[MessageType.OBJECT_DECLARE].meta, object_id=1)
)


def about_object(sample: Sample) -> bool:
    """Whether it needs `DECLARATION` to come first."""
    return MessageType.OBJECT_DECLARE < sample.kind <= MessageType.OBJECT_DELTA


# Upstream's core does not check these registries, so the cases for them are optional.
CODES = tuple(
    _BY_KIND[kind]._replace(edges=edges, reserved=(), covers="N67")
    for kind, edges in {
        MessageType.CANCEL: {"reason_code": _codes(8, 0xFF)},
        MessageType.SUPERSEDE: {"drop_reason_code": _codes(9, 0xFF)},
        MessageType.PROGRESS: {"stage_code": _codes(11, 0xFF)},
        MessageType.BACKPRESSURE: {"pressure_reason": _codes(8)},
        MessageType.DEGRADE_PROFILE: {"cost_model_id": _codes(6)},
        MessageType.ROUTE_HINT: {"executor_class": _codes(8), "affinity_class": _codes(6)},
        MessageType.TRACE_CONTEXT: {"stage_code": _codes(11, 0xFF)},
        MessageType.RESULT_DROP_REASON: {"drop_reason_code": _codes(9, 0xFF)},
        MessageType.ERROR_RECOVERABLE: {"recovery_action": _codes(8, 0xFF)},
        MessageType.RETRY_AFTER: {"reason_code": _codes(8, 0xFF)},
    }.items()
)
