"""From one vector recipe to its bytes, by way of the library's own layouts."""

import re
from collections.abc import Iterable, Mapping
from enum import IntEnum, IntFlag
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

from msgspec.structs import replace

from moorage.conformance.nnrp.documents.base import Refused, require
from moorage.protocols.nnrp import MalformedError, wire
from moorage.protocols.nnrp.wire.layout import Layout


def _codes(enum: type[IntEnum | IntFlag]) -> dict[str, int]:
    return {name.lower(): int(code) for name, code in enum.__members__.items()}


def _numbered(names: str) -> dict[str, int]:
    return {name: number for number, name in enumerate(names.split())}


def _bits(names: str) -> dict[str, int]:
    return {name: 1 << number for name, number in _numbered(names).items()}


_BUDGETS = _bits("allow_partial allow_stale_reuse allow_degraded allow_drop")
# Members that hold one name. In a result hint, the budget policy is one of these, not flags.
NAMES: Mapping[str, Mapping[str, int]] = {
    "message_type": _codes(wire.MessageType),
    "ack_status": _codes(wire.PatchStatus),
    "reject_reason": _codes(wire.PatchRejection),
    "scope_kind": _codes(wire.FlowScope),
    "update_reason": _codes(wire.FlowReason),
    "backpressure_level": _numbered("none soft hard"),
    "priority_class": _codes(wire.Priority),
    "accepted_priority_class": _codes(wire.Priority),
    "session_status": _codes(wire.SessionStatus),
    "close_reason": _codes(wire.CloseReason),
    "in_flight_policy": _codes(wire.InFlightPolicy),
    "close_status": _codes(wire.CloseStatus),
    "payload_kind": _codes(wire.PayloadKind),
    "applied_budget_policy": _numbered("none full partial stale_reuse drop"),
    "congestion_state": _numbered("none steady elevated saturated"),
    "reason": _numbered("none queue_full server_busy budget_exceeded superseded"),
    "input_profile": _numbered("unspecified changed_tiles_luma dense_luma_frame"),
    "tile_index_mode": _numbered("dense_range raw_u16 delta_u16 bitset"),
    "submit_mode": _numbered("inline reference mixed"),
    "loss_tolerance_policy": _numbered("strict best_effort low_latency fire_and_forget")
    | {"inherit_session": 0xFF},
    "result_class": _numbered("complete partial stale_reuse degraded"),
    "object_kind": _codes(wire.CacheKind),
    "status": _codes(wire.CacheStatus),
    "invalidate_scope": _codes(wire.InvalidateScope),
    "reuse_scope": _numbered("operation session connection global tenant profile"),
    "miss_reason": _codes(wire.MissReason),
}
# The recipe types, and their members, that hold a list of flags.
_FLAGS: Mapping[tuple[type[Layout], str], Mapping[str, int]] = {
    (wire.ClientHello, "supported_payload_kind_bitmap"): _codes(wire.PayloadKind),
    (wire.SessionPatchAck, "applied_patch_mask"): _codes(wire.PatchField),
    (wire.SessionPatchAck, "rejected_patch_mask"): _codes(wire.PatchField),
    (wire.FlowUpdate, "flow_update_flags"): _codes(wire.FlowFlag),
    (wire.FrameSubmit, "budget_policy"): _BUDGETS,
    (wire.FrameSubmit, "payload_kind_bitmap"): _codes(wire.PayloadKind),
    (wire.ResultPush, "result_flags"): _bits("stale fallback partial"),
    (wire.ResultPush, "applied_budget_policy"): _BUDGETS,
    (wire.ResultPush, "payload_kind_bitmap"): _codes(wire.PayloadKind),
}
# Fields that a recipe calls something else, or leaves at zero.
_MEMBERS: Mapping[tuple[type[Layout], str], str | None] = {
    (wire.FlowUpdate, "flow_flags"): "flow_update_flags",
    (wire.FrameSubmit, "operation_id"): None,
    (wire.Preview2PayloadDescriptor, "offset"): "payload_offset",
    (wire.Preview2PayloadDescriptor, "length"): "payload_length",
}
# The reserved bytes that a recipe may set: each member's offset and size.
_RESERVED: Mapping[type[Layout], Mapping[str, tuple[int, int]]] = {
    wire.SessionPatchAck: {"reserved0": (18, 2)},
    wire.FrameSubmit: {"reserved0": (15, 1)},
    wire.ResultPush: {"reserved0": (10, 2), "reserved1": (18, 2)},
}
# Each recipe type's kind of vector, and its layout.
_LAYOUTS: Mapping[str, tuple[str, type[Layout]]] = {
    "client_hello_metadata": ("metadata", wire.ClientHello),
    "session_patch_ack_metadata": ("metadata", wire.SessionPatchAck),
    "frame_submit_metadata": ("metadata", wire.FrameSubmit),
    "result_push_metadata": ("metadata", wire.ResultPush),
    "session_open_metadata": ("session_open_metadata", wire.SessionOpen),
    "session_open_ack_metadata": ("session_open_ack_metadata", wire.SessionOpenAck),
    "session_close_metadata": ("session_close_metadata", wire.SessionClose),
    "session_close_ack_metadata": ("session_close_ack_metadata", wire.SessionCloseAck),
    "schema_descriptor_header": ("schema_descriptor_header", wire.SchemaDescriptor),
    "typed_payload_descriptor": ("typed_payload_descriptor", wire.Preview2PayloadDescriptor),
    "typed_payload_descriptor_v3": ("typed_payload_descriptor", wire.Preview3PayloadDescriptor),
    "typed_payload_descriptor_v4": ("typed_payload_descriptor", wire.PayloadDescriptor),
    "body_region_prelude": ("body_region", wire.BodyPrelude),
    "object_reference_block": ("object_reference", wire.Preview2ObjectReferenceBlock),
    "object_reference_block_v4": ("object_reference", wire.ObjectReferenceBlock),
    "cache_put_metadata_v4": ("cache_put_metadata", wire.CachePut),
    "cache_ack_metadata_v4": ("cache_ack_metadata", wire.CacheAck),
    "cache_invalidate_metadata_v4": ("cache_invalidate_metadata", wire.CacheInvalidate),
    "cache_reference_metadata_v4": ("cache_reference_metadata", wire.CacheReference),
    "cache_miss_metadata_v4": ("cache_miss_metadata", wire.CacheMiss),
}
_HEADER_SIZES = {
    "meta_len": 4,
    "body_len": 4,
    "session_id": 4,
    "frame_id": 4,
    "view_id": 2,
    "route_id": 2,
    "trace_id": 8,
}
_DECIMAL = re.compile(r"0|[1-9][0-9]{0,19}")


class Members(NamedTuple):
    """Reads a recipe's members, and refuses one by its place."""

    values: Any
    place: str

    def text(self, name: str) -> str:
        value = self._get(name, str, "a string")
        return str(value)

    def number(self, name: str, size: int) -> int:
        return self._fitting(name, self._get(name, int, "a whole number"), size)

    def decimal(self, name: str) -> int:
        digits = self._get(name, str, "a decimal string")
        require(_DECIMAL.fullmatch(digits), f"`{self.place}.{name}` is not plain decimal digits.")
        return self._fitting(name, int(digits), 8)

    def code(self, name: str) -> int:
        return self._look_up(name, self.text(name), NAMES[name])

    def flags(self, name: str, codes: Mapping[str, int]) -> int:
        given = self._get(name, list, "a list")
        return reduce(or_, (self._look_up(name, each, codes) for each in given), 0)

    def parts(self, name: str) -> list["Members"]:
        given = enumerate(self._get(name, list, "a list"))
        return [Members(each, f"{self.place}.{name}[{index}]") for index, each in given]

    def _get(self, name: str, kind: type, what: str) -> Any:
        value = self.values.get(name) if isinstance(self.values, dict) else None
        require(type(value) is kind, f"`{self.place}.{name}` must be {what}.")
        return value

    def _fitting(self, name: str, value: int, size: int) -> int:
        require(0 <= value < 256**size, f"`{self.place}.{name}` does not fit in {8 * size} bits.")
        return value

    def _look_up(self, name: str, given: object, codes: Mapping[str, int]) -> int:
        if not isinstance(given, str) or given not in codes:
            raise Refused(f"`{self.place}.{name}` has {given!r}.", f"Use: {', '.join(codes)}.")
        return codes[given]


def render(recipe: Members) -> tuple[str, bytes]:
    """The vector's kind and bytes."""
    match recipe.text("recipe_type"):
        case "header":
            kind = wire.MessageType(recipe.code("message_type"))
            return "header", _header(recipe, wire.Header(kind), _HEADER_SIZES)
        case "u32_value":
            return recipe.text("kind"), recipe.number("value", 4).to_bytes(4, "little")
        case "flow_update_packet":
            return "flow_update_packet", _packet(recipe, wire.MessageType.FLOW_UPDATE)
        case "result_hint_packet":
            return "packet", _packet(recipe, wire.MessageType.RESULT_HINT, "frame_id")
        case "typed_payload_descriptor_region" as name:
            return name, _regions(recipe)[0]
        case "typed_payload_frame_region" as name:
            return name, _regions(recipe)[1]
        case name if name in _LAYOUTS:
            label, form = _LAYOUTS[name]
            return label, _layout(recipe, form, has_decimals=name.endswith("_v4"))
        case name:
            raise Refused(f"`{recipe.place}.recipe_type` is {name!r}, which is unknown.")


def _layout(recipe: Members, form: type[Layout], *, has_decimals: bool = False) -> bytes:
    values = []
    for field in form.fields:
        if (name := _MEMBERS.get((form, field.name), field.name)) is None:
            values.append(0)
        elif (form, name) in _FLAGS:
            values.append(recipe.flags(name, _FLAGS[form, name]))
        elif name in NAMES:
            values.append(recipe.code(name))
        elif has_decimals and field.size == 8:
            values.append(recipe.decimal(name))
        else:
            values.append(recipe.number(name, field.size))
    structure = form(*values)
    if form is wire.CacheInvalidate:  # Any other recipe may describe bytes that are invalid.
        try:
            structure.check()
        except MalformedError as error:
            raise Refused(f"`{recipe.place}`: {error}") from None
        is_by_kind = values[0] == wire.InvalidateScope.OBJECT_KIND
        require(not is_by_kind or values[2] < 2**32, f"`{recipe.place}` names too large a kind.")
    data = bytearray(structure.encode())
    for name, (offset, size) in _RESERVED.get(form, {}).items():
        data[offset : offset + size] = recipe.number(name, size).to_bytes(size, "little")
    return bytes(data)


def _header(recipe: Members, base: wire.Header, members: Iterable[str]) -> bytes:
    given = {name: recipe.number(name, _HEADER_SIZES[name]) for name in members}
    data = replace(base, flags=recipe.flags("flags", _codes(wire.HeaderFlag)), **given).encode()
    version = bytes([recipe.number("version_major", 1), recipe.number("wire_format", 1)])
    return data[:4] + version + data[6:]


def _packet(recipe: Members, kind: wire.MessageType, *more: str) -> bytes:
    form = wire.METADATA[kind]
    assert form is not None
    base, members = wire.Header(kind, meta_len=form.size), ("session_id", "route_id", "trace_id")
    return _header(recipe, base, (*members, *more)) + _layout(recipe, form)


def _regions(recipe: Members) -> tuple[bytes, bytes]:
    table, data = bytearray(), bytearray()
    for frame in recipe.parts("frames"):
        kind, profile = frame.code("payload_kind"), frame.number("profile_id", 2)
        piece = frame.text("payload_utf8").encode()
        table += wire.Preview2PayloadDescriptor(kind, 0, profile, len(data), len(piece)).encode()
        data += piece
    return bytes(table), bytes(data)
