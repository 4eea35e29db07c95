"""The checks of caches, schemas and shared objects."""

from typing import Any

from msgspec.structs import replace

from moorage.conformance.nnrp.subject.checks.bench import Bench, Checks
from moorage.protocols.nnrp import Frame, wire
from moorage.protocols.nnrp.payload import APPEND, SNAPSHOT, TOKEN_SCHEMA
from moorage.protocols.nnrp.state import Cache, CacheKey, SchemaRegistry
from moorage.protocols.nnrp.wire import CacheKind, ErrorCode, LeaseScope, MessageType

checks = Checks()

_KEY, _OTHER = CacheKey(1, 2, 3), CacheKey(1, 2, 4)
_SCHEMA = wire.SchemaDescriptor(50, 1, wire.Profile.TOKEN, schema_flags=2, schema_hash=7)


def _put(cache: Cache, key: CacheKey = _KEY, expires_ms: int = 100, **more: Any) -> Cache:
    cache.put(key, CacheKind.TOOL_SCHEMA, b"data", expires_ms=expires_ms, now_ms=0, **more)
    return cache


def _cache(**more: Any) -> Cache:
    return _put(Cache(8, 1024), **more)


@checks.add(
    "l1.cache.lifecycle.roundtrip",
    "l1.control.cache-reference",
    "l1.cache.error_code.cache_miss.validation",
)
async def cache_lifecycle(bench: Bench) -> None:
    client, server = await bench.both_ends()
    for status in (wire.CacheStatus.ACCEPTED, wire.CacheStatus.REPLACED):
        ack = await client.cache_put(_KEY, CacheKind.PROMPT_SEGMENT, b"data", lease=60)
        bench.equal((ack.status, ack.accepted_ttl_ms), (status, 60_000), "the acknowledgement")
    bench.equal(bytes(server.cache.get(_KEY, 0).data), b"data", "the cached object")
    hit = wire.CacheReference(_KEY.namespace, 1, 1, _KEY.high, _KEY.low)
    await client.send(MessageType.CACHE_REFERENCE, hit)
    await client.send(MessageType.CACHE_INVALIDATE, wire.CacheInvalidate(3, *_KEY))
    await client.send(MessageType.CACHE_REFERENCE, replace(hit, profile_id=2))
    miss = wire.CacheMiss(_KEY.namespace, 2, wire.MissReason.NOT_FOUND, _KEY.high, _KEY.low)
    bench.equal((await client.next_control(MessageType.CACHE_MISS)).meta, miss, "the first miss")
    with bench.refused(ErrorCode.CACHE_MISS):
        server.cache.get(_KEY, 0)


@checks.add("l1.cache.lease_owner_scope.validation")
async def lease_owners(bench: Bench) -> None:
    cache = _put(_cache(owner=(LeaseScope.OPERATION, 5)), _OTHER, owner=(LeaseScope.SESSION, 5))
    cache.end_leases(LeaseScope.OPERATION, 5)
    with bench.refused(ErrorCode.LEASE_EXPIRED):
        cache.get(_KEY, 1)
    bench.equal(cache.get(_OTHER, 1).owner, (LeaseScope.SESSION, 5), "the other lease's owner")


@checks.add(
    "l1.cache.object_version.monotonicity.validation",
    "l1.cache.error_code.version_mismatch.validation",
)
async def versions(bench: Bench) -> None:
    cache = _cache(version=5)
    for stale in (4, 5):
        with bench.refused(ErrorCode.VERSION_MISMATCH):
            _put(cache, version=stale)
    bench.equal(_put(cache).get(_KEY, 0).version, 6, "the next version")
    with bench.refused(ErrorCode.VERSION_MISMATCH):
        cache.get(_KEY, 0, version=5)


@checks.add(
    "l1.cache.dependency_invalidation.validation",
    "l1.cache.error_code.dependency_invalid.validation",
)
async def dependencies(bench: Bench) -> None:
    expired, revoked, replaced = (_put(_cache(), _OTHER, 999, depends_on=(_KEY,)) for _ in range(3))
    bench.equal(bytes(expired.get(_OTHER, 99).data), b"data", "the dependent object")
    revoked.release(_KEY)
    for cache, now_ms in ((expired, 100), (revoked, 0), (_put(replaced), 0)):
        with bench.refused(ErrorCode.DEPENDENCY_INVALID):
            cache.get(_OTHER, now_ms)


@checks.add("l1.cache.error_code.lease_expired.validation")
async def lease_expiry(bench: Bench) -> None:
    cache = _cache()
    cache.renew(_KEY, expires_ms=200, now_ms=99)
    bench.equal(bytes(cache.get(_KEY, 199).data), b"data", "the object within its lease")
    with bench.refused(ErrorCode.LEASE_EXPIRED):
        cache.get(_KEY, 200)


@checks.add("l1.cache.error_code.schema_mismatch.validation")
async def schema_mismatch(bench: Bench) -> None:
    cache = _cache(schema=(50, 1))
    bench.equal(bytes(cache.get(_KEY, 0, schema=(50, 1)).data), b"data", "the object")
    with bench.refused(ErrorCode.SCHEMA_MISMATCH):
        cache.get(_KEY, 0, schema=(50, 2))


@checks.add("l1.schema.descriptor.default_stream.validation")
async def default_stream(bench: Bench) -> None:
    registry = SchemaRegistry()
    registry.install(
        wire.SchemaDescriptor.decode(replace(_SCHEMA, default_stream_semantics=1).encode())
    )
    defaults = [registry.get(each).default_stream_semantics for each in (TOKEN_SCHEMA, (50, 1))]
    bench.equal(defaults, [APPEND, SNAPSHOT], "the defaults")
    bench.equal(Frame.tokens(b"").stream_semantics, APPEND, "the semantics of tokens")


@checks.add(
    "l1.schema.registry.install_update.validation",
    "l1.schema.registry.invalidate_conflict.validation",
    "l2.schema.registry.error_mapping.critical_unknown.validation",
    "l2.schema.registry.conflict_error_mapping.validation",
)
async def schemas(bench: Bench) -> None:
    registry, newer = SchemaRegistry(), replace(_SCHEMA, schema_version=2, schema_hash=8)
    with bench.refused(ErrorCode.SCHEMA_DEPENDENCY_MISSING):
        registry.install(newer, depends_on=[(50, 1)])
    registry.install(_SCHEMA)
    with bench.refused(ErrorCode.SCHEMA_VERSION_UNKNOWN):
        registry.get((50, 2))
    registry.install(newer, depends_on=[(50, 1)])
    bench.equal(registry.get((50, 2)), newer, "the newer version")
    for code, descriptor in (
        (ErrorCode.SCHEMA_HASH_CONFLICT, replace(_SCHEMA, schema_hash=9)),
        (ErrorCode.SCHEMA_UPDATE_REJECTED, replace(_SCHEMA, profile_id=99)),
        (ErrorCode.SCHEMA_INCOMPATIBLE, replace(_SCHEMA, min_version_major=2)),
    ):
        with bench.refused(code):
            registry.install(descriptor)
    registry.invalidate((50, 1))
    with bench.refused(ErrorCode.SCHEMA_UNKNOWN):
        registry.get((50, 2))


@checks.add("l1.object.lifecycle", "l1.object.delta")
async def objects(bench: Bench) -> None:
    client, server = await bench.both_ends()
    declared = wire.ObjectDescriptor(4, byte_size=6, compute_cost_units=30, ownership_hint=1)
    await client.send(MessageType.OBJECT_DECLARE, declared)
    await client.send(MessageType.OBJECT_PATCH, wire.ObjectDelta(4, 1, 0, 6, 6), b"abcdef")
    await client.send(MessageType.OBJECT_DELTA, wire.ObjectDelta(4, 2, 2, 2, 2), b"XY")
    await client.send(MessageType.OBJECT_REF, wire.ObjectReference(4, length=6))
    await server.next_control(MessageType.OBJECT_REF)
    held = server.objects[4]
    bench.equal((held.descriptor, bytes(held.data)), (declared, b"abXYef"), "the object")
    await client.send(MessageType.OBJECT_RELEASE, wire.ObjectRelease(4))
    await client.send(MessageType.OBJECT_REF, wire.ObjectReference(4))
    complaint = (await client.next_control(MessageType.ERROR_RECOVERABLE)).meta
    bench.equal(complaint.error_code, ErrorCode.OBJECT_MISSING, "the answer after the release")
