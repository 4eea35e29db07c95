"""Checking that a workspace's database, log, records and blobs agree."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from msgspec.structs import replace

from moorage.core import events
from moorage.core.events import Event
from moorage.core.maintenance import CheckReport
from moorage.core.progress import Meter, ProgressSink
from moorage.core.records import OPEN_STATES
from moorage.store.queries import Queries
from moorage.store.replay import Replay
from moorage.store.snapshot import Snapshot, snapshot_of

_REPORTED_PROBLEMS = 100


def verify(directory: Path, on_progress: ProgressSink) -> CheckReport:
    with snapshot_of(directory) as snapshot:
        stored = snapshot.stored_blobs()
        found = chain(_database(snapshot), _log(snapshot), _blobs(snapshot, stored, on_progress))
        problems = list(islice(found, _REPORTED_PROBLEMS))
        [(count,)] = snapshot.connection.execute("SELECT count(*) FROM events").fetchall()
    return CheckReport(not problems, problems, count, len(stored))


def _database(snapshot: Snapshot) -> Iterator[str]:
    for (finding,) in snapshot.connection.execute("PRAGMA integrity_check").fetchall():
        if finding != "ok":
            yield f"The database is damaged: {finding}."
    if snapshot.connection.execute("SELECT 1 FROM applying").fetchall():
        yield "A committed change has not reached the files."


def _log(snapshot: Snapshot) -> Iterator[str]:
    replay, debts = Replay(), _Debts()
    try:
        for row in snapshot.events():
            debts.add(replay.add_event(row))
        for entry in snapshot.journal():
            replay.add_journal_entry(entry)
        yield from _records(Queries(snapshot.connection), replay)
    except ValueError as error:
        yield f"In the log, {error}."
        return
    yield from debts.problems
    for turn, owed in debts.open.items():
        if owed and replay.turns[turn].state not in OPEN_STATES:
            yield f"Turn {turn} ended with no result for {', '.join(sorted(owed))}."


def _records(queries: Queries, replay: Replay) -> Iterator[str]:
    sessions = {
        s.id: replace(s, last_seq=1, updated_at=s.created_at) for s in queries.sessions(None)
    }
    turns = {turn.id: turn for turn in queries.turns(None, None, None)}
    for name in sorted(sessions.keys() | replay.sessions.keys()):
        derived = replay.sessions.get(name)
        if sessions.get(name) != derived:
            yield f"The record of session {name} differs from its events."
    for name in sorted(turns.keys() | replay.turns.keys()):
        if turns.get(name) != replay.turns.get(name):
            yield f"The record of turn {name} differs from its events."
    if queries.pending_approvals() != list(replay.approvals.values()):
        yield "The list of pending approvals differs from the events."


def _blobs(snapshot: Snapshot, stored: dict[str, int], on_progress: ProgressSink) -> Iterator[str]:
    for digest in sorted(snapshot.needed_blobs(snapshot.manifest.expired_before) - stored.keys()):
        yield f"The blob {digest} is missing."
    meter = Meter("Checking", sum(stored.values()), on_progress)
    for digest, size in sorted(stored.items()):
        if not snapshot.blobs.is_sound(digest):
            yield f"The blob {digest} is damaged."
        meter.add(size)
    meter.finish()


class _Debts:
    """The calls and commands of each turn that still owe their one result."""

    def __init__(self) -> None:
        self.open: dict[str, set[str]] = defaultdict(set)
        self.problems: list[str] = []

    def add(self, event: Event) -> None:
        if event.turn is None:
            return
        match data := event.data:
            case events.TextCompleted():
                self.open[event.turn].update(call.id for call in data.calls)
            case events.CommandStarted():
                self.open[event.turn].add(data.execution)
            case events.CallAnswered(call=name) | events.CommandFinished(execution=name):
                if name not in self.open[event.turn]:
                    self.problems.append(f"Turn {event.turn} has a result too many for {name}.")
                self.open[event.turn].discard(name)
