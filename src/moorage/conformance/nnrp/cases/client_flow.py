"""How a client keeps to its credit, and to pauses and delays."""

import time
from collections.abc import Callable, Sequence

from moorage.conformance import Cases, Level, Probe
from moorage.conformance.nnrp.cases.client_driver import (
    Stage,
    Task,
    drop,
    partial,
    result,
)
from moorage.conformance.nnrp.cases.samples import changed
from moorage.protocols.nnrp import wire
from moorage.protocols.nnrp.wire import DropReason, FlowReason, MessageType, Packet

cases = Cases[Stage]("Sessions and operations")

_DELAY_MS = 400


@cases.add("client.credit.overrun", "A client keeps within its credit.", covers="N40")
async def credit(stage: Stage, probe: Probe) -> None:
    for granted, limit in ((1, 1), (2, 4), (4, 2)):
        callee = await stage.call()
        await callee.send(await callee.await_hello())
        await callee.send(
            changed(await callee.await_opening(granted), max_in_flight_operations=limit)
        )
        submits = await callee.submits(min(granted, limit))
        await callee.send(partial(submits[0], 1, "x"))
        await callee.expect_no_submit("until an operation has ended")
        await callee.send(drop(submits[-1], DropReason.SUPERSEDED))
        await callee.submits(1)


def _flow(session_id: int, epoch: int, credit: int | None = None, **fields: int) -> Packet:
    """A FLOW_UPDATE for the session, or with 0 for the connection."""
    name = "session_credit" if session_id else "connection_credit"
    fields = ({} if credit is None else {name: credit, "flow_flags": 1}) | fields
    meta = wire.FlowUpdate(int(bool(session_id)), credit_epoch=epoch, **fields)
    return Packet(MessageType.FLOW_UPDATE, meta, b"", session_id)


def _pressure(session_id: int, level: int, credit: int = 0, scope: int = 0) -> Packet:
    kind = MessageType.BACKPRESSURE if level else MessageType.CREDIT_UPDATE
    return Packet(kind, wire.Pressure(session_id, credit, level, flags=scope), b"", session_id)


def _holding(name: str, what: str, covers: str, packets: Callable[[int], Sequence[Packet]]) -> None:
    """The last of `packets` lifts what the others impose."""

    @cases.add(
        f"client.flow.{name}", f"{what} holds submits back until it is lifted.", covers=covers
    )
    async def check(stage: Stage, probe: Probe) -> None:
        callee, first = await stage.one_in_flight()
        *imposing, lifting = packets(callee.session_id)
        await callee.send(*imposing, result(first))
        await callee.expect_no_submit("until that is lifted")
        await callee.send(lifting)
        await callee.submits(1)


_holding(
    "session-credit",
    "A session credit of 0",
    "N40 N57",
    lambda s: [_flow(s, 1, 0), _flow(0, 2, 4), _flow(s, 2, 1)],
)
_holding(
    "connection-credit",
    "A connection credit of 0",
    "N40 N57",
    lambda s: [_flow(0, 5, 0), _flow(s, 6, 1), _flow(0, 6, 1)],
)
_holding(
    "stale",
    "A credit of 0 that an older update contradicts",
    "N56",
    lambda s: [_flow(s, 2**31, 0), _flow(s, 2**31 - 1, 4), _flow(s, 2**31 + 1, 1)],
)
_holding(
    "unflagged",
    "A credit of 0 that an unflagged credit contradicts",
    "N57",
    lambda s: [_flow(s, 1, 0), _flow(s, 2, session_credit=4), _flow(s, 3, 1)],
)
_holding(
    "pause",
    "A pause",
    "N57",
    lambda s: [
        _flow(s, 1, update_reason=FlowReason.PAUSE),
        _flow(s, 2, update_reason=FlowReason.RESUME),
    ],
)
_holding(
    "hard",
    "Hard pressure in FLOW_UPDATE",
    "N57 N73",
    lambda s: [
        _flow(s, 1, update_reason=FlowReason.CONGESTION, backpressure_level=2),
        _flow(s, 2, 1),
    ],
)
_holding(
    "drain", "The flag to drain only", "N57", lambda s: [_flow(s, 1, flow_flags=8), _flow(s, 2, 1)]
)
_holding(
    "backpressure", "Hard BACKPRESSURE", "N73", lambda s: [_pressure(s, 2), _pressure(s, 0, 1)]
)
_holding(
    "paused",
    "BACKPRESSURE that pauses the connection",
    "N73",
    lambda s: [_pressure(s, 3, scope=1), _pressure(s, 0, 1), _pressure(s, 0, 1, scope=1)],
)
_holding(
    "window", "A CREDIT_UPDATE of 0", "N40", lambda s: [_pressure(s, 0, 0), _pressure(s, 0, 2**32)]
)


@cases.add(
    "client.flow.connection-count", "Connection credit counts what is in flight.", covers="N40 N57"
)
async def connection_count(stage: Stage, probe: Probe) -> None:
    callee = await stage.call(Task(requests=9))
    await callee.send(await callee.await_hello())
    await callee.send(changed(await callee.await_opening(credit=1), max_in_flight_operations=9))
    waiting = await callee.submits(1)
    await callee.send_together(_flow(0, 1, 3), _flow(callee.session_id, 1, 9))
    for ended in (1, 3, 2):
        waiting += await callee.submits(3 - len(waiting))
        await callee.expect_no_submit("while three are in flight")
        await callee.send_together(*(result(waiting.pop()) for _ in range(ended)))
    await callee.submits(2)


def _delaying(name: str, covers: str, level: Level, packet: Callable[[int], Packet]) -> None:
    rule = f"{packet(1).type.name} holds submits back for its delay."

    @cases.add(f"client.flow.{name}", rule, covers=covers, level=level, timeout=10)
    async def check(stage: Stage, probe: Probe) -> None:
        callee, first = await stage.one_in_flight()
        began = time.monotonic()
        await callee.send(packet(callee.session_id), result(first))
        await callee.submits(1)
        waited = (time.monotonic() - began) * 1000
        probe.expect(
            waited > _DELAY_MS - 10, f"a submit after {_DELAY_MS} ms", f"one after {waited:.0f} ms"
        )


def _retry_after(session_id: int) -> Packet:
    meta = wire.RetryAfter(session_id, 1, _DELAY_MS, source_role=wire.Role.SERVER)
    return Packet(MessageType.RETRY_AFTER, meta, b"", session_id)


_delaying("retry-after", "N79", "mandatory", _retry_after)
_delaying(
    "soft-delay", "N95", "optional", lambda s: changed(_pressure(s, 1, 1), retry_after_ms=_DELAY_MS)
)
_delaying(
    "credit-delay",
    "N95",
    "optional",
    lambda s: changed(_pressure(s, 0, 1), retry_after_ms=_DELAY_MS),
)
_delaying(
    "update-delay",
    "N95",
    "optional",
    lambda s: _flow(s, 1, 1, retry_after_ms=_DELAY_MS, flow_flags=3),
)
