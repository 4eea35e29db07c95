"""One workspace's content in a cluster: rows in Postgres, and packs in the bucket. It blocks."""

import io
import os
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import BinaryIO

from msgspec.structs import astuple

from moorage.core.omissions import Omission
from moorage.store.content import reading
from moorage.store.content.table import Row, new_pack_name
from moorage.store.postgres.bucket import Bucket
from moorage.store.postgres.database import Database

LARGEST_HELD = 16 << 20
"""A batch holds even large blobs while it has room, because a small change is collected on the
event loop, which must not wait for an upload."""

# A row that is stored or claimed ahead of its commit is safe from `gc` for this long.
_KEEP = "now() + interval '1 hour'"
_ORPHAN_SECONDS = 24 * 3600  # No pack is this long without its rows, unless its process died.
_LENGTH = "coalesce(length, length(bytes), content_size)"
_SELECT = f"""SELECT digest, content_size, encoding, {_LENGTH}, {{}}, object, start
    FROM blobs WHERE workspace = %s""".format
_STORAGE = "encoding, length, bytes, object, start"
_TRANSFERS = 8


class PostgresContent:
    """See `ContentTable`."""

    def __init__(self, database: Database, workspace: str, bucket: Callable[[], Bucket]) -> None:
        self.workspace = workspace
        self._bucket = bucket
        self._rows, self._stream = database.rows, database.stream

    def storing(self) -> AbstractContextManager[None]:
        return nullcontext()

    def find(self, names: Collection[str]) -> dict[str, Row]:
        rows = self._rows(f"{_SELECT('bytes')} AND digest = ANY(%s)", self.workspace, [*names])
        return {row[0]: Row(*row) for row in rows}

    def having(self, names: Collection[str]) -> set[str]:
        return self._names("SELECT digest FROM blobs WHERE {}", names)

    def claim(self, names: Collection[str]) -> set[str]:
        return self._names(
            f"UPDATE blobs SET kept_until = {_KEEP} WHERE {{}} RETURNING digest", names
        )

    def add(self, rows: Sequence[Row], *, replace: bool = False) -> None:
        replaced = f"({_STORAGE}) = (excluded.{_STORAGE.replace(', ', ', excluded.')})"
        query = f"""INSERT INTO blobs (workspace, digest, content_size, {_STORAGE}, kept_until)
            SELECT %s, *, {_KEEP} FROM unnest(%b::text[], %b::bigint[], %b::text[], %b::bigint[],
                %b::bytea[], %b::text[], %b::bigint[])
            ON CONFLICT (workspace, digest)
            DO UPDATE SET {replaced if replace else f"kept_until = {_KEEP}"}"""
        if rows:
            self._rows(query, self.workspace, *map(list, zip(*rows, strict=True)))

    def remove(self, names: Collection[str]) -> int:
        query = """DELETE FROM blobs b WHERE {} AND kept_until < now() AND NOT EXISTS
            (SELECT FROM files WHERE workspace = b.workspace AND digest = b.digest)
            RETURNING digest"""
        return len(self._names(query, names))

    def inventory(self) -> list[Row]:
        query = _SELECT("CASE encoding WHEN 'chunks' THEN bytes END")
        return [Row(*row) for row in self._rows(query, self.workspace)]

    def every_row(self) -> Iterator[Row]:
        """In a transaction: with all their data, in bounded memory."""
        return (Row(*row) for row in self._stream(_SELECT("bytes"), self.workspace))

    def write_pack(self, data: bytes) -> str:
        pack = f"{self.workspace}/{new_pack_name(len(data))}"
        self._bucket().put(pack, io.BytesIO(data))
        return pack

    def read_pack(self, pack: str, start: int, end: int) -> bytes:
        return self._bucket().read(pack, start, end)

    def delete_pack(self, pack: str) -> None:
        self._bucket().delete(pack)

    def abandoned_packs(self) -> set[str]:
        oldest = time.time() - _ORPHAN_SECONDS
        return {pack for pack, at in self._bucket().listing(self.workspace).items() if at < oldest}

    def omissions(self, digest: str | None = None) -> list[Omission]:
        query = "SELECT digest, size, root, path FROM omissions WHERE workspace = %s"
        if digest:
            rows = self._rows(f"{query} AND digest = %s", self.workspace, digest)
        else:
            rows = self._rows(query, self.workspace)
        return [Omission(*row) for row in rows]

    def add_omissions(self, omissions: Sequence[Omission]) -> None:
        query = """INSERT INTO omissions SELECT %s, *
            FROM unnest(%b::text[], %b::bigint[], %b::text[], %b::bytea[]) ON CONFLICT DO NOTHING"""
        if omissions:
            columns = zip(*map(astuple, omissions), strict=True)
            self._rows(query, self.workspace, *map(list, columns))

    def remove_omissions(self, digests: Collection[str]) -> None:
        self._names("DELETE FROM omissions WHERE {}", digests)

    def size(self) -> int:
        """Of the content, the events and the journal together, without their indexes."""
        parts = {"blobs": _LENGTH, "events": "length(data)", "journal": "length(changes)"}
        sums = (
            f"(SELECT coalesce(sum({size}), 0) FROM {table} WHERE workspace = %s)"
            for table, size in parts.items()
        )
        [(size,)] = self._rows(f"SELECT {' + '.join(sums)}", *[self.workspace] * len(parts))
        return int(size)

    def _names(self, query: str, names: Collection[str]) -> set[str]:
        query = query.format("workspace = %s AND digest = ANY(%s)")
        return {name for (name,) in self._rows(query, self.workspace, [*names])} if names else set()


class Blobs(reading.Blobs):
    """It asks for many blobs at once where it can, since each query is a round trip."""

    table: PostgresContent

    def can_restore(self, digest: str) -> bool:
        return bool(self.table.having([digest])) or super().can_restore(digest)

    def having(self, digests: Collection[str], held: Collection[str]) -> "Nearby":
        """For asking `can_restore` of many, with one query."""
        return Nearby(self, {}, stored={*held, *self.table.having(digests)})

    @contextmanager
    def fetched(self, digests: Collection[str]) -> Iterator["Nearby"]:
        """Many blobs with one query, and the large ones side by side."""
        rows = self.table.find(digests).values()
        large = {row.name: row for row in rows if row.pack or row.encoding == "chunks"}
        small = {r.name: reading.decoded(r, r.data or b"") for r in rows if r.name not in large}
        with ExitStack() as stack:
            files = {digest: stack.enter_context(tempfile.TemporaryFile()) for digest in large}
            with ThreadPoolExecutor(_TRANSFERS) as threads:
                [*threads.map(self._download, large.values(), files.values())]
            yield Nearby(self, small, files)

    def _download(self, row: Row, file: BinaryIO) -> None:
        file.writelines(self.blocks_of(row))
        file.flush()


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
