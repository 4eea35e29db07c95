"""How the profile's JSON documents ride in packets."""

from typing import Any, TypeVar

import msgspec

from moorage.protocols.nnrp.errors import MalformedError
from moorage.protocols.nnrp.payload import Frame, Payload
from moorage.protocols.nnrp.wire import PayloadKind
from moorage.protocols.nnrp.wire.layout import Bytes

T = TypeVar("T")


def wrap(document: Any) -> Payload:
    return Payload.of_frames(Frame(PayloadKind.STRUCTURED_EVENT, msgspec.json.encode(document)))


def unwrap(payload: Payload) -> Bytes:
    frames = payload.frames()
    if len(frames) == 1 and payload.kinds == PayloadKind.STRUCTURED_EVENT:
        frame = frames[0]
        if frame == Frame(PayloadKind.STRUCTURED_EVENT, frame.data, flags=frame.flags):
            return frame.data
    raise MalformedError("The profile needs one structured-event snapshot, bound to no schema.")


def parse(decoder: msgspec.json.Decoder[T], data: Bytes) -> T:
    try:
        return decoder.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise MalformedError(f"The document does not follow the profile: {error}.") from None
