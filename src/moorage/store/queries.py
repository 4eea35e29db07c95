"""Reading one workspace's log and records, in SQL that SQLite and Postgres both understand."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from moorage.core.effects import Change
from moorage.core.events import PROTOCOL_VERSION, Event, decode_payload
from moorage.core.records import SessionInfo, TurnInfo
from moorage.core.store import JournalEntry, Repository
from moorage.store.documents import unpacked

Rows = Iterable[tuple[Any, ...]]
Condition = tuple[str, object]
"""A clause with one `?`, and its value. It is left out if the value is `None`."""

END = 1 << 62
"""Greater than any count or number."""

_EVENT = "e.seq, e.session, e.turn, e.type, e.at, e.data"
# Events that tell of changes to the files stay unseen until those changes are there.
_APPLIED = f"e.seq < (SELECT coalesce(min(seq), {END}) FROM applying WHERE session = ?)"


class Queries(ABC):
    """Each blocks. See `WorkspaceStore` for their meanings."""

    @abstractmethod
    def rows(self, query: str, *values: object) -> Rows:
        """Run a query on SQLite's tables, in which each `?` stands for a value."""

    def stream(self, query: str, *values: object) -> Rows:
        """In a transaction: any number of rows, in bounded memory."""
        return self.rows(query, *values)

    def events(
        self,
        session: str,
        after: int,
        limit: int | None,
        turn: str | None,
        types: Collection[str] | None,
    ) -> list[Event]:
        found = self._select(
            f"{_EVENT} FROM events e",
            ("e.session = ?", session),
            ("e.seq > ?", after),
            ("e.turn = ?", turn),
            _one_of("e.type", types),
            (_APPLIED, session),
            order="e.seq",
            limit=limit,
        )
        return _events_in(found)

    def pending_approvals(self) -> list[Event]:
        joined = "approvals a JOIN events e USING (session, seq)"
        return _events_in(self._select(f"{_EVENT} FROM {joined}", order="a.number"))

    def session(self, session: str) -> SessionInfo | None:
        return next(iter(self.sessions(1, session)), None)

    def sessions(self, limit: int | None, session: str | None = None) -> list[SessionInfo]:
        last = "FROM events WHERE session = s.id ORDER BY seq DESC LIMIT 1"
        source = f"s.record, (SELECT seq {last}), (SELECT at {last}) FROM sessions s"
        found = self._select(source, ("s.id = ?", session), order="s.number DESC", limit=limit)
        return [
            replace(msgspec.json.decode(record, type=SessionInfo), last_seq=seq, updated_at=at)
            for record, seq, at in found
            if seq is not None
        ]

    def turn(self, turn: str) -> TurnInfo | None:
        return next(iter(turns_in(self.rows("SELECT record FROM turns WHERE id = ?", turn))), None)

    def turns(
        self, session: str | None, states: Collection[str] | None, limit: int | None
    ) -> list[TurnInfo]:
        # Few turns are open and a session may have very many, so prefer the index on state.
        by_session = "session = ?" if states is None else "session || '' = ?"
        conditions = (by_session, session), _one_of("state", states)
        found = self._select("record FROM turns", *conditions, order="number DESC", limit=limit)
        return turns_in(found)

    def last_changed_turn(self, session: str | None, undone: bool) -> TurnInfo | None:
        found = self._select(
            "(SELECT record FROM turns WHERE id = j.turn) FROM journal j",
            ("j.session = ?", session),
            ("(SELECT undone FROM turns WHERE id = j.turn) = ?", undone),
            order="j.number DESC",
            limit=1,
        )
        return next(iter(turns_in(found)), None)

    def journal(self, session: str | None, turn: str | None, after: int) -> list[JournalEntry]:
        return self._entries(("session = ?", session), ("turn = ?", turn), ("number > ?", after))

    def unapplied(self) -> list[JournalEntry]:
        numbers = [*self.rows("SELECT number FROM applying ORDER BY number")]
        return [entry for (number,) in numbers for entry in self._entries(("number = ?", number))]

    def last_event_at(self) -> str:
        [(at,)] = self.rows("SELECT coalesce(max(at), '') FROM events")
        return str(at)

    def _entries(self, *conditions: Condition) -> list[JournalEntry]:
        source = "number, session, turn, kind, changes, repositories FROM journal"
        return [
            JournalEntry(
                number,
                session,
                turn,
                kind,
                msgspec.json.decode(unpacked(changes), type=list[Change]),
                msgspec.json.decode(repositories, type=list[Repository]),
            )
            for number, session, turn, kind, changes, repositories in self._select(
                source, *conditions, order="number"
            )
        ]

    def _select(
        self, source: str, *conditions: Condition, order: str, limit: int | None = None
    ) -> Rows:
        given = [(clause, value) for clause, value in conditions if value is not None]
        where = " AND ".join(clause for clause, _ in given) or "true"
        values = [each for _, value in given for each in _spread(value)]
        query = f"SELECT {source} WHERE {where} ORDER BY {order} LIMIT ?"
        return self.rows(query, *values, END if limit is None else limit)


def turns_in(rows: Rows) -> list[TurnInfo]:
    return [msgspec.json.decode(record, type=TurnInfo) for (record,) in rows]


def placeholders(values: Collection[object]) -> str:
    return ", ".join("?" * len(values)) or "NULL"


def _events_in(rows: Rows) -> list[Event]:
    return [
        Event(PROTOCOL_VERSION, seq, session, turn, kind, at, decode_payload(kind, unpacked(data)))
        for seq, session, turn, kind, at, data in rows
    ]


def _one_of(column: str, choices: Collection[str] | None) -> Condition:
    return f"{column} IN ({placeholders(choices or ())})", None if choices is None else [*choices]


def _spread(value: object) -> Sequence[object]:
    return value if isinstance(value, list) else [value]
