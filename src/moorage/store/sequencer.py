"""Numbering a commit's events and working out the records after it, alike for every database."""

from typing import Protocol

import msgspec
from msgspec import Struct

from moorage.core.errors import StateError
from moorage.core.events import PROTOCOL_VERSION, Event
from moorage.core.records import (
    OPEN_STATES,
    SessionInfo,
    TurnInfo,
    session_after,
    turn_after,
    turn_of,
)
from moorage.core.store import Commit

_encode = msgspec.json.Encoder().encode
_REMEMBERED_SESSIONS = 10_000


class Records(Protocol):
    def session(self, session: str) -> SessionInfo | None: ...

    def turn(self, turn: str) -> TurnInfo | None: ...


class Admitted(Struct, frozen=True):
    """`data` has each event's payload as JSON. Only the records that changed are given."""

    events: list[Event]
    data: list[bytes]
    session: SessionInfo | None
    turns: list[TurnInfo]
    branch: str | None
    """The one that the session is on."""


class Sequencer:
    """It remembers what it has admitted. Call `forget` if that was not stored after all, or if
    someone else has held the lease since."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self._sessions: dict[str, tuple[SessionInfo, int]] = {}
        self._open_turns: dict[str, TurnInfo] = {}

    def forget(self) -> None:
        self._sessions.clear()
        self._open_turns.clear()

    def trim(self) -> None:
        """Call when all that was admitted is stored."""
        if len(self._sessions) > _REMEMBERED_SESSIONS:
            self.forget()

    def admit(self, commit: Commit, at: str) -> Admitted:
        """If this raises, it has changed nothing."""
        first, seq = self._session(commit.session)
        session = first
        turns: dict[str, TurnInfo] = {}
        numbered, data = [], []
        for payload in commit.payloads:
            seq += 1
            kind = payload.type
            event = Event(PROTOCOL_VERSION, seq, commit.session, commit.turn, kind, at, payload)
            session = session_after(session, event)
            if (turn_id := turn_of(event)) is not None:
                turn = turns.get(turn_id) or self._turn(turn_id)
                if (changed := turn_after(turn, event)) is not turn:
                    turns[turn_id] = changed
            numbered.append(event)
            data.append(_encode(payload))
        if session is None:
            raise StateError(f"Session {commit.session} has not started.")
        self._sessions[commit.session] = session, seq
        for turn in turns.values():
            if turn.state in OPEN_STATES:
                self._open_turns[turn.id] = turn
            else:
                self._open_turns.pop(turn.id, None)
        changed_session = None if session is first else session
        return Admitted(numbered, data, changed_session, [*turns.values()], session.branch)

    def _session(self, session: str) -> tuple[SessionInfo | None, int]:
        if known := self._sessions.get(session):
            return known
        found = self._records.session(session)
        return found, found.last_seq if found else 0

    def _turn(self, turn: str) -> TurnInfo | None:
        found = self._open_turns.get(turn) or self._records.turn(turn)
        if found and found.state in OPEN_STATES:
            self._open_turns[turn] = found
        return found
