"""The metadata of objects and caches."""

from typing import Annotated

from moorage.protocols.nnrp.wire.codes import (
    CacheKind,
    CacheStatus,
    InvalidateScope,
    MissReason,
)
from moorage.protocols.nnrp.wire.control import RoleCode
from moorage.protocols.nnrp.wire.layout import (
    U8,
    U16,
    U32,
    U64,
    Bits,
    BodyBytes,
    Layout,
    OneOf,
    Registered,
    ThenReserved,
    layout,
)


@layout(48)
class ObjectDescriptor(Layout, frozen=True):
    object_id: U64 = 0
    object_kind: Annotated[U16, Registered(13)] = 0
    producer_role: RoleCode = 0
    consumer_role: RoleCode = 0
    session_id: U32 = 0
    byte_size: U64 = 0
    compute_cost_units: U32 = 0
    memory_location_hint: Annotated[U16, Registered(7)] = 0
    ownership_hint: Annotated[U16, Registered(7)] = 0
    lifetime_hint_ms: U32 = 0
    metadata_bytes: Annotated[BodyBytes, ThenReserved(8)] = 0


@layout(48)
class ObjectReference(Layout, frozen=True):
    object_id: U64 = 0
    operation_id: U64 = 0
    object_version: U64 = 0
    offset: U64 = 0
    length: U64 = 0
    flags: Annotated[U32, Bits(0x07)] = 0
    metadata_bytes: BodyBytes = 0


@layout(32)
class ObjectRelease(Layout, frozen=True):
    object_id: U64 = 0
    operation_id: U64 = 0
    release_reason: Annotated[U16, Registered(8)] = 0
    source_role: RoleCode = 0
    flags: Annotated[U8, Bits(0x03)] = 0
    diagnostic_bytes: Annotated[BodyBytes, ThenReserved(8)] = 0


@layout(40)
class ObjectDelta(Layout, frozen=True):
    """OBJECT_PATCH and OBJECT_DELTA. Flags: 1 replaces the region, 2 compressed, 4 final."""

    object_id: U64 = 0
    delta_sequence: U64 = 0
    region_offset: U64 = 0
    region_bytes: U32 = 0
    delta_bytes: BodyBytes = 0
    flags: Annotated[U32, Bits(0x07)] = 0
    metadata_bytes: BodyBytes = 0


@layout(40)
class CachePut(Layout, frozen=True):
    cache_namespace: U32 = 0
    object_kind: Annotated[U32, OneOf(CacheKind)] = CacheKind.CAMERA_BLOCK
    cache_key_hi: U64 = 0
    cache_key_lo: U64 = 0
    ttl_ms: U32 = 0
    object_bytes: BodyBytes = 0
    codec_bitmap: U32 = 0
    flags: Annotated[U32, Bits(0x03)] = 0


@layout(40)
class CacheAck(Layout, frozen=True):
    cache_namespace: U32 = 0
    status: Annotated[U32, OneOf(CacheStatus)] = 0
    cache_key_hi: U64 = 0
    cache_key_lo: U64 = 0
    accepted_ttl_ms: U32 = 0
    max_object_bytes: U32 = 0
    detail_code: Annotated[U32, ThenReserved(4)] = 0


@layout(32)
class CacheInvalidate(Layout, frozen=True):
    """With the scope `OBJECT_KIND`, `cache_key_hi` holds the kind."""

    invalidate_scope: Annotated[U32, OneOf(InvalidateScope)] = 0
    cache_namespace: U32 = 0
    cache_key_hi: U64 = 0
    cache_key_lo: U64 = 0
    reason_code: Annotated[U32, ThenReserved(4)] = 0

    def check(self) -> None:
        identity = (self.cache_namespace, self.cache_key_hi, self.cache_key_lo)
        self._require(not any(identity[self.invalidate_scope :]), "says more than its scope uses")
        if self.invalidate_scope == InvalidateScope.OBJECT_KIND:
            self._require(self.cache_key_hi < 2**32, "has a kind of more than 32 bits")


@layout(56)
class CacheReference(Layout, frozen=True):
    """Flag 1 asks for a lease."""

    cache_namespace: U32 = 0
    profile_id: U16 = 0
    reuse_scope: Annotated[U16, Registered(6)] = 0
    cache_key_hi: U64 = 0
    cache_key_lo: U64 = 0
    lease_id: U64 = 0
    producer_trace_id: U64 = 0
    expiration_hint_ms: U32 = 0
    metadata_bytes: BodyBytes = 0
    flags: Annotated[U32, Bits(0x03), ThenReserved(4)] = 0


@layout(32)
class CacheMiss(Layout, frozen=True):
    cache_namespace: U32 = 0
    profile_id: U16 = 0
    miss_reason: Annotated[U16, Registered(len(MissReason))] = 0
    cache_key_hi: U64 = 0
    cache_key_lo: U64 = 0
    diagnostic_bytes: Annotated[BodyBytes, ThenReserved(4)] = 0
