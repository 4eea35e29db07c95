"""How a server holds up over many packets, operations and connections."""

import time
from collections import Counter

from moorage.conformance import Cases, Probe
from moorage.conformance.nnrp.cases.server_cache import CACHE
from moorage.conformance.nnrp.cases.server_driver import (
    HELLO_TEXT,
    SCRIPTED,
    WAIT_TEXT,
    Caller,
    in_session,
)
from moorage.conformance.nnrp.wire.endpoints import Place
from moorage.conformance.nnrp.wire.peer import ENDINGS, opening
from moorage.protocols.nnrp import wire
from moorage.protocols.nnrp.wire import MessageType

cases = Cases[Place]("Endurance")

_IN_FLIGHT = 64
_SESSIONS = 1100


@cases.add(
    "server.ping.many",
    "Thousands of pings are each answered.",
    covers="N17",
    level="optional",
    timeout=60,
)
async def many_pings(place: Place, probe: Probe) -> None:
    await (await in_session(place, probe)).ping_often()


async def _fill(caller: Caller, terms: wire.SessionOpenAck, text: bytes) -> int:
    """Submit as much as the session may have in flight, and say how many that was."""
    count = min(terms.granted_operation_credit, terms.max_in_flight_operations or _IN_FLIGHT)
    await caller.send_together(*(caller.submit(n, n, text) for n in range(1, count + 1)))
    return count


@cases.add(
    "server.sessions.crowded",
    "With hundreds of operations in flight, each gets exactly one ending.",
    covers="N31 N47 N51 N74",
    needs=SCRIPTED,
    alone=True,
)
async def crowded(place: Place, probe: Probe) -> None:
    caller = await in_session(place, probe, _IN_FLIGHT)
    sessions = [caller.terms]
    for _ in range(5):
        await caller.send(opening(caller.terms.max_in_flight_operations or _IN_FLIGHT))
        sessions.append((await caller.until(MessageType.SESSION_OPEN_ACK)).meta)
    *held, served = [terms for terms in sessions if terms.session_id]
    expected: set[tuple[int, int]] = set()
    for terms in (*held, served):
        caller.session_id = terms.session_id
        count = await _fill(caller, terms, HELLO_TEXT if terms is served else WAIT_TEXT)
        expected.update((terms.session_id, frame) for frame in range(1, count + 1))
    for terms in reversed(held):  # Those that may still be queued go first.
        caller.session_id = terms.session_id
        everything = wire.ControlRequest(0, 1, 1, wire.Role.CLIENT, 1)
        await caller.send(caller.packet(MessageType.CANCEL, everything))
    endings = [await caller.until(*ENDINGS) for _ in expected]
    seen = Counter((each.session_id, each.frame_id) for each in endings)
    probe.equal(sorted(expected - seen.keys()), [], "the frames with no ending")
    await caller.expect_none(ENDINGS, "after every operation has ended")


# Optional because a server may refuse work for reasons of its own.
@cases.add(
    "server.credit.reclaimed",
    "Work of connections that were lost does not use up the server.",
    covers="N31",
    needs=SCRIPTED,
    level="optional",
    alone=True,
)
async def reclaimed(place: Place, probe: Probe) -> None:
    for _ in range(20):
        caller = await in_session(place, probe, _IN_FLIGHT)
        await _fill(caller, caller.terms, WAIT_TEXT)
        await caller.until(MessageType.PARTIAL_RESULT, *ENDINGS)
        caller.channel.abort()
    ending = await (await in_session(place, probe)).round_trip(1, 1)
    probe.equal(ending.type.name, MessageType.RESULT_PUSH.name, "the next request's ending")


# Optional because a server may refuse a session for reasons of its own.
@cases.add(
    "server.sessions.reclaimed",
    "Sessions that were closed do not use up the server.",
    covers="N50",
    level="optional",
    timeout=60,
    alone=True,
)
async def sessions_reclaimed(place: Place, probe: Probe) -> None:
    deadline = time.monotonic() + 20
    for count in range(_SESSIONS):
        if time.monotonic() > deadline:
            probe.skip(f"The server is too slow for this, with {count} sessions in 20 seconds.")
        await (caller := await in_session(place, probe)).close_session()
        caller.channel.abort()


@cases.add(
    "server.cache.full",
    "Each CACHE_PUT is answered with its key, however much is stored already.",
    covers="N23",
    needs=CACHE,
)
async def cache_full(place: Place, probe: Probe) -> None:
    caller = await in_session(place, probe)
    for start in range(0, 1200, 100):
        keys = range(start, start + 100)
        puts = (wire.CachePut(1, 1, 0, key, 20_000, 4) for key in keys)
        await caller.send_together(
            *(caller.packet(MessageType.CACHE_PUT, p, b"data") for p in puts)
        )
        answers = [(await caller.until(MessageType.CACHE_ACK)).meta.cache_key_lo for _ in keys]
        probe.equal(sorted(answers), [*keys], "the keys that are answered")
