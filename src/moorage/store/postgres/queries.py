"""Reading one workspace's log and records. Everything blocks."""

from collections.abc import Collection

from moorage.core.events import Event
from moorage.core.records import SessionInfo, TurnInfo
from moorage.core.store import JournalEntry
from moorage.store import rows
from moorage.store.postgres.database import Database, Row
from moorage.store.rows import Condition, where_given

# Events that tell of changes to an attached folder stay unseen until those changes are there.
_APPLIED = """e.seq < ALL (SELECT seq FROM journal j
    WHERE j.workspace = %s AND j.session = e.session AND NOT is_applied)"""
# Of a row of `leases`. A turn that is due is not abandoned: a worker will take it up.
NEEDS_RECOVERY = """leases.plan IS NOT NULL OR
    EXISTS (SELECT FROM journal WHERE workspace = leases.workspace AND NOT is_applied) OR EXISTS
    (SELECT FROM turns WHERE workspace = leases.workspace AND state = 'running' AND NOT is_due)"""


class Queries:
    def __init__(self, database: Database, workspace: str, *, is_attached: bool) -> None:
        self._database = database
        self._workspace = workspace
        self._is_attached = is_attached

    def events(
        self,
        session: str,
        after: int,
        limit: int | None,
        turn: str | None,
        types: Collection[str] | None,
    ) -> list[Event]:
        found = self._select(
            f"{rows.EVENT} FROM events e",
            ("e.session = %s", session),
            ("e.seq > %s::bigint", after),
            ("e.turn = %s", turn),
            ("e.type = ANY(%s)", None if types is None else list(types)),
            (_APPLIED, self._workspace if self._is_attached else None),
            order="e.seq",
            limit=limit,
        )
        return rows.events_in(found)

    def pending_approvals(self) -> list[Event]:
        joined = "approvals a JOIN events e USING (workspace, session, seq)"
        return rows.events_in(self._select(f"{rows.EVENT} FROM {joined}", order="a.number"))

    def session(self, session: str) -> SessionInfo | None:
        return next(iter(self.sessions(1, session)), None)

    def sessions(self, limit: int | None, session: str | None = None) -> list[SessionInfo]:
        source = """s.record, e.seq, e.at FROM sessions s, LATERAL (SELECT seq, at FROM events
            WHERE workspace = s.workspace AND session = s.id ORDER BY seq DESC LIMIT 1) e"""
        found = self._select(source, ("s.id = %s", session), order="s.number DESC", limit=limit)
        return rows.sessions_in(found)

    def turn(self, turn: str) -> TurnInfo | None:
        found = self._select("record FROM turns", ("id = %s", turn), order="id")
        return next(iter(rows.turns_in(found)), None)

    def turns(
        self, session: str | None, states: Collection[str] | None, limit: int | None
    ) -> list[TurnInfo]:
        found = self._select(
            "record FROM turns",
            ("session = %s", session),
            ("state = ANY(%s)", None if states is None else list(states)),
            order="number DESC",
            limit=limit,
        )
        return rows.turns_in(found)

    def due_turns(self) -> list[TurnInfo]:
        query = "SELECT record FROM turns WHERE workspace = %s AND is_due ORDER BY number"
        return rows.turns_in(self._database.rows(query, self._workspace))

    def last_changed_turn(self, session: str | None, undone: bool) -> TurnInfo | None:
        found = self._select(
            """t.record FROM journal j, LATERAL (SELECT record, undone FROM turns
               WHERE workspace = j.workspace AND id = j.turn) t""",
            ("j.session = %s", session),
            ("t.undone = %s", undone),
            order="j.number DESC",
            limit=1,
        )
        return next(iter(rows.turns_in(found)), None)

    def journal(self, session: str | None, turn: str | None, after: int) -> list[JournalEntry]:
        found = self._select(
            f"{rows.JOURNAL_ENTRY} FROM journal",
            ("session = %s", session),
            ("turn = %s", turn),
            ("number > %s::bigint", after),
            order="number",
        )
        return rows.journal_in(found)

    def stamp_of(self, number: int) -> str | None:
        """What tells this journal entry from one of the same number in a restored database."""
        found = self._select("stamp FROM journal", ("number = %s", number), order="number")
        return next((stamp for (stamp,) in found), None) if number else ""

    def unapplied(self) -> list[JournalEntry]:
        query = f"""SELECT {rows.JOURNAL_ENTRY} FROM journal
            WHERE workspace = %s AND NOT is_applied ORDER BY number"""
        return rows.journal_in(self._database.rows(query, self._workspace))

    def needs_recovery(self) -> bool:
        query = f"SELECT 1 FROM leases WHERE workspace = %s AND ({NEEDS_RECOVERY})"
        return bool(self._database.rows(query, self._workspace))

    def _select(
        self, source: str, *conditions: Condition, order: str, limit: int | None = None
    ) -> list[Row]:
        where, values = where_given(("workspace = %s", self._workspace), *conditions)
        query = f"SELECT {source} {where} ORDER BY {order} LIMIT %s::bigint"
        return self._database.rows(query, *values, limit)
