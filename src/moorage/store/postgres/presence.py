"""Who is watching a workspace, on any machine, and would answer a running command's question."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from moorage.core.errors import StoreError
from moorage.core.records import new_id
from moorage.store.postgres.database import Database


class Presence:
    def __init__(self, database: Database, workspace: str) -> None:
        self._database = database
        self._workspace = workspace
        self._tasks: set[asyncio.Task[None]] = set()

    @contextmanager
    def attended(self, session: str | None) -> Iterator[None]:
        left = asyncio.Event()
        self._tasks.add(task := asyncio.create_task(self._stay(session, left)))
        task.add_done_callback(self._tasks.discard)
        try:
            yield
        finally:
            left.set()

    async def is_attended(self, session: str) -> bool:
        query = """SELECT 1 FROM attendants
            WHERE workspace = %s AND coalesce(session = %s, true) AND until > now()"""
        work = partial(self._database.rows, query, self._workspace, session)
        return bool(await self._database.run(work))

    async def _stay(self, session: str | None, left: asyncio.Event) -> None:
        """The row runs out by itself if this process dies."""
        id, period = new_id("p"), float(self._database.config.lease)
        query = """INSERT INTO attendants VALUES (%s, %s, %s, now() + make_interval(secs => %s))
            ON CONFLICT (id) DO UPDATE SET until = excluded.until"""
        while not left.is_set():
            await self._try(query, id, self._workspace, session, period * 2)
            with suppress(TimeoutError):
                await asyncio.wait_for(left.wait(), period)
        await self._try("DELETE FROM attendants WHERE id = %s", id)

    async def _try(self, query: str, *values: object) -> None:
        with suppress(StoreError, RuntimeError):  # The second, once the database is closed.
            await self._database.run(partial(self._database.rows, query, *values, patience=1))
