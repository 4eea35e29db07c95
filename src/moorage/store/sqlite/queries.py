"""Reading `state.db`."""

import sqlite3

from moorage.store import queries


class Queries(queries.Queries):
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute

    def rows(self, query: str, *values: object) -> sqlite3.Cursor:
        return self._execute(query, values)

    def last_entry(self) -> int:
        [(number,)] = self._execute("SELECT ifnull(max(number), 0) FROM journal").fetchall()
        return int(number)

    def needs_recovery(self) -> bool:
        query = "SELECT 1 FROM applying UNION ALL SELECT 1 FROM turns WHERE state = 'running'"
        return bool(self._execute(f"{query} LIMIT 1").fetchall())
