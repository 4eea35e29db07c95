"""What a server does with a series of packets about one operation."""

import asyncio
import time

from moorage.conformance import Cases, Probe
from moorage.conformance.nnrp.cases import sequences
from moorage.conformance.nnrp.cases.server_driver import (
    SCRIPTED,
    WAIT_TEXT,
    Caller,
    ask_to_open,
    expect_refused,
    in_session,
    is_refused,
)
from moorage.conformance.nnrp.wire import frames
from moorage.conformance.nnrp.wire.endpoints import Place
from moorage.conformance.nnrp.wire.frames import Identity
from moorage.conformance.nnrp.wire.peer import ENDINGS
from moorage.protocols.nnrp import wire
from moorage.protocols.nnrp.wire import MessageType, Packet

cases = Cases[Place]("Operations")

_SOON_MS = 400


@cases.add(
    "server.flow.scopes",
    "Credit for the connection or one operation, and a frame's trace, are accepted.",
    covers="N43 N44 N71",
    needs=SCRIPTED,
)
async def each_scope(place: Place, probe: Probe) -> None:
    for build in (sequences.flow_in_each_scope, sequences.trace_of_the_frame):
        probe.expect(not await is_refused(place, probe, build), "no objection", "a refusal")


@cases.add(
    "server.flow.misplaced",
    "A FLOW_UPDATE whose scope disagrees with its header's session is refused.",
    covers="N43 N44",
)
async def misplaced(place: Place, probe: Probe) -> None:
    for what, _ in sequences.misplaced_flow(Identity(1, 1, 1)):

        def build(ids: Identity, what: str = what) -> list[bytes]:
            return [dict(sequences.misplaced_flow(ids))[what]]

        await expect_refused(place, probe, what, build)


def _deadline(caller: Caller, sequence: int, in_ms: int) -> Packet:
    meta = wire.Scheduling(7, sequence, 0, 0, int(time.time() * 1000) + in_ms, 3)
    return caller.packet(MessageType.DEADLINE, meta, frame_id=5)


@cases.add(
    "server.deadline.moved",
    "A later DEADLINE takes the place of an earlier one.",
    covers="N75",
    needs=SCRIPTED,
)
async def moved(place: Place, probe: Probe) -> None:
    caller = await in_session(place, probe)
    await caller.hold(5, 7)
    await caller.send_together(_deadline(caller, 1, 2 * _SOON_MS), _deadline(caller, 2, 60_000))
    await asyncio.sleep(2 * _SOON_MS / 1000)
    await caller.expect_none(ENDINGS, "before the newest deadline")
    await caller.send(_deadline(caller, 3, 1))
    await _expect_drop(caller)


# Optional because the spec does not say that a deadline may come before its submit.
@cases.add(
    "server.deadline.ahead",
    "A DEADLINE that comes just before its submit holds once the work has begun.",
    covers="N75",
    needs=SCRIPTED,
    level="optional",
)
async def ahead(place: Place, probe: Probe) -> None:
    caller = await in_session(place, probe)
    await caller.send_together(_deadline(caller, 1, _SOON_MS), caller.submit(5, 7, WAIT_TEXT))
    await _expect_drop(caller)


async def _expect_drop(caller: Caller) -> None:
    ending = await caller.ending_of(5, 7)
    reason = getattr(ending.meta, "drop_reason_code", None)
    caller.probe.equal(reason, wire.DropReason.DEADLINE_EXPIRED.value, "the drop's reason")


# Optional because the specs do not say what a peer does with a packet that crossed an ending.
@cases.add(
    "server.crossed",
    "A cancel or advice for an operation that has just ended is passed over.",
    covers="N51",
    level="optional",
)
async def crossed(place: Place, probe: Probe) -> None:
    caller = await in_session(place, probe)
    await caller.round_trip(1, 7)
    ids = caller.identity(1, 7)
    late = (*sequences.flow_in_each_scope(ids), *sequences.trace_of_the_frame(ids))
    await caller.send(*late, frames.build(MessageType.CANCEL, ids))
    await caller.round_trip(2, 8)


@cases.add(
    "server.pressure.counted",
    "An operation's credit lets just that many partial results through, whatever is stale.",
    covers="N44 N73",
    needs=SCRIPTED,
    level="optional",
)
async def counted(place: Place, probe: Probe) -> None:
    def credit(epoch: int, count: int) -> Packet:
        meta = wire.FlowUpdate(
            2, operation_id=7, operation_credit=count, credit_epoch=epoch, flow_flags=1
        )
        return caller.packet(MessageType.FLOW_UPDATE, meta)

    caller = await in_session(place, probe)
    await caller.send_together(caller.submit(1, 7, b"stream 20000"), credit(5, 0))
    await caller.until_quiet("a pause")
    for epoch, count in ((6, 1), (7, 5)):
        await caller.send_together(credit(epoch, count), credit(4, 1000))
        for _ in range(count):
            await caller.until(MessageType.PARTIAL_RESULT)
        await caller.expect_none([MessageType.PARTIAL_RESULT], "beyond the credit")


# Optional because a server may hold back more than it was asked to.
@cases.add(
    "server.pressure.reach",
    "A pause of an operation holds no other back, and one of the connection holds every session.",
    covers="N73",
    needs=SCRIPTED,
    level="optional",
)
async def reach(place: Place, probe: Probe) -> None:
    def pause(scope: wire.PressureScope, scope_id: int, frame_id: int = 0) -> Packet:
        meta = wire.Pressure(scope_id, 0, wire.PressureLevel.PAUSED, flags=scope)
        return caller.packet(MessageType.BACKPRESSURE, meta, frame_id=frame_id)

    caller = await in_session(place, probe)
    await caller.hold(1, 7)
    await caller.send(pause(wire.PressureScope.OPERATION, 7, 1), caller.submit(2, 8, b"stream 3"))
    await caller.ending_of(2, 8)
    await caller.send(pause(wire.PressureScope.CONNECTION, 0))
    if not (other := (await ask_to_open(caller)).meta.session_id):
        probe.skip("The server gives a connection one session.")
    caller.session_id = other
    await caller.send(caller.submit(1, 9, b"stream 20000"))
    await caller.until_quiet("a pause")
