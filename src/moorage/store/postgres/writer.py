"""Writing a commit as one statement, behind the lease's fence. Everything blocks.

One statement is one round trip, and a process that is paused can never be inside it, holding locks.
"""

import os
from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct

from moorage.core import events
from moorage.core.effects import Entry
from moorage.core.errors import StateError
from moorage.core.events import Event
from moorage.core.records import TurnInfo, timestamp
from moorage.core.store import Commit, JournalEntry, Repository
from moorage.store.content.writing import rows_of
from moorage.store.postgres import tables
from moorage.store.postgres.database import Database
from moorage.store.postgres.lease import THIS_LEASE, Hold, LeaseKey, lost
from moorage.store.postgres.queries import Queries
from moorage.store.sequencer import Admitted, Sequencer

_encode = msgspec.json.Encoder().encode

# The lease's `last_event` makes it harmless to send the statement again when its answer was lost.
# The row in `event_counts` puts the commits of the folder and of all branches in one order.
_FENCE = f"""held AS (UPDATE leases
        SET last_event = %s::bigint, last_entry = %s::bigint, stamp = %s
        WHERE {THIS_LEASE} AND epoch = %s::bigint AND last_event = %s::bigint RETURNING workspace),
    fence AS (UPDATE event_counts c SET last_event = last_event + %s::bigint FROM held
        WHERE c.workspace = held.workspace
        RETURNING c.workspace, last_event - %s::bigint AS base)"""


class Application(Struct, frozen=True):
    """How a commit's file update is stored.

    `entries` and `times` are for files that are rows. An update that is not yet `is_applied` has
    still to reach a folder.
    """

    repositories: Sequence[Repository] = ()
    entries: Mapping[bytes, Entry | None] = {}
    times: Mapping[bytes, int] = {}
    is_applied: bool = True


class Writer:
    """With `for_workers`, a turn that is left running is due."""

    def __init__(
        self, database: Database, key: LeaseKey, queries: Queries, *, for_workers: bool
    ) -> None:
        self._for_workers = for_workers
        self._database = database
        self._key = key
        self._sequencer = Sequencer(queries)
        self._last_event = -1

    def write(
        self, hold: Hold, commit: Commit, small: Mapping[str, bytes], application: Application
    ) -> list[Event]:
        """`small` are the blobs that ride along. On success, `hold` has moved on."""
        if hold.last_event != self._last_event:
            self._sequencer.forget()
        self._sequencer.trim()
        admitted = self._sequencer.admit(commit, timestamp())
        self._last_event = -1
        if (admitted.branch or "") != self._key.branch:
            raise StateError(f"This lease does not cover the session {commit.session}.")
        count = len(admitted.events)
        last_event = hold.last_event + count
        entry, stamp = hold.last_entry, hold.stamp
        statement = tables.Statement()
        _add_log(statement, admitted, self._for_workers)
        statement.insert(
            tables.BLOBS, [(r.name, r.size, r.encoding, r.data) for r in rows_of(small)]
        )
        if commit.files:
            entry, stamp = entry + 1, os.urandom(8).hex()
            _add_files(statement, commit, admitted, application, (entry, stamp))
        statement.retime(application.times, entry)
        fence = (last_event, entry, stamp, *self._key, hold.epoch, hold.last_event, count, count)
        query = f"WITH {', '.join([_FENCE, *statement.parts])} SELECT 1 FROM fence"
        if not self._database.rows(query, *fence, *statement.values):
            landed = f"SELECT 1 FROM leases WHERE {THIS_LEASE} AND epoch = %s AND last_event = %s"
            if not self._database.rows(landed, *self._key, hold.epoch, last_event):
                raise lost()
        hold.last_event, hold.last_entry, hold.stamp = last_event, entry, stamp
        self._last_event = last_event
        return admitted.events

    def mark_applied(self, hold: Hold, entry: JournalEntry) -> None:
        query = f"""WITH fence AS (SELECT workspace FROM leases
                WHERE {THIS_LEASE} AND epoch = %s FOR SHARE)
            UPDATE journal j SET is_applied = true, repositories = %s FROM fence
            WHERE j.workspace = fence.workspace AND number = %s RETURNING 1"""
        values = (*self._key, hold.epoch, _encode(entry.repositories), entry.number)
        if not self._database.rows(query, *values):
            raise lost()


def turn_row(turn: TurnInfo, number: int, branch: str, *, is_due: bool) -> tuple[object, ...]:
    return turn.id, number, turn.session, branch, turn.state, turn.undone, is_due, _encode(turn)


def _add_log(statement: tables.Statement, admitted: Admitted, for_workers: bool) -> None:
    numbered, branch = list(enumerate(admitted.events, 1)), admitted.branch or ""
    statement.insert(
        tables.EVENTS,
        [
            (number, event.session, event.seq, event.turn, event.type, event.at, data)
            for (number, event), data in zip(numbered, admitted.data, strict=True)
        ],
    )
    if session := admitted.session:
        statement.insert(tables.SESSIONS, [(session.id, 1, _encode(session))])
    statement.insert(
        tables.TURNS,
        [
            turn_row(t, 1, branch, is_due=for_workers and t.state == "running")
            for t in admitted.turns
        ],
    )
    asked, decided = {}, []
    for number, event in numbered:
        if isinstance(event.data, events.ApprovalRequested):
            asked[event.data.id] = (event.data.id, number, event.session, event.seq)
        elif isinstance(event.data, events.ApprovalDecided) and not asked.pop(event.data.id, None):
            decided.append(event.data.id)
    statement.insert(tables.APPROVALS, list(asked.values()))
    statement.delete(tables.APPROVALS, decided)


def _add_files(
    statement: tables.Statement,
    commit: Commit,
    admitted: Admitted,
    application: Application,
    position: tuple[int, str],
) -> None:
    assert commit.files is not None
    files, entries, (number, stamp) = commit.files, application.entries, position
    documents = _encode(application.repositories), _encode(files.changes)
    place = commit.session, admitted.events[0].seq, files.turn, files.kind
    statement.insert(tables.JOURNAL, [(number, *place, *documents, stamp, application.is_applied)])
    if entries:
        statement.insert(tables.FILES, [tables.file_row(p, e) for p, e in entries.items() if e])
        statement.delete(tables.FILES, [tables.key_of(p) for p, e in entries.items() if not e])
