"""What a state machine tells the code that drives it."""

from msgspec import Struct

from moorage.protocols.nnrp.state.lifecycle import OperationRecord, SessionRecord
from moorage.protocols.nnrp.wire import Packet


class Answered(Struct, frozen=True):
    """The reply to the oldest unanswered request of its kind."""

    packet: Packet
    session: SessionRecord | None = None


class Noticed(Struct, frozen=True):
    """A control packet, which has been applied already."""

    session: SessionRecord
    packet: Packet


class FlowChanged(Struct, frozen=True):
    """A sender that was held back may be free now."""


class SessionOpened(Struct, frozen=True):
    session: SessionRecord


class SessionDraining(Struct, frozen=True):
    """Call `end_session` after `timeout_ms`, unless it has ended by then."""

    session: SessionRecord
    timeout_ms: int


class SessionEnded(Struct, frozen=True):
    session: SessionRecord


class Submitted(Struct, frozen=True):
    operation: OperationRecord
    packet: Packet


class Rescheduled(Struct, frozen=True):
    """Call `expire` at the operation's `due_ms`."""

    operation: OperationRecord


class Stopped(Struct, frozen=True):
    """Stop working on it. Unless it is over, still end it with `finish` or `drop`."""

    operation: OperationRecord


class Updated(Struct, frozen=True):
    """A partial result, or progress."""

    operation: OperationRecord
    packet: Packet


class Ended(Struct, frozen=True):
    """The result, or the packet that says why there is none."""

    operation: OperationRecord
    packet: Packet


Event = (
    Answered
    | Noticed
    | FlowChanged
    | SessionOpened
    | SessionDraining
    | SessionEnded
    | Submitted
    | Rescheduled
    | Stopped
    | Updated
    | Ended
)
