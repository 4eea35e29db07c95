"""A workspace's blobs.

A large blob is a file in `blobs/`. A small one is a row in `state.db`, so that it rides in the
commit that names it and costs no flush of its own.
"""

import hashlib
import io
import os
import sqlite3
import threading
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path

from moorage.core.blobs import digest_of
from moorage.store.blobs import (
    INLINE_LIMIT,
    chunks_of,
    digest_of_file,
    is_digest,
    is_sound,
    not_stored,
)
from moorage.store.durable import sync_path
from moorage.store.sqlite.database import connect, explained, transaction

_HELD_LIMIT = 16 * 1024 * 1024


def insert_blobs(connection: sqlite3.Connection, blobs: Mapping[str, bytes]) -> None:
    connection.executemany(
        "INSERT OR IGNORE INTO blobs (digest, data) VALUES (?, ?)", blobs.items()
    )


class Blobs:
    """See `BlobSource`. Usable from any thread."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._lock = threading.Lock()
        self._reader: sqlite3.Connection | None = None

    def path(self, digest: str) -> Path:
        return self.directory / "blobs" / digest[:2] / digest

    def open(self, digest: str) -> io.BytesIO | io.BufferedReader:
        if is_digest(digest):
            if (data := self._inline(digest)) is not None:
                return io.BytesIO(data)
            if self.path(digest).exists():
                return self.path(digest).open("rb")
        raise not_stored(digest)

    def can_restore(self, digest: str) -> bool:
        return is_sound(self, digest)

    def read(self, digest: str, offset: int = 0, size: int | None = None) -> bytes:
        with self.open(digest) as blob:
            blob.seek(offset)
            return blob.read(-1 if size is None else size)

    def write_inline(self, blobs: Mapping[str, bytes]) -> None:
        # Unsynced: the commit that names these comes later in the same write-ahead log.
        with (
            explained(self.directory),
            closing(connect(self.directory / "state.db")) as connection,
            transaction(connection, synced=False),
        ):
            insert_blobs(connection, blobs)

    def write_file(self, chunks: Iterable[bytes]) -> tuple[str, int]:
        temporary = self.directory / "blobs" / f".{os.urandom(8).hex()}.tmp"
        digest = hashlib.sha256()
        with explained(self.directory):
            try:
                with temporary.open("wb") as file:
                    for chunk in chunks:
                        digest.update(chunk)
                        file.write(chunk)
                    size = file.tell()
                sync_path(temporary)
                final = self.path(digest.hexdigest())
                if not final.parent.exists():
                    final.parent.mkdir(exist_ok=True)
                    sync_path(final.parent.parent)
                temporary.replace(final)
                sync_path(final.parent)
            finally:
                temporary.unlink(missing_ok=True)
        return digest.hexdigest(), size

    def close(self) -> None:
        with self._lock:
            if self._reader is not None:
                self._reader.close()
                self._reader = None

    def _inline(self, digest: str) -> bytes | None:
        with self._lock, explained(self.directory):
            if self._reader is None:
                self._reader = sqlite3.connect(
                    self.directory / "state.db", timeout=30, check_same_thread=False
                )
            query = self._reader.execute("SELECT data FROM blobs WHERE digest = ?", (digest,))
            rows = query.fetchall()
        return bytes(rows[0][0]) if rows else None


class Batch:
    """The blobs of one coming commit."""

    def __init__(self, blobs: Blobs) -> None:
        self.held: dict[str, bytes] = {}
        self._held_size = 0
        self._blobs = blobs

    def put(self, data: bytes) -> str:
        digest = digest_of(data)
        if len(data) > INLINE_LIMIT:
            if not self._blobs.path(digest).exists():
                self._blobs.write_file([data])
            return digest
        self.held[digest] = data
        self._held_size += len(data)
        if self._held_size > _HELD_LIMIT:
            self._blobs.write_inline(self.held)
            self.held.clear()
            self._held_size = 0
        return digest

    def put_file(self, descriptor: int) -> tuple[str, int]:
        start = os.pread(descriptor, INLINE_LIMIT + 1, 0)
        if len(start) <= INLINE_LIMIT and not os.pread(descriptor, 1, len(start)):
            return self.put(start), len(start)
        digest, size = digest_of_file(descriptor)
        if self._blobs.path(digest).exists():
            return digest, size
        # The copy is hashed again, since the user may be writing to the file right now.
        return self._blobs.write_file(chunks_of(descriptor))

    def read(self, digest: str) -> bytes:
        return self.held[digest] if digest in self.held else self._blobs.read(digest)
