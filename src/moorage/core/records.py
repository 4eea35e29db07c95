"""Sessions and turns as summaries of the log, and the rules by which events change them.

Every store keeps these records with the same pure functions, so that all refuse the same events.
"""

import os
import time
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from moorage.core import events
from moorage.core.errors import StateError
from moorage.core.events import Event, TurnKind
from moorage.core.model import Usage
from moorage.core.results import Mode

TurnState = Literal["running", "waiting", "interrupted", "completed", "failed", "cancelled"]

OPEN_STATES: tuple[TurnState, ...] = ("running", "waiting", "interrupted")

# The whole lifecycle. The three states with no row of their own are terminal.
TRANSITIONS: dict[tuple[TurnState | None, str], TurnState] = {
    (None, "turn.started"): "running",
    ("running", "turn.waiting"): "waiting",
    ("running", "turn.interrupted"): "interrupted",
    ("running", "turn.completed"): "completed",
    ("running", "turn.failed"): "failed",
    ("running", "turn.cancelled"): "cancelled",
    ("waiting", "turn.resumed"): "running",
    ("waiting", "turn.cancelled"): "cancelled",
    ("interrupted", "turn.resumed"): "running",
    ("interrupted", "turn.cancelled"): "cancelled",
}

_TITLE_LENGTH = 80


class SessionInfo(Struct, frozen=True):
    """`context_from` is the first event that the model's conversation still depends on."""

    id: str
    title: str
    mode: Mode
    model: str | None
    created_at: str
    updated_at: str
    last_seq: int
    usage: Usage = Usage()
    archived: bool = False
    context_from: int = 1
    branch: str | None = None
    merges: str | None = None


class TurnInfo(Struct, frozen=True):
    id: str
    session: str
    kind: TurnKind
    title: str
    state: TurnState
    mode: Mode
    model: str | None
    started_at: str
    first_seq: int
    undone: bool = False
    partly_undone: bool = False
    branch: str | None = None


def new_id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(6).hex()}"


def timestamp(seconds_ago: float = 0) -> str:
    """A time in RFC 3339 form with milliseconds, which sorts as text."""
    seconds, nanoseconds = divmod(time.time_ns() - int(seconds_ago * 10**9), 10**9)
    day_and_time = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
    return f"{day_and_time}.{nanoseconds // 10**6:03}Z"


def session_after(session: SessionInfo | None, event: Event) -> SessionInfo:
    """The same object if only `last_seq` and `updated_at` would differ: a store derives those."""
    data = event.data
    if session is None:
        if not isinstance(data, events.SessionStarted):
            raise StateError(f"Session {event.session} has not started.")
        info = SessionInfo(event.session, data.title, data.mode, data.model, event.at, event.at, 1)
        return replace(info, branch=data.branch, merges=data.merges)
    match data:
        case events.TextDelta():
            return session
        case events.SessionStarted():
            raise StateError(f"Session {event.session} has already started.")
        case events.SessionUpdated():
            given = {name: getattr(data, name) for name in data.__struct_fields__}
            return replace(session, **{k: v for k, v in given.items() if v is not None})
        case events.TurnStarted() if not session.title:
            return replace(session, title=_title(data.input))
        case events.UsageReported():
            return replace(session, usage=session.usage + data.usage)
        case events.CompactionApplied():
            return replace(session, context_from=data.keep_from)
    return session


def turn_of(event: Event) -> str | None:
    """The turn whose record `event` bears on. An undo comes after the end of its turn."""
    if isinstance(event.data, events.Reversal):
        return event.data.turn
    return event.turn


def turn_after(turn: TurnInfo | None, event: Event) -> TurnInfo:
    """The record of `turn_of(event)` after the event, which must be legal in its state."""
    data = event.data
    if turn is None:
        if not isinstance(data, events.TurnStarted) or event.turn is None:
            raise StateError(f"Turn {turn_of(event)} has not started.")
        return TurnInfo(
            id=event.turn,
            session=event.session,
            kind=data.kind,
            title=_title(data.input),
            state=TRANSITIONS[None, event.type],
            mode=data.mode,
            model=data.model,
            started_at=event.at,
            first_seq=event.seq,
            branch=data.branch,
        )
    if turn.session != event.session:
        raise StateError(f"Turn {turn.id} belongs to another session.")
    if isinstance(data, events.Reversal):
        is_undone = isinstance(data, events.EffectsUndone) and not data.partial
        return replace(turn, undone=is_undone, partly_undone=data.partial)
    if state := TRANSITIONS.get((turn.state, event.type)):
        return replace(turn, state=state)
    if turn.state not in OPEN_STATES or event.type in _LIFECYCLE:
        raise StateError(f"Turn {turn.id} is {turn.state}, so it cannot take {event.type}.")
    return turn


_LIFECYCLE = frozenset(event_type for _, event_type in TRANSITIONS)


def _title(text: str) -> str:
    line = " ".join(text[: _TITLE_LENGTH * 4].split())
    return line if len(line) <= _TITLE_LENGTH else line[: _TITLE_LENGTH - 1] + "…"
