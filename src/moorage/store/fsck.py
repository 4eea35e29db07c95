"""Checking that a workspace's database, log, records and blobs agree."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import chain, islice

from msgspec.structs import replace

from moorage.core.maintenance import CheckReport
from moorage.core.progress import Meter, ProgressSink
from moorage.store.blobs import is_sound
from moorage.store.queries import Queries
from moorage.store.replay import Replay
from moorage.store.snapshot import Snapshot

_REPORTED_PROBLEMS = 100


def verify(taking: AbstractContextManager[Snapshot], on_progress: ProgressSink) -> CheckReport:
    with taking as snapshot:
        stored, replay = snapshot.stored_blobs(), Replay()
        found = chain(
            snapshot.own_problems(), _log(snapshot, replay), _blobs(snapshot, stored, on_progress)
        )
        problems = list(islice(found, _REPORTED_PROBLEMS))
    return CheckReport(not problems, problems, sum(replay.last_seqs.values()), len(stored))


def _log(snapshot: Snapshot, replay: Replay) -> Iterator[str]:
    try:
        if snapshot.records.unapplied():
            yield "A committed change has not reached the files."
        for row in snapshot.events():
            replay.add_event(row)
        for entry in snapshot.journal():
            replay.add_journal_entry(entry)
        yield from _records(snapshot.records, replay)
    except ValueError as error:
        yield f"In the log, {error}."
        return
    for problem in replay.unpaired():
        yield f"In the log, {problem}."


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
    needed = snapshot.needed_blobs(snapshot.manifest.expired_before)
    omitted = {omission.digest for omission in snapshot.blobs.table.omissions()}
    for digest in sorted(needed - omitted - stored.keys()):
        yield f"The blob {digest} is missing."
    meter = Meter("Checking", sum(stored.values()), on_progress)
    for digest, size in sorted(stored.items()):
        if not is_sound(snapshot.blobs, digest):
            yield f"The blob {digest} is damaged."
        meter.add(size)
    meter.finish()
