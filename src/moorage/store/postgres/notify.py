"""Waking whoever waits for a change, through LISTEN and NOTIFY.

A notice carries only a topic. Whoever is woken reads the tables, and also does so now and then
without one, so a lost notice costs time and nothing else.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import psycopg

from moorage.core.errors import StoreError
from moorage.store.postgres.database import Database

_RECONNECT_SECONDS = 0.25


class Alarm(asyncio.Event):
    async def sleep(self, seconds: float) -> None:
        """Return at the first notice since the last sleep, or after so long."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.wait()
        self.clear()


class Notices:
    """Send a rare one with `pg_notify(channel, topic)`, in the statement that makes the change."""

    def __init__(self, database: Database) -> None:
        self.channel = database.config.schema
        self._database = database
        self._alarms: dict[str, set[Alarm]] = defaultdict(set)
        self._listening: asyncio.Task[None] | None = None
        self._sending: asyncio.Task[None] | None = None
        self._unsent: set[str] = set()

    @contextmanager
    def watching(self, *topics: str) -> Iterator[Alarm]:
        """Enter this before looking at the tables, so that nothing falls in between."""
        self._listening = self._listening or asyncio.create_task(self._listen())
        alarm = Alarm()
        for topic in topics:
            self._alarms[topic].add(alarm)
        try:
            yield alarm
        finally:
            for topic in topics:
                self._alarms[topic].discard(alarm)
                if not self._alarms[topic]:
                    del self._alarms[topic]

    def announce(self, topic: str) -> None:
        """Send a frequent one, soon after its change and together with others.

        Postgres lets only one transaction with a notice commit at a time, flush included. On its
        own a notice needs no flush, so the changes themselves can share theirs.
        """
        self._unsent.add(topic)
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send())

    async def close(self) -> None:
        if self._sending:
            await asyncio.wait([self._sending])
        if self._listening:
            self._listening.cancel()
            await asyncio.wait([self._listening])

    async def _send(self) -> None:
        query = "SELECT pg_notify(current_schema, topic) FROM unnest(%s::text[]) AS topic"
        while self._unsent:
            topics, self._unsent = list(self._unsent), set()
            with suppress(StoreError):
                await self._database.run(partial(self._database.rows, query, topics, patience=0))

    async def _listen(self) -> None:
        parameters = self._database.parameters
        while True:
            with suppress(psycopg.Error):
                connection = await psycopg.AsyncConnection.connect(autocommit=True, **parameters)
                async with connection:
                    await connection.execute(f"LISTEN {self.channel}")
                    for topic in self._alarms:  # Anything may have happened in the meantime.
                        self._ring(topic)
                    async for notice in connection.notifies():
                        self._ring(notice.payload)
            await asyncio.sleep(_RECONNECT_SECONDS)

    def _ring(self, topic: str) -> None:
        for alarm in self._alarms.get(topic, ()):
            alarm.set()
