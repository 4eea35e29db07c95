"""What a client does with a series of packets, and over a long connection."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from moorage.conformance import Cases, Probe
from moorage.conformance.nnrp.cases import sequences
from moorage.conformance.nnrp.cases.client_driver import (
    SLOW,
    Callee,
    Outcome,
    Stage,
    Task,
    drop,
    partial,
    result,
)
from moorage.conformance.nnrp.cases.client_packets import ALL_CONTROLS
from moorage.conformance.nnrp.cases.samples import U32, U64
from moorage.conformance.nnrp.wire.frames import Identity
from moorage.protocols.nnrp import ConnectionClosedError, wire
from moorage.protocols.nnrp.raw import listen_for_channels
from moorage.protocols.nnrp.wire import MessageType, Packet

cases = Cases[Stage]("Sessions and operations")

_EVERY_SETTING = 0x7F


@cases.add(
    "client.ping.many",
    "Thousands of pings are each answered.",
    covers="N17",
    level="optional",
    timeout=60,
)
async def many_pings(stage: Stage, probe: Probe) -> None:
    callee, _ = await stage.one_in_flight()
    await callee.ping_often()


@cases.add(
    "client.flow.scopes",
    "Credit for the connection or one operation, and a frame's trace, are accepted.",
    covers="N43 N44 N71",
)
async def each_scope(stage: Stage, probe: Probe) -> None:
    callee, first = await stage.one_in_flight()
    packets = *sequences.flow_in_each_scope(first), *sequences.trace_of_the_frame(first)
    probe.expect(await callee.goes_on_after(first, *packets), "another submit", "a refusal")


@cases.add(
    "client.flow.misplaced",
    "A FLOW_UPDATE whose scope disagrees with its header's session is refused.",
    covers="N43 N44",
    timeout=SLOW,
)
async def misplaced(stage: Stage, probe: Probe) -> None:
    for what, _ in sequences.misplaced_flow(Identity(1, 1, 1)):
        callee, first = await stage.one_in_flight()
        went_on = await callee.goes_on_after(first, dict(sequences.misplaced_flow(first))[what])
        probe.expect(not went_on, f"a refusal of {what}", "another submit")


@cases.add(
    "client.partial.falling", "Partial results whose sequence falls are refused.", covers="N72"
)
async def falling(stage: Stage, probe: Probe) -> None:
    callee, first = await stage.one_in_flight()
    went_on = await callee.goes_on_after(first, partial(first, 2, "b"), partial(first, 1, "a"))
    probe.expect(not went_on, "a refusal", "another submit")


@cases.add(
    "client.progress.stages",
    "An operation may pass through every stage, and then end in any way.",
    covers="N39 N41 N68",
)
async def stages(stage: Stage, probe: Probe) -> None:
    callee, submits = await stage.all_in_flight(Task(requests=len(wire.Stage)))
    for ids, code in zip(submits, wire.Stage, strict=True):
        progress = wire.Progress(ids.operation_id, 1, code, 0)
        error = wire.RecoverableError(
            wire.ErrorCode.FRAME_EXPIRED,
            wire.ErrorScope.FRAME,
            source_role=wire.Role.SERVER,
            related_session_id=ids.session_id,
            related_frame_id=ids.frame_id,
        )
        await callee.send_together(
            Packet(MessageType.PROGRESS, progress, b"", *ids[:2]),
            Packet(MessageType.ERROR_RECOVERABLE, error, b"", *ids[:2]),
            drop(ids, 1),
        )
    expected = {ids.operation_id: Outcome(ids.operation_id, dropped=1) for ids in submits}
    probe.equal(await callee.outcomes(len(submits)), expected, "the outcomes")


@cases.add(
    "client.error.fatal",
    "A fatal error of the connection stops it, even if its header names a session.",
    covers="N14",
)
async def fatal(stage: Stage, probe: Probe) -> None:
    callee, first = await stage.one_in_flight()
    error = callee.packet(MessageType.ERROR, wire.Error(1, wire.ErrorScope.CONNECTION, is_fatal=1))
    probe.expect(not await callee.goes_on_after(first, error), "it to stop", "another submit")


@cases.add(
    "client.cache.served",
    "What the server caches with it is found until it is invalidated.",
    covers="N68",
    needs=ALL_CONTROLS,
)
async def cache(stage: Stage, probe: Probe) -> None:
    callee, _ = await stage.one_in_flight()

    async def is_cached() -> bool:
        """A hit has no answer, so a second reference that must miss marks the end."""
        for key in (3, U64):
            meta = wire.CacheReference(1, wire.Profile.TOKEN, 1, 2, key)
            await callee.send(callee.packet(MessageType.CACHE_REFERENCE, meta))
        if (await callee.until(MessageType.CACHE_MISS)).meta.cache_key_lo == U64:
            return True
        await callee.until(MessageType.CACHE_MISS)
        return False

    put = callee.packet(MessageType.CACHE_PUT, wire.CachePut(1, 1, 2, 3, 20_000, 4), b"data")
    await callee.send(put)
    ack = (await callee.until(MessageType.CACHE_ACK)).meta
    if ack.status == wire.CacheStatus.REJECTED:
        probe.skip("The client keeps no cache.")
    seen = (ack.status, ack.cache_namespace, ack.cache_key_hi, ack.cache_key_lo)
    probe.equal(seen, (wire.CacheStatus.ACCEPTED, 1, 2, 3), "the status and the key")
    await callee.send(put)  # The second takes the place of the first.
    await callee.until(MessageType.CACHE_ACK)
    probe.expect(await is_cached(), "a hit", "a miss")
    whole = wire.CacheInvalidate(wire.InvalidateScope.WHOLE_SESSION)
    await callee.send(callee.packet(MessageType.CACHE_INVALIDATE, whole))
    probe.expect(not await is_cached(), "a miss", "a hit")


@cases.add(
    "client.objects.lifecycle",
    "An object's deltas and references are taken only within its life and its size.",
    covers="N68 N72",
    needs=ALL_CONTROLS,
    timeout=SLOW,
)
async def objects(stage: Stage, probe: Probe) -> None:
    for what, build in (("", sequences.whole_life), *sequences.OBJECT_MISUSES.items()):
        callee, first = await stage.one_in_flight()
        went_on = await callee.goes_on_after(first, *build(first))
        probe.equal(went_on, not what, f"whether it goes on after {what or 'a whole life'}")


@cases.add(
    "client.patch.answered",
    "It goes on after a patch, whatever the answer applied or rejected.",
    covers="N96",
    timeout=SLOW,
)
async def patched(stage: Stage, probe: Probe) -> None:
    for answer in (
        wire.SessionPatchAck(0, 0, _EVERY_SETTING, 0, 0, 0, U32, 2**16 - 1, 3, U64, U32, U32),
        wire.SessionPatchAck(1, 1, 0x05, _EVERY_SETTING ^ 0x05),
        *(wire.SessionPatchAck(2, reason, 0, _EVERY_SETTING, U32) for reason in range(2, 6)),
    ):
        callee = await stage.call(Task(requests=1, patch_mask=_EVERY_SETTING))
        await callee.accept_session()
        asked = await callee.until(MessageType.SESSION_PATCH, MessageType.FRAME_SUBMIT)
        if asked.type is MessageType.FRAME_SUBMIT:
            probe.skip("The client does not follow `patch_mask`.")
        seen = asked.session_id, asked.meta.patch_mask
        probe.equal(seen, (callee.session_id, _EVERY_SETTING), "the patch's session and mask")
        await callee.send(callee.packet(MessageType.SESSION_PATCH_ACK, answer))
        await callee.submits(1)


@cases.add(
    "client.results.thousands",
    "Thousands of operations in one session each get their result, and new ids.",
    covers="N30 N40 N61",
    timeout=SLOW,
)
async def thousands(stage: Stage, probe: Probe) -> None:
    callee, seen = await stage.call(Task(requests=9000)), set[Identity]()
    await callee.accept_session(credit=60)
    for _ in range(150):
        submits = await callee.submits(60)
        await callee.send_together(*map(result, submits))
        outcomes = (await callee.outcomes(60)).values()
        probe.expect(all(each.result for each in outcomes), "a result for each", "one with none")
        seen.update(submits)
    counts = [len({ids.frame_id for ids in seen}), len({ids.operation_id for ids in seen})]
    probe.equal(counts, [9000, 9000], "the numbers of frame ids and operation ids")


@cases.add("client.routes.failing", "A route that cannot be reached is passed over.", covers="N97")
async def failing_route(stage: Stage, probe: Probe) -> None:
    callee = await stage.call(Task(routes=(f"unix://{probe.scratch()}/absent",)))
    await callee.accept_session()
    await callee.submits(1)


async def _with_two_routes(
    stage: Stage, probe: Probe
) -> tuple[Callee, Callable[[], Awaitable[Callee]]]:
    """The client's connection on TCP, and a way to wait for its other one, on a Unix socket."""
    listener = await listen_for_channels(f"unix://{probe.scratch()}/socket")
    probe.cleanup.push_async_callback(listener.aclose)
    first = await stage.call(Task(routes=(listener.urls[0],)))

    async def accept_second() -> Callee:
        return Callee(await listener.accept(), probe, first.running, listener)

    return first, accept_second


@cases.add("client.routes.several", "Of two sound routes, it greets and uses one.", covers="N97")
async def several_routes(stage: Stage, probe: Probe) -> None:
    first, accept_second = await _with_two_routes(stage, probe)
    used: list[Callee] = []

    async def serve(callee: Callee | None) -> None:
        callee = callee or await accept_second()
        with suppress(ConnectionClosedError):
            await callee.accept_session()
            await callee.submits(1)
            used.append(callee)

    serving = [asyncio.create_task(serve(each)) for each in (first, None)]
    for task in serving:
        probe.cleanup.callback(task.cancel)
    await probe.eventually(lambda: used or all(task.done() for task in serving), "a submit")
    await asyncio.wait(serving, timeout=0.5)
    for task in serving:
        if task.done():
            task.result()
    probe.equal(len(used), 1, "the number of routes that it submits on")


# Optional because a client need not probe its routes.
@cases.add(
    "client.routes.unanswered",
    "A route whose probe gets no answer is not used, even if there is no other.",
    covers="N97",
    level="optional",
)
async def unanswered_routes(stage: Stage, probe: Probe) -> None:
    first, accept_second = await _with_two_routes(stage, probe)
    if (await first.receive("a probe")).type is not MessageType.TRANSPORT_PROBE:
        probe.skip("The client does not probe its routes.")
    for callee in (first, await accept_second()):
        with suppress(ConnectionClosedError, TimeoutError):
            await asyncio.wait_for(callee.until(MessageType.CLIENT_HELLO), 5)
            probe.fail("no hello after an unanswered probe", "CLIENT_HELLO")


# Optional because the specs do not say what a peer does with a packet that crossed an ending.
@cases.add(
    "client.crossed",
    "Advice about an operation that has just ended is passed over.",
    covers="N39",
    level="optional",
)
async def crossed(stage: Stage, probe: Probe) -> None:
    callee, first = await stage.one_in_flight()
    await callee.send(partial(first, 0, "x"), result(first))  # A sequence may start at 0.
    (second,) = await callee.submits(1)
    late = *sequences.flow_in_each_scope(first), *sequences.trace_of_the_frame(first)
    probe.expect(await callee.goes_on_after(second, *late), "another submit", "a refusal")
