"""A client's sessions and operations: their order, and which request gets which answer."""

import random
import time
from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from moorage.conformance import Cases, Probe
from moorage.conformance.nnrp.cases.client_driver import (
    Callee,
    Outcome,
    Stage,
    Task,
    drop,
    partial,
    result,
    text_of,
)
from moorage.conformance.nnrp.cases.samples import U32, changed
from moorage.conformance.nnrp.wire.frames import Identity
from moorage.protocols.nnrp import MalformedError, Payload, wire
from moorage.protocols.nnrp.wire import CloseStatus, DropReason, MessageType, Packet

cases = Cases[Stage]("Sessions and operations")

_TOKEN_SCHEMA = (0x1001, 3)
_WIDE = 5 * (U32 + 1) + 100


@cases.add(
    "client.order", "A client submits only once its session is open.", covers="N10 N11 N24 N25 N43"
)
async def order(stage: Stage, probe: Probe) -> None:
    callee = await stage.call()
    answer = await callee.await_hello()
    await callee.expect_no_submit("before the hello's answer")
    await callee.send(answer)
    opened = await callee.await_opening()
    schema = (opened.meta.schema_id, opened.meta.schema_version)
    if schema[0] == _TOKEN_SCHEMA[0]:
        probe.equal(schema, _TOKEN_SCHEMA, "the standard token schema")
    await callee.expect_no_submit("before the session is open")
    await callee.send(opened)
    submit = await callee.until(MessageType.FRAME_SUBMIT)
    probe.equal(submit.session_id, callee.session_id, "the submit's session")
    try:
        Payload.of_packet(submit).frames()
    except MalformedError as error:
        probe.warn("a prelude and descriptors that match the metadata", error.cause)


@cases.add("client.hello.offers", "The hello offers a payload kind that is defined.", covers="N24")
async def offers(stage: Stage, probe: Probe) -> None:
    kinds = (await (await stage.call()).await_hello()).meta.accepted_payload_kind_bitmap
    probe.expect(kinds, "a payload kind that a server could accept", "none")


@cases.add(
    "client.open.refused", "A session that was rejected or deferred is not used.", covers="N55"
)
async def refused(stage: Stage, probe: Probe) -> None:
    for status in (wire.SessionStatus.REJECTED, wire.SessionStatus.RETRY_LATER):
        callee = await stage.call()
        await callee.send(await callee.await_hello())
        answer = await callee.await_opening()
        await callee.send(changed(answer, session_status=status, session_error_code=0x10007))
        await callee.expect_no_submit(f"after {status.name}")


def _check_identities(probe: Probe, submits: Sequence[Identity]) -> None:
    frame_ids = [0, *(each.frame_id for each in submits)]
    probe.expect(all(a < b for a, b in pairwise(frame_ids)), "rising frame ids", frame_ids[1:])
    operation_ids = [each.operation_id for each in submits]
    probe.expect(len(set(operation_ids)) == len(submits), "new operation ids", operation_ids)


@cases.add("client.identity", "Frame ids rise, and operation ids differ.", covers="N30 N61")
async def identities(stage: Stage, probe: Probe) -> None:
    callee, submits = await stage.call(), []
    await callee.accept_session(credit=1)
    for _ in range(Task().requests):
        submits += await callee.submits(1)
        _check_identities(probe, submits)
        await callee.send(result(submits[-1]))


async def _expect_outcomes(callee: Callee, *expected: Outcome) -> None:
    seen = await callee.outcomes(len(expected))
    for outcome in expected:
        what = f"the outcome of operation {outcome.operation_id}"
        callee.probe.equal(repr(seen.get(outcome.operation_id)), repr(outcome), what)


def _served(identity: Identity, *partials: str) -> Outcome:
    return Outcome(identity.operation_id, partials, text_of(identity))


@cases.add(
    "client.results.reversed",
    "Results in reverse order reach their own requests.",
    covers="N39 N66",
)
async def reversed_results(stage: Stage, probe: Probe) -> None:
    callee, submits = await stage.all_in_flight(Task())
    await callee.send(*map(result, reversed(submits)))
    await _expect_outcomes(callee, *map(_served, submits))


@cases.add(
    "client.results.shuffled",
    "Many results, drops and partial results, shuffled, each reach their own.",
    covers="N30 N39 N41 N61 N62 N66 N72",
)
async def shuffled(stage: Stage, probe: Probe) -> None:
    callee, submits = await stage.all_in_flight(Task(requests=40, first_operation_id=_WIDE))
    _check_identities(probe, submits)
    probe.equal(submits[0].operation_id, _WIDE, "the first operation's id")
    scripts, expected = [], []
    for number, ids in enumerate(submits):
        texts = tuple(f"{number}.{each}" for each in range(number % 4))
        updates = [partial(ids, 1 + each * U32, text) for each, text in enumerate(texts)]
        if number % 3:
            scripts.append([*updates, changed(result(ids), result_class=3 * (number % 5 == 0))])
            expected.append(_served(ids, *texts))
        else:
            code = 1 + number // 3 % 9
            scripts.append([*updates, drop(ids, code)])
            expected.append(Outcome(ids.operation_id, texts, dropped=code))
    turns = [script for script in scripts for _ in script]
    random.Random(1).shuffle(turns)
    await callee.send_together(*(script.pop(0) for script in turns))
    await _expect_outcomes(callee, *expected)


@cases.add(
    "client.results.sustained",
    "Credit comes back with each kind of ending, over hundreds of operations.",
    covers="N40 N66",
    timeout=60,
)
async def sustained(stage: Stage, probe: Probe) -> None:
    callee = await stage.call(Task(requests=300))
    await callee.accept_session(credit=2)
    for number in range(150):
        served, dropped = await callee.submits(2)
        await callee.send_together(
            partial(served, 1, "x"), drop(dropped, 1 + number % 9), result(served)
        )
        await _expect_outcomes(
            callee, _served(served, "x"), Outcome(dropped.operation_id, dropped=1 + number % 9)
        )


@cases.add(
    "client.results.failed",
    "A drop or an error for one frame ends that request alone.",
    covers="N27 N41 N66",
)
async def failed(stage: Stage, probe: Probe) -> None:
    callee, (first, second, third, fourth) = await stage.all_in_flight(Task(requests=4))
    error = wire.Error(
        wire.ErrorCode.FRAME_EXPIRED,
        wire.ErrorScope.FRAME,
        related_session_id=third.session_id,
        related_frame_id=third.frame_id,
    )
    await callee.send(
        Packet(MessageType.ERROR, error, b"", *third[:2]),
        Packet(MessageType.RESULT_DROP, None, b"", *second[:2]),
        result(fourth),
        result(first),
    )
    seen = await callee.outcomes(4)
    results = [
        getattr(seen.get(ids.operation_id), "result", "") for ids in (first, second, third, fourth)
    ]
    probe.equal(results, [text_of(first), None, None, text_of(fourth)], "the results")


@cases.add("client.results.lost", "A request whose connection is lost has no result.", covers="N41")
async def lost(stage: Stage, probe: Probe) -> None:
    callee, submits = await stage.all_in_flight(Task())
    await callee.send(result(submits[1]), result(submits[0]).encode()[:-1])
    await callee.channel.aclose()
    results = {key: each.result for key, each in (await callee.outcomes(3)).items() if each.result}
    probe.equal(results, {submits[1].operation_id: text_of(submits[1])}, "the results")


def _stopping(action: str, kind: MessageType) -> None:
    @cases.add(
        f"client.stop.{action}",
        f"{kind.name} carries its operation's own ids.",
        covers="N10 N62 N72",
    )
    async def check(stage: Stage, probe: Probe) -> None:
        callee, submits = await stage.all_in_flight(
            Task(first_operation_id=_WIDE, on_partial=action)
        )
        last = -1
        for ids in reversed(submits):
            await callee.send(partial(ids, 1, "x"))
            stop = await callee.until(kind)
            if kind is MessageType.EXPIRE_AT:
                left = stop.meta.deadline_unix_ms / 1000 - time.time()
                probe.expect(570 < left <= 600.1, "an expiry 600 s from now", f"{left:.1f} s")
            probe.equal(
                (stop.session_id, stop.frame_id, stop.meta.operation_id), tuple(ids), "its ids"
            )
            probe.expect(stop.meta.control_sequence > last, "a rising sequence", repr(stop.meta))
            last = stop.meta.control_sequence
            await callee.send(drop(ids, DropReason.PEER_CANCELLED))
        await _expect_outcomes(
            callee, *(Outcome(ids.operation_id, ("x",), dropped=3) for ids in submits)
        )


_stopping("cancel", MessageType.CANCEL)
_stopping("abort", MessageType.ABORT)
_stopping("prioritize", MessageType.PRIORITY_UPDATE)
_stopping("expire", MessageType.EXPIRE_AT)


@cases.add(
    "client.deadline",
    "A deadline is a Unix time in milliseconds, with its operation's ids.",
    covers="N62 N69",
)
async def deadline(stage: Stage, probe: Probe) -> None:
    callee = await stage.call(Task(requests=1, first_operation_id=_WIDE, timeout_ms=600_000))
    await callee.accept_session()
    kinds = (MessageType.DEADLINE, MessageType.FRAME_SUBMIT)
    sent = {packet.type: packet for packet in [await callee.until(*kinds) for _ in kinds]}
    probe.equal(
        [(p.frame_id, p.meta.operation_id) for p in sent.values()],
        [(sent[kinds[1]].frame_id, _WIDE)] * 2,
        "their ids",
    )
    left = sent[kinds[0]].meta.deadline_unix_ms / 1000 - time.time()
    probe.expect(570 < left <= 600.1, "a deadline 600 s from now", f"{left:.1f} s")


@cases.add("client.ping", "PING gets PONG.", covers="N17", level="optional", timeout=5)
async def ping(stage: Stage, probe: Probe) -> None:
    callee, first = await stage.one_in_flight()
    await callee.send(Packet(MessageType.PING, None, b"", first.session_id))
    await callee.until(MessageType.PONG)


@cases.add(
    "client.close.connection", "Nothing is submitted after CLOSE or a fatal error.", covers="N14"
)
async def after_close(stage: Stage, probe: Probe) -> None:
    for scope in (None, wire.ErrorScope.CONNECTION, wire.ErrorScope.SESSION):
        callee, first = await stage.one_in_flight()
        ending = Packet(MessageType.CLOSE)
        if scope is not None:
            session_id = first.session_id if scope is wire.ErrorScope.SESSION else 0
            fatal = wire.Error(wire.ErrorCode.INTERNAL_ERROR, scope, 1, 0, session_id)
            ending = Packet(MessageType.ERROR, fatal, b"", session_id)
        await callee.send_together(ending, result(first))
        await callee.expect_no_submit(f"after {ending.type.name}")


@cases.add(
    "client.close.by-server",
    "A session that the server closes is acknowledged, and left.",
    covers="N60",
)
async def closed_by_server(stage: Stage, probe: Probe) -> None:
    callee, first = await stage.one_in_flight()
    closing = wire.SessionClose(wire.CloseReason.SERVER_SHUTDOWN, wire.InFlightPolicy.ABORT)
    await callee.send(Packet(MessageType.SESSION_CLOSE, closing, b"", first.session_id))
    ack = await callee.until(MessageType.SESSION_CLOSE_ACK)
    probe.equal(ack.session_id, first.session_id, "its session")
    await callee.expect_no_submit("after the close")


@cases.add(
    "client.close.draining",
    "Results still reach their requests while a close drains.",
    covers="N43 N58",
)
async def draining(stage: Stage, probe: Probe) -> None:
    callee, submits = await stage.all_in_flight(Task(drain_ms=30_000))
    close = await callee.until(MessageType.SESSION_CLOSE)
    seen = (close.session_id, close.meta.in_flight_policy, close.meta.drain_timeout_ms)
    probe.equal(
        seen, (callee.session_id, wire.InFlightPolicy.DRAIN, 30_000), "its session, policy and time"
    )
    ack = wire.SessionCloseAck(CloseStatus.DRAINING, close.meta.last_operation_id)
    await callee.send(Packet(MessageType.SESSION_CLOSE_ACK, ack, b"", callee.session_id))
    await callee.send(*map(result, submits))
    await callee.confirm_close(close)
    await _expect_outcomes(callee, *map(_served, submits))


@cases.add(
    "client.resume",
    "After a lost connection, a session resumes with its id and token.",
    covers="N59 N61",
)
async def resume(stage: Stage, probe: Probe) -> None:
    callee, token = await stage.call(Task(resume=True)), bytes(range(200, 256)) + b"\0"
    callee.session_id = U32 - 1
    await callee.send(await callee.await_hello())
    terms = {"session_flags_ack": 1, "resume_window_ms": 60_000, "resume_token_bytes": len(token)}
    opened = changed(await callee.await_opening(credit=3), **terms)
    await callee.send(replace(opened, body=token))
    used = [each.operation_id for each in await callee.submits(3)]
    callee.channel.abort()

    probe.awaited = "the client to connect again"
    again = Callee(await callee.listener.accept(), probe, callee.running, callee.listener)
    await again.send(await again.await_hello())
    asking = await again.expect(MessageType.SESSION_OPEN)
    seen = (asking.meta.requested_session_id, bytes(asking.body[: asking.meta.resume_token_bytes]))
    probe.equal(seen, (callee.session_id, token), "the session and the token")
    await again.send(
        replace(changed(opened, session_status=wire.SessionStatus.RESUMED), body=token)
    )
    (ids,) = await again.submits(1)
    probe.equal(ids.session_id, callee.session_id, "the submit's session")
    probe.expect(ids.operation_id not in used, "a new operation id", ids.operation_id)
