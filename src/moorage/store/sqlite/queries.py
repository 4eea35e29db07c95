"""Reading `state.db`."""

import sqlite3
from collections.abc import Collection

import msgspec

from moorage.core.events import Event
from moorage.core.records import SessionInfo, TurnInfo
from moorage.core.store import JournalEntry
from moorage.store import rows
from moorage.store.rows import where_given


class Queries:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute

    def events(
        self,
        session: str,
        after: int,
        limit: int | None,
        turn: str | None,
        types: Collection[str] | None,
    ) -> list[Event]:
        where, values = where_given(
            ("e.session = ?", session),
            ("e.seq > ?", after),
            ("e.turn = ?", turn),
            _one_of("e.type", types),
            # Events that tell of changes to the files stay unseen until those changes are there.
            ("e.seq < (SELECT ifnull(min(seq), 1 << 62) FROM applying WHERE session = ?)", session),
        )
        query = f"SELECT {rows.EVENT} FROM events e {where} ORDER BY e.seq LIMIT ?"
        return rows.events_in(self._execute(query, [*values, _limit(limit)]))

    def pending_approvals(self) -> list[Event]:
        joined = "approvals a JOIN events e ON e.session = a.session AND e.seq = a.seq"
        return rows.events_in(self._execute(f"SELECT {rows.EVENT} FROM {joined} ORDER BY a.number"))

    def session(self, session: str) -> SessionInfo | None:
        return next(iter(self.sessions(1, session)), None)

    def sessions(self, limit: int | None, session: str | None = None) -> list[SessionInfo]:
        where, values = where_given(("s.id = ?", session))
        query = f"""SELECT s.record, e.seq, e.at FROM sessions s JOIN events e ON e.session = s.id
            AND e.seq = (SELECT max(seq) FROM events WHERE session = s.id)
            {where} ORDER BY s.number DESC LIMIT ?"""
        return rows.sessions_in(self._execute(query, [*values, _limit(limit)]))

    def turn(self, turn: str) -> TurnInfo | None:
        found = rows.turns_in(self._execute("SELECT record FROM turns WHERE id = ?", [turn]))
        return next(iter(found), None)

    def turns(
        self, session: str | None, states: Collection[str] | None, limit: int | None
    ) -> list[TurnInfo]:
        # Few turns are open and a session may have very many, so prefer the index on state.
        by_session = "session = ?" if states is None else "+session = ?"
        where, values = where_given((by_session, session), _one_of("state", states))
        query = f"SELECT record FROM turns {where} ORDER BY number DESC LIMIT ?"
        return rows.turns_in(self._execute(query, [*values, _limit(limit)]))

    def last_changed_turn(self, session: str | None, undone: bool) -> TurnInfo | None:
        where, values = where_given(("j.session = ?", session), ("t.undone = ?", undone))
        query = f"""SELECT t.record FROM journal j CROSS JOIN turns t ON t.id = j.turn
            {where} ORDER BY j.number DESC LIMIT 1"""
        return next(iter(rows.turns_in(self._execute(query, values))), None)

    def journal(self, session: str | None, turn: str | None, after: int) -> list[JournalEntry]:
        where, values = where_given(
            ("session = ?", session), ("turn = ?", turn), ("number > ?", after)
        )
        query = f"SELECT {rows.JOURNAL_ENTRY} FROM journal {where} ORDER BY number"
        return rows.journal_in(self._execute(query, values))

    def last_entry(self) -> int:
        [(number,)] = self._execute("SELECT ifnull(max(number), 0) FROM journal").fetchall()
        return int(number)

    def unapplied(self) -> list[JournalEntry]:
        numbers = self._execute("SELECT number FROM applying ORDER BY number").fetchall()
        return [self.journal(None, None, number - 1)[0] for (number,) in numbers]

    def needs_recovery(self) -> bool:
        query = "SELECT 1 FROM applying UNION ALL SELECT 1 FROM turns WHERE state = 'running'"
        return bool(self._execute(f"{query} LIMIT 1").fetchall())


def _one_of(column: str, choices: Collection[str] | None) -> rows.Condition:
    listed = None if choices is None else msgspec.json.encode(list(choices)).decode()
    return f"{column} IN (SELECT value FROM json_each(?))", listed


def _limit(limit: int | None) -> int:
    return -1 if limit is None else limit
