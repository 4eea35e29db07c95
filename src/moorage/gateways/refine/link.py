"""The sending half of a connection."""

from moorage.protocols.refine.messages import Event, EventBody, encode
from moorage.protocols.refine.sequencing import Counter
from moorage.protocols.refine.stream import FrameStream


class Link:
    def __init__(self, stream: FrameStream, epoch: str, first_sequence: int = 1) -> None:
        self._stream = stream
        self._epoch = epoch
        self._events = Counter(first_sequence)

    def send(self, event: EventBody, cause: str | None = None) -> None:
        if not self._events.is_exhausted:
            self._stream.write(encode(Event(self._events.next, self._epoch, event, cause)))
            self._events.advance(self._events.next)
        if self._events.is_exhausted:
            self._stream.close()
