"""Reading one workspace's log and records in a cluster. Everything blocks."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from moorage.core.records import TurnInfo
from moorage.store import queries
from moorage.store.postgres.database import Database, Row

# Of a row of `leases`. A turn that is due is not abandoned: a worker will take it up.
NEEDS_RECOVERY = """leases.plan IS NOT NULL
    OR leases.branch = '' AND EXISTS
        (SELECT FROM journal WHERE workspace = leases.workspace AND NOT is_applied)
    OR EXISTS (SELECT FROM turns WHERE workspace = leases.workspace AND branch = leases.branch
        AND state = 'running' AND NOT is_due)"""

_TABLES = ("events", "sessions", "turns", "approvals", "journal", "leases")
_VIEWS = {"applying": "journal WHERE NOT is_applied AND"} | {t: f"{t} WHERE" for t in _TABLES}


class Position(NamedTuple):
    """How far the folder's files have come: the journal's newest entry, with its stamp.

    A change of times alone makes no entry, so `version` differs whenever another process may have
    made one.
    """

    entry: int
    stamp: str
    version: int


class Queries(queries.Queries):
    def __init__(self, database: Database, workspace: str) -> None:
        self._database = database
        self._workspace = workspace

    def rows(self, query: str, *values: object) -> list[Row]:
        query, views = _for_one_workspace(query)
        return self._database.rows(query, *[self._workspace] * views, *values)

    def stream(self, query: str, *values: object) -> Iterator[Row]:
        query, views = _for_one_workspace(query)
        return self._database.stream(query, *[self._workspace] * views, *values)

    def due_turns(self, branch: str) -> list[TurnInfo]:
        query = "SELECT record FROM turns WHERE is_due AND branch = ? ORDER BY number"
        return queries.turns_in(self.rows(query, branch))

    def abandoned_turns(self, branch: str) -> list[TurnInfo]:
        query = "SELECT record FROM turns WHERE state = 'running' AND NOT is_due AND branch = ?"
        return queries.turns_in(self.rows(query, branch))

    def folder_position(self) -> Position:
        [row] = self.rows("SELECT last_entry, stamp, last_event FROM leases WHERE branch = ''")
        return Position(*row)

    def stamp_of(self, number: int) -> str | None:
        """What tells this journal entry from one of the same number in a restored database."""
        found = self.rows("SELECT stamp FROM journal WHERE number = ?", number)
        return next((stamp for (stamp,) in found), None) if number else ""

    def needs_recovery(self, branch: str) -> bool:
        query = f"SELECT 1 FROM leases WHERE branch = ? AND ({NEEDS_RECOVERY})"
        return bool(self.rows(query, branch))

    def branches_to_recover(self) -> list[str]:
        query = """SELECT DISTINCT branch FROM turns
            WHERE state = 'running' AND NOT is_due AND branch <> '' """
        return [branch for (branch,) in self.rows(query)]


@lru_cache(256)
def _for_one_workspace(query: str) -> tuple[str, int]:
    """Hide each table behind a view of one workspace's rows, which the planner then inlines.

    Also return the number of views, each of which takes the workspace as a value.
    """
    views = [
        f"{name} AS NOT MATERIALIZED (SELECT * FROM {source} workspace = %s)"
        for name, source in _VIEWS.items()
        if name in query
    ]
    return f"WITH {', '.join(views)} {query.replace('?', '%s')}", len(views)
