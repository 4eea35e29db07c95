"""The trust store that the nodes of a cluster share."""

import time
from collections.abc import Callable
from functools import partial

import msgspec

from moorage.gateways.ripdock.trust.devices import Device
from moorage.store.postgres.database import Database, Row
from moorage.store.postgres.notify import Notices

_LOOK_SECONDS = 0.5
_TOPIC = "devices"

_decode = msgspec.json.Decoder(Device).decode


class PostgresTrustStore:
    """See `TrustStore`. A Device that was removed leaves a row with no record."""

    def __init__(self, database: Database, notices: Notices) -> None:
        self._database = database
        self._notices = notices

    async def device(self, id: str) -> Device | None:
        return _device(await self._record(id))

    async def devices(self) -> list[Device]:
        found = await self._rows("SELECT record FROM ripdock_devices WHERE record IS NOT NULL")
        return [_decode(record) for (record,) in found]

    async def change(self, id: str, how: Callable[[Device | None], Device | None]) -> Device | None:
        # It is stored only if nobody else has changed the record, and so holds no lock meanwhile.
        query = """INSERT INTO ripdock_devices AS d VALUES (%s, %s, clock_timestamp())
            ON CONFLICT (id) DO UPDATE SET record = excluded.record, at = excluded.at
            WHERE d.record IS NOT DISTINCT FROM %s OR d.record = excluded.record
            RETURNING pg_notify(current_schema, %s)"""
        while True:
            record = await self._record(id)
            if (after := how(_device(record))) == _device(record):
                return after
            new = after and msgspec.json.encode(after).decode()
            if await self._rows(query, id, new, record, _TOPIC):
                return after

    async def changes(self, after: int) -> tuple[int, list[str]]:
        """A revision is a time, so a change that commits late is missed. The watch's next round
        looks at every connected Device anyway, and so does each message."""
        query = """SELECT (extract(epoch FROM at) * 1e6)::bigint, id FROM ripdock_devices
            WHERE at > 'epoch'::timestamptz + %s::bigint * interval '1 microsecond'"""
        with self._notices.watching(_TOPIC) as alarm:
            while not (found := await self._rows(query, after)):
                await alarm.sleep(_LOOK_SECONDS)
        return max(found)[0], [id for _, id in found]

    async def put(self, kind: str, key: str, value: str, until: float, *, replace: bool) -> bool:
        await self._rows("DELETE FROM ripdock_notes WHERE until <= %s", time.time())
        update = "UPDATE SET value = excluded.value, until = excluded.until"
        query = f"""INSERT INTO ripdock_notes VALUES (%s, %s, %s, %s)
            ON CONFLICT (kind, key) DO {update if replace else "NOTHING"} RETURNING 1"""
        return bool(await self._rows(query, kind, key, value, float(until)))

    async def get(self, kind: str, key: str) -> str | None:
        query = "SELECT value FROM ripdock_notes WHERE kind = %s AND key = %s AND until > %s"
        return _only(await self._rows(query, kind, key, time.time()))

    async def take(self, kind: str, key: str) -> str | None:
        query = """DELETE FROM ripdock_notes
            WHERE kind = %s AND key = %s AND until > %s RETURNING value"""
        return _only(await self._rows(query, kind, key, time.time()))

    async def values(self, kind: str) -> list[str]:
        query = "SELECT value FROM ripdock_notes WHERE kind = %s AND until > %s ORDER BY number"
        return [value for (value,) in await self._rows(query, kind, time.time())]

    async def close(self) -> None:
        """The connections are the cluster's."""

    async def _record(self, id: str) -> str | None:
        return _only(await self._rows("SELECT record FROM ripdock_devices WHERE id = %s", id))

    async def _rows(self, query: str, *values: object) -> list[Row]:
        return await self._database.run(partial(self._database.rows, query, *values))


def _only(found: list[Row]) -> str | None:
    return next((value for (value,) in found), None)


def _device(record: str | None) -> Device | None:
    return None if record is None else _decode(record)
