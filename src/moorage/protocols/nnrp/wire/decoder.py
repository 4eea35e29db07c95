"""From a stream of bytes, split anywhere, to packets."""

from collections.abc import Iterator

from moorage.protocols.nnrp.wire.layout import Bytes
from moorage.protocols.nnrp.wire.packet import MAX_PACKET_BYTES, Packet, decode_head

_SCRATCH_BYTES = 128 * 1024
_LARGE_BODY_BYTES = 32 * 1024


class Decoder:
    """Give it bytes with `feed`, or let a socket fill `buffer` and then call `filled`.

    A large body gets a buffer of its own, which the socket fills directly. Read each iterator to
    its end. After a `MalformedError` the stream cannot be followed any further.
    """

    def __init__(self, limit: int = MAX_PACKET_BYTES) -> None:
        self.limit = limit
        self._scratch = memoryview(bytearray(_SCRATCH_BYTES))
        self._large: Packet | None = None
        self._target = self._scratch
        self._used = 0

    @property
    def is_mid_packet(self) -> bool:
        return bool(self._used) or self._large is not None

    def feed(self, data: Bytes) -> Iterator[Packet]:
        rest = memoryview(data)
        while rest:
            space = self.buffer()
            count = min(len(space), len(rest))
            space[:count], rest = rest[:count], rest[count:]
            yield from self.filled(count)

    def buffer(self) -> memoryview:
        return self._target[self._used :] if self._used else self._target

    def filled(self, count: int) -> Iterator[Packet]:
        end = self._used = self._used + count
        if self._large is not None:
            if end == len(self._target):
                packet, self._large, self._target, self._used = self._large, None, self._scratch, 0
                yield packet
            return
        scratch, start = self._scratch, 0
        while start < end and (head := decode_head(scratch, start, end, self.limit)):
            packet, body_start, length = head
            if body_start + length > end:
                if length <= _LARGE_BODY_BYTES:
                    break
                self._large, self._used = packet, end - body_start
                packet.body = self._target = memoryview(bytearray(length))
                self._target[: self._used] = scratch[body_start:end]
                return
            start = body_start + length
            packet.body = scratch[body_start:start].tobytes()
            yield packet
        self._used = end - start
        if self._used and start:
            scratch[: self._used] = scratch[start:end]
