"""Working out every record from the log alone, refusing a log that could not have been written."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime

import msgspec
from msgspec import Struct

from moorage.core import events
from moorage.core.effects import FOLDER, Change, is_plain_path, steps_of
from moorage.core.errors import StateError
from moorage.core.events import PROTOCOL_VERSION, Event, decode_payload
from moorage.core.records import (
    OPEN_STATES,
    SessionInfo,
    TurnInfo,
    session_after,
    turn_after,
    turn_of,
)
from moorage.core.store import JournalKind, Repository
from moorage.core.text import listed
from moorage.store.blobs import is_digest

_WITH_CHANGES = (
    events.EffectsReported,
    events.EffectsUndone,
    events.EffectsRedone,
    events.BranchChanged,
)


class EventRow(Struct, frozen=True):
    """An event with its data as it was stored, so that unknown members and types survive."""

    session: str
    seq: int
    turn: str | None
    type: str
    at: str
    data: msgspec.Raw

    @property
    def columns(self) -> tuple[object, ...]:
        return self.session, self.seq, self.turn, self.type, self.at, bytes(self.data)


class JournalRow(Struct, frozen=True):
    """`seq` is the first event of the commit that the entry was part of."""

    session: str
    seq: int
    turn: str
    kind: JournalKind
    repositories: msgspec.Raw
    changes: msgspec.Raw

    @property
    def columns(self) -> tuple[object, ...]:
        documents = bytes(self.repositories), bytes(self.changes)
        return self.session, self.seq, self.turn, self.kind, *documents


class Replay:
    """Its methods raise `ValueError` with the reason why a row is not acceptable."""

    def __init__(self) -> None:
        self.sessions: dict[str, SessionInfo] = {}
        self.last_seqs: dict[str, int] = {}
        self.turns: dict[str, TurnInfo] = {}
        self.approvals: dict[str, Event] = {}
        self.has_outside_root = False
        self._owed: dict[str, set[str]] = defaultdict(set)
        self._surplus: list[tuple[str, str]] = []

    def add_event(self, row: EventRow) -> None:
        place = f"event {row.seq} of session {row.session[:40]}"
        try:
            self._add_event(row)
        except (StateError, ValueError, RecursionError) as error:
            raise ValueError(f"{place} is wrong: {str(error).rstrip('.')}") from error

    def add_journal_entry(self, row: JournalRow) -> None:
        turn = self.turns.get(row.turn)
        if not (
            turn and turn.session == row.session and 0 < row.seq <= self.last_seqs[row.session]
        ):
            raise ValueError(
                f"the journal names a turn or event that is not in the log: {row.turn}"
            )
        self._check_changes(msgspec.json.decode(row.changes, type=list[Change]))
        for repository in msgspec.json.decode(row.repositories, type=list[Repository]):
            if repository.directory and not is_plain_path(repository.directory):
                raise ValueError("the journal names a repository outside the folder")

    def unpaired(self) -> Iterator[str]:
        """Each call and command has one result by the end of its turn, and never a second."""
        for turn, name in self._surplus:
            yield f"turn {turn} has a result too many for {listed([name[:80]])}"
        for turn, owed in self._owed.items():
            if owed and self.turns[turn].state not in OPEN_STATES:
                yield f"turn {turn} ended with no result for {listed(sorted(n[:80] for n in owed))}"

    def _add_event(self, row: EventRow) -> None:
        if row.seq != self.last_seqs.get(row.session, 0) + 1:
            raise ValueError("it does not follow the one before")
        if not (_is_id(row.session) and (row.turn is None or _is_id(row.turn))):
            raise ValueError("an ID holds more than letters, digits, - and _")
        _check_time(row.at)
        data = decode_payload(row.type, bytes(row.data))
        event = Event(PROTOCOL_VERSION, row.seq, row.session, row.turn, row.type, row.at, data)
        self.last_seqs[row.session] = row.seq
        self.sessions[row.session] = session_after(self.sessions.get(row.session), event)
        if (turn := turn_of(event)) is not None:
            self.turns[turn] = turn_after(self.turns.get(turn), event)
        if isinstance(data, _WITH_CHANGES):
            self._check_changes(data.changes)
        elif isinstance(data, events.ApprovalRequested):
            if data.id in self.approvals or row.turn is None:
                raise ValueError("it repeats an approval, or belongs to no turn")
            self.approvals[data.id] = event
        elif isinstance(data, events.ApprovalDecided) and not self.approvals.pop(data.id, None):
            raise ValueError("it decides an approval that is not pending")
        if row.turn is not None:
            self._pair(row.turn, data)

    def _pair(self, turn: str, data: object) -> None:
        match data:
            case events.TextCompleted():
                self._owed[turn].update(call.id for call in data.calls)
            case events.CommandStarted():
                self._owed[turn].add(data.execution)
            case events.CallAnswered(call=name) | events.CommandFinished(execution=name):
                if name not in self._owed[turn]:
                    self._surplus.append((turn, name))
                self._owed[turn].discard(name)

    def _check_changes(self, changes: Iterable[Change]) -> None:
        for step in steps_of(changes):
            self.has_outside_root |= step.root != FOLDER
            if not is_plain_path(step.path):
                raise ValueError(f"a change names {step.path!r}, which is outside the folder")
            for entry in filter(None, (step.before, step.after)):
                needs_content = entry.type in ("file", "symlink")
                if needs_content != is_digest(entry.digest or "") or not 0 <= entry.mode <= 0o7777:
                    raise ValueError(f"the change of {step.path!r} is malformed")
                if abs(entry.mtime_ns) >= 2**63:
                    raise ValueError(f"the time of {step.path!r} is out of range")


def _is_id(text: str) -> bool:
    return len(text) <= 128 and text.isascii() and text.replace("_", "").replace("-", "").isalnum()


def _check_time(text: str) -> None:
    if not (text.endswith("Z") and 1970 < datetime.fromisoformat(text).year < 9999):
        raise ValueError("its time is not a UTC time")
