"""The metadata of the handshake, of sessions and of transports."""

from typing import Annotated

from moorage.protocols.nnrp.wire.codes import (
    CloseReason,
    CloseStatus,
    ErrorScope,
    InFlightPolicy,
    PatchRejection,
    PatchStatus,
    Priority,
    SessionStatus,
    Transport,
)
from moorage.protocols.nnrp.wire.layout import (
    U8,
    U16,
    U32,
    U64,
    Bits,
    BodyBytes,
    Layout,
    OneOf,
    ThenReserved,
    layout,
)


@layout(64)
class ClientHello(Layout, frozen=True):
    min_version_major: U8 = 1
    max_version_major: U8 = 1
    supported_wire_format_bitmap: U16 = 1
    supported_profile_bitmap: U32 = 0
    supported_payload_kind_bitmap: U32 = 0
    supported_codec_bitmap: U32 = 0
    supported_compression_bitmap: U32 = 0
    supported_dtype_bitmap: U32 = 0
    supported_layout_bitmap: U32 = 0
    cache_digest_bitmap: U16 = 0
    cache_object_bitmap: U16 = 0
    cache_namespace_count: U16 = 0
    max_lane_count: U16 = 0
    max_cache_entries: U32 = 0
    max_cache_bytes: U32 = 0
    target_cadence_x100: U16 = 0
    latency_budget_ms: U16 = 0
    quality_tier: U16 = 0
    degrade_policy: U16 = 0
    requested_session_id: U32 = 0
    auth_bytes: BodyBytes = 0
    control_extension_bytes: BodyBytes = 0

    def check(self) -> None:
        self._require(self.min_version_major <= 1 <= self.max_version_major, "must offer NNRP/1")
        self._require(self.supported_wire_format_bitmap & 1, "must offer wire format 0")
        self._require(self.supported_profile_bitmap, "must offer a profile")
        self._require(self.supported_payload_kind_bitmap, "must offer a payload kind")


@layout(80)
class ServerHelloAck(Layout, frozen=True):
    selected_version_major: U8 = 1
    selected_wire_format: U8 = 0
    auth_status: Annotated[U8, ThenReserved(1)] = 0
    session_id: U32 = 0
    accepted_profile_bitmap: U32 = 0
    accepted_payload_kind_bitmap: U32 = 0
    accepted_codec_bitmap: U32 = 0
    accepted_compression_bitmap: U32 = 0
    accepted_dtype_bitmap: U32 = 0
    accepted_layout_bitmap: U32 = 0
    cache_digest_bitmap: U32 = 0
    cache_object_bitmap: U32 = 0
    max_cache_entries: U32 = 0
    max_cache_bytes: U32 = 0
    max_lane_count: U16 = 0
    max_concurrent_frames: U16 = 0
    target_cadence_x100: U16 = 0
    latency_budget_ms: U16 = 0
    quality_tier: U16 = 0
    degrade_policy: U16 = 0
    max_body_bytes: U32 = 0
    token_ttl_ms: U32 = 0
    retry_after_ms: U32 = 0
    control_extension_bytes: BodyBytes = 0
    server_flags: Annotated[U32, Bits(0x07)] = 0


@layout(48)
class SessionOpen(Layout, frozen=True):
    """Bit 0 of `session_flags` asks for a session that can be resumed."""

    requested_session_id: U32 = 0
    profile_id: U16 = 0
    priority_class: Annotated[U8, OneOf(Priority)] = 0
    session_flags: Annotated[U8, Bits(0x0F)] = 0
    schema_id: U32 = 0
    schema_version: U32 = 0
    default_deadline_ms: U32 = 0
    max_in_flight_operations: Annotated[U16, ThenReserved(2)] = 0
    lease_ttl_hint_ms: U32 = 0
    resume_token_bytes: BodyBytes = 0
    auth_bytes: BodyBytes = 0
    session_extension_bytes: BodyBytes = 0
    client_session_tag: U64 = 0

    def check(self) -> None:
        if self.resume_token_bytes:
            self._require(self.session_flags & 1, "must allow resuming to carry a token")
            self._require(self.requested_session_id, "must name the session to resume")


@layout(56)
class SessionOpenAck(Layout, frozen=True):
    """Bit 0 of `session_flags_ack` says that the session can be resumed."""

    session_id: U32 = 0
    accepted_profile_id: U16 = 0
    accepted_priority_class: Annotated[U8, OneOf(Priority)] = 0
    session_status: Annotated[U8, OneOf(SessionStatus)] = 0
    schema_id: U32 = 0
    schema_version: U32 = 0
    granted_operation_credit: U16 = 0
    max_in_flight_operations: U16 = 0
    lease_ttl_ms: U32 = 0
    resume_window_ms: U32 = 0
    resume_token_bytes: BodyBytes = 0
    session_extension_bytes: BodyBytes = 0
    server_session_tag: U64 = 0
    route_scope_id: U32 = 0
    session_error_code: U32 = 0
    session_flags_ack: Annotated[U32, Bits(0x1F)] = 0

    def check(self) -> None:
        if self.session_flags_ack & 1:
            self._require(self.resume_window_ms and self.resume_token_bytes, "lacks a resume token")


@layout(36)
class SessionPatch(Layout, frozen=True):
    profile_id: Annotated[U16, ThenReserved(2)] = 0
    patch_mask: Annotated[U32, Bits(0x7F)] = 0
    target_cadence_x100: U32 = 0
    quality_tier: U16 = 0
    degrade_policy: U16 = 0
    active_lane_mask: U64 = 0
    preferred_codec_bitmap: U32 = 0
    preferred_compression_bitmap: U32 = 0
    profile_patch_bytes: BodyBytes = 0


@layout(48)
class SessionPatchAck(Layout, frozen=True):
    ack_status: Annotated[U16, OneOf(PatchStatus)] = 0
    reject_reason: Annotated[U16, OneOf(PatchRejection)] = 0
    applied_patch_mask: Annotated[U32, Bits(0x7F)] = 0
    rejected_patch_mask: Annotated[U32, Bits(0x7F)] = 0
    retry_after_ms: U32 = 0
    effective_profile_id: Annotated[U16, ThenReserved(2)] = 0
    effective_target_cadence_x100: U32 = 0
    effective_quality_tier: U16 = 0
    effective_degrade_policy: U16 = 0
    effective_lane_mask: U64 = 0
    effective_codec_bitmap: U32 = 0
    effective_compression_bitmap: U32 = 0
    profile_patch_ack_bytes: BodyBytes = 0


@layout(24)
class SessionClose(Layout, frozen=True):
    close_reason: Annotated[U16, OneOf(CloseReason)] = 0
    in_flight_policy: Annotated[U8, OneOf(InFlightPolicy), ThenReserved(1)] = 0
    drain_timeout_ms: U32 = 0
    last_operation_id: U64 = 0
    session_error_code: U32 = 0
    session_close_tag: U32 = 0


@layout(16)
class SessionCloseAck(Layout, frozen=True):
    close_status: Annotated[U8, OneOf(CloseStatus), ThenReserved(3)] = 0
    last_operation_id: U64 = 0
    session_error_code: U32 = 0


@layout(24)
class SessionMigrate(Layout, frozen=True):
    old_transport_id: Annotated[U32, OneOf(Transport)] = Transport.TCP
    new_transport_id: Annotated[U32, OneOf(Transport)] = Transport.QUIC
    last_result_frame_id: U64 = 0
    client_migrate_ts_us: U64 = 0


@layout(24)
class SessionMigrateAck(Layout, frozen=True):
    accept_code: U32 = 0
    resume_from_frame_id: U64 = 0
    grace_window_ms: U32 = 0
    server_migrate_ts_us: U64 = 0


@layout(16)
class TransportProbe(Layout, frozen=True):
    probe_id: U32 = 0
    probe_payload_bytes: BodyBytes = 0
    client_send_ts_us: U64 = 0


@layout(16)
class TransportProbeAck(Layout, frozen=True):
    probe_id: Annotated[U32, ThenReserved(4)] = 0
    server_recv_ts_us: U64 = 0


@layout(32)
class Error(Layout, frozen=True):
    error_code: U32 = 0
    error_scope: Annotated[U32, OneOf(ErrorScope)] = 0
    is_fatal: Annotated[U32, Bits(0x01)] = 0
    retry_after_ms: U32 = 0
    related_session_id: U32 = 0
    related_frame_id: U32 = 0
    related_view_id: U32 = 0
    diagnostic_bytes: BodyBytes = 0
