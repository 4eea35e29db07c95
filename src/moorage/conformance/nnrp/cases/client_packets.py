"""What a client does with single packets: at the edges of each layout, and just past them."""

from collections.abc import Callable, Container, Iterable
from contextlib import suppress

from msgspec.structs import replace

from moorage.conformance import Cases, Level, Probe
from moorage.conformance.nnrp.cases import samples
from moorage.conformance.nnrp.cases.client_driver import SLOW, Stage, Task, partial, result
from moorage.conformance.nnrp.cases.samples import U32, U64, Sample, changed, extension, patched
from moorage.conformance.nnrp.wire.frames import Identity
from moorage.conformance.nnrp.wire.peer import GREETING
from moorage.protocols.nnrp import ConnectionClosedError, Limits, wire
from moorage.protocols.nnrp.state.negotiation import answer_hello
from moorage.protocols.nnrp.wire import MessageType, Packet

cases = Cases[Stage]("Packets")

ALL_CONTROLS = "all-controls"

_ANSWER = Packet(MessageType.SERVER_HELLO_ACK, answer_hello(GREETING.meta, Limits()))
_ANY = Identity(1, 1, 1)


def _bad_answer(
    name: str, covers: str, what: str, forms: Callable[[Packet], Iterable[Packet | bytes]]
) -> None:
    @cases.add(
        f"client.{name}", f"A client stops at a packet with {what}.", covers=covers, timeout=SLOW
    )
    async def check(stage: Stage, probe: Probe) -> None:
        for index, _ in enumerate(forms(_ANSWER)):
            callee = await stage.call()
            async with probe.waiting_for("it to stop", 10):
                await callee.expect_stop(list(forms(await callee.await_hello()))[index], what)


def _header_fault(index: int) -> Callable[[Packet], Iterable[bytes]]:
    return lambda answer: list(samples.malformed_headers(answer))[index][3]


def _extended(answer: Packet, block: bytes) -> Packet:
    return replace(changed(answer, control_extension_bytes=len(block)), body=block)


for _index, (_name, _covers, _what, _) in enumerate(samples.malformed_headers(_ANSWER)):
    _bad_answer(_name, _covers, _what, _header_fault(_index))
_bad_answer(
    "reserved.field",
    "N10",
    "a reserved field or flag set",
    lambda answer: [patched(answer.encode(), 43, b"\x01"), changed(answer, server_flags=8)],
)
_bad_answer(
    "hello.version",
    "N26",
    "a version that it did not offer",
    lambda answer: [
        changed(answer, selected_version_major=9),
        changed(answer, selected_wire_format=9),
    ],
)
_bad_answer(
    "hello.unoffered",
    "N26",
    "a profile, kind or format that it did not offer",
    lambda answer: [
        changed(answer, **{f"accepted_{name}_bitmap": 2**31}) for name in samples.OFFERS
    ],
)
_bad_answer(
    "hello.critical",
    "N13",
    "a critical or truncated extension",
    lambda answer: [
        _extended(answer, extension(0) + extension(1)),
        _extended(answer, extension(0)[:-1]),
        _extended(answer, extension(0) + bytes(7)),
    ],
)
_bad_answer(
    "hello.missing",
    "N4 N11",
    "another type where the hello's answer belongs",
    lambda _: [GREETING, Packet(MessageType.SESSION_OPEN_ACK, wire.SessionOpenAck(1), b"", 1)],
)


# Optional because upstream's core refuses both.
@cases.add(
    "client.hello.extension",
    "Defined flags, and unknown extensions that are not critical, are accepted.",
    covers="N12",
    level="optional",
)
async def hello_extension(stage: Stage, probe: Probe) -> None:
    callee = await stage.call()
    answer = changed(await callee.await_hello(), server_flags=7)
    await callee.send(_extended(answer, extension(0) + extension(0, b"\xff" * 8)))
    await callee.expect(MessageType.SESSION_OPEN)


@cases.add(
    "client.hello.body-limit",
    "A submit beyond the announced size is not sent.",
    covers="N91",
    level="optional",
)
async def body_limit(stage: Stage, probe: Probe) -> None:
    callee = await stage.call()
    await callee.send(changed(await callee.await_hello(), max_body_bytes=8))
    with suppress(ConnectionClosedError):
        await callee.send(await callee.await_opening())
        await callee.expect_no_submit("of more than 8 bytes")


@cases.add("client.hello.twice", "A second answer to the hello is refused.", covers="N11")
async def hello_twice(stage: Stage, probe: Probe) -> None:
    callee, first = await stage.one_in_flight()
    probe.expect(not await callee.goes_on_after(first, _ANSWER), "it to stop", "another submit")


# Optional because a client could as well pass over it.
@cases.add(
    "client.open.twice", "An answer to no SESSION_OPEN is refused.", covers="N43", level="optional"
)
async def open_twice(stage: Stage, probe: Probe) -> None:
    callee, first = await stage.one_in_flight()
    other = first.session_id + 1
    stray = Packet(MessageType.SESSION_OPEN_ACK, wire.SessionOpenAck(other, 2), b"", other)
    probe.expect(not await callee.goes_on_after(first, stray), "it to stop", "another submit")


@cases.add(
    "client.open.reserved",
    "A session's answer with no id, or a reserved code or flag, is refused.",
    covers="N42 N43",
    timeout=SLOW,
)
async def open_reserved(stage: Stage, probe: Probe) -> None:
    for fields in (
        {"session_status": 4},
        {"session_id": 0},
        {"accepted_priority_class": 3},
        {"session_flags_ack": 0x20},
        {"session_flags_ack": 2**31},
        {"session_flags_ack": 1, "resume_window_ms": 1000},  # Resumable, but with no token.
    ):
        callee = await stage.call()
        await callee.send(await callee.await_hello())
        await callee.expect_stop(changed(await callee.await_opening(), **fields), str(fields))


@cases.add("client.framing.split", "A packet may arrive in pieces.", covers="N8")
async def split(stage: Stage, probe: Probe) -> None:
    callee = await stage.call()
    await callee.send_in_pieces(await callee.await_hello())
    await callee.send_in_pieces(await callee.await_opening(credit=1), 1)
    await callee.send_in_pieces(result((await callee.submits(1))[0]), 23)
    await callee.submits(1)


@cases.add(
    "client.framing.sizes", "Results of any size may arrive in one write.", covers="N7 N8 N29"
)
async def sizes(stage: Stage, probe: Probe) -> None:
    lengths = (1, 2**15, 3, 2**16, 2**17, 2**20 + 1, 5)
    callee, submits = await stage.all_in_flight(Task(requests=len(lengths)))
    sent = dict(zip(submits, lengths, strict=True))
    await callee.send_together(*(result(ids, "x" * (size - 1) + ".") for ids, size in sent.items()))
    outcomes = await callee.outcomes(len(lengths))
    seen = {key: (outcome.result or "").find(".") + 1 for key, outcome in outcomes.items()}
    probe.equal(
        seen, {ids.operation_id: size for ids, size in sent.items()}, "the results' lengths"
    )


@cases.add(
    "client.header.widths", "Defined flags and the widest ids are accepted.", covers="N5 N9 N43"
)
async def widths(stage: Stage, probe: Probe) -> None:
    callee = await stage.call()
    callee.session_id = U32
    await callee.accept_session(credit=1)
    (first,) = await callee.submits(1)
    probe.equal(first.session_id, callee.session_id, "the submit's session")
    await callee.send(replace(result(first), flags=0x3F, trace_id=U64))
    await callee.submits(1)


def _refusing(
    name: str,
    rule: str,
    covers: str,
    forms: Callable[[Identity], Iterable[tuple[str, bytes]]],
    level: Level = "mandatory",
) -> None:
    @cases.add(f"client.{name}", rule, covers=covers, level=level, timeout=SLOW)
    async def check(stage: Stage, probe: Probe) -> None:
        for index, _ in enumerate(forms(_ANY)):
            callee, first = await stage.one_in_flight()
            what, data = list(forms(first))[index]
            async with probe.waiting_for(f"a refusal of {what}", 10):
                went_on = await callee.goes_on_after(first, data)
            probe.expect(not went_on, f"a refusal of {what}", "another submit")


def _wrong_pairs(sample: Sample) -> Callable[[Identity], Iterable[tuple[str, bytes]]]:
    def forms(ids: Identity) -> Iterable[tuple[str, bytes]]:
        wide = ids.operation_id ^ 2**32
        for wrong in (
            ids._replace(operation_id=wide),
            ids._replace(frame_id=ids.frame_id + 9),
            ids._replace(frame_id=0),
            ids._replace(operation_id=wide, frame_id=0),
        ):
            yield (
                f"operation {wrong.operation_id} on frame {wrong.frame_id}",
                sample.plain(wrong).encode(),
            )

    return forms


def _corrupted(sample: Sample) -> Callable[[Identity], Iterable[tuple[str, bytes]]]:
    """After any declaration that it needs, or it would be refused for the lack of that."""

    def forms(ids: Identity) -> Iterable[tuple[str, bytes]]:
        first = samples.DECLARATION.plain(ids).encode() if samples.about_object(sample) else b""
        return ((what, first + data) for what, data in sample.corrupted(ids))

    return forms


def _stray_results(ids: Identity) -> Iterable[tuple[str, bytes]]:
    trace = Packet(MessageType.TRACE_CONTEXT, wire.TraceContext(9, 1), b"", ids.session_id)
    yield "a result for another frame", result(ids._replace(frame_id=ids.frame_id + 2**16)).encode()
    yield (
        "a result in another session",
        result(ids._replace(session_id=ids.session_id + 2**16)).encode(),
    )
    yield (
        "a drop for another frame",
        Packet(MessageType.RESULT_DROP, None, b"", ids.session_id, ids.frame_id + 9).encode(),
    )
    yield "a trace for another frame", replace(trace, frame_id=ids.frame_id + 9).encode()
    yield "two trace ids", replace(trace, trace_id=8).encode()


_RESULT_EDGES = {
    "result_class": (3, 4),
    "applied_budget_policy": (0, 0x10),
    "payload_kind_bitmap": (2, 0x82),
    "result_flags": (0, 8),
}
_RESULT_TILES = (*samples.TILE_FIELDS, "covered_tile_count", "dropped_tile_count")
_NOTICES = (
    Sample(
        MessageType.RESULT_HINT,
        wire.ResultHint(),
        {"applied_budget_policy": (4, 5), "congestion_state": (3, 4), "reason": (4, 5)},
    ),
    Sample(MessageType.ERROR, wire.Error(1, wire.ErrorScope.SESSION), {"error_scope": (1, 3)}),
)
_refusing(
    "result.reserved",
    "A result with a reserved field, bit or code is refused.",
    "N28",
    lambda ids: samples.corruptions(result(ids), _RESULT_EDGES, (10, 18, 28, 43, 46, 63)),
)
_refusing(
    "result.tiles",
    "A result with tiles but no tensor is refused.",
    "N94",
    lambda ids: samples.corruptions(result(ids), dict.fromkeys(_RESULT_TILES, (0, 1)), ()),
)
_refusing(
    "pair.stray",
    "A packet for a frame or a session that does not exist is refused.",
    "N43 N63 N71",
    _stray_results,
)
for _sample in (*samples.CONTROL, *_NOTICES):
    _rule = f"{_sample.kind.name} is refused just past each limit."
    _refusing(f"control.{_sample.name}", _rule, _sample.covers, _corrupted(_sample))
    if _sample.kind in (
        MessageType.PROGRESS,
        MessageType.PARTIAL_RESULT,
        MessageType.RESULT_DROP_REASON,
    ):
        _rule = f"{_sample.kind.name} needs an operation and a frame that were submitted together."
        _refusing(f"pair.{_sample.name}", _rule, "N62 N63", _wrong_pairs(_sample))
for _sample in samples.CODES:
    _rule = f"{_sample.kind.name} with a reserved code is refused."
    _refusing(f"codes.{_sample.name}", _rule, "N67", _corrupted(_sample), "optional")


@cases.add(
    "client.pair.ended",
    "An operation that has ended is refused on a frame that was not its own.",
    covers="N63",
)
async def pair_ended(stage: Stage, probe: Probe) -> None:
    callee, first = await stage.one_in_flight()
    await callee.send(result(first))
    (second,) = await callee.submits(1)
    stray = partial(first._replace(frame_id=second.frame_id + 9), 1, "x")
    probe.expect(not await callee.goes_on_after(second, stray), "a refusal", "another submit")


# What a server commonly sends while it works.
_ADVICE = (
    MessageType.PROGRESS,
    MessageType.PARTIAL_RESULT,
    MessageType.BACKPRESSURE,
    MessageType.CREDIT_UPDATE,
    MessageType.TRACE_CONTEXT,
    MessageType.FLOW_UPDATE,
    MessageType.CACHE_MISS,
    MessageType.CACHE_INVALIDATE,
    MessageType.ERROR_RECOVERABLE,
    MessageType.RETRY_AFTER,
    MessageType.DEGRADE_PROFILE,
)


@cases.add(
    "client.control.highest",
    "Hints and progress with their highest valid values are accepted.",
    covers="N39 N68 N70",
)
async def highest(stage: Stage, probe: Probe) -> None:
    callee, first = await stage.one_in_flight()
    advice = [s.highest(first) for s in (*samples.CODES, *samples.CONTROL) if s.kind in _ADVICE]
    advice = [
        changed(p, progress_sequence=n) if p.type is MessageType.PROGRESS else p
        for n, p in enumerate(advice, 1)
    ]
    unknown = wire.Progress(first.operation_id, 99, 1, 0xFFFF)
    advice += [
        Packet(MessageType.PROGRESS, unknown, b"", *first[:2]),
        Packet(MessageType.RESULT_HINT, wire.ResultHint(4, 3, 4), b"", first.session_id),
    ]
    probe.expect(await callee.goes_on_after(first, *advice), "another submit", "a refusal")


@cases.add(
    "client.control.others",
    "Each other control, object and cache packet is accepted at its highest valid values.",
    covers="N68 N92",
    needs=ALL_CONTROLS,
)
async def others(stage: Stage, probe: Probe) -> None:
    callee, first = await stage.one_in_flight()
    declaration, packets = samples.DECLARATION.plain(first), []
    release = callee.packet(MessageType.OBJECT_RELEASE, wire.ObjectRelease(1, source_role=2))
    for sample in (*samples.CODES, *samples.CONTROL):
        if sample.kind is MessageType.OBJECT_RELEASE:
            packets += [declaration, sample.highest(first)]
        elif samples.about_object(sample):
            packets += [declaration, sample.highest(first), release]
        elif sample.kind not in (*_ADVICE, MessageType.RESULT_DROP_REASON):
            packets.append(sample.highest(first))
    by_reference = wire.PartialResult(first.operation_id, 1, object_id=1, flags=3)
    packets += [declaration, Packet(MessageType.PARTIAL_RESULT, by_reference, b"", *first[:2])]
    probe.expect(await callee.goes_on_after(first, *packets), "another submit", "a refusal")


def _each_value(name: str, kinds: Container[MessageType], needs: str = "") -> None:
    rule = "Such packets are accepted with each defined code and flag, and with a diagnostic."

    @cases.add(f"client.values.{name}", rule, covers="N68", needs=needs, timeout=SLOW)
    async def check(stage: Stage, probe: Probe) -> None:
        callee, first = await stage.one_in_flight()
        declaration, packets = samples.DECLARATION.plain(first), []
        release = callee.packet(MessageType.OBJECT_RELEASE, wire.ObjectRelease(1, source_role=2))
        for sample in (*samples.CODES, *samples.CONTROL, *_NOTICES[:1]):
            for _, packet in sample.others(first) if sample.kind in kinds else ():
                if sample.kind is MessageType.OBJECT_DECLARE:
                    packets += [changed(packet, object_id=1), release]
                elif samples.about_object(sample):
                    packets += [declaration, packet, *[release] * (sample.kind != release.type)]
                else:
                    packets.append(packet)
        # Credit for more, in case an update has paused it.
        packets.append(callee.packet(MessageType.FLOW_UPDATE, _RESUME))
        numbered = [_numbered(packet, number) for number, packet in enumerate(packets, 1)]
        probe.expect(await callee.goes_on_after(first, *numbered), "another submit", "a refusal")


def _numbered(packet: Packet, number: int) -> Packet:
    rising = (
        name for name in packet.meta.__struct_fields__ if name.endswith(("sequence", "epoch"))
    )
    return changed(packet, **dict.fromkeys(rising, number))


_RESUME = wire.FlowUpdate(1, wire.FlowReason.RESUME, session_credit=4, flow_flags=1)
_each_value("advice", (*_ADVICE, MessageType.RESULT_HINT))
_each_value("others", {*MessageType} - {*_ADVICE, MessageType.RESULT_DROP_REASON}, ALL_CONTROLS)


@cases.add(
    "client.values.ending",
    "A drop may have each defined role and flag, and a result each class, policy and flag.",
    covers="N39 N41 N68",
)
async def each_ending(stage: Stage, probe: Probe) -> None:
    (drops,) = (each for each in samples.CONTROL if each.kind is MessageType.RESULT_DROP_REASON)

    def endings(ids: Identity) -> list[Packet]:
        limits = {"result_class": 4, "applied_budget_policy": 16, "result_flags": 8}
        results = [changed(result(ids), **{k: v}) for k in limits for v in range(limits[k])]
        return [*results, *(packet for _, packet in drops.others(ids))]

    count = len(endings(_ANY))
    callee, submits = await stage.all_in_flight(Task(requests=count + 1))
    await callee.send(*(endings(ids)[n] for n, ids in enumerate(submits[:-1])), result(submits[-1]))
    last = (await callee.outcomes(count + 1)).get(submits[-1].operation_id)
    probe.expect(last and last.result, "a result for the request after them", last)


_CLOSING = samples.CLOSE._replace(
    meta=wire.SessionClose(in_flight_policy=wire.InFlightPolicy.ABORT)
)


@cases.add(
    "client.values.close",
    "A close is acknowledged for each defined reason, and not with a reserved code or field.",
    covers="N42 N60",
    timeout=SLOW,
)
async def each_close(stage: Stage, probe: Probe) -> None:
    def forms(ids: Identity) -> list[tuple[bool, Packet | bytes]]:
        sound = (changed(_CLOSING.plain(ids), close_reason=reason) for reason in range(6))
        return [*((True, p) for p in sound), *((False, p) for _, p in _CLOSING.corrupted(ids))]

    for index, (is_sound, _) in enumerate(forms(_ANY)):
        callee, first = await stage.one_in_flight()
        is_acknowledged = False
        with suppress(ConnectionClosedError):
            await callee.send(forms(first)[index][1])
            async with probe.waiting_for("an acknowledgement or a refusal", 10):
                answer = await callee.until(MessageType.SESSION_CLOSE_ACK, MessageType.ERROR)
            is_acknowledged = answer.type is MessageType.SESSION_CLOSE_ACK
        probe.equal(is_acknowledged, is_sound, "whether it is acknowledged")
