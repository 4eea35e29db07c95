"""Asking the worker that has a workspace's lease to write for us.

This is a call, not a queue: a request is for one hold of the lease, and nothing rests on it.
"""

import asyncio
import secrets
from contextlib import AbstractContextManager, suppress
from functools import partial

from moorage.core.errors import OutageError, StoreError
from moorage.core.tasks import shielded
from moorage.store.postgres.database import Database, Row
from moorage.store.postgres.lease import THIS_LEASE, Lease
from moorage.store.postgres.notify import Notices

_LOOK_SECONDS = 1.0


class PostgresMailbox:
    """See `Mailbox`."""

    def __init__(self, database: Database, notices: Notices, lease: Lease) -> None:
        self._database = database
        self._notices = notices
        self._workspace = lease.key.workspace
        self._lease = lease
        self._taken: set[int] = set()

    async def ask(self, request: bytes) -> bytes | None:
        number = secrets.randbits(63)
        with self._notices.watching(f"reply {number}", f"lease {self._workspace}") as alarm:
            try:
                await self._send(number, request)
                while await self._may_be_answered(number):
                    await alarm.sleep(_LOOK_SECONDS)
            finally:
                withdrawn = await shielded(self._database.run(partial(self._end, number)))
        for is_taken, reply in withdrawn:
            if is_taken and reply is None:
                raise OutageError(
                    "A worker took this request and was then lost, so it may or may not be done.",
                    "Look at the session before you send it again.",
                )
            return reply and bytes(reply)
        return None

    def listening(self) -> AbstractContextManager[asyncio.Event]:
        self._taken.clear()
        return self._notices.watching(f"request {self._workspace}")

    async def take(self) -> list[tuple[int, bytes]]:
        # It gives those that were taken before too, in case that answer was lost.
        query = f"""UPDATE requests SET is_taken = true
            WHERE {THIS_LEASE} AND epoch = %s AND reply IS NULL RETURNING number, request"""
        found = await self._rows(query, *self._lease.key, self._lease.hold.epoch)
        new = [(number, request) for number, request in found if number not in self._taken]
        self._taken.update(number for number, _ in new)
        return new

    async def reply(self, number: int, reply: bytes) -> None:
        query = """UPDATE requests SET reply = %s WHERE number = %s
            RETURNING pg_notify(current_schema, 'reply ' || number)"""
        await self._rows(query, reply, number)

    async def _send(self, number: int, request: bytes) -> None:
        query = f"""INSERT INTO requests (number, workspace, branch, epoch, request)
            SELECT %s, workspace, branch, epoch, %s FROM leases
            WHERE {THIS_LEASE} AND is_worker AND until > now() ON CONFLICT DO NOTHING
            RETURNING pg_notify(current_schema, 'request ' || workspace)"""
        await self._rows(query, number, request, *self._lease.key)

    def _end(self, number: int) -> list[Row]:
        """Whoever gets the row first wins: the worker by taking it, or we by voiding its epoch.

        Deleting it would not do: sent twice, that would show a finished request as never taken.
        """
        query = "UPDATE requests SET epoch = 0 WHERE number = %s RETURNING is_taken, reply"
        if withdrawn := self._database.rows(query, number):
            with suppress(StoreError):  # The workers' sweep clears up too.
                self._database.rows("DELETE FROM requests WHERE number = %s", number, patience=0)
        return withdrawn

    async def _may_be_answered(self, number: int) -> bool:
        query = """SELECT 1 FROM requests JOIN leases USING (workspace, branch, epoch)
            WHERE number = %s AND reply IS NULL AND until > now()"""
        return bool(await self._rows(query, number))

    async def _rows(self, query: str, *values: object) -> list[Row]:
        return await self._database.run(partial(self._database.rows, query, *values))
