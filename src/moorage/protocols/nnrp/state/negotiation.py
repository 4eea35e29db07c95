"""What a client offers, and how much of it a server accepts."""

import struct

from msgspec.structs import replace

from moorage.protocols.nnrp.errors import MalformedError, ProtocolError
from moorage.protocols.nnrp.limits import Limits
from moorage.protocols.nnrp.wire import (
    ClientHello,
    ErrorCode,
    FrameSubmit,
    PatchField,
    PatchRejection,
    PatchStatus,
    ServerHelloAck,
    SessionPatch,
    SessionPatchAck,
)
from moorage.protocols.nnrp.wire.layout import Bytes
from moorage.protocols.nnrp.wire.packet import HEADER_BYTES

_SUBMIT_HEAD_BYTES = HEADER_BYTES + FrameSubmit.size
"""No packet that a client sends has more before its body."""
HELLO = ClientHello(
    supported_profile_bitmap=0b11,  # A profile's bit is its id less one.
    supported_payload_kind_bitmap=0x7F,
    supported_codec_bitmap=1,  # Raw bytes.
    supported_compression_bitmap=1,  # None.
    supported_dtype_bitmap=0xFF,
    supported_layout_bitmap=0b11,
    cache_object_bitmap=0x1FF,
    max_lane_count=1,
)
# Each bitmap's name in the answer, and in the hello.
_BITMAPS = {
    "accepted_profile_bitmap": "supported_profile_bitmap",
    "accepted_payload_kind_bitmap": "supported_payload_kind_bitmap",
    "accepted_codec_bitmap": "supported_codec_bitmap",
    "accepted_compression_bitmap": "supported_compression_bitmap",
    "accepted_dtype_bitmap": "supported_dtype_bitmap",
    "accepted_layout_bitmap": "supported_layout_bitmap",
    "cache_digest_bitmap": "cache_digest_bitmap",
    "cache_object_bitmap": "cache_object_bitmap",
}
# Each setting's name in the patch, and in the answer.
_SETTINGS = {
    PatchField.TARGET_CADENCE: ("target_cadence_x100", "effective_target_cadence_x100"),
    PatchField.QUALITY_TIER: ("quality_tier", "effective_quality_tier"),
    PatchField.DEGRADE_POLICY: ("degrade_policy", "effective_degrade_policy"),
    PatchField.ACTIVE_LANE_MASK: ("active_lane_mask", "effective_lane_mask"),
    PatchField.PREFERRED_CODEC: ("preferred_codec_bitmap", "effective_codec_bitmap"),
    PatchField.PREFERRED_COMPRESSION: (
        "preferred_compression_bitmap",
        "effective_compression_bitmap",
    ),
}
_EXTENSION = struct.Struct("<HHI")  # Type, flags and length.
_CRITICAL = 0x0001
_RAW_ONLY = PatchField.PREFERRED_CODEC | PatchField.PREFERRED_COMPRESSION


def answer_hello(hello: ClientHello, limits: Limits) -> ServerHelloAck:
    common = {ours: getattr(hello, its) & getattr(HELLO, its) for ours, its in _BITMAPS.items()}
    if not common["accepted_profile_bitmap"]:
        raise ProtocolError("The client offers neither the tensor profile nor the token profile.")
    return ServerHelloAck(
        **common,
        max_cache_entries=limits.stored_objects,
        max_cache_bytes=limits.stored_bytes,
        max_lane_count=max(hello.max_lane_count, 1),
        max_concurrent_frames=limits.session_operations,
        target_cadence_x100=hello.target_cadence_x100,
        latency_budget_ms=hello.latency_budget_ms,
        quality_tier=hello.quality_tier,
        degrade_policy=hello.degrade_policy,
        max_body_bytes=max(limits.packet_bytes - _SUBMIT_HEAD_BYTES, 1),  # 0 would mean no limit.
        token_ttl_ms=int(limits.resume_window * 1000),
    )


def check_answer(hello: ClientHello, answer: ServerHelloAck) -> None:
    if (answer.selected_version_major, answer.selected_wire_format) != (1, 0):
        raise ProtocolError("The server chose a version that was not offered.")
    for accepted, offered in _BITMAPS.items():
        if getattr(answer, accepted) & ~getattr(hello, offered):
            raise ProtocolError(f"The server's {accepted} has more than was offered.")


def check_extensions(block: Bytes) -> None:
    """Moorage knows no handshake extension, so it passes over all but the critical ones."""
    start = 0
    while start < len(block):
        if len(block) - start < _EXTENSION.size:
            raise MalformedError("An extension's header is cut short.")
        kind, flags, length = _EXTENSION.unpack_from(block, start)
        start += _EXTENSION.size + length + -length % 8
        if start > len(block):
            raise MalformedError("An extension, or its padding, is cut short.")
        if flags & _CRITICAL:
            error = ProtocolError(f"The critical extension {kind:#06x} is not supported.")
            error.wire_code = ErrorCode.UNSUPPORTED_CAPABILITY
            raise error


def answer_patch(settings: SessionPatchAck, patch: SessionPatch) -> SessionPatchAck:
    applied, changes = 0, {}
    for field, (asked, effective) in _SETTINGS.items():
        value = getattr(patch, asked)
        if patch.patch_mask & field and (field not in _RAW_ONLY or value & 1):
            applied |= int(field)
            changes[effective] = 1 if field in _RAW_ONLY else value
    status, reason = PatchStatus.ACCEPTED, PatchRejection.NONE
    if rejected := patch.patch_mask & ~applied:
        status = PatchStatus.PARTIALLY_APPLIED if applied else PatchStatus.REJECTED
        is_strategy = rejected & _RAW_ONLY
        reason = (
            PatchRejection.UNSUPPORTED_STRATEGY if is_strategy else PatchRejection.UNSUPPORTED_FIELD
        )
    return replace(
        settings,
        ack_status=status,
        reject_reason=reason,
        applied_patch_mask=applied,
        rejected_patch_mask=rejected,
        **changes,
    )
