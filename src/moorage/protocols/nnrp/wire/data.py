"""The metadata of submits and results, and the structures inside their bodies."""

from operator import attrgetter
from typing import Annotated

from moorage.protocols.nnrp.wire.codes import (
    CacheKind,
    PayloadKind,
)
from moorage.protocols.nnrp.wire.layout import (
    U8,
    U16,
    U32,
    U64,
    Bits,
    Layout,
    OneOf,
    ThenReserved,
    layout,
)

_TENSOR = int(PayloadKind.TENSOR)
_TILING = ("tile_count", "section_count", "tile_base_id", "tile_index_bytes")
_submit_tiling = attrgetter(
    *_TILING,
    "src_width",
    "src_height",
    "tile_width",
    "tile_height",
    "camera_bytes",
    "input_profile",
)
_result_tiling = attrgetter(*_TILING, "covered_tile_count", "dropped_tile_count")


@layout(72)
class FrameSubmit(Layout, frozen=True):
    """Before preview4, `operation_id` was reserved: such bytes decode, and fail `check`."""

    src_width: U16 = 0
    src_height: U16 = 0
    tile_width: U16 = 0
    tile_height: U16 = 0
    tile_count: U16 = 0
    section_count: U16 = 0
    frame_class: U8 = 0
    input_profile: Annotated[U8, OneOf(range(3))] = 0
    tile_index_mode: Annotated[U8, OneOf(range(4)), ThenReserved(1)] = 0
    latency_budget_ms: U16 = 0
    target_fps_x100: U16 = 0
    retry_of_frame: U32 = 0
    tile_base_id: U32 = 0
    camera_bytes: U32 = 0
    tile_index_bytes: Annotated[U32, ThenReserved(4)] = 0
    operation_id: Annotated[U64, ThenReserved(4)] = 0
    submit_mode: Annotated[U8, OneOf(range(3))] = 0
    budget_policy: Annotated[U8, Bits(0x0F)] = 0
    loss_tolerance_policy: Annotated[U8, OneOf((0, 1, 2, 3, 0xFF)), ThenReserved(1)] = 0xFF
    object_ref_mask: Annotated[U32, Bits(0x0F)] = 0
    dependency_frame_id: U32 = 0
    payload_kind_bitmap: Annotated[U32, Bits(0x7F)] = 0
    payload_frame_count: Annotated[U16, ThenReserved(2)] = 0

    def check(self) -> None:
        if not self.operation_id:
            self._require(False, "must name an operation")
        if not self.payload_kind_bitmap & _TENSOR and any(_submit_tiling(self)):
            self._require(False, "has tiles but no tensor")
        if bool(self.submit_mode) != bool(self.object_ref_mask):
            self._require(False, "has references that do not match its mode")


@layout(64)
class ResultPush(Layout, frozen=True):
    status_code: U16 = 0
    result_flags: Annotated[U16, Bits(0x07)] = 0
    section_count: U16 = 0
    tile_count: U16 = 0
    active_profile_id: Annotated[U16, ThenReserved(2)] = 0
    inference_ms: U16 = 0
    queue_ms: U16 = 0
    server_total_ms: Annotated[U16, ThenReserved(2)] = 0
    tile_base_id: U32 = 0
    tile_index_bytes: Annotated[U32, ThenReserved(16)] = 0
    result_class: Annotated[U8, OneOf(range(4))] = 0
    applied_budget_policy: Annotated[U8, Bits(0x0F), ThenReserved(2)] = 0
    reused_frame_id: U32 = 0
    covered_tile_count: U16 = 0
    dropped_tile_count: U16 = 0
    payload_kind_bitmap: Annotated[U32, Bits(0x7F)] = 0
    payload_frame_count: Annotated[U16, ThenReserved(2)] = 0

    def check(self) -> None:
        if not self.payload_kind_bitmap & _TENSOR and any(_result_tiling(self)):
            self._require(False, "has tiles but no tensor")


@layout(32)
class BodyPrelude(Layout, frozen=True):
    """The lengths of the six regions that follow it."""

    inline_object_bytes: U32 = 0
    object_reference_bytes: U32 = 0
    typed_payload_descriptor_bytes: U32 = 0
    typed_payload_frame_bytes: U32 = 0
    extension_descriptor_bytes: U32 = 0
    extension_payload_bytes: Annotated[U32, ThenReserved(8)] = 0


@layout(16)
class InlineObject(Layout, frozen=True):
    object_kind: Annotated[U16, OneOf(CacheKind), ThenReserved(2)] = CacheKind.CAMERA_BLOCK
    profile_id: Annotated[U16, ThenReserved(2)] = 0
    object_bytes: Annotated[U32, ThenReserved(4)] = 0


@layout(24)
class ObjectReferenceBlock(Layout, frozen=True):
    """The makers' core refuses any flag here, but their golden vector sets these two."""

    object_kind: Annotated[U16, OneOf(CacheKind)] = CacheKind.CAMERA_BLOCK
    ref_flags: Annotated[U16, Bits(0x03)] = 0
    cache_namespace: U32 = 0
    cache_key_hi: U64 = 0
    cache_key_lo: U64 = 0


@layout(32)
class TensorSection(Layout, frozen=True):
    """Flag 1 goes with a codec table, and flag 2 with a stride."""

    role_id: U16 = 0
    codec_id: U8 = 0
    dtype_id: U8 = 0
    layout_id: U8 = 0
    scale_policy: U8 = 0
    section_flags: Annotated[U16, Bits(0x03)] = 0
    element_count_per_tile: U32 = 0
    codec_table_bytes: U32 = 0
    length_table_bytes: U32 = 0
    payload_bytes: U32 = 0
    payload_stride_bytes: Annotated[U32, ThenReserved(4)] = 0

    def check(self) -> None:
        flags = bool(self.codec_table_bytes) | bool(self.payload_stride_bytes) << 1
        self._require(self.section_flags == flags, "has flags that do not match its tables")
        self._require(self.length_table_bytes % 4 == 0, "has a broken length table")


@layout(24)
class PayloadDescriptor(Layout, frozen=True):
    profile_id: U16 = 0
    payload_kind: Annotated[U8, OneOf(PayloadKind)] = PayloadKind.OPAQUE_BYTES
    descriptor_flags: Annotated[U8, Bits(0x0F)] = 0
    schema_id: U32 = 0
    schema_version: U32 = 0
    stream_semantics: Annotated[U16, ThenReserved(2)] = 0
    offset: U32 = 0
    length: U32 = 0


@layout(32)
class SchemaDescriptor(Layout, frozen=True):
    schema_id: U32 = 0
    schema_version: U32 = 0
    profile_id: U16 = 0
    schema_flags: Annotated[U16, Bits(0x0F)] = 0
    min_version_major: U8 = 1
    max_version_major: Annotated[U8, ThenReserved(2)] = 1
    body_bytes: U32 = 0
    dependency_count: U16 = 0
    default_stream_semantics: U16 = 0
    schema_hash: U64 = 0


@layout(16)
class Preview2ObjectReferenceBlock(Layout, frozen=True):
    object_kind: Annotated[U16, OneOf(CacheKind)] = CacheKind.CAMERA_BLOCK
    ref_flags: Annotated[U16, Bits(0x03)] = 0
    cache_namespace: U32 = 0
    cache_key_hi: U32 = 0
    cache_key_lo: U32 = 0


@layout(16)
class Preview2PayloadDescriptor(Layout, frozen=True):
    payload_kind: Annotated[U8, OneOf(PayloadKind)] = PayloadKind.OPAQUE_BYTES
    descriptor_flags: Annotated[U8, Bits(0x0F)] = 0
    profile_id: U16 = 0
    offset: U32 = 0
    length: Annotated[U32, ThenReserved(4)] = 0


@layout(24)
class Preview3PayloadDescriptor(Layout, frozen=True):
    profile_id: U16 = 0
    descriptor_flags: Annotated[U16, Bits(0x0F)] = 0
    schema_id: U32 = 0
    schema_version: U32 = 0
    stream_semantics: Annotated[U16, ThenReserved(2)] = 0
    offset: U32 = 0
    length: U32 = 0
