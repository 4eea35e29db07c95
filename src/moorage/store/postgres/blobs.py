"""One workspace's blobs. Everything blocks.

Each is a row. A small one holds its bytes, and a large one names an object that was uploaded first.
No key is ever used twice, so `gc` cannot delete an object that a worker has just uploaded again.
"""

import hashlib
import io
import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from moorage.core.blobs import digest_of
from moorage.core.errors import NotFoundError
from moorage.store.blobs import INLINE_LIMIT, chunks_of, digest_of_file, not_stored
from moorage.store.postgres.bucket import Bucket
from moorage.store.postgres.database import Database

KEEP = "now() + interval '1 hour'"
"""A blob that is stored ahead of its commit is safe from `gc` for this long."""

_HELD_LIMIT = 32 << 20
_TRANSFERS = 8


class Blobs:
    """See `BlobSource`."""

    def __init__(self, database: Database, workspace: str, bucket: Callable[[], Bucket]) -> None:
        self.workspace = workspace
        self.bucket = bucket
        self._rows = database.rows

    def open(self, digest: str) -> BinaryIO:
        data, key, _ = self._find(digest)
        return io.BytesIO(data) if key is None else self._downloaded(digest, key)

    def read(self, digest: str, offset: int = 0, size: int | None = None) -> bytes:
        data, key, whole = self._find(digest)
        end = whole if size is None else min(whole, offset + size)
        if key is None or offset >= end:
            return data[offset:end]
        try:
            return self.bucket().read(key, offset, end)
        except FileNotFoundError:
            raise not_stored(digest) from None

    def can_restore(self, digest: str) -> bool:
        query = "SELECT 1 FROM blobs WHERE workspace = %s AND digest = %s"
        return bool(self._rows(query, self.workspace, digest))

    def having(self, digests: Collection[str], held: Collection[str]) -> "Nearby":
        """For asking `can_restore` of many, with one query."""
        query = "SELECT digest FROM blobs WHERE workspace = %s AND digest = ANY(%s)"
        rows = self._rows(query, self.workspace, list(digests)) if digests else []
        return Nearby(self, {}, stored={*held, *(digest for (digest,) in rows)})

    @contextmanager
    def fetched(self, digests: Collection[str]) -> Iterator["Nearby"]:
        """Many blobs with one query, and their objects side by side."""
        query = "SELECT digest, data, object FROM blobs WHERE workspace = %s AND digest = ANY(%s)"
        rows = self._rows(query, self.workspace, list(digests))
        with ExitStack() as stack, ThreadPoolExecutor(_TRANSFERS) as threads:
            coming = {d: threads.submit(self._downloaded, d, key) for d, _, key in rows if key}
            files = {digest: stack.enter_context(each.result()) for digest, each in coming.items()}
            yield Nearby(self, {digest: data for digest, data, key in rows if not key}, files)

    def store(self, blobs: Mapping[str, bytes]) -> None:
        """Keep these ahead of the commit that will name them."""
        if small := self.store_large(blobs):
            self._rows(
                f"""INSERT INTO blobs SELECT %s, digest, length(data), data, NULL, {KEEP}
                    FROM unnest(%s::text[], %b::bytea[]) AS given (digest, data)
                    ON CONFLICT (workspace, digest) DO UPDATE SET kept_until = {KEEP}""",
                self.workspace,
                list(small),
                list(small.values()),
            )

    def store_large(self, blobs: Mapping[str, bytes]) -> dict[str, bytes]:
        """Return the small ones, which can ride in the commit."""
        if large := [digest for digest, data in blobs.items() if len(data) > INLINE_LIMIT]:
            new = set(large) - self._keep(large)
            with ThreadPoolExecutor(_TRANSFERS) as threads:
                keys = {d: threads.submit(self._upload, d, io.BytesIO(blobs[d])) for d in new}
            for digest, key in keys.items():
                self._list(digest, len(blobs[digest]), key.result())
        return {digest: data for digest, data in blobs.items() if len(data) <= INLINE_LIMIT}

    def store_chunks(self, chunks: Iterable[bytes]) -> tuple[str, int]:
        """Keep a large blob, by way of a copy that nothing else can change."""
        with tempfile.TemporaryFile() as copy:
            copy.writelines(chunks)
            copy.seek(0)
            digest, size = digest_of_file(copy.fileno())
            if not self._keep([digest]):
                self._list(digest, size, self._upload(digest, copy))
        return digest, size

    def _keep(self, digests: list[str]) -> set[str]:
        """Those that are stored already."""
        query = f"""UPDATE blobs SET kept_until = {KEEP}
            WHERE workspace = %s AND digest = ANY(%s) RETURNING digest"""
        return {digest for (digest,) in self._rows(query, self.workspace, digests)}

    def _upload(self, digest: str, content: BinaryIO) -> str:
        key = f"{self.workspace}/{digest}.{os.urandom(6).hex()}"
        self.bucket().put(key, content)
        return key

    def _list(self, digest: str, size: int, key: str) -> None:
        query = f"""INSERT INTO blobs VALUES (%s, %s, %s, NULL, %s, {KEEP})
            ON CONFLICT (workspace, digest) DO UPDATE SET kept_until = {KEEP}"""
        self._rows(query, self.workspace, digest, size, key)

    def _find(self, digest: str) -> tuple[bytes, str | None, int]:
        query = "SELECT data, object, size FROM blobs WHERE workspace = %s AND digest = %s"
        for data, key, size in self._rows(query, self.workspace, digest):
            return data or b"", key, size
        raise not_stored(digest)

    def _downloaded(self, digest: str, key: str) -> BinaryIO:
        with ExitStack() as stack:
            file = stack.enter_context(tempfile.TemporaryFile())
            try:
                self.bucket().download(key, file)
            except FileNotFoundError:
                raise NotFoundError(f"The object {key} is gone.", "Restore the bucket.") from None
            file.seek(0)
            if hashlib.file_digest(file, "sha256").hexdigest() != digest:
                raise NotFoundError(f"The object {key} is damaged.", "Restore the bucket.")
            file.seek(0)
            stack.pop_all()
            return file


class Nearby:
    """A `BlobSource` that has some blobs at hand, and goes to the store for the others."""

    def __init__(
        self,
        blobs: Blobs,
        held: Mapping[str, bytes],
        files: Mapping[str, BinaryIO] | None = None,
        stored: Collection[str] = (),
    ) -> None:
        self._blobs = blobs
        self._held = held
        self._files = files or {}
        self._stored = stored

    def open(self, digest: str) -> BinaryIO:
        if file := self._files.get(digest):
            os.lseek(file.fileno(), 0, os.SEEK_SET)
            return open(file.fileno(), "rb", closefd=False)
        return io.BytesIO(self._held[digest]) if digest in self._held else self._blobs.open(digest)

    def read(self, digest: str) -> bytes:
        return self._held[digest] if digest in self._held else self._blobs.read(digest)

    def can_restore(self, digest: str) -> bool:
        return digest in self._held or digest in self._stored or self._blobs.can_restore(digest)


class Batch:
    """The blobs of one coming commit. It holds even large ones while it has room, because a small
    change is collected on the event loop, which must not wait for an upload."""

    def __init__(self, blobs: Blobs) -> None:
        self.held: dict[str, bytes] = {}
        self._held_size = 0
        self._blobs = blobs

    def put(self, data: bytes) -> str:
        self.held[digest := digest_of(data)] = data
        self._held_size += len(data)
        if self._held_size > _HELD_LIMIT:
            self.flush()
        return digest

    def put_file(self, descriptor: int) -> tuple[str, int]:
        if os.fstat(descriptor).st_size > _HELD_LIMIT // 2:
            return self._blobs.store_chunks(chunks_of(descriptor))
        data = b"".join(chunks_of(descriptor))
        return self.put(data), len(data)

    def read(self, digest: str) -> bytes:
        return Nearby(self._blobs, self.held).read(digest)

    def flush(self) -> None:
        self._blobs.store(self.held)
        self.held.clear()
        self._held_size = 0
