"""The trust store of one machine."""

import asyncio
import fcntl
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from moorage.core.errors import StoreError
from moorage.gateways.ripdock.trust.devices import Device

_POLL_SECONDS = 0.05  # Another process cannot wake us.
# Append only. The file's `user_version` counts those that it has had.
_MIGRATIONS = [
    """
    CREATE TABLE devices (id TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE changes (revision INTEGER PRIMARY KEY AUTOINCREMENT, device TEXT NOT NULL);
    CREATE TABLE notes (
        kind TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, until REAL NOT NULL,
        UNIQUE (kind, key)
    );
    CREATE INDEX notes_by_end ON notes (until);
    """,
]
_KEPT_CHANGES = 10_000

_decode = msgspec.json.Decoder(Device).decode


class SqliteTrustStore:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "trust.db"
        self._changed = asyncio.Event()
        with self._explained():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(folder / "trust.lock", "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                self._path.touch(0o600)
                self._db = sqlite3.connect(self._path, timeout=10, isolation_level=None)
                try:
                    self._migrate()
                except BaseException:
                    self._db.close()
                    raise

    async def device(self, id: str) -> Device | None:
        return self._device(id)

    async def devices(self) -> list[Device]:
        return [_decode(record) for (record,) in self._rows("SELECT record FROM devices")]

    async def change(self, id: str, how: Callable[[Device | None], Device | None]) -> Device | None:
        with self._transaction():
            before = self._device(id)
            if (after := how(before)) == before:
                return after
            if after is None:
                self._rows("DELETE FROM devices WHERE id = ?", id)
            else:
                record = msgspec.json.encode(after).decode()
                self._rows("INSERT OR REPLACE INTO devices VALUES (?, ?)", id, record)
            [(revision,)] = self._rows(
                "INSERT INTO changes VALUES (NULL, ?) RETURNING revision", id
            )
            self._rows("DELETE FROM changes WHERE revision < ?", revision - _KEPT_CHANGES)
        self._changed.set()
        return after

    async def changes(self, after: int) -> tuple[int, list[str]]:
        while not (rows := self._rows("SELECT * FROM changes WHERE revision > ?", after)):
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._changed.wait()
        return max(rows)[0], list({device for _, device in rows})

    async def put(self, kind: str, key: str, value: str, until: float, *, replace: bool) -> bool:
        insert = f"INSERT OR {'REPLACE' if replace else 'IGNORE'} INTO notes VALUES (?, ?, ?, ?)"
        with self._transaction():
            self._rows("DELETE FROM notes WHERE until <= ?", time.time())
            return bool(self._rows(f"{insert} RETURNING 1", kind, key, value, until))

    async def get(self, kind: str, key: str) -> str | None:
        query = "SELECT value FROM notes WHERE kind = ? AND key = ? AND until > ?"
        return next((value for (value,) in self._rows(query, kind, key, time.time())), None)

    async def take(self, kind: str, key: str) -> str | None:
        query = "DELETE FROM notes WHERE kind = ? AND key = ? AND until > ? RETURNING value"
        return next((value for (value,) in self._rows(query, kind, key, time.time())), None)

    async def values(self, kind: str) -> list[str]:
        query = "SELECT value FROM notes WHERE kind = ? AND until > ? ORDER BY rowid"
        return [value for (value,) in self._rows(query, kind, time.time())]

    async def close(self) -> None:
        self._db.close()

    def _migrate(self) -> None:
        [(version,)] = self._rows("PRAGMA user_version")
        if version > len(_MIGRATIONS):
            raise StoreError(f"{self._path} is from a newer Moorage.", "Upgrade this one.")
        self._rows("PRAGMA journal_mode = WAL")
        self._rows("PRAGMA synchronous = FULL")
        for number, script in enumerate(_MIGRATIONS[version:], version + 1):
            self._db.executescript(f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT;")

    def _device(self, id: str) -> Device | None:
        rows = self._rows("SELECT record FROM devices WHERE id = ?", id)
        return _decode(rows[0][0]) if rows else None

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._explained():
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._explained(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"Cannot use {self._path}: {error}.") from error
