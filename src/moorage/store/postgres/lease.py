"""The lease among machines: it runs out unless renewed, and its epoch fences every write.

Only the database's clock counts. Running out merely lets another take the lease; what makes the old
holder harmless, however long it was paused, is that each of its statements names its epoch.

The folder has one lease, and each branch has another, which covers the sessions on that branch.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from moorage.core.errors import LeaseError, StoreError
from moorage.core.records import new_id
from moorage.core.tasks import shielded
from moorage.store.postgres.database import Database
from moorage.store.postgres.queries import NEEDS_RECOVERY, Position

_UNTIL = "now() + make_interval(secs => %s)"
THIS_LEASE = "workspace = %s AND branch = %s"
"""The condition for which a `LeaseKey` has the values."""


class LeaseKey(NamedTuple):
    """The folder's has an empty `branch`."""

    workspace: str
    branch: str


@dataclass
class Hold:
    """`last_event` counts the events that were stored under this lease. In the folder's,
    `last_entry` and `stamp` say how far the journal goes.

    `sound_at` is the last event as of which nothing is known to need recovery.
    """

    epoch: int
    last_event: int
    last_entry: int
    stamp: str
    sound_at: int | None
    over: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def position(self) -> Position:
        return Position(self.last_entry, self.stamp, self.epoch)


class Lease:
    def __init__(self, database: Database, key: LeaseKey, *, is_worker: bool) -> None:
        self.key = key
        self._database = database
        self._has_row = not key.branch
        self._is_worker = is_worker
        self._holder = new_id("h")
        self._hold: Hold | None = None
        self._renewing: asyncio.Task[None] | None = None

    @property
    def hold(self) -> Hold:
        if self._hold is None or self._hold.over.is_set():
            raise lost()
        return self._hold

    async def try_acquire(self) -> bool:
        if not self._has_row:
            query = "INSERT INTO leases (workspace, branch) VALUES (%s, %s) ON CONFLICT DO NOTHING"
            await self._database.run(partial(self._database.rows, query, *self.key))
            self._has_row = True
        # Naming the holder makes it harmless to send this twice.
        query = f"""UPDATE leases SET epoch = epoch + 1, holder = %s, is_worker = %s,
            until = {_UNTIL} WHERE {THIS_LEASE} AND (until < now() OR holder = %s)
            RETURNING epoch, last_event, last_entry, stamp,
                CASE WHEN NOT ({NEEDS_RECOVERY}) THEN last_event END"""
        values = (self._holder, self._is_worker, self._period, *self.key, self._holder)
        for row in await self._database.run(partial(self._database.rows, query, *values)):
            self._end()
            self._hold = Hold(*row)
            self._renewing = asyncio.create_task(self._keep(self._hold))
            return True
        return False

    async def confirm(self) -> None:
        await self._renew(self.hold)

    async def is_held_by_a_worker(self) -> bool:
        query = f"SELECT 1 FROM leases WHERE {THIS_LEASE} AND is_worker AND until > now()"
        return bool(await self._database.run(partial(self._database.rows, query, *self.key)))

    async def release(self) -> bool:
        """Return whether any turn is left due. If the database is away, the lease runs out."""
        hold, self._hold = self._hold, None
        if hold is None:
            return False
        hold.over.set()
        self._end()
        query = f"""UPDATE leases SET holder = NULL, until = '-infinity'
            WHERE {THIS_LEASE} AND epoch = %s
            RETURNING EXISTS (SELECT FROM turns
                    WHERE workspace = leases.workspace AND branch = leases.branch AND is_due),
                CASE WHEN is_worker THEN pg_notify(current_schema, 'lease ' || workspace) END"""
        work = partial(self._database.rows, query, *self.key, hold.epoch, patience=1)
        with suppress(StoreError):
            return any(is_due for is_due, _ in await shielded(self._database.run(work)))
        return False

    @property
    def _period(self) -> float:
        return float(self._database.config.lease)

    def _end(self) -> None:
        if self._renewing:
            self._renewing.cancel()

    async def _keep(self, hold: Hold) -> None:
        while not hold.over.is_set():
            await asyncio.sleep(self._period / 3)
            with suppress(StoreError):
                await self._renew(hold)

    async def _renew(self, hold: Hold) -> None:
        query = f"""UPDATE leases SET until = {_UNTIL}
            WHERE {THIS_LEASE} AND epoch = %s AND holder IS NOT NULL RETURNING 1"""
        work = partial(self._database.rows, query, self._period, *self.key, hold.epoch)
        try:
            if not await self._database.run(work):
                raise lost()
        except StoreError:  # After a whole period with no answer, someone else may well have it.
            hold.over.set()
            raise


def lost() -> LeaseError:
    return LeaseError(
        "This process does not hold the workspace's lease, so it wrote nothing.",
        "Another process may have taken over. Try again.",
    )
