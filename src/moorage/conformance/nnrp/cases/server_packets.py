"""What a server does with single packets: at the edges of each layout, and just past them."""

from collections.abc import Iterable

from msgspec.structs import replace

from moorage.conformance import Cases, Level, Probe
from moorage.conformance.nnrp.cases import samples
from moorage.conformance.nnrp.cases.samples import U16, U32, U64, Sample, changed, patched
from moorage.conformance.nnrp.cases.server_driver import (
    WIRE_TARGET,
    connect,
    expect_refused,
    greeted,
    in_session,
    is_refused,
)
from moorage.conformance.nnrp.wire.endpoints import Place
from moorage.conformance.nnrp.wire.frames import Identity
from moorage.conformance.nnrp.wire.peer import GREETING, opening
from moorage.protocols.nnrp import wire
from moorage.protocols.nnrp.wire import MessageType, Packet

cases = Cases[Place]("Packets")

_OPENING = opening(1).encode()
_LARGEST_TRIED = 64 * 1024 * 1024
_HEADROOM = 1024  # Some servers count the header and the metadata against their limit.


def _malformed(name: str, covers: str, what: str, forms: Iterable[bytes]) -> None:
    @cases.add(f"server.{name}", f"A packet with {what} is refused.", covers=covers)
    async def check(place: Place, probe: Probe) -> None:
        for data in forms:
            caller = await greeted(place, probe)
            await caller.expect_refusal(data)
            caller.channel.abort()


for _fault in samples.malformed_headers(opening(1)):
    _malformed(*_fault)
_malformed("length.huge", "N7 N20", "a body of 4 GiB to come", [patched(_OPENING, 16, b"\xff" * 4)])
_malformed(
    "length.missing-body",
    "N7",
    "less body than it declares",
    [changed(opening(1), auth_bytes=1).encode()],
)
_malformed(
    "reserved.field",
    "N42",
    "a reserved field set",
    [patched(_OPENING, offset, b"\x01") for offset in (62, 63)],
)
_malformed(
    "reserved.session-flag",
    "N42",
    "an unknown session flag",
    [patched(_OPENING, 47, flag) for flag in (b"\x80", b"\x10")],
)
_malformed(
    "reserved.priority", "N42", "an unknown priority class", [patched(_OPENING, 46, b"\x03")]
)


@cases.add("server.header.direction", "Packets that only a server sends are refused.", covers="N4")
async def wrong_direction(place: Place, probe: Probe) -> None:
    answers = {
        MessageType.SERVER_HELLO_ACK: wire.ServerHelloAck(),
        MessageType.SESSION_OPEN_ACK: wire.SessionOpenAck(),
        MessageType.RESULT_PUSH: wire.ResultPush(),
    }
    for kind, meta in answers.items():
        caller = await in_session(place, probe)
        await caller.expect_refusal(caller.packet(kind, meta, frame_id=1), kind.name)
        caller.channel.abort()


@cases.add(
    "server.header.widths", "Defined flags and the widest ids are accepted.", covers="N5 N9 N62 N65"
)
async def widest_header(place: Place, probe: Probe) -> None:
    caller = await in_session(place, probe)
    pairs = [(U16 + 1, U32 + 1), (2**31, 2 * U32 + 2), (U32 - 1, 2**63), (U32, U64)]
    for flags, (frame_id, operation_id) in zip((1, 2, 0x20, 0x3F), pairs, strict=True):
        await caller.send(replace(caller.submit(frame_id, operation_id), flags=flags, trace_id=U64))
        await caller.ending_of(frame_id, operation_id)


@cases.add("server.framing.split", "A packet may arrive in pieces.", covers="N8", hooks="stream")
async def split(place: Place, probe: Probe) -> None:
    caller = await connect(place, probe)
    await caller.send_in_pieces(GREETING)
    await caller.expect(MessageType.SERVER_HELLO_ACK)
    await caller.send_in_pieces(opening(1), 1)
    caller.session_id = (await caller.expect(MessageType.SESSION_OPEN_ACK)).meta.session_id
    await caller.send_in_pieces(caller.submit(1, 7, b"x" * 100), 23)
    await caller.ending_of(1, 7)


@cases.add(
    "server.framing.joined",
    "Packets may arrive together, or end in mid-packet.",
    covers="N8",
    hooks="stream",
)
async def joined(place: Place, probe: Probe) -> None:
    caller = await connect(place, probe)
    await caller.send(GREETING.encode() + _OPENING + _OPENING[:50])
    await caller.expect(MessageType.SERVER_HELLO_ACK)
    await caller.expect(MessageType.SESSION_OPEN_ACK)


async def _announced_limit(place: Place, probe: Probe) -> int:
    caller = await connect(place, probe)
    terms = await caller.greet()
    caller.channel.abort()
    return terms.max_body_bytes


@cases.add(
    "server.length.sizes",
    "Bodies from one byte up to the announced limit are accepted.",
    covers="N8 N20",
    timeout=60,
)
async def sizes(place: Place, probe: Probe) -> None:
    limit = min(await _announced_limit(place, probe) or 2**20, _LARGEST_TRIED) - _HEADROOM
    caller = await in_session(place, probe)
    if caller.channel.transport is wire.Transport.QUIC:
        limit = min(limit, 2**21)  # The kit's QUIC is too slow for more.
    tried = [size for size in (1, 2**15, 2**16, 2**17, 2**20 + 1) if size < limit]
    for number, size in enumerate([*tried, limit], 1):
        await caller.send(caller.submit(number, number + 100, b"x" * size))
        await caller.ending_of(number, number + 100)


# Optional because some servers count the header and the metadata against their limit.
@cases.add(
    "server.length.exact",
    "A body of exactly the announced limit is accepted.",
    covers="N20",
    level="optional",
    timeout=60,
)
async def exact_size(place: Place, probe: Probe) -> None:
    limit, caller = await _announced_limit(place, probe), await in_session(place, probe)
    if not 0 < limit <= _LARGEST_TRIED or caller.channel.transport is wire.Transport.QUIC:
        probe.skip("The server announces no limit that the kit can reach.")
    framing = len(caller.submit(1, 7, b"x").body) - 1
    await caller.send(caller.submit(1, 7, b"x" * (limit - framing)))
    await caller.ending_of(1, 7)


_TILE_FIELDS = (
    *("src_width", "src_height", "tile_width", "tile_height", "camera_bytes", "input_profile"),
    *samples.TILE_FIELDS,
)
_SUBMIT_EDGES = {
    "tile_index_mode": (0, 4),
    "submit_mode": (0, 3),
    "budget_policy": (0x0F, 0x10, 0x80),
    "payload_kind_bitmap": (2, 0x82, 2**31 + 2),
}


async def _expect_each_refused(
    place: Place, probe: Probe, forms: Iterable[tuple[str, bytes]]
) -> None:
    """Each packet is sent in a new session, with that session's id in its header."""
    for what, data in forms:
        caller = await in_session(place, probe)
        await caller.expect_refusal(
            patched(data, 20, caller.session_id.to_bytes(4, "little")), what
        )
        caller.channel.abort()


def _submits(
    name: str,
    rule: str,
    covers: str,
    edges: samples.Edges,
    reserved: tuple[int, ...] = (),
    level: Level = "mandatory",
) -> None:
    @cases.add(f"server.submit.{name}", rule, covers=covers, level=level)
    async def check(place: Place, probe: Probe) -> None:
        caller = await in_session(place, probe)
        await caller.send(changed(caller.submit(1, 7), **{k: v[0] for k, v in edges.items()}))
        await caller.ending_of(1, 7)
        caller.channel.abort()
        forms = samples.corruptions(caller.submit(1, 7), edges, reserved)
        await _expect_each_refused(place, probe, forms)


_submits(
    "reserved",
    "A submit's reserved fields, bits and codes are refused.",
    "N28",
    _SUBMIT_EDGES,
    (15, 36, 39, 48, 51, 55, 70, 71),
)
_submits(
    "tiles",
    "A submit that is not a tensor has no tile fields.",
    "N64",
    dict.fromkeys(_TILE_FIELDS, (0, 1)),
)
_submits(
    "policies",
    "A submit's mode agrees with its references, and its loss policy is a known one.",
    "N28 N32",
    {
        "submit_mode": (0, 1, 2),
        "object_ref_mask": (0, 1, 0x10),
        "loss_tolerance_policy": (3, 4, 0xFE),
    },
    level="optional",
)


def _after_declaration(
    sample: Sample, identity: Identity, packet: Packet | bytes
) -> list[Packet | bytes]:
    return [*[samples.DECLARATION.plain(identity)] * samples.about_object(sample), packet]


def _control(group: str, sample: Sample, level: Level = "mandatory") -> None:
    rule = f"{sample.kind.name} is refused just past each limit, and accepted at it."

    @cases.add(f"server.{group}.{sample.name}", rule, covers=f"{sample.covers} N68", level=level)
    async def check(place: Place, probe: Probe) -> None:
        for index, (what, _) in enumerate(sample.corrupted(Identity(1, 1, 1))):

            def corrupted(ids: Identity, index: int = index) -> list[Packet | bytes]:
                return _after_declaration(sample, ids, list(sample.corrupted(ids))[index][1])

            await expect_refused(place, probe, what, corrupted)
        if await is_refused(
            place, probe, lambda ids: _after_declaration(sample, ids, sample.highest(ids))
        ):
            # A server need not support the packet at all, and the operation may be over already.
            is_unsupported = await is_refused(
                place, probe, lambda ids: _after_declaration(sample, ids, sample.plain(ids))
            )
            is_expected = is_unsupported and WIRE_TARGET not in probe.capabilities
            probe.expect(is_expected, "its highest valid values to be accepted", "a refusal")


def _values(sample: Sample, group: str) -> None:
    rule = f"{sample.kind.name} is accepted with each defined code and flag."

    @cases.add(f"server.{group}.{sample.name}", rule, covers="N68")
    async def check(place: Place, probe: Probe) -> None:
        if await is_refused(
            place, probe, lambda ids: _after_declaration(sample, ids, sample.plain(ids))
        ):
            probe.skip("The server does not support this packet.")
        for what, _ in sample.others(Identity(1, 1, 1)):

            def other(ids: Identity, what: str = what) -> list[Packet | bytes]:
                return _after_declaration(sample, ids, dict(sample.others(ids))[what])

            probe.expect(not await is_refused(place, probe, other), f"{what} to be accepted", "no")


for _sample in samples.CONTROL:
    _control("control", _sample)
    _values(_sample, "values")
for _sample in samples.CODES:
    _control("codes", _sample, "optional")
    _values(_sample, "code-values")


@cases.add(
    "server.reserved.close", "SESSION_CLOSE with a reserved code or field is refused.", covers="N42"
)
async def reserved_close(place: Place, probe: Probe) -> None:
    await _expect_each_refused(place, probe, samples.CLOSE.corrupted(Identity(0, 0, 0)))


@cases.add("server.values.close", "A session may be closed for each defined reason.", covers="N50")
async def close_reasons(place: Place, probe: Probe) -> None:
    ids = Identity(0, 0, 0)
    for closing in (*dict(samples.CLOSE.others(ids)).values(), samples.CLOSE.highest(ids)):
        caller = await in_session(place, probe)
        await caller.send(replace(closing, session_id=caller.session_id))
        await caller.until(MessageType.SESSION_CLOSE_ACK)
        caller.channel.abort()


@cases.add(
    "server.values.submit", "A submit may have each defined policy.", covers="N28 N31", timeout=60
)
async def submit_policies(place: Place, probe: Probe) -> None:
    caller = await in_session(place, probe)
    policies = [{"budget_policy": each} for each in range(16)]
    policies += [{"loss_tolerance_policy": each} for each in (0, 1, 2, 3, 0xFF)]
    for number, policy in enumerate(policies, 1):
        await caller.send(changed(caller.submit(number, number), **policy))
        await caller.ending_of(number, number)


@cases.add(
    "server.reserved.patch",
    "A patch or a migration with a reserved bit or code is refused.",
    covers="N10 N21 N35",
)
async def reserved_patch(place: Place, probe: Probe) -> None:
    transports = dict.fromkeys(("old_transport_id", "new_transport_id"), (4, 5))
    for sample in (
        Sample(
            MessageType.SESSION_PATCH, wire.SessionPatch(), {"patch_mask": (0x7F, 0x80)}, (2, 3)
        ),
        Sample(MessageType.SESSION_MIGRATE, wire.SessionMigrate(), transports),
    ):
        await _expect_each_refused(place, probe, sample.corrupted(Identity(0, 0, 0)))


@cases.add(
    "server.trace.correlation",
    "A trace names a submitted frame, and its header's trace.",
    covers="N71",
)
async def trace_correlation(place: Place, probe: Probe) -> None:
    def trace(identity: Identity, **header: int) -> list[Packet]:
        packet = Packet(
            MessageType.TRACE_CONTEXT, wire.TraceContext(9, 1), b"", identity.session_id
        )
        return [replace(packet, **header)]

    await expect_refused(place, probe, "a later frame", lambda ids: trace(ids, frame_id=6))
    await expect_refused(place, probe, "a skipped frame", lambda ids: trace(ids, frame_id=4))
    await expect_refused(place, probe, "two trace ids", lambda ids: trace(ids, trace_id=9 + 2**32))
    if not await is_refused(place, probe, trace):
        is_fussy = await is_refused(place, probe, lambda ids: trace(ids, trace_id=9))
        probe.expect(not is_fussy, "a header that repeats the trace id to be accepted", "a refusal")
