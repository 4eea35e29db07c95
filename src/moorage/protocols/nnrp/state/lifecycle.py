"""What both roles keep of an operation and of a session."""

from moorage.protocols.nnrp.errors import ProtocolError
from moorage.protocols.nnrp.limits import Limits
from moorage.protocols.nnrp.state.cache import Cache
from moorage.protocols.nnrp.state.credit import Window
from moorage.protocols.nnrp.state.objects import ObjectTable
from moorage.protocols.nnrp.wire import (
    Budget,
    CancelScope,
    DropReason,
    MessageType,
    OperationState,
    Packet,
    SessionOpenAck,
    SessionPatchAck,
    TraceContext,
)

ACCEPTED, RUNNING, PARTIAL, WAITING_TOOL, SUPERSEDED, CANCELLED, FAILED, COMPLETED = OperationState

_REMEMBERED_IDS = 4096
_UNFINISHED = frozenset({SUPERSEDED, CANCELLED, FAILED})
TRANSITIONS = {
    ACCEPTED: _UNFINISHED | {RUNNING},
    RUNNING: _UNFINISHED | {PARTIAL, WAITING_TOOL, COMPLETED},
    PARTIAL: _UNFINISHED | {PARTIAL, WAITING_TOOL, COMPLETED},
    WAITING_TOOL: _UNFINISHED | {RUNNING},
}
_STATE_AFTER_DROP: dict[int, OperationState] = {
    DropReason.PEER_CANCELLED: CANCELLED,
    DropReason.SUPERSEDED: SUPERSEDED,
    DropReason.DEADLINE_EXPIRED: SUPERSEDED,
}


def state_after_drop(reason: int) -> OperationState:
    return _STATE_AFTER_DROP.get(reason, FAILED)


class OperationRecord:
    # Most operations never change these, so they cost nothing to set up.
    state = ACCEPTED
    body_bytes = 0
    priority_delta = 0
    deadline_ms = 0
    expire_at_ms = 0
    sequence = 0
    """Of the newest partial result."""
    progress_sequence = 0
    is_cancelling = False
    ancestors: frozenset[int] = frozenset()
    group: str | None = None
    window: Window | None = None
    trace: TraceContext | None = None
    budget: Budget | None = None
    error: Packet | None = None

    def __init__(self, session: "SessionRecord", operation_id: int, frame_id: int) -> None:
        self.session = session
        self.id = operation_id
        self.frame_id = frame_id
        self.priority = session.terms.accepted_priority_class

    @property
    def is_over(self) -> bool:
        return self.state not in TRANSITIONS

    @property
    def due_ms(self) -> int:
        """When its result stops being wanted, or 0."""
        return min(self.deadline_ms or self.expire_at_ms, self.expire_at_ms or self.deadline_ms)

    def covers(self, other: "OperationRecord", scope: CancelScope) -> bool:
        """Whether cancelling this one in `scope` reaches `other`, which is of the same session."""
        if scope is CancelScope.SUBTREE and self.id in other.ancestors:
            return True
        if scope is CancelScope.GROUP and self.group is not None:
            return self.group == other.group
        return other is self or scope is CancelScope.SESSION

    def advance(self, state: OperationState) -> None:
        if state not in TRANSITIONS.get(self.state, ()):
            raise ProtocolError(
                f"Operation {self.id} cannot go from {self.state.name} to {state.name}."
            )
        self.state = state


class SessionRecord:
    def __init__(self, terms: SessionOpenAck, limits: Limits) -> None:
        self.id = terms.session_id
        self.terms = terms
        self.settings = SessionPatchAck(effective_profile_id=terms.accepted_profile_id)
        self.resume_token = b""
        self.is_closing = False
        self.window = Window()
        self.trace: TraceContext | None = None
        self.budget: Budget | None = None
        self.cache = Cache(limits.stored_objects, limits.stored_bytes)
        self.objects = ObjectTable(limits.stored_objects, limits.stored_bytes)
        self.by_id: dict[int, OperationRecord] = {}
        self.by_frame: dict[int, OperationRecord] = {}
        self.last_frame_id = 0
        self.last_operation_id = 0
        self.used_ids: dict[int, int] = {}
        """The frame of each recent operation, whether or not it has ended."""
        self._forgotten_frame_id = 0
        self.reservations: list[Packet] = []

    def add(self, operation_id: int, frame_id: int) -> OperationRecord:
        operation = OperationRecord(self, operation_id, frame_id)
        self.by_id[operation_id] = self.by_frame[frame_id] = operation
        self.last_operation_id, self.last_frame_id = operation_id, frame_id
        self.used_ids[operation_id] = frame_id
        if len(self.used_ids) > 2 * _REMEMBERED_IDS:
            pairs = list(self.used_ids.items())
            self._forgotten_frame_id = pairs[_REMEMBERED_IDS - 1][1]
            self.used_ids = dict(pairs[_REMEMBERED_IDS:])
        return operation

    def remove(self, operation: OperationRecord) -> None:
        del self.by_id[operation.id], self.by_frame[operation.frame_id]

    def find(self, packet: Packet, operation_id: int = 0) -> OperationRecord | None:
        """The operation that `packet` is about, or `None` if the two crossed on the wire."""
        frame_id = packet.frame_id
        found = self.by_id.get(operation_id) if operation_id else self.by_frame.get(frame_id)
        if found is not None and found.frame_id == frame_id:
            return found
        if found is None and self._has_ended(operation_id, frame_id):
            return None
        if not (operation_id or frame_id) and packet.type >= MessageType.CANCEL:
            return None  # It is about the whole session.
        named = f"operation {operation_id} on " if operation_id else ""
        raise ProtocolError(
            f"{packet.type.name} names {named}frame {frame_id}, which was never submitted."
        )

    def _has_ended(self, operation_id: int, frame_id: int) -> bool:
        if frame_id in self.by_frame:
            return False
        if operation_id in self.used_ids:
            return self.used_ids[operation_id] == frame_id
        is_too_old_to_tell = 0 < frame_id <= self._forgotten_frame_id
        return is_too_old_to_tell or (not operation_id and frame_id in self.used_ids.values())
