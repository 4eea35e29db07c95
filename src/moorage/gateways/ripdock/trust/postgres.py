"""The trust store that the nodes of a cluster share."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import msgspec

from moorage.gateways.ripdock.trust.devices import Device
from moorage.gateways.ripdock.trust.sql import SqlTrustStore, device_in

_LOOK_SECONDS = 0.5
_TOPIC = "devices"


class Alarm(Protocol):
    async def sleep(self, seconds: float) -> None:
        """Return at the next notice, or after so long."""


class PostgresTrustStore(SqlTrustStore):
    """See `TrustStore`. A Device that was removed leaves a row with no record."""

    _devices, _notes, _oldest_first = "ripdock_devices", "ripdock_notes", "number"

    def __init__(
        self,
        execute: Callable[[str, Sequence[object]], Awaitable[Sequence[Any]]],
        watching: Callable[[str], AbstractContextManager[Alarm]],
    ) -> None:
        self._execute = execute
        self._watching = watching

    async def change(self, id: str, how: Callable[[Device | None], Device | None]) -> Device | None:
        # It is stored only if nobody else has changed the record, and so holds no lock meanwhile.
        query = """INSERT INTO ripdock_devices AS d VALUES (?, ?, clock_timestamp())
            ON CONFLICT (id) DO UPDATE SET record = excluded.record, at = excluded.at
            WHERE d.record IS NOT DISTINCT FROM ? OR d.record = excluded.record
            RETURNING pg_notify(current_schema, ?)"""
        while True:
            record = await self._record(id)
            if (after := how(device_in(record))) == device_in(record):
                return after
            new = after and msgspec.json.encode(after).decode()
            if await self._rows(query, id, new, record, _TOPIC):
                return after

    async def changes(self, after: int) -> tuple[int, list[str]]:
        """A revision is a time, so a change that commits late is missed. The watch's next round
        looks at every connected Device anyway, and so does each message."""
        query = """SELECT (extract(epoch FROM at) * 1e6)::bigint, id FROM ripdock_devices
            WHERE at > 'epoch'::timestamptz + ?::bigint * interval '1 microsecond'"""
        with self._watching(_TOPIC) as alarm:
            while not (found := await self._rows(query, after)):
                await alarm.sleep(_LOOK_SECONDS)
        return max(found)[0], [id for _, id in found]

    async def close(self) -> None:
        """The connections are the cluster's."""

    async def _rows(self, query: str, *values: object) -> Sequence[Any]:
        return await self._execute(query.replace("?", "%s"), values)
