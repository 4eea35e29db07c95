"""A workspace's content on one machine: rows in `state.db`, and packs in `blobs/`.

A row that is stored as it is, by a small commit or by format 1, is in the table `blobs`. Any other
is in `contents`.
"""

import os
import sqlite3
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from moorage.core.atomic_write import write_private
from moorage.core.omissions import Omission
from moorage.store.blobs import is_digest
from moorage.store.content.table import Row, new_pack_name
from moorage.store.content.writing import are_few, rows_of
from moorage.store.durable import drop_from_cache, sync_path
from moorage.store.sqlite.database import connect, explained, transaction

_AMONG = "IN (SELECT value FROM json_each(?1))"
_PLAIN = "SELECT digest, length(data), 'raw', length(data), {}, NULL, 0 FROM blobs".format
_ENCODED = "SELECT name, size, encoding, length, {}, pack, start FROM contents".format
_FIND = f"{_PLAIN('data')} WHERE digest {_AMONG} UNION ALL {_ENCODED('data')} WHERE name {_AMONG}"
_STORED = f"""SELECT digest FROM blobs WHERE digest {_AMONG}
    UNION ALL SELECT name FROM contents WHERE name {_AMONG}"""
_ADD = """INSERT OR {} INTO contents (name, size, encoding, length, data, pack, start)
    VALUES (?, ?, ?, ?, ?, ?, ?)""".format


def insert_blobs(connection: sqlite3.Connection, blobs: Mapping[str, bytes]) -> None:
    """Store the blobs that ride in a commit."""
    if are_few(blobs):
        connection.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?)", blobs.items())
        return
    stored = {name for (name,) in connection.execute(_STORED, [_listed(blobs)])}
    new = {digest: data for digest, data in blobs.items() if digest not in stored}
    connection.executemany(_ADD("IGNORE"), rows_of(new))


class SqliteContent:
    """See `ContentTable`. Usable from any thread. Writing needs the lease."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._blobs = directory / "blobs"
        self._storing = threading.RLock()
        self._reading = threading.Lock()
        self._reader: sqlite3.Connection | None = None

    def storing(self) -> threading.RLock:
        """`gc` holds this too. The lease keeps the `gc` of another process away."""
        return self._storing

    def find(self, names: Collection[str]) -> dict[str, Row]:
        found = {row[0]: Row(*row) for row in self._rows(_FIND, _listed(names))}
        return found | self._whole_files(name for name in names if name not in found)

    def claim(self, names: Collection[str]) -> set[str]:
        found = {name for (name,) in self._rows(_STORED, _listed(names))} if names else set()
        return found.union(self._whole_files(name for name in names if name not in found))

    def add(self, rows: Sequence[Row], *, replace: bool = False) -> None:
        if rows:
            # Otherwise unsynced: the commit that names these comes later in the same log.
            with self._writing(synced=replace) as connection:
                connection.executemany(_ADD("REPLACE" if replace else "IGNORE"), rows)

    def remove(self, names: Collection[str]) -> int:
        stored, whole = self.claim(names), self._whole_files(names)
        if stored:
            with self._writing() as connection:
                connection.execute(f"DELETE FROM blobs WHERE digest {_AMONG}", [_listed(stored)])
                connection.execute(f"DELETE FROM contents WHERE name {_AMONG}", [_listed(stored)])
        for row in whole.values():
            self.delete_pack(row.pack or "")
        return len(stored)

    def inventory(self) -> list[Row]:
        encoded = _ENCODED("iif(encoding = 'chunks', data, NULL)")
        rows = {row[0]: Row(*row) for row in self._rows(f"{_PLAIN('NULL')} UNION ALL {encoded}")}
        files = (path.name for path in self._blobs.glob("??/*"))
        return [*(self._whole_files(files) | rows).values()]

    def write_pack(self, data: bytes) -> str:
        pack = f"packs/{new_pack_name(len(data))}"
        with explained(self._directory):
            if not (packs := self._blobs / "packs").exists():
                packs.mkdir(0o700, exist_ok=True)
                sync_path(self._blobs)
            write_private(self._blobs / pack, data)
            drop_from_cache(self._blobs / pack)
        return pack

    def read_pack(self, pack: str, start: int, end: int) -> bytes:
        path = self._blobs / pack
        with explained(self._directory), suppress(FileNotFoundError), path.open("rb", 0) as file:
            return os.pread(file.fileno(), end - start, start)
        raise FileNotFoundError

    def delete_pack(self, pack: str) -> None:
        with explained(self._directory):
            (self._blobs / pack).unlink(missing_ok=True)

    def abandoned_packs(self) -> set[str]:
        """Every file, and so also the drafts that a killed process has left."""
        return {os.path.relpath(each.path, self._blobs) for each in self._files()}

    def omissions(self, digest: str | None = None) -> list[Omission]:
        query = "SELECT digest, size, root, path FROM omissions"
        rows = self._rows(f"{query} WHERE digest = ?", digest) if digest else self._rows(query)
        return [Omission(*row) for row in rows]

    def add_omissions(self, omissions: Sequence[Omission]) -> None:
        if omissions:
            with self._writing(synced=False) as connection:
                rows = map(msgspec.structs.astuple, omissions)
                target = "omissions (digest, size, root, path)"
                connection.executemany(f"INSERT OR IGNORE INTO {target} VALUES (?, ?, ?, ?)", rows)

    def remove_omissions(self, digests: Collection[str]) -> None:
        if digests:
            with self._writing() as connection:
                query = f"DELETE FROM omissions WHERE digest {_AMONG}"
                connection.execute(query, [_listed(digests)])

    def size(self) -> int:
        """Of the database and the packs together."""
        [(size,)] = self._rows(
            """SELECT (page_count - freelist_count) * page_size
               FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
        )
        for file in self._files():
            with suppress(FileNotFoundError):
                size += file.stat().st_size
        return int(size)

    def close(self) -> None:
        with self._reading:
            if self._reader is not None:
                self._reader.close()
                self._reader = None

    def _files(self) -> Iterator[os.DirEntry[str]]:
        for entry in [*os.scandir(self._blobs)]:
            yield from [*os.scandir(entry)] if entry.is_dir() else [entry]

    def _whole_files(self, names: Iterable[str]) -> dict[str, Row]:
        """Format 1 kept a large blob as a file that is named after it, with no row."""
        rows = {}
        for digest in filter(is_digest, names):
            with suppress(FileNotFoundError):
                size = os.stat(f"{self._blobs}/{(pack := f'{digest[:2]}/{digest}')}").st_size
                rows[digest] = Row(digest, size, "raw", size, None, pack)
        return rows

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._reading, explained(self._directory):
            if self._reader is None:
                self._reader = sqlite3.connect(
                    self._directory / "state.db", timeout=30, check_same_thread=False
                )
            return self._reader.execute(query, values).fetchall()

    @contextmanager
    def _writing(self, *, synced: bool = True) -> Iterator[sqlite3.Connection]:
        with (
            explained(self._directory),
            closing(connect(self._directory / "state.db")) as connection,
            transaction(connection, synced=synced),
        ):
            yield connection


def _listed(names: Collection[str]) -> str:
    return msgspec.json.encode([*names]).decode()
