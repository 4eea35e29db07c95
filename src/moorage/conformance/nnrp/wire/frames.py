"""From a scenario's step to a packet, and from a packet to what a result says of it."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from moorage.conformance.nnrp.documents.base import Refused, require
from moorage.conformance.nnrp.profile import SCHEMA_VERSION, member
from moorage.conformance.nnrp.recipes import NAMES
from moorage.protocols.nnrp import Frame, MalformedError, Payload, wire
from moorage.protocols.nnrp.openai.documents import wrap
from moorage.protocols.nnrp.payload import APPEND, SNAPSHOT, submit_metadata
from moorage.protocols.nnrp.state import encode_tokens
from moorage.protocols.nnrp.wire import MessageType, Packet
from moorage.protocols.nnrp.wire.layout import Layout

# The makers' own targets and runner compare these, and the values below, byte for byte.
REQUEST_TEXT, RESULT_TEXT = b"wire-external-request", b"wire-external-result"
RESULT = wire.ResultPush(
    200,
    active_profile_id=wire.Profile.TOKEN,
    inference_ms=1,
    server_total_ms=1,
    payload_kind_bitmap=wire.PayloadKind.TOKEN_CHUNK,
    payload_frame_count=1,
)
_CHAT = {"model": "example-model", "messages": [{"role": "user", "content": "Hi."}], "stream": True}
_ENVELOPE = {
    "schema_version": SCHEMA_VERSION,
    "operation": "chat.completions.create",
    "body": _CHAT,
}
_STOP = wire.ControlRequest(reason_code=1, source_role=wire.Role.CLIENT, flags=1)
# What a step sends unless its payload says otherwise. Any other frame starts from zeros.
_USUAL: Mapping[MessageType, tuple[Layout, bytes]] = {
    MessageType.CANCEL: (_STOP, b""),
    MessageType.ABORT: (replace(_STOP, flags=2), b""),
    MessageType.EXPIRE_AT: (wire.Scheduling(flags=3), b""),
    MessageType.PROGRESS: (wire.Progress(stage_code=1, percent_x100=2500), b"stage"),
    MessageType.PARTIAL_RESULT: (wire.PartialResult(), b"partial"),
    MessageType.RESULT_PUSH: (RESULT, RESULT_TEXT),
    MessageType.CAPABILITY_NEGOTIATION: (
        wire.Capability(wire.Profile.TOKEN, 1, 1, 1, 4096, 8),
        encode_tokens(["control.capability_costs"]),
    ),
    MessageType.ROUTE_HINT: (wire.RouteHint(route_id=1, executor_class=3), b"hint"),
    MessageType.CACHE_REFERENCE: (
        wire.CacheReference(profile_id=wire.Profile.TOKEN, reuse_scope=1, expiration_hint_ms=1000),
        b"",
    ),
    MessageType.TRACE_CONTEXT: (wire.TraceContext(1, 1), b""),
}
# What scenarios call some fields.
_ALIASES = {
    "unix_ms": "deadline_unix_ms",
    "priority": "priority_class",
    "max_in_flight": "credit_window",
}
_SEQUENCES = ("control_sequence", "progress_sequence", "result_sequence")
_SEMANTICS = {SNAPSHOT: "snapshot", APPEND: "append"}


class Identity(NamedTuple):
    session_id: int
    frame_id: int
    operation_id: int


def kind_of(frame: str | None) -> MessageType:
    name = "FRAME_SUBMIT" if frame == "REQUEST" else frame or ""
    require(name in MessageType.__members__, f"A step has the frame {frame!r}, which is unknown.")
    return MessageType[name]


def name_of(kind: MessageType) -> str:
    return "REQUEST" if kind is MessageType.FRAME_SUBMIT else kind.name


def stated_fields(kind: MessageType, payload: Any) -> dict[str, int]:
    """The members of a step's payload that give a field a number. The rest only describe."""
    form, stated = wire.METADATA[kind], {}
    known = {field.name for field in form.fields} if form else set()
    for given, value in payload.items() if isinstance(payload, dict) else ():
        name: str = _ALIASES.get(given) or given
        if isinstance(value, str):
            is_number = value.isascii() and value.isdigit() and len(value) <= 20
            value = int(value) if is_number else NAMES.get(name, {}).get(value)
        if name in known and type(value) is int:
            stated[name] = value
    return stated


def request(identity: Identity, text: bytes = REQUEST_TEXT, *, is_chat: bool = False) -> Packet:
    payload = wrap(_ENVELOPE) if is_chat else Payload.of_frames(Frame.tokens(text))
    meta = submit_metadata(payload, identity.operation_id)
    return Packet(MessageType.FRAME_SUBMIT, meta, bytes(payload.body), *identity[:2])


def build(kind: MessageType, identity: Identity, payload: Any = None, sequence: int = 1) -> Packet:
    if (form := wire.METADATA[kind]) is None:
        return Packet(kind, None, b"", *identity[:2])
    meta, body = _USUAL.get(kind, (form(), b""))
    values = dict.fromkeys(_SEQUENCES, sequence) | dict.fromkeys(form.body_fields[:1], len(body))
    values |= {"operation_id": identity.operation_id, "scope_id": identity.session_id}
    names = {field.name for field in form.fields}
    values = {name: value for name, value in values.items() if name in names}
    meta = replace(meta, **values | stated_fields(kind, payload))
    is_about_operation = "operation_id" in names or kind is MessageType.RESULT_PUSH
    packet = Packet(kind, meta, body, identity.session_id, identity.frame_id * is_about_operation)
    try:
        Packet.decode(packet.encode())
    except MalformedError as error:
        raise Refused(f"The step that sends {kind.name} does not say enough: {error}") from None
    return packet


def describe(packet: Packet) -> dict[str, Any]:
    """Everything that an invariant may ask about, read from the packet itself."""
    fields = (
        {name: int(value) for name, value in asdict(packet.meta).items()} if packet.meta else {}
    )
    facts: dict[str, Any] = fields | {"session_id": packet.session_id, "frame_id": packet.frame_id}
    facts |= {alias: fields[name] for alias, name in _ALIASES.items() if name in fields}
    if packet.type is MessageType.PARTIAL_RESULT and (event := _json_object(packet.body)):
        # One JSON text and nothing else rules out an envelope, a second event and SSE framing.
        facts |= {
            "body_encoding": "utf-8-json-event",
            "body_framing": "raw",
            "events_per_frame": 1,
            "typed_payload_envelope": False,
            "sse_delimiters_allowed": False,
            "event_type": event.get("type"),
        }
    elif packet.type in (MessageType.FRAME_SUBMIT, MessageType.RESULT_PUSH):
        with suppress(MalformedError):  # A body need not match its metadata.
            for frame in Payload.of_packet(packet).frames()[:1]:
                facts |= _describe_frame(frame)
    return facts


def _describe_frame(frame: Frame) -> dict[str, Any]:
    facts: dict[str, Any] = {
        "payload_kind": str(wire.PayloadKind(frame.kind).name).lower(),
        "profile_id": frame.profile,
        "schema_id": frame.schema[0],
        "schema_version": frame.schema[1],
        "stream_semantics": _SEMANTICS.get(frame.stream_semantics, "other"),
        "stream_semantics_value": frame.stream_semantics,
    }
    if document := _json_object(frame.data):
        facts["payload_encoding"] = "utf-8-json"
        for fact, name in (("event_type", "type"), ("envelope_schema_version", "schema_version")):
            if isinstance(value := member(document, name), str):
                facts[fact] = value
    return facts


def _json_object(data: bytes | bytearray | memoryview) -> dict[str, Any] | None:
    try:
        value = json.loads(str(data, "utf-8"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
