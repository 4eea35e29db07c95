"""Rows of the log and its records, which have the same columns in every database."""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from moorage.core.effects import Change
from moorage.core.events import PROTOCOL_VERSION, Event, decode_payload
from moorage.core.records import SessionInfo, TurnInfo
from moorage.core.store import JournalEntry, Repository

Rows = Iterable[tuple[Any, ...]]
Condition = tuple[str, object]

EVENT = "e.seq, e.session, e.turn, e.type, e.at, e.data"
JOURNAL_ENTRY = "number, session, turn, kind, changes, repositories"


def events_in(rows: Rows) -> list[Event]:
    return [
        Event(PROTOCOL_VERSION, seq, session, turn, kind, at, decode_payload(kind, data))
        for seq, session, turn, kind, at, data in rows
    ]


def sessions_in(rows: Rows) -> list[SessionInfo]:
    """Each row is a record, with the `seq` and the time of its session's last event."""
    return [
        replace(msgspec.json.decode(record, type=SessionInfo), last_seq=seq, updated_at=at)
        for record, seq, at in rows
    ]


def turns_in(rows: Rows) -> list[TurnInfo]:
    return [msgspec.json.decode(record, type=TurnInfo) for (record,) in rows]


def journal_in(rows: Rows) -> list[JournalEntry]:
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


def where_given(*conditions: Condition) -> tuple[str, list[object]]:
    """Join the conditions that have a value."""
    given = [(clause, value) for clause, value in conditions if value is not None]
    clauses = " AND ".join(clause for clause, _ in given)
    return f"WHERE {clauses}" if given else "", [value for _, value in given]
