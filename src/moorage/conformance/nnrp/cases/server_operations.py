"""A server's operations: their ids, their endings, and the packets that steer them."""

import time
from contextlib import suppress

from moorage.conformance import Cases, Probe
from moorage.conformance.nnrp.cases import samples
from moorage.conformance.nnrp.cases.samples import FAR_FUTURE_MS, U32, Sample
from moorage.conformance.nnrp.cases.server_driver import (
    HELLO_TEXT,
    SCRIPTED,
    WAIT_TEXT,
    Caller,
    expect_refused,
    in_session,
)
from moorage.conformance.nnrp.wire import frames
from moorage.conformance.nnrp.wire.endpoints import Place
from moorage.conformance.nnrp.wire.frames import Identity
from moorage.conformance.nnrp.wire.peer import ENDINGS
from moorage.protocols.nnrp import ConnectionClosedError, MalformedError, Payload, wire
from moorage.protocols.nnrp.state import decode_tokens, encode_tokens
from moorage.protocols.nnrp.wire import DropReason, MessageType, Packet

cases = Cases[Place]("Operations")

_PARTIAL = MessageType.PARTIAL_RESULT
_WIDE = U32 + 1  # Operation ids that differ by this are equal in their low 32 bits.
_MANY = 200


def _bad_identity(name: str, rule: str, covers: str, *pairs: tuple[int, int]) -> None:
    @cases.add(f"server.identity.{name}", rule, covers=covers)
    async def check(place: Place, probe: Probe) -> None:
        for frame_id, operation_id in pairs:
            caller = await in_session(place, probe)
            await caller.round_trip(5, 7)
            await caller.expect_refusal(caller.submit(frame_id, operation_id))
            caller.channel.abort()


_bad_identity(
    "reused-operation", "An operation's id is not used twice in a session.", "N61", (6, 7)
)
_bad_identity("reused-frame", "A frame's id is not used twice in a session.", "N30", (5, 8))
_bad_identity("zero-operation", "An operation's id is not 0.", "N61", (6, 0))


@cases.add(
    "server.identity.falling-frame",
    "A frame id below the last is refused.",
    covers="N30",
    level="optional",
)
async def falling_frame(place: Place, probe: Probe) -> None:
    caller = await in_session(place, probe)
    await caller.round_trip(5, 7)
    await caller.expect_refusal(caller.submit(4, 8))


@cases.add(
    "server.identity.many",
    "Many operations, with ids in any order, each get their own ending.",
    covers="N31 N51 N61 N62 N65",
    timeout=120,
)
async def many(place: Place, probe: Probe) -> None:
    caller = await in_session(place, probe, in_flight=16)
    window = min(caller.terms.granted_operation_credit, caller.terms.max_in_flight_operations) or 1
    pending: dict[int, int] = {}
    began, frame_id = time.monotonic(), 0
    # A real model is slow, so it gets fewer.
    while (has_more := frame_id < _MANY * 3 and time.monotonic() - began < 3) or pending:
        if has_more and len(pending) < window:
            frame_id += 3
            pending[frame_id] = (_MANY * 3 - frame_id) * _WIDE + 7
            await caller.send(caller.submit(frame_id, pending[frame_id], b"Say <%d>." % frame_id))
            continue
        ending = await caller.until(*ENDINGS)
        probe.one_of(ending.frame_id, pending, "the frame that ends")
        operation_id = pending.pop(ending.frame_id)
        probe.equal(
            getattr(ending.meta, "operation_id", operation_id), operation_id, "its operation"
        )
        if b"Say <" in (body := bytes(ending.body)):
            probe.expect(b"<%d>" % ending.frame_id in body, "an echo of its own submit", body)
        reason = getattr(ending.meta, "drop_reason_code", None)
        probe.expect(
            reason != DropReason.BACKPRESSURE, "no drop within the credit", repr(ending.meta)
        )
    await caller.expect_refusal(
        caller.submit(frame_id + 1, (_MANY * 3 - 3) * _WIDE + 7), "the first id again"
    )


def _mismatch(sample: Sample) -> None:
    rule = f"{sample.kind.name} needs an operation and a frame that were submitted together."

    @cases.add(f"server.pair.{sample.name}", rule, covers="N62 N63")
    async def check(place: Place, probe: Probe) -> None:
        # Operation 7 is frame 5.
        for frame_id, operation_id in ((5, 999), (4, 7), (0, 7), (4, 999), (5, 7 + _WIDE)):
            if sample.kind is MessageType.DEADLINE and (frame_id, operation_id) == (4, 999):
                continue  # A deadline may be sent ahead of its submission.

            def build(
                ids: Identity, pair: tuple[int, int] = (frame_id, operation_id)
            ) -> list[Packet]:
                first = [samples.DECLARATION.plain(ids)] * samples.about_object(sample)
                return [*first, sample.plain(Identity(ids.session_id, *pair))]

            await expect_refused(
                place, probe, f"operation {operation_id} on frame {frame_id}", build
            )


for _sample in samples.CONTROL:
    if _sample.operation_field:
        _mismatch(_sample)


def _control(
    caller: Caller, kind: MessageType, frame_id: int, operation_id: int, **fields: int
) -> Packet:
    return frames.build(kind, caller.identity(frame_id, operation_id), fields, frame_id + 1)


@cases.add(
    "server.pair.crossed", "One live operation's id on another's frame is refused.", covers="N63"
)
async def crossed(place: Place, probe: Probe) -> None:
    def build(ids: Identity) -> list[Packet]:
        second = frames.request(Identity(ids.session_id, 6, 8), HELLO_TEXT)
        return [second, frames.build(MessageType.CANCEL, Identity(ids.session_id, 6, 7))]

    await expect_refused(place, probe, "operation 7 on the frame of operation 8", build)


@cases.add(
    "server.pair.ended", "An unknown operation on a frame that has ended is refused.", covers="N63"
)
async def ended(place: Place, probe: Probe) -> None:
    for frame_id, operation_id in ((1, 999), (2, 7)):
        caller = await in_session(place, probe)
        await caller.round_trip(1, 7)
        await caller.round_trip(2, 8)
        await caller.expect_refusal(_control(caller, MessageType.CANCEL, frame_id, operation_id))
        caller.channel.abort()


@cases.add(
    "server.credit.overrun",
    "Submits beyond the credit are ended or refused, and never lost.",
    covers="N31 N51",
    hooks="stream",
)
async def overrun(place: Place, probe: Probe) -> None:
    caller, unanswered = await in_session(place, probe, in_flight=1), set(range(1, 9))
    await caller.send_together(*(caller.submit(each, each) for each in sorted(unanswered)))
    with suppress(ConnectionClosedError):
        while unanswered:
            packet = await caller.receive(f"the end of the frames {sorted(unanswered)}")
            if packet.type in ENDINGS:
                probe.one_of(packet.frame_id, unanswered, "the frame that ends")
                unanswered.remove(packet.frame_id)
            elif packet.type is MessageType.ERROR:
                return


@cases.add(
    "server.result.form",
    "A result keeps to its submit's budget policy, and its body adds up.",
    covers="N10 N29 N33",
)
async def result_form(place: Place, probe: Probe) -> None:
    ending = await (await in_session(place, probe)).round_trip(1, 7)
    if ending.type is not MessageType.RESULT_PUSH:
        probe.skip("The server gave no result to a plain request.")
    for name in ("applied_budget_policy", "result_class", "result_flags", "reused_frame_id"):
        probe.equal(getattr(ending.meta, name), 0, f"{name}, since only a whole result was allowed")
    try:
        Payload.of_packet(ending).frames()
    except MalformedError as error:
        # Upstream's wire target answers with a bare body, so only an echo is held to this.
        report = probe.fail if SCRIPTED in probe.capabilities else probe.warn
        report("a prelude and descriptors that match the metadata", error.cause)


async def _dropped(caller: Caller, frame_id: int, operation_id: int, *reasons: int) -> None:
    ending = await caller.ending_of(frame_id, operation_id)
    caller.probe.expect(ending.type is not MessageType.RESULT_PUSH, "a drop", "a result")
    if ending.meta:
        caller.probe.one_of(ending.meta.drop_reason_code, reasons, "the drop's reason")


async def _two_held(place: Place, probe: Probe) -> Caller:
    caller = await in_session(place, probe)
    await caller.hold(1, 7)
    await caller.hold(2, 7 + _WIDE)
    return caller


def _stopping(kind: MessageType) -> None:
    name, rule = (
        kind.name.lower().replace("_", "-"),
        f"{kind.name} ends its operation, and no other.",
    )

    @cases.add(f"server.stop.{name}", rule, covers="N51 N62 N74", needs=SCRIPTED)
    async def check(place: Place, probe: Probe) -> None:
        caller = await _two_held(place, probe)
        await caller.send(_control(caller, kind, 2, 7 + _WIDE))
        await _dropped(caller, 2, 7 + _WIDE, DropReason.PEER_CANCELLED)
        await caller.expect_none(ENDINGS, "for the other operation")
        await caller.send(_control(caller, kind, 1, 7, control_sequence=9))
        await _dropped(caller, 1, 7, DropReason.PEER_CANCELLED)
        await caller.round_trip(3, 9)


for _kind in (MessageType.CANCEL, MessageType.ABORT, MessageType.FRAME_CANCEL):
    _stopping(_kind)


@cases.add(
    "server.stop.session",
    "CANCEL with operation 0 ends all of the session's.",
    covers="N74",
    needs=SCRIPTED,
)
async def stop_session(place: Place, probe: Probe) -> None:
    caller = await _two_held(place, probe)
    await caller.send(_control(caller, MessageType.CANCEL, 0, 0))
    ended = {(await caller.until(*ENDINGS)).frame_id for _ in range(2)}
    probe.equal(sorted(ended), [1, 2], "the frames that end")
    await caller.round_trip(3, 9)


@cases.add(
    "server.stop.supersede",
    "SUPERSEDE drops the old operation, and keeps the new.",
    covers="N76",
    needs=SCRIPTED,
)
async def supersede(place: Place, probe: Probe) -> None:
    caller = await _two_held(place, probe)
    meta = wire.Supersede(7, 7 + _WIDE, 1, DropReason.SUPERSEDED, flags=1)
    await caller.send(caller.packet(MessageType.SUPERSEDE, meta, frame_id=1))
    await _dropped(caller, 1, 7, DropReason.SUPERSEDED)
    await caller.expect_none(ENDINGS, "for the new operation")


def _expiry(kind: MessageType) -> None:
    name, rule = (
        kind.name.lower().replace("_", "-"),
        f"{kind.name} drops work at its time, and no sooner.",
    )

    @cases.add(f"server.stop.{name}", rule, covers="N75", needs=SCRIPTED)
    async def check(place: Place, probe: Probe) -> None:
        def at(frame_id: int, operation_id: int, unix_ms: int, sequence: int) -> Packet:
            meta = wire.Scheduling(operation_id, sequence, deadline_unix_ms=unix_ms, flags=3)
            return caller.packet(kind, meta, frame_id=frame_id)

        caller = await _two_held(place, probe)
        reasons = (DropReason.DEADLINE_EXPIRED, DropReason.SUPERSEDED)[
            : 1 + (kind is MessageType.EXPIRE_AT)
        ]
        due = time.time() + 0.3
        await caller.send(at(1, 7, FAR_FUTURE_MS, 1), at(2, 7 + _WIDE, int(due * 1000), 2))
        await _dropped(caller, 2, 7 + _WIDE, *reasons)
        probe.expect(time.time() > due - 0.05, "the drop after 300 ms", "an earlier one")
        await caller.expect_none(ENDINGS, "for work that is due much later")
        # Upstream's SDKs send a deadline just before its submit.
        await caller.send(at(3, 9, 1, 3), caller.submit(3, 9, WAIT_TEXT))
        await _dropped(caller, 3, 9, *reasons)


_expiry(MessageType.DEADLINE)
_expiry(MessageType.EXPIRE_AT)


@cases.add(
    "server.stream.order",
    "Partial results carry their ids, rise in sequence, and end once.",
    covers="N51 N62 N72",
)
async def stream_order(place: Place, probe: Probe) -> None:
    caller, last = await in_session(place, probe), dict[MessageType, int]()
    await caller.send(caller.submit(3, 7 + _WIDE, b"stream 300"))
    numbers = []
    while (
        packet := await caller.until(_PARTIAL, MessageType.PROGRESS, *ENDINGS)
    ).type not in ENDINGS:
        meta = packet.meta
        probe.equal((packet.frame_id, meta.operation_id), (3, 7 + _WIDE), "its frame and operation")
        sequence = meta.result_sequence if packet.type is _PARTIAL else meta.progress_sequence
        probe.expect(sequence > last.get(packet.type, -1), "a rising sequence", sequence)
        last[packet.type] = sequence
        numbers += [bytes(packet.body).strip()] * (packet.type is _PARTIAL)
    if SCRIPTED in probe.capabilities:
        probe.equal(numbers, [b"%d" % number for number in range(300)], "the partial results")
    elif not last:
        probe.skip("The server sent no partial result and no progress.")
    await caller.expect_none((_PARTIAL, *ENDINGS), "after the ending")


def _pausing(name: str, scope: int) -> None:
    @cases.add(
        f"server.pressure.{name}",
        f"A pause of the {name} holds its partial results back.",
        covers="N73",
        needs=SCRIPTED,
    )
    async def check(place: Place, probe: Probe) -> None:
        caller = await in_session(place, probe)
        is_operation = scope == wire.PressureScope.OPERATION
        scope_id = 7 if is_operation else 0 if scope else caller.session_id

        def pressure(kind: MessageType, credit: int, level: int) -> Packet:
            meta = wire.Pressure(scope_id, credit, level, flags=scope)
            return caller.packet(kind, meta, frame_id=is_operation)

        count = 20_000  # So many that some are still to come when the pause arrives.
        pause = pressure(MessageType.BACKPRESSURE, 0, 3 if is_operation else 2)
        await caller.send_together(caller.submit(1, 7, b"stream %d" % count), pause)
        await caller.until_quiet("a pause")
        await caller.send(pressure(MessageType.CREDIT_UPDATE, count, 0))
        await caller.until(_PARTIAL)


_pausing("session", 0)
_pausing("connection", wire.PressureScope.CONNECTION)
_pausing("operation", wire.PressureScope.OPERATION)


@cases.add(
    "server.capabilities",
    "A capability answer has as many entries as it says.",
    covers="N78",
    level="optional",
    needs=SCRIPTED,
)
async def capabilities(place: Place, probe: Probe) -> None:
    caller, kind = await in_session(place, probe), MessageType.CAPABILITY_NEGOTIATION
    offered = {"control.cancel_abort", "example.unknown"}
    body = encode_tokens(offered)
    await caller.send(caller.packet(kind, wire.Capability(2, 2, body_bytes=len(body)), body))
    answer = await caller.until(kind)
    probe.equal(
        sorted(decode_tokens(answer.body, answer.meta.capability_count)),
        ["control.cancel_abort"],
        "the common capabilities",
    )
