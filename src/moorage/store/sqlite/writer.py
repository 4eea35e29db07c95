"""Writing `state.db`. Commits that arrive together share one transaction, and so one flush."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from moorage.core import events
from moorage.core.errors import MoorageError
from moorage.core.events import Event
from moorage.core.records import (
    SessionInfo,
    TurnInfo,
    timestamp,
)
from moorage.core.store import Commit, JournalEntry, Repository
from moorage.store.documents import packed
from moorage.store.sequencer import Sequencer
from moorage.store.sqlite.blobs import insert_blobs
from moorage.store.sqlite.database import Connection, explained, transaction
from moorage.store.sqlite.lease import Lease
from moorage.store.sqlite.queries import Queries

_encode = msgspec.json.Encoder().encode


class _Waiting(Struct, frozen=True):
    commit: Commit
    repositories: Sequence[Repository]
    is_applied: bool
    done: asyncio.Future[list[Event]]


class Writer:
    """See `Journal`. `on_news` is given a session whose readers may have something to read."""

    def __init__(
        self, directory: Path, connection: Connection, lease: Lease, on_news: Callable[[str], None]
    ) -> None:
        self._directory = directory
        self._connection = connection
        self._lease = lease
        self._on_news = on_news
        self._waiting: list[_Waiting] = []
        self._queries = Queries(connection)
        self._sequencer = Sequencer(self._queries)

    def forget(self) -> None:
        self._sequencer.forget()

    async def write(
        self, commit: Commit, repositories: Sequence[Repository] = (), *, is_applied: bool = True
    ) -> list[Event]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self.flush)
        done: asyncio.Future[list[Event]] = loop.create_future()
        self._waiting.append(_Waiting(commit, repositories, is_applied, done))
        stored = await done
        self._on_news(commit.session)
        return stored

    async def last_entry(self) -> int:
        self.flush()
        with explained(self._directory):
            self._lease.verify()
            return self._queries.last_entry()

    async def unapplied(self) -> list[JournalEntry]:
        with explained(self._directory):
            if entries := self._queries.unapplied():
                self._lease.verify()
        return entries

    async def mark_applied(self, entry: JournalEntry) -> None:
        with explained(self._directory), transaction(self._connection):
            self._lease.verify()
            self._connection.execute("DELETE FROM applying WHERE number = ?", (entry.number,))
            self._connection.execute(
                "UPDATE journal SET repositories = ? WHERE number = ?",
                (_encode(entry.repositories), entry.number),
            )
        self._on_news(entry.session)

    def flush(self) -> None:
        group, self._waiting = self._waiting, []
        if not group:
            return
        results: Sequence[list[Event] | Exception]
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

    def _write_group(self, group: list[_Waiting]) -> list[list[Event] | Exception]:
        self._sequencer.trim()
        at = timestamp()
        rows: list[tuple[object, ...]] = []
        results: list[list[Event] | Exception] = []
        for waiting in group:
            try:
                admitted = self._sequencer.admit(waiting.commit, at)
            except (MoorageError, UnicodeError) as error:
                results.append(error)
                continue
            for event, data in zip(admitted.events, admitted.data, strict=True):
                rows.append((event.session, event.seq, event.turn, event.type, at, packed(data)))
            if admitted.session:
                save_session(self._connection, admitted.session)
            for turn in admitted.turns:
                save_turn(self._connection, turn)
            self._write_extras(waiting, admitted.events)
            results.append(admitted.events)
        self._connection.executemany(
            "INSERT INTO events (session, seq, turn, type, at, data) VALUES (?, ?, ?, ?, ?, ?)",
            rows,
        )
        return results

    def _write_extras(self, waiting: _Waiting, numbered: list[Event]) -> None:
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
            return
        position = (commit.session, numbered[0].seq)
        number = execute(
            """INSERT INTO journal (session, seq, turn, kind, repositories, changes)
               VALUES (?, ?, ?, ?, ?, ?)""",
            (
                *position,
                files.turn,
                files.kind,
                _encode(waiting.repositories),
                packed(_encode(files.changes)),
            ),
        ).lastrowid
        if not waiting.is_applied:
            execute("INSERT INTO applying VALUES (?, ?, ?)", (number, *position))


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
