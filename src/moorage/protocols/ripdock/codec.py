"""Between text and messages. RipDock is strict: what its schemas do not name is an error (§8)."""

import json
import math
from functools import cache
from typing import Any, NoReturn, TypeVar

import msgspec

from moorage.protocols.ripdock import messages
from moorage.protocols.ripdock.errors import TOO_BIG, UNSUPPORTED_DATA, RipDockError, invalid
from moorage.protocols.ripdock.messages import MAX_MESSAGE_BYTES, Message, Model

M = TypeVar("M", bound=Model)

EVENTS: dict[str, type[Message]] = {
    kind.type: kind
    for kind in vars(messages).values()
    if isinstance(kind, type) and issubclass(kind, Message) and hasattr(kind, "type")
}

_encode = msgspec.json.Encoder().encode


def encode(model: Model) -> str:
    body = _encode(model).decode()
    if not isinstance(model, Message):
        return body
    return f'{{"type":"{model.type}","protocol_version":"1"{"," * (body != "{}")}{body[1:]}'


def decode(frame: str | bytes, *, tolerant: bool = False) -> Message:
    """The event in a WebSocket frame, or a `RipDockError` with the code that §14 asks for.

    With `tolerant`, unknown members are dropped instead of refused.
    """
    return event_from(envelope(frame), tolerant=tolerant)


def decode_body(body: str | bytes, shape: type[M], *, tolerant: bool = False) -> M:
    """An HTTP body, a QR payload or an activity."""
    return _build(parse(body), shape, tolerant)


def envelope(frame: str | bytes, limit: int = MAX_MESSAGE_BYTES) -> dict[str, Any]:
    """The first half of `decode`: an object that has a `type`."""
    if isinstance(frame, bytes):
        cause = "This socket takes only text."
        raise RipDockError("transport.invalid_message", cause, close=UNSUPPORTED_DATA)
    if not fits(frame, limit):
        cause = f"The message is larger than {limit:,} bytes."
        raise RipDockError("message.too_large", cause, close=TOO_BIG)
    members = parse(frame)
    if not isinstance(members, dict):
        raise RipDockError("transport.invalid_message", "A message must be a JSON object.")
    if not (isinstance(members.get("type"), str) and members["type"]):
        raise RipDockError("transport.missing_type", "The message has no type.")
    return members


def event_from(members: dict[str, Any], *, tolerant: bool = False) -> Message:
    rest = dict(members)
    kind, version = EVENTS.get(rest.pop("type")), rest.pop("protocol_version", None)
    if version != "1":
        error = invalid('The protocol_version must be "1".')
        error.security = "unsupportedProtocolVersion" if isinstance(version, str) else None
        raise error
    if kind is None:
        raise invalid("RipDock v1 has no such event.")
    return _build(rest, kind, tolerant)


def fits(text: str, limit: int) -> bool:
    return len(text) * 4 <= limit or len(text.encode()) <= limit


def parse(data: str | bytes) -> Any:
    """JSON that every parser would read alike: no repeated member, NaN or lone surrogate."""
    try:
        text = data if isinstance(data, str) else data.decode()
        value = _DECODER.decode(text)
        if "\\ud" in text or "\\uD" in text:
            _encode(value)
    except (ValueError, RecursionError):
        raise RipDockError("transport.invalid_json", "The message is not valid JSON.") from None
    return value


def _build(value: object, shape: type[M], tolerant: bool) -> M:
    try:
        model = msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        # Only the place is told: the rest can quote a value, and a value can be a secret.
        _, marker, place = str(error).rpartition(" - at ")
        where = f" at {place[:80]}" if marker else ""
        raise invalid(f"A member is missing or malformed{where}.") from None
    _check_closed(value, model, tolerant)
    return model


def _check_closed(given: Any, built: object, tolerant: bool) -> None:
    if isinstance(built, tuple):
        for pair in zip(given, built, strict=True):
            _check_closed(*pair, tolerant)
    elif isinstance(built, Model):
        attributes = _attributes(type(built))
        for name, value in given.items():
            if name not in attributes or (value is None and name not in built.nullable):
                if not tolerant:
                    raise invalid("A member is unknown or null.")
            elif isinstance(value, dict | list):
                _check_closed(value, getattr(built, attributes[name]), tolerant)


@cache
def _attributes(shape: type[Model]) -> dict[str, str]:
    return {field.encode_name: field.name for field in msgspec.structs.fields(shape)}


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError
    return members


def _number(text: str) -> float:
    if math.isinf(number := float(text)):
        raise ValueError
    return int(number) if number.is_integer() else number  # To JSON Schema, 1.0 is an integer.


def _refuse(_: str) -> NoReturn:
    raise ValueError


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=_number, parse_constant=_refuse)
