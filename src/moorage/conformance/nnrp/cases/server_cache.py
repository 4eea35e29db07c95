"""What a server keeps for its client: cache entries and declared objects."""

import asyncio
from collections.abc import Sequence

from moorage.conformance import Cases, Probe
from moorage.conformance.nnrp.cases import sequences
from moorage.conformance.nnrp.cases.samples import U32, U64
from moorage.conformance.nnrp.cases.server_driver import (
    Caller,
    expect_refused,
    in_session,
    is_refused,
)
from moorage.conformance.nnrp.wire.endpoints import Place
from moorage.protocols.nnrp import wire
from moorage.protocols.nnrp.wire import CacheStatus, InvalidateScope, MessageType, Packet

cases = Cases[Place]("Cache and objects")

CACHE, OBJECTS = "cache", "objects"
Key = tuple[int, int, int]
_KEY: Key = (1, 2, 3)
_ABSENT: Key = (U32, U64, U64)


def _key_of(packet: Packet) -> Key:
    return packet.meta.cache_namespace, packet.meta.cache_key_hi, packet.meta.cache_key_lo


async def _put(caller: Caller, key: Key, kind: int = 1, ttl_ms: int = 20_000) -> wire.CacheAck:
    meta = wire.CachePut(key[0], kind, *key[1:], ttl_ms, 4)
    await caller.send(caller.packet(MessageType.CACHE_PUT, meta, b"data"))
    answer = await caller.until(MessageType.CACHE_ACK)
    ack: wire.CacheAck = answer.meta
    caller.probe.equal(
        (answer.session_id, _key_of(answer)), (caller.session_id, key), "its session and key"
    )
    caller.probe.expect(ack.status != CacheStatus.REJECTED, "four bytes to be cached", repr(ack))
    return ack


async def _misses(caller: Caller, keys: Sequence[Key]) -> list[Key]:
    """A hit has no answer, so a last reference that must miss marks the end."""
    for namespace, high, low in (*keys, _ABSENT):
        meta = wire.CacheReference(
            namespace, wire.Profile.TOKEN, 1, high, low, expiration_hint_ms=1
        )
        await caller.send(caller.packet(MessageType.CACHE_REFERENCE, meta))
    missed = []
    while (key := _key_of(await caller.until(MessageType.CACHE_MISS))) != _ABSENT:
        missed.append(key)
    return missed


@cases.add(
    "server.cache.identity",
    "An entry is found by its whole key, and by no other.",
    covers="N23 N37 N81",
    needs=CACHE,
)
async def identity(place: Place, probe: Probe) -> None:
    caller = await in_session(place, probe)
    probe.equal((await _put(caller, _KEY)).status, CacheStatus.ACCEPTED, "a new entry's status")
    await _put(caller, _KEY)
    near = [(1 + 2**16, 2, 3), (1, 2 + 2**32, 3), (1, 2, 3 + 2**32), (1, 2 + 2**63, 3), (1, 3, 2)]
    probe.equal(await _misses(caller, [_KEY, *near]), near, "the keys that miss")


@cases.add(
    "server.cache.many", "Every entry that was accepted is there.", covers="N23 N82", needs=CACHE
)
async def many(place: Place, probe: Probe) -> None:
    caller, keys = await in_session(place, probe), [(1, 0, low) for low in range(16)]
    for key in keys:
        await _put(caller, key)
    probe.equal(await _misses(caller, keys), [], "the keys that miss")


@cases.add(
    "server.cache.invalidate",
    "Each scope of invalidation removes its own entries.",
    covers="N38",
    needs=CACHE,
)
async def invalidate(place: Place, probe: Probe) -> None:
    caller = await in_session(place, probe)
    kinds = {(1, 5, 1): 1, (1, 5, 2): 1, (1, 6, 1): 2, (2, 5, 1): 1}
    keys = list(kinds)
    for scope, named, count in (
        (InvalidateScope.OBJECT_KEY, (1, 5, 1), 1),
        (InvalidateScope.OBJECT_KIND, (1, 1, 0), 2),
        (InvalidateScope.NAMESPACE, (1, 0, 0), 3),
        (InvalidateScope.WHOLE_SESSION, (0, 0, 0), 4),
    ):
        for key, kind in kinds.items():
            await _put(caller, key, kind)
        await caller.send(
            caller.packet(MessageType.CACHE_INVALIDATE, wire.CacheInvalidate(scope, *named))
        )
        probe.equal(await _misses(caller, keys), keys[:count], f"the misses after {scope.name}")


@cases.add(
    "server.cache.scope", "An invalidation with a field beyond its scope is refused.", covers="N80"
)
async def scope(place: Place, probe: Probe) -> None:
    for fields in ((1, 1, 1, 0), (1, 1, 0, 1), (2, 1, 1, 1), (2, 1, 1 + 2**32, 0)):
        meta = wire.CacheInvalidate(*fields)
        await expect_refused(
            place, probe, repr(meta), sequences.sending((MessageType.CACHE_INVALIDATE, meta))
        )


@cases.add(
    "server.cache.lease",
    "An entry is a miss once its lease is over, unless renewed.",
    covers="N82",
    needs=CACHE,
)
async def lease(place: Place, probe: Probe) -> None:
    caller, renewed = await in_session(place, probe), (1, 2, 4)
    granted_ms = (await _put(caller, _KEY, ttl_ms=200)).accepted_ttl_ms
    if not 0 < granted_ms <= 5000:
        probe.skip(f"The server granted a lease of {granted_ms} ms, where 200 were asked for.")
    await _put(caller, renewed, ttl_ms=200)
    await _put(caller, renewed)
    await asyncio.sleep(granted_ms / 1000 + 0.1)
    probe.equal(await _misses(caller, [_KEY, renewed]), [_KEY], "the keys that miss")


@cases.add(
    "server.objects.lifecycle",
    "Deltas rise in sequence, between declaration and release.",
    covers="N77",
    needs=OBJECTS,
)
async def objects(place: Place, probe: Probe) -> None:
    is_sound_refused = await is_refused(place, probe, sequences.whole_life)
    probe.expect(not is_sound_refused, "a whole life to be accepted", "a refusal")
    for what, build in sequences.OBJECT_MISUSES.items():
        await expect_refused(place, probe, what, build)
