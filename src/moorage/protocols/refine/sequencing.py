"""The numbering of one direction of a connection (section 10), for either role."""

from moorage.protocols.refine.errors import ProtocolError
from moorage.protocols.refine.messages import LAST_SEQUENCE


class Counter:
    def __init__(self, first: int = 1) -> None:
        self.next = first

    @property
    def is_exhausted(self) -> bool:
        """The connection must now close. A sequence never wraps."""
        return self.next > LAST_SEQUENCE

    def advance(self, sequence: int) -> None:
        if self.is_exhausted or sequence != self.next:
            raise ProtocolError("sequence", f"sequence {sequence} came in place of {self.next}")
        self.next += 1
