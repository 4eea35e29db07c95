"""What a trust store does alike in every SQL database."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import msgspec

from moorage.gateways.ripdock.trust.devices import Device

_decode = msgspec.json.Decoder(Device).decode


class SqlTrustStore(ABC):
    """Part of a `TrustStore`. A subclass names its tables, and adds how Devices change."""

    _devices: str
    _notes: str
    _oldest_first: str

    @abstractmethod
    async def _rows(self, query: str, *values: object) -> Sequence[Any]:
        """Each `?` in the query stands for a value."""

    async def device(self, id: str) -> Device | None:
        return device_in(await self._record(id))

    async def devices(self) -> list[Device]:
        found = await self._rows(f"SELECT record FROM {self._devices} WHERE record IS NOT NULL")
        return [_decode(record) for (record,) in found]

    async def put(self, kind: str, key: str, value: str, until: float, *, replace: bool) -> bool:
        await self._rows(f"DELETE FROM {self._notes} WHERE until <= ?", time.time())
        update = "UPDATE SET value = excluded.value, until = excluded.until"
        query = f"""INSERT INTO {self._notes} VALUES (?, ?, ?, ?)
            ON CONFLICT (kind, key) DO {update if replace else "NOTHING"} RETURNING 1"""
        return bool(await self._rows(query, kind, key, value, float(until)))

    async def get(self, kind: str, key: str) -> str | None:
        query = f"SELECT value FROM {self._notes} WHERE kind = ? AND key = ? AND until > ?"
        return await self._value(query, kind, key, time.time())

    async def take(self, kind: str, key: str) -> str | None:
        query = f"DELETE FROM {self._notes} WHERE kind = ? AND key = ? AND until > ?"
        return await self._value(f"{query} RETURNING value", kind, key, time.time())

    async def values(self, kind: str) -> list[str]:
        query = f"SELECT value FROM {self._notes} WHERE kind = ? AND until > ?"
        found = await self._rows(f"{query} ORDER BY {self._oldest_first}", kind, time.time())
        return [value for (value,) in found]

    async def _record(self, id: str) -> str | None:
        return await self._value(f"SELECT record FROM {self._devices} WHERE id = ?", id)

    async def _value(self, query: str, *values: object) -> str | None:
        return next((value for (value,) in await self._rows(query, *values)), None)


def device_in(record: str | None) -> Device | None:
    return None if record is None else _decode(record)
