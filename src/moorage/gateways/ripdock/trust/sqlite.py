"""The trust store of one machine."""

import asyncio
import fcntl
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from moorage.core.errors import StoreError
from moorage.gateways.ripdock.trust.devices import Device
from moorage.gateways.ripdock.trust.sql import SqlTrustStore, device_in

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


class SqliteTrustStore(SqlTrustStore):
    _devices, _notes, _oldest_first = "devices", "notes", "rowid"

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

    async def change(self, id: str, how: Callable[[Device | None], Device | None]) -> Device | None:
        with self._transaction():
            found = self._execute("SELECT record FROM devices WHERE id = ?", id)
            before = device_in(found[0][0] if found else None)
            if (after := how(before)) == before:
                return after
            if after is None:
                self._execute("DELETE FROM devices WHERE id = ?", id)
            else:
                record = msgspec.json.encode(after).decode()
                self._execute("INSERT OR REPLACE INTO devices VALUES (?, ?)", id, record)
            [(revision,)] = self._execute(
                "INSERT INTO changes VALUES (NULL, ?) RETURNING revision", id
            )
            self._execute("DELETE FROM changes WHERE revision < ?", revision - _KEPT_CHANGES)
        self._changed.set()
        return after

    async def changes(self, after: int) -> tuple[int, list[str]]:
        while not (rows := self._execute("SELECT * FROM changes WHERE revision > ?", after)):
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._changed.wait()
        return max(rows)[0], list({device for _, device in rows})

    async def close(self) -> None:
        self._db.close()

    def _migrate(self) -> None:
        [(version,)] = self._execute("PRAGMA user_version")
        if version > len(_MIGRATIONS):
            raise StoreError(f"{self._path} is from a newer Moorage.", "Upgrade this one.")
        self._execute("PRAGMA journal_mode = WAL")
        self._execute("PRAGMA synchronous = FULL")
        for number, script in enumerate(_MIGRATIONS[version:], version + 1):
            self._db.executescript(f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT;")

    async def _rows(self, query: str, *values: object) -> list[Any]:
        return self._execute(query, *values)

    def _execute(self, query: str, *values: object) -> list[Any]:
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
