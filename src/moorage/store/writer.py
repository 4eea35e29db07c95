"""Writing `state.db`. Commits that arrive together share one transaction, and so one flush."""

import asyncio
import sqlite3
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from moorage.core import events
from moorage.core.errors import MoorageError, StateError
from moorage.core.events import PROTOCOL_VERSION, Event
from moorage.core.records import (
    OPEN_STATES,
    SessionInfo,
    TurnInfo,
    session_after,
    timestamp,
    turn_after,
    turn_of,
)
from moorage.core.store import Commit, Repository
from moorage.store.blobs import insert_blobs
from moorage.store.database import explained, transaction
from moorage.store.lease import Lease
from moorage.store.queries import Queries

_encode = msgspec.json.Encoder().encode
_REMEMBERED_SESSIONS = 10_000


class Written(Struct, frozen=True):
    events: list[Event]
    journal_number: int | None


class _Waiting(Struct, frozen=True):
    commit: Commit
    repositories: Sequence[Repository]
    done: asyncio.Future[Written]


class Writer:
    def __init__(self, directory: Path, connection: sqlite3.Connection, lease: Lease) -> None:
        self._directory = directory
        self._connection = connection
        self._queries = Queries(connection)
        self._lease = lease
        self._waiting: list[_Waiting] = []
        # True only for as long as nobody else has held the lease.
        self._sessions: dict[str, tuple[SessionInfo, int]] = {}
        self._open_turns: dict[str, TurnInfo] = {}

    def forget(self) -> None:
        self._sessions.clear()
        self._open_turns.clear()

    def submit(
        self, commit: Commit, repositories: Sequence[Repository] = ()
    ) -> asyncio.Future[Written]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self.flush)
        done: asyncio.Future[Written] = loop.create_future()
        self._waiting.append(_Waiting(commit, repositories, done))
        return done

    def flush(self) -> None:
        group, self._waiting = self._waiting, []
        if not group:
            return
        results: Sequence[Written | Exception]
        try:
            with explained(self._directory), transaction(self._connection):
                self._lease.verify()
                results = self._write_group(group)
        except Exception as error:
            self.forget()
            results = [error] * len(group)
        for waiting, result in zip(group, results, strict=True):
            if waiting.done.cancelled():
                continue
            if isinstance(result, Exception):
                waiting.done.set_exception(result)
            else:
                waiting.done.set_result(result)

    def finish_applying(self, number: int, repositories: Sequence[Repository]) -> None:
        # If a power cut loses this, the entry is applied again, which changes nothing.
        with transaction(self._connection, synced=False):
            self._lease.verify()
            self._connection.execute("DELETE FROM applying WHERE number = ?", (number,))
            if repositories:
                self._connection.execute(
                    "UPDATE journal SET repositories = ? WHERE number = ?",
                    (_encode(repositories), number),
                )

    def _write_group(self, group: list[_Waiting]) -> list[Written | Exception]:
        if len(self._sessions) > _REMEMBERED_SESSIONS:
            self.forget()
        at = timestamp()
        rows: list[tuple[object, ...]] = []
        results: list[Written | Exception] = []
        for waiting in group:
            try:
                numbered = self._admit(waiting.commit, at, rows)
            except (MoorageError, UnicodeError) as error:
                results.append(error)
            else:
                results.append(Written(numbered, self._write_extras(waiting, numbered)))
        self._connection.executemany(
            "INSERT INTO events (session, seq, turn, type, at, data) VALUES (?, ?, ?, ?, ?, ?)",
            rows,
        )
        return results

    def _admit(self, commit: Commit, at: str, rows: list[tuple[object, ...]]) -> list[Event]:
        """Number a commit's events and update the records, or raise having changed nothing."""
        first, seq = self._session(commit.session)
        session = first
        turns: dict[str, TurnInfo] = {}
        numbered, new_rows = [], []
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
            new_rows.append((commit.session, seq, commit.turn, kind, at, _encode(payload)))
        if session is None:
            raise StateError(f"Session {commit.session} has not started.")
        rows += new_rows
        self._sessions[commit.session] = session, seq
        if session is not first:
            save_session(self._connection, session)
        for turn in turns.values():
            save_turn(self._connection, turn)
            if turn.state in OPEN_STATES:
                self._open_turns[turn.id] = turn
            else:
                self._open_turns.pop(turn.id, None)
        return numbered

    def _write_extras(self, waiting: _Waiting, numbered: list[Event]) -> int | None:
        commit, execute = waiting.commit, self._connection.execute
        for event in numbered:
            if isinstance(event.data, events.ApprovalRequested):
                execute(
                    "INSERT INTO approvals (id, session, seq) VALUES (?, ?, ?)",
                    (event.data.id, event.session, event.seq),
                )
            elif isinstance(event.data, events.ApprovalDecided):
                execute("DELETE FROM approvals WHERE id = ?", (event.data.id,))
        if commit.blobs:
            insert_blobs(self._connection, commit.blobs)
        if (files := commit.files) is None:
            return None
        position = (commit.session, numbered[0].seq)
        number = execute(
            """INSERT INTO journal (session, seq, turn, kind, repositories, changes)
               VALUES (?, ?, ?, ?, ?, ?)""",
            (
                *position,
                files.turn,
                files.kind,
                *map(_encode, (waiting.repositories, files.changes)),
            ),
        ).lastrowid
        execute("INSERT INTO applying (number, session, seq) VALUES (?, ?, ?)", (number, *position))
        return number

    def _session(self, session: str) -> tuple[SessionInfo | None, int]:
        if known := self._sessions.get(session):
            return known
        found = self._queries.sessions(1, session)
        return (found[0], found[0].last_seq) if found else (None, 0)

    def _turn(self, turn: str) -> TurnInfo | None:
        return self._open_turns.get(turn) or self._queries.turn(turn)


def save_session(connection: sqlite3.Connection, session: SessionInfo) -> None:
    connection.execute(
        """INSERT INTO sessions (id, record) VALUES (?, ?)
           ON CONFLICT (id) DO UPDATE SET record = excluded.record""",
        (session.id, _encode(session)),
    )


def save_turn(connection: sqlite3.Connection, turn: TurnInfo) -> None:
    connection.execute(
        """INSERT INTO turns (id, session, state, undone, record) VALUES (?, ?, ?, ?, ?)
           ON CONFLICT (id) DO UPDATE
           SET state = excluded.state, undone = excluded.undone, record = excluded.record""",
        (turn.id, turn.session, turn.state, turn.undone, _encode(turn)),
    )
