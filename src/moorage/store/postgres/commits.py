"""The order of a commit's work: large blobs first, and then the one statement."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from moorage.core.errors import LeaseError, OutageError
from moorage.core.events import Event
from moorage.core.store import Commit, JournalEntry, Repository
from moorage.core.tasks import shielded
from moorage.core.threads import run_to_end
from moorage.store.content.writing import store_large
from moorage.store.postgres.blobs import Blobs
from moorage.store.postgres.database import Database
from moorage.store.postgres.lease import Hold, Lease
from moorage.store.postgres.queries import Queries
from moorage.store.postgres.writer import Application, Writer

T = TypeVar("T")


class Commits:
    """See `Journal`. `on_news` is given a session whose readers may have something to read."""

    def __init__(
        self,
        database: Database,
        lease: Lease,
        writer: Writer,
        queries: Queries,
        blobs: Blobs,
        on_news: Callable[[str], None],
    ) -> None:
        self._database = database
        self._lease = lease
        self._writer = writer
        self._queries = queries
        self._blobs = blobs
        self._on_news = on_news
        self._writing = asyncio.Lock()
        self._tasks: set[asyncio.Task[object]] = set()

    async def write(
        self, commit: Commit, repositories: Sequence[Repository] = (), *, is_applied: bool = True
    ) -> list[Event]:
        application = Application(repositories, is_applied=is_applied)
        return await self.committing(commit, lambda hold: self.store(hold, commit, application))

    async def last_entry(self) -> int:
        async with self._writing:
            return self._lease.hold.last_entry

    async def unapplied(self) -> list[JournalEntry]:
        if entries := await self._database.run(self._queries.unapplied):
            await self._lease.confirm()
        return entries

    async def mark_applied(self, entry: JournalEntry) -> None:
        await self.in_order(partial(self._writer.mark_applied, entry=entry), is_brief=True)
        self._on_news(entry.session)

    async def committing(self, commit: Commit, work: Callable[[Hold], list[Event]]) -> list[Event]:
        """`work` calls `store`."""
        stored = await self.in_order(work, is_brief=not (commit.blobs or commit.files))
        self._on_news(commit.session)
        return stored

    def store(self, hold: Hold, commit: Commit, application: Application) -> list[Event]:
        """This blocks."""
        small = store_large(self._blobs.table, commit.blobs or {})
        try:
            return self._writer.write(hold, commit, small, application)
        except OutageError as error:
            # Whether it was stored is unknown. The next holder will see, since it goes by the log.
            raise LeaseError(error.cause, error.remedy) from error

    async def in_order(self, work: Callable[[Hold], T], *, is_brief: bool = False) -> T:
        """Do blocking work after all that came before it, even if the caller is cancelled."""
        self._tasks.add(task := asyncio.create_task(self._do(work, is_brief)))
        task.add_done_callback(self._tasks.discard)
        return await shielded(task)

    async def drain(self) -> None:
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _do(self, work: Callable[[Hold], T], is_brief: bool) -> T:
        async with self._writing:
            hold = self._lease.hold
            try:
                # Long work must not take the database's threads, which also renew the lease.
                return await (self._database.run if is_brief else run_to_end)(partial(work, hold))
            except LeaseError:
                hold.over.set()
                raise
