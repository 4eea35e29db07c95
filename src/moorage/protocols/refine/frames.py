"""Framing (section 4): a big-endian length, then one JSON object."""

from typing import Any

from moorage.protocols.refine import portable
from moorage.protocols.refine.errors import ProtocolError

MAX_FRAME_BYTES = 8_388_608

_HEADER = 4


def frame(payload: bytes) -> bytes:
    _check_length(len(payload))
    return len(payload).to_bytes(_HEADER, "big") + payload


def load_object(payload: bytes) -> dict[str, Any]:
    value = portable.load(payload)
    if not isinstance(value, dict):
        raise ProtocolError("object-root-required", "it is not an object")
    return value


class FrameBuffer:
    """Takes bytes as they come, and gives whole payloads."""

    def __init__(self) -> None:
        self._bytes = bytearray()

    def feed(self, data: bytes) -> None:
        self._bytes += data

    def take(self) -> bytes | None:
        """A bad length is refused at once, without waiting for what it promises."""
        if len(self._bytes) < _HEADER:
            return None
        length = int.from_bytes(self._bytes[:_HEADER], "big")
        _check_length(length)
        if len(self._bytes) < (end := _HEADER + length):
            return None
        with memoryview(self._bytes) as view:
            payload = bytes(view[_HEADER:end])
        del self._bytes[:end]
        return payload

    def end(self) -> None:
        if self._bytes:
            raise ProtocolError("truncated-frame", "the stream ended inside a frame")


def _check_length(length: int) -> None:
    if length == 0:
        raise ProtocolError("zero-length", "a frame is empty")
    if length > MAX_FRAME_BYTES:
        raise ProtocolError("frame-too-large", "a frame is larger than 8 MiB")
