"""The checks of bytes. Where a case gives none, they are laid out here by the published offsets."""

import struct

from msgspec.structs import replace

from moorage.conformance.nnrp.subject.checks.bench import Bench, Check, Checks
from moorage.protocols.nnrp import MalformedError, wire
from moorage.protocols.nnrp.state.negotiation import HELLO
from moorage.protocols.nnrp.wire import ErrorCode, MessageType, Packet
from moorage.protocols.nnrp.wire.layout import Layout

checks = Checks()

_OPEN = wire.SessionOpen, "IHBBIIIH2xIIIIQ"
_OPENED = wire.SessionOpenAck, "IHBBIIHHIIIIQIII"
_SCHEMA = wire.SchemaDescriptor, "IIHHBB2xIHHQ", (9, 8, 2, 5, 1, 3, 70, 4, 2, 2**60)
_OLD_DESCRIPTOR = wire.Preview2PayloadDescriptor, "BBHII4x", (0x20, 1, 5, 6, 9)
_PREVIEW3_DESCRIPTOR = wire.Preview3PayloadDescriptor, "HHIIH2xII", (2, 3, 77, 4, 1, 6, 9)
_Sample = tuple[type[Layout], str, tuple[int, ...]]
# A case's layout, its `struct` format and some values. Then the same for any baseline that differs.
_GOLDEN: dict[str, tuple[_Sample, dict[str, _Sample]]] = {
    "l0.control.client_hello.golden": (
        (wire.ClientHello, "BBHIIIIIIHHHHIIHHHHIII", (1, 2, *range(3, 23))),
        {},
    ),
    "l0.control.session_patch_ack.golden": (
        (wire.SessionPatchAck, "HHIIIH2xIHHQIII", tuple(range(1, 14))),
        {},
    ),
    "l0.frame_submit.metadata.golden": (
        (
            wire.FrameSubmit,
            "HHHHHHBBBxHHIIII4xQ4xBBBxIIIH2x",
            (*range(10, 17), 1, 3, *range(20, 27), 2, 5, 3, 9, 30, 0x11, 31),
        ),
        {},
    ),
    "l0.result_push.metadata.golden": (
        (
            wire.ResultPush,
            "HHHHH2xHHH2xII16xBB2xIHHIH2x",
            (200, 5, *range(10, 18), 2, 3, 20, 21, 22, 0x03, 23),
        ),
        {},
    ),
    "l0.body_region.prelude.golden": ((wire.BodyPrelude, "IIIIII8x", (1, 2, 3, 4, 5, 6)), {}),
    "l0.object_reference.block.golden": (
        (wire.ObjectReferenceBlock, "HHIQQ", (4, 0, 5, 2**40, 2**41)),
        {"nnrp-1-preview2": (wire.Preview2ObjectReferenceBlock, "HHIII", (4, 0, 5, 6, 7))},
    ),
    "l0.typed_payload.descriptor.golden": (
        _OLD_DESCRIPTOR,
        {"nnrp-1-preview3": _PREVIEW3_DESCRIPTOR},
    ),
    "l0.typed_payload.descriptor.current.golden": (
        (wire.PayloadDescriptor, "HBBIIH2xII", (2, 4, 3, 77, 5, 1, 6, 9)),
        {},
    ),
    "l0.session_open.metadata.golden": (
        (*_OPEN, (7, 2, 1, 4, 9, 8, 50, 3, 60, 0, 5, 6, 2**50)),
        {},
    ),
    "l0.session_resume.metadata.golden": ((*_OPEN, (7, 2, 0, 1, 9, 8, 50, 3, 60, 24, 0, 0, 1)), {}),
    "l0.session_open_ack.metadata.golden": (
        (*_OPENED, (7, 2, 1, 0, 9, 8, 3, 4, 60, 70, 16, 5, 2**50, 6, 0, 5)),
        {},
    ),
    "l0.session_resume_ack.resumed.golden": (
        (*_OPENED, (7, 2, 0, wire.SessionStatus.RESUMED, 9, 8, 3, 4, 60, 70, 24, 0, 1, 6, 0, 1)),
        {},
    ),
    "l0.session_resume_ack.rejected.golden": (
        (*_OPENED, (7, 2, 0, 1, 9, 8, 0, 0, 60, 0, 0, 0, 1, 0, ErrorCode.RESUME_REJECTED, 0)),
        {},
    ),
    "l0.session_close.metadata.golden": (
        (wire.SessionClose, "HBxIQII", (2, 0, 90, 2**40, 3, 4)),
        {},
    ),
    "l0.session_close_ack.metadata.golden": ((wire.SessionCloseAck, "B3xQI", (1, 2**40, 3)), {}),
    "l0.schema.descriptor.header.golden": (_SCHEMA, {}),
    "l1.schema.descriptor.layout.validation": (_SCHEMA, {}),
}


def _golden(usual: _Sample, by_version: dict[str, _Sample]) -> Check:
    async def check(bench: Bench) -> None:
        form, shape, values = by_version.get(bench.version, usual)
        data = struct.pack(f"<{shape}", *values)
        bench.equal(form(*values).encode(), data, f"the bytes of {form.__name__}")
        bench.equal(form.decode(data), form(*values), f"the fields of {form.__name__}")
        for given in _given(bench, "metadata_hex", "descriptor_hex"):
            bench.equal(form.decode(given).encode(), given, "the case's bytes, read and written,")

    return check


checks.update({name: _golden(*samples) for name, samples in _GOLDEN.items()})


def _given(bench: Bench, *names: str) -> list[bytes]:
    return [bytes.fromhex(bench.parameters[name]) for name in names if name in bench.parameters]


def _header(kind: int, meta_len: int, *rest: int) -> bytes:
    return struct.pack("<4sBBBBIIIIIHHQ", b"NNRP", 1, 0, kind, 40, 3, meta_len, *rest)


def _with_byte(data: bytes, offset: int, value: int) -> bytes:
    return data[:offset] + bytes([value]) + data[offset + 1 :]


@checks.add("l0.header.fixed_shape.golden", "l0.header.roundtrip.basic")
async def header(bench: Bench) -> None:
    data = _header(0x12, 4, 5, 6, 7, 8, 9, 2**60)
    fields = wire.Header(MessageType.RESULT_PUSH, 3, 4, 5, 6, 7, 8, 9, 2**60)
    bench.equal(wire.Header.decode(data), fields, "the header's fields")
    for each in (data, *_given(bench, "header_hex")):
        bench.equal(wire.Header.decode(each).encode(), each, "the header, read and written,")


@checks.add("l0.header.invalid_length.reject", "l0.header.length_mismatch.reject")
async def lengths(bench: Bench) -> None:
    packet = Packet(MessageType.RESULT_PUSH, wire.ResultPush(), b"body", 1, 1)
    data = bench.round_trip(packet).encode()
    bench.rejects(data[:-1], "a short body")
    bench.rejects(data + b"!", "a long body")
    bench.rejects(_with_byte(data, 7, 41), "a header of 41 bytes")
    bench.rejects(_with_byte(data, 12, 63), "metadata of 63 bytes")


@checks.add("l0.flow_update.packet.golden", "l1.flow_update.metadata.validation")
async def flow_update(bench: Bench) -> None:
    values = (1, 4, 2, 0, 9, 0, 0, 30, 8, 3)
    data = _header(0x17, 32, 0, 6, 0, 0, 0, 0) + struct.pack("<BBBxHHH2xQIII", *values)
    packet = Packet(MessageType.FLOW_UPDATE, wire.FlowUpdate(*values), session_id=6, flags=3)
    _same_packet(bench, packet, data)
    bench.rejects(replace(packet, session_id=0), "a session's update with no session")
    for name, value in (("flow_flags", 1), ("flow_flags", 0x13), ("connection_credit", 1)):
        bench.rejects(replace(packet, meta=replace(packet.meta, **{name: value})), f"that {name}")


@checks.add("l0.result_hint.packet.golden", "l1.result_hint.metadata.validation")
async def result_hint(bench: Bench) -> None:
    data = _header(0x18, 16, 0, 6, 7, 0, 0, 0) + struct.pack("<IIII", 2, 1, 4, 90)
    packet = Packet(MessageType.RESULT_HINT, wire.ResultHint(2, 1, 4, 90), b"", 6, 7, 3)
    _same_packet(bench, packet, data)
    bench.rejects(replace(packet, meta=wire.ResultHint(reason=5)), "an unknown reason")
    bench.rejects(_with_byte(data, 12, 15)[:-1], "metadata of 15 bytes")


def _same_packet(bench: Bench, packet: Packet, data: bytes) -> None:
    bench.equal(bench.round_trip(packet).encode(), data, f"the bytes of {packet.type.name}")
    for given in _given(bench, "packet_hex"):
        bench.equal(Packet.decode(given).encode(), given, "the case's packet, read and written,")


@checks.add("l0.typed_payload.frame_regions.golden")
async def frame_regions(bench: Bench) -> None:
    form, pieces = wire.Preview2PayloadDescriptor, ((2, 0, 1), (4, 1, 2), (8, 3, 3), (16, 6, 1))
    own = b"".join(struct.pack("<BBHII4x", kind, 0, 1, at, size) for kind, at, size in pieces)
    table, data = _given(bench, "descriptor_region_hex", "payload_hex") or (own, b"taavvve")
    entries = [form.decode(table[at : at + form.size]) for at in range(0, len(table), form.size)]
    bench.equal([each.payload_kind for each in entries], [2, 4, 8, 16], "the kinds")
    bench.equal(b"".join(each.encode() for each in entries), table, "the descriptors")
    frames = (data[each.offset : each.offset + each.length] for each in entries)
    bench.equal(b"".join(frames), data, "the frames")


@checks.add("l1.typed_payload.descriptor.validation")
async def descriptor(bench: Bench) -> None:
    await _golden(_PREVIEW3_DESCRIPTOR, {})(bench)
    _refuses_bits(bench, wire.Preview3PayloadDescriptor(), {2: 0x10, 3: 1, 14: 1})


@checks.add("l0.session_open.reserved_fields.reject", "l1.session.open.fixed_metadata.validation")
async def session_open(bench: Bench) -> None:
    meta = wire.SessionOpen(5, 2, 1, 1, 0x1001, 3, resume_token_bytes=2, auth_bytes=3)
    packet = bench.round_trip(Packet(MessageType.SESSION_OPEN, meta, b"rraaa"))
    bench.rejects(replace(packet, body=b"rraa"), "blocks that are shorter than declared")
    _refuses_bits(bench, meta, {6: 3, 7: 0x10, 22: 1, 23: 1})


@checks.add("l0.session_open_ack.reserved_fields.reject")
async def session_open_ack(bench: Bench) -> None:
    _refuses_bits(bench, wire.SessionOpenAck(5), {7: 4, 52: 0x20, 55: 0x80})


@checks.add("l1.schema.descriptor.flags.validation")
async def schema_flags(bench: Bench) -> None:
    for flag in (1, 2, 4, 8):
        data = _with_byte(wire.SchemaDescriptor().encode(), 10, flag)
        bench.equal(wire.SchemaDescriptor.decode(data).schema_flags, flag, "the flags")
    _refuses_bits(bench, wire.SchemaDescriptor(), {10: 0x10, 11: 1})


def _refuses_bits(bench: Bench, sound: Layout, changes: dict[int, int]) -> None:
    bench.equal(sound.decode(sound.encode()), sound, "the sound structure")
    for offset, value in changes.items():
        with bench.raises(MalformedError, f"a refusal of {value:#x} in byte {offset}"):
            sound.decode(_with_byte(sound.encode(), offset, value))


def _family(first: int, names: str) -> Check:
    async def check(bench: Bench) -> None:
        for code, name in enumerate(names.split(), first):
            data = wire.Error(ErrorCode[name]).encode()
            bench.equal(data[:4], struct.pack("<I", code), f"the bytes of {name}")
            bench.equal(ErrorCode(wire.Error.decode(data).error_code).name, name, "its name")

    return check


checks["l0.cache.error_code.family.golden"] = _family(
    0x30001, "CACHE_MISS LEASE_EXPIRED VERSION_MISMATCH DEPENDENCY_INVALID SCHEMA_MISMATCH"
)
checks["l0.schema.error_code.family.golden"] = _family(
    0x40001,
    "SCHEMA_UNKNOWN SCHEMA_VERSION_UNKNOWN SCHEMA_HASH_CONFLICT SCHEMA_INCOMPATIBLE "
    "SCHEMA_DEPENDENCY_MISSING SCHEMA_UPDATE_REJECTED",
)


@checks.add("l1.transport_probe.metadata.roundtrip")
async def transport_probe(bench: Bench) -> None:
    probe = Packet(MessageType.TRANSPORT_PROBE, wire.TransportProbe(3, 4, 2**50), b"load")
    bench.rejects(replace(bench.round_trip(probe), body=b"lo"), "a probe with too little load")
    bench.round_trip(Packet(MessageType.TRANSPORT_PROBE_ACK, wire.TransportProbeAck(3, 2**51)))


@checks.add("l1.handshake.capability_window.validation")
async def capability_window(bench: Bench) -> None:
    hello = bench.round_trip(Packet(MessageType.CLIENT_HELLO, HELLO))
    bench.equal(hello.encode()[:6], b"NNRP\x01\x00", "the identity on the wire")
    later = replace(HELLO, min_version_major=2, max_version_major=3)
    bench.rejects(replace(hello, meta=later), "a window without version 1")
    terms = (await bench.connect()).terms
    bench.equal((terms.selected_version_major, terms.selected_wire_format), (1, 0), "the version")
    bench.equal(terms.accepted_profile_bitmap, HELLO.supported_profile_bitmap, "the profiles")
