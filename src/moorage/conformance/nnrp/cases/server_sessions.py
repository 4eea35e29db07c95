"""A server's handshake, and its sessions from opening to closing."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from moorage.conformance import Cases, Probe
from moorage.conformance.nnrp.cases.samples import OFFERS, U16, U32, changed, extension
from moorage.conformance.nnrp.cases.server_driver import (
    SCRIPTED,
    ask_to_open,
    connect,
    greeted,
    in_session,
)
from moorage.conformance.nnrp.wire.endpoints import Place
from moorage.conformance.nnrp.wire.peer import ENDINGS, GREETING, opening
from moorage.protocols.nnrp import ConnectionClosedError, wire
from moorage.protocols.nnrp.wire import CloseStatus, ErrorCode, MessageType, Packet, SessionStatus

cases = Cases[Place]("Sessions")


@cases.add(
    "server.session",
    "A session opens, ends a submit, and closes.",
    covers="N10 N11 N43 N48 N50 N65",
)
async def whole_session(place: Place, probe: Probe) -> None:
    caller = await in_session(place, probe)
    await caller.round_trip(1, 7)
    await caller.close_session(7)


@cases.add("server.order.open-first", "SESSION_OPEN is refused before the hello.", covers="N11")
async def open_first(place: Place, probe: Probe) -> None:
    await (await connect(place, probe)).expect_refusal(opening(1))


@cases.add("server.order.submit-first", "A submit needs an open session.", covers="N11 N43")
async def submit_first(place: Place, probe: Probe) -> None:
    caller = await greeted(place, probe)
    await caller.expect_refusal(replace(caller.submit(1, 1), session_id=1))


@cases.add("server.order.second-hello", "A connection has one hello.", covers="N11")
async def second_hello(place: Place, probe: Probe) -> None:
    caller = await greeted(place, probe)
    await caller.expect_refusal(GREETING)


@cases.add(
    "server.hello.terms",
    "The answer selects version 1, and only what was offered.",
    covers="N18 N43",
)
async def hello_terms(place: Place, probe: Probe) -> None:
    offer = {f"supported_{name}_bitmap": 1 for name in OFFERS}
    offer |= {"supported_profile_bitmap": 2, "supported_payload_kind_bitmap": 2}
    caller = await connect(place, probe)
    await caller.send(changed(GREETING, max_version_major=2, cache_object_bitmap=1, **offer))
    answer = await caller.expect(MessageType.SERVER_HELLO_ACK)
    terms = answer.meta
    selected = (terms.selected_version_major, terms.selected_wire_format, answer.session_id)
    probe.equal(selected, (1, 0, 0), "the version, the wire format and the header's session")
    for name in OFFERS:
        extra = getattr(terms, f"accepted_{name}_bitmap") & ~offer[f"supported_{name}_bitmap"]
        probe.equal(extra, 0, f"the {name} bits that were accepted but not offered")
    probe.equal(terms.accepted_profile_bitmap, 2, "the accepted profiles")
    probe.equal(terms.cache_object_bitmap & ~1, 0, "the cache kinds that were not offered")


@cases.add("server.hello.version", "A hello with no version in common is refused.", covers="N19")
async def hello_version(place: Place, probe: Probe) -> None:
    for fields in (
        {"min_version_major": 2, "max_version_major": 3},
        {"min_version_major": 0, "max_version_major": 0},
        {"supported_wire_format_bitmap": 2},
    ):
        caller = await connect(place, probe)
        await caller.expect_refusal(changed(GREETING, **fields), f"a hello with {fields}")
        caller.channel.abort()


def _extended(block: bytes) -> Packet:
    return replace(changed(GREETING, control_extension_bytes=len(block)), body=block)


# Optional because upstream's core refuses any hello that has a body.
@cases.add(
    "server.hello.extension",
    "Unknown extensions that are not critical are passed over.",
    covers="N12",
    level="optional",
)
async def hello_extension(place: Place, probe: Probe) -> None:
    caller = await connect(place, probe)
    await caller.send(_extended(extension(0) + extension(0, b"") + extension(0, b"\xff" * 8)))
    await caller.expect(MessageType.SERVER_HELLO_ACK)


@cases.add("server.hello.critical", "A critical or truncated extension is refused.", covers="N13")
async def hello_critical(place: Place, probe: Probe) -> None:
    for block in (extension(0) + extension(1), extension(0)[:-1], extension(0) + bytes(7)):
        caller = await connect(place, probe)
        await caller.expect_refusal(_extended(block))
        caller.channel.abort()


@cases.add("server.probe", "Each probe before the hello gets its own id back.", covers="N34")
async def probes(place: Place, probe: Probe) -> None:
    caller = await connect(place, probe)
    for probe_id, size in ((1, 0), (U16 + 1, 1), (U32, 32 * 1024)):
        meta = wire.TransportProbe(probe_id, size, 1)
        await caller.send(Packet(MessageType.TRANSPORT_PROBE, meta, bytes(size)))
        answer = await caller.until(MessageType.TRANSPORT_PROBE_ACK, MessageType.ERROR)
        if answer.type is MessageType.ERROR:
            return
        probe.equal(answer.meta.probe_id, probe_id, "the probe's id")
    await caller.open_session()


@cases.add("server.ping", "PING gets PONG.", covers="N17", level="optional", timeout=3)
async def ping(place: Place, probe: Probe) -> None:
    caller = await in_session(place, probe)
    await caller.send(caller.packet(MessageType.PING, None))
    await caller.expect(MessageType.PONG)


@cases.add(
    "server.open.terms",
    "An opened session has what was asked for, and no more.",
    covers="N9 N43 N48",
)
async def open_terms(place: Place, probe: Probe) -> None:
    for priority, wanted_id in ((0, 0), (1, U32 - 1), (2, 0)):
        caller = await greeted(place, probe)
        answer = await ask_to_open(caller, priority_class=priority, requested_session_id=wanted_id)
        terms, asked = answer.meta, opening(1).meta
        if terms.session_status != SessionStatus.OPENED:
            probe.expect(priority != 1 or wanted_id, "an open session", repr(terms))
            probe.expect(terms.session_error_code, "an error code with the refusal", repr(terms))
        else:
            probe.equal(answer.session_id, terms.session_id, "the header's session")
            probe.equal(terms.session_error_code, 0, "the error code of an open session")
            probe.equal(terms.accepted_profile_id, asked.profile_id, "the profile")
            schema = (terms.schema_id, terms.schema_version)
            probe.equal(schema, (asked.schema_id, asked.schema_version), "the schema")
            probe.equal(terms.session_flags_ack & 0x0F, 0, "the flags, of which none was asked for")
            probe.expect(
                terms.accepted_priority_class >= priority, "no raised priority", repr(terms)
            )
            caller.session_id = terms.session_id
            await caller.round_trip(1, 7)
            await caller.close_session(7)
        caller.channel.abort()


@cases.add(
    "server.open.unsupported",
    "An unknown profile or schema is refused with its code.",
    covers="N49",
)
async def open_unsupported(place: Place, probe: Probe) -> None:
    for fields, code in (
        ({"profile_id": 0x7002}, ErrorCode.PROFILE_UNSUPPORTED),
        ({"schema_id": 0x7FFF1001}, ErrorCode.SCHEMA_UNSUPPORTED),
        ({"schema_version": 0x7FFF0003}, ErrorCode.SCHEMA_UNSUPPORTED),
    ):
        caller = await greeted(place, probe)
        terms = (await ask_to_open(caller, b"", **fields)).meta
        seen = (terms.session_status, terms.session_error_code)
        probe.equal(seen, (SessionStatus.REJECTED, code), f"the status and the code for {fields}")
        caller.channel.abort()


@cases.add("server.open.mismatched", "A schema is not accepted for another profile.", covers="N49")
async def open_mismatched(place: Place, probe: Probe) -> None:
    codes = (ErrorCode.PROFILE_UNSUPPORTED, ErrorCode.SCHEMA_UNSUPPORTED)
    for fields in ({}, {"schema_id": 0x7FFF1001}):
        caller = await greeted(place, probe)
        terms = (await ask_to_open(caller, b"", profile_id=wire.Profile.TENSOR, **fields)).meta
        probe.equal(terms.session_status, SessionStatus.REJECTED, "the status")
        probe.one_of(terms.session_error_code, codes, "the code")
        caller.channel.abort()


@cases.add(
    "server.credit.sustained",
    "Credit comes back with each ending, over thousands of operations.",
    covers="N31",
    needs=SCRIPTED,
    timeout=120,
)
async def sustained(place: Place, probe: Probe) -> None:
    caller = await in_session(place, probe)
    width = max(min(caller.terms.granted_operation_credit, 4), 1)
    for first in range(1, 9000, width):
        await caller.send_together(*(caller.submit(n, n) for n in range(first, first + width)))
        for _ in range(width):
            ending = await caller.until(*ENDINGS)
            probe.expect(ending.type is MessageType.RESULT_PUSH, "a result", ending.type.name)


@cases.add("server.credit.grant", "A submit within the granted credit is served.", covers="N31")
async def grant(place: Place, probe: Probe) -> None:
    caller = await in_session(place, probe, in_flight=1)
    if not caller.terms.granted_operation_credit:
        await caller.until(MessageType.FLOW_UPDATE, MessageType.CREDIT_UPDATE)
    ending = await caller.round_trip(1, 7)
    reason = getattr(ending.meta, "drop_reason_code", None)
    probe.expect(
        reason != wire.DropReason.BACKPRESSURE, "no drop for backpressure", repr(ending.meta)
    )


@cases.add(
    "server.sessions.several",
    "Sessions share a connection, and close one at a time.",
    covers="N43 N47",
    level="optional",
    timeout=3,
)
async def several(place: Place, probe: Probe) -> None:
    caller, ids = await greeted(place, probe), list[int]()
    for _ in range(5):
        terms = (await ask_to_open(caller)).meta
        if terms.session_error_code == ErrorCode.SESSION_LIMIT_REACHED and len(ids) > 1:
            break
        probe.expect(terms.session_id not in (0, *ids), "a new session id", repr(terms))
        ids.append(terms.session_id)
    for caller.session_id in ids[1:] + ids[:1]:
        await caller.round_trip(1, 7)  # The same ids in each, since they are the session's own.
        await caller.close_session(7)


@cases.add(
    "server.sessions.foreign",
    "A submit for another session, or a closed one, is refused.",
    covers="N22 N43",
)
async def foreign(place: Place, probe: Probe) -> None:
    for change in (0x10000, 0):
        caller = await in_session(place, probe)
        if not change:
            await caller.close_session()
        await caller.expect_refusal(
            replace(caller.submit(1, 7), session_id=caller.session_id ^ change)
        )
        caller.channel.abort()


@cases.add(
    "server.close.connection", "Nothing is started after CLOSE or a fatal error.", covers="N14"
)
async def after_close(place: Place, probe: Probe) -> None:
    fatal = wire.Error(ErrorCode.INTERNAL_ERROR, wire.ErrorScope.CONNECTION, is_fatal=1)
    for ending in (Packet(MessageType.CLOSE), Packet(MessageType.ERROR, fatal)):
        caller = await in_session(place, probe)
        with suppress(ConnectionClosedError):
            await caller.send_together(ending, caller.submit(1, 7))
            await caller.expect_none([MessageType.RESULT_PUSH], f"after {ending.type.name}")
        caller.channel.abort()


@cases.add(
    "server.close.clean",
    "A session that opens and closes with no fault gets no error code.",
    covers="N48 N50",
    level="optional",
)
async def clean(place: Place, probe: Probe) -> None:
    caller = await in_session(place, probe)
    await caller.round_trip(1, 7)
    ack = await caller.close_session(7)
    probe.equal([caller.terms.session_error_code, ack.session_error_code], [0, 0], "the codes")
    probe.expect(ack.close_status != CloseStatus.REJECTED, "the close to be taken", "a rejection")


@cases.add(
    "server.close.drain",
    "A draining session starts nothing, and closes when its time is up.",
    covers="N22 N50",
    needs=SCRIPTED,
)
async def drain(place: Place, probe: Probe) -> None:
    caller = await in_session(place, probe)
    await caller.hold(1, 7)
    closing = wire.SessionClose(drain_timeout_ms=400, last_operation_id=7)
    began = asyncio.get_running_loop().time()
    await caller.send(caller.packet(MessageType.SESSION_CLOSE, closing))
    ack = await caller.until(MessageType.SESSION_CLOSE_ACK)
    probe.one_of(
        ack.meta.close_status, (CloseStatus.DRAINING, CloseStatus.ACKNOWLEDGED), "its status"
    )
    await caller.send(caller.submit(2, 8))
    late = await caller.ending_of(2, 8)
    probe.expect(late.type is not MessageType.RESULT_PUSH, "a drop", "a result")
    await caller.ending_of(1, 7)
    waited = asyncio.get_running_loop().time() - began
    probe.expect(waited > 0.35, "the operation to get 400 ms", f"its end after {waited:.2f} s")
    ack = await caller.until(MessageType.SESSION_CLOSE_ACK)
    probe.equal(
        (ack.session_id, ack.meta.close_status),
        (caller.session_id, CloseStatus.CLOSED),
        "its session and status",
    )


@cases.add(
    "server.close.abort",
    "An aborting close does not wait for work in flight.",
    covers="N50",
    needs=SCRIPTED,
)
async def abort(place: Place, probe: Probe) -> None:
    caller = await in_session(place, probe)
    await caller.hold(1, 7)
    closing = wire.SessionClose(0, wire.InFlightPolicy.ABORT, 60_000, 7)
    await caller.send(caller.packet(MessageType.SESSION_CLOSE, closing))
    ack = await caller.until(MessageType.SESSION_CLOSE_ACK)
    probe.one_of(
        ack.meta.close_status, (CloseStatus.CLOSED, CloseStatus.ACKNOWLEDGED), "its status"
    )
    probe.equal(ack.session_id, caller.session_id, "its session")


@cases.add(
    "server.patch",
    "A patch's answer accounts for each field, and keeps the others.",
    covers="N21",
    level="optional",
    timeout=3,
)
async def patch(place: Place, probe: Probe) -> None:
    caller = await in_session(place, probe)
    values = {1: ("target_cadence_x100", 3000), 2: ("quality_tier", 2), 4: ("degrade_policy", 2)}
    effective: dict[int, int] = {}
    for mask in (1, 2, 4, 0x38, 0x18):
        # Fields outside the mask carry a value too, which must not be applied.
        fields = {name: value if bit == mask else 1 for bit, (name, value) in values.items()}
        meta = wire.SessionPatch(
            patch_mask=mask,
            active_lane_mask=1,
            preferred_codec_bitmap=1 << 31 * (mask == 0x18),
            **fields,
        )
        await caller.send(caller.packet(MessageType.SESSION_PATCH, meta))
        ack = (await caller.until(MessageType.SESSION_PATCH_ACK)).meta
        applied, rejected = ack.applied_patch_mask, ack.rejected_patch_mask
        probe.equal(
            (applied | rejected, applied & rejected),
            (mask, 0),
            "all the fields, and those in both masks",
        )
        status = 0 if not rejected else 1 if applied else 2
        probe.equal(ack.ack_status, status, "the status, by its masks")
        probe.equal(bool(ack.reject_reason), bool(rejected), "whether it gives a reason")
        if mask == 0x18:
            probe.expect(not applied & 0x10, "an unassigned codec to be rejected", repr(ack))
        if applied in values:
            effective[applied] = values[applied][1]
        for bit, value in effective.items():
            probe.equal(getattr(ack, f"effective_{values[bit][0]}"), value, values[bit][0])


@cases.add(
    "server.patch.choices",
    "A lane, codec or compression that a patch applies is one that it asked for.",
    covers="N21",
    level="optional",
    timeout=3,
)
async def patch_choices(place: Place, probe: Probe) -> None:
    caller = await in_session(place, probe)
    for mask, asked, effective in (
        (0x08, "active_lane_mask", "effective_lane_mask"),
        (0x10, "preferred_codec_bitmap", "effective_codec_bitmap"),
        (0x20, "preferred_compression_bitmap", "effective_compression_bitmap"),
    ):
        for bits in (1, 2, 3):
            meta = wire.SessionPatch(patch_mask=mask, **{asked: bits})
            await caller.send(caller.packet(MessageType.SESSION_PATCH, meta))
            ack = (await caller.until(MessageType.SESSION_PATCH_ACK)).meta
            probe.equal(ack.applied_patch_mask | ack.rejected_patch_mask, mask, "the fields")
            if ack.applied_patch_mask:
                chosen = getattr(ack, effective)
                probe.expect(chosen and not chosen & ~bits, f"{effective} within {bits}", chosen)


@cases.add(
    "server.open.taken",
    "An open session's id is not given again, and no more may be in flight than was announced.",
    covers="N47 N48",
    level="optional",
    timeout=3,
)
async def open_taken(place: Place, probe: Probe) -> None:
    caller = await connect(place, probe)
    most = (await caller.greet()).max_concurrent_frames
    first = (await ask_to_open(caller)).meta.session_id
    again = (await ask_to_open(caller, requested_session_id=first)).meta
    probe.expect(again.session_id != first, "another id, or a refusal", repr(again))
    greedy = (await ask_to_open(caller, max_in_flight_operations=U16)).meta
    probe.expect(greedy.max_in_flight_operations <= (most or U16), f"at most {most}", repr(greedy))
    caller.session_id = first
    await caller.round_trip(1, 7)
