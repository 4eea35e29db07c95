"""Reading `state.db`."""

import sqlite3
from collections.abc import Collection, Sequence

import msgspec
from msgspec.structs import replace

from moorage.core.effects import Change
from moorage.core.events import PROTOCOL_VERSION, Event, decode_payload
from moorage.core.records import SessionInfo, TurnInfo
from moorage.core.store import JournalEntry, Repository

_EVENT = "e.seq, e.session, e.turn, e.type, e.at, e.data"
_Condition = tuple[str, object]


class Queries:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def events(
        self,
        session: str,
        after: int,
        limit: int | None,
        turn: str | None,
        types: Collection[str] | None,
    ) -> list[Event]:
        where, values = _where(
            ("e.session = ?", session),
            ("e.seq > ?", after),
            ("e.turn = ?", turn),
            _one_of("e.type", types),
            # Events that tell of changes to the files stay unseen until those changes are there.
            ("e.seq < (SELECT ifnull(min(seq), 1 << 62) FROM applying WHERE session = ?)", session),
        )
        query = f"SELECT {_EVENT} FROM events e {where} ORDER BY e.seq LIMIT ?"
        return self._events(query, [*values, _limit(limit)])

    def pending_approvals(self) -> list[Event]:
        joined = "approvals a JOIN events e ON e.session = a.session AND e.seq = a.seq"
        return self._events(f"SELECT {_EVENT} FROM {joined} ORDER BY a.number", [])

    def sessions(self, limit: int | None, session: str | None = None) -> list[SessionInfo]:
        where, values = _where(("s.id = ?", session))
        rows = self._connection.execute(
            f"""SELECT s.record, e.seq, e.at FROM sessions s JOIN events e ON e.session = s.id
                AND e.seq = (SELECT max(seq) FROM events WHERE session = s.id)
                {where} ORDER BY s.number DESC LIMIT ?""",
            [*values, _limit(limit)],
        )
        return [
            replace(msgspec.json.decode(record, type=SessionInfo), last_seq=seq, updated_at=at)
            for record, seq, at in rows
        ]

    def turn(self, turn: str) -> TurnInfo | None:
        return next(iter(self._turns("SELECT record FROM turns WHERE id = ?", [turn])), None)

    def turns(
        self, session: str | None, states: Collection[str] | None, limit: int | None
    ) -> list[TurnInfo]:
        # Few turns are open and a session may have very many, so prefer the index on state.
        by_session = "session = ?" if states is None else "+session = ?"
        where, values = _where((by_session, session), _one_of("state", states))
        query = f"SELECT record FROM turns {where} ORDER BY number DESC LIMIT ?"
        return self._turns(query, [*values, _limit(limit)])

    def last_changed_turn(self, session: str | None, undone: bool) -> TurnInfo | None:
        where, values = _where(("j.session = ?", session), ("t.undone = ?", undone))
        query = f"""SELECT t.record FROM journal j CROSS JOIN turns t ON t.id = j.turn
            {where} ORDER BY j.number DESC LIMIT 1"""
        return next(iter(self._turns(query, values)), None)

    def journal(self, session: str | None, turn: str | None, after: int) -> list[JournalEntry]:
        where, values = _where(("session = ?", session), ("turn = ?", turn), ("number > ?", after))
        rows = self._connection.execute(
            f"""SELECT number, session, turn, kind, changes, repositories FROM journal
                {where} ORDER BY number""",
            values,
        )
        return [
            JournalEntry(
                number,
                session,
                turn,
                kind,
                msgspec.json.decode(changes, type=list[Change]),
                msgspec.json.decode(repositories, type=list[Repository]),
            )
            for number, session, turn, kind, changes, repositories in rows
        ]

    def unapplied(self) -> list[JournalEntry]:
        numbers = self._connection.execute("SELECT number FROM applying ORDER BY number").fetchall()
        return [self.journal(None, None, number - 1)[0] for (number,) in numbers]

    def needs_recovery(self) -> bool:
        query = "SELECT 1 FROM applying UNION ALL SELECT 1 FROM turns WHERE state = 'running'"
        return bool(self._connection.execute(f"{query} LIMIT 1").fetchall())

    def _events(self, query: str, values: Sequence[object]) -> list[Event]:
        return [
            Event(PROTOCOL_VERSION, seq, session, turn, kind, at, decode_payload(kind, data))
            for seq, session, turn, kind, at, data in self._connection.execute(query, values)
        ]

    def _turns(self, query: str, values: Sequence[object]) -> list[TurnInfo]:
        rows = self._connection.execute(query, values)
        return [msgspec.json.decode(record, type=TurnInfo) for (record,) in rows]


def _where(*conditions: _Condition) -> tuple[str, list[object]]:
    """Join the conditions that have a value."""
    given = [(clause, value) for clause, value in conditions if value is not None]
    clauses = " AND ".join(clause for clause, _ in given)
    return f"WHERE {clauses}" if given else "", [value for _, value in given]


def _one_of(column: str, choices: Collection[str] | None) -> _Condition:
    listed = None if choices is None else msgspec.json.encode(list(choices)).decode()
    return f"{column} IN (SELECT value FROM json_each(?))", listed


def _limit(limit: int | None) -> int:
    return -1 if limit is None else limit
