"""A workspace's blobs, for work that reads nearly all of them in one transaction. It blocks."""

import io
import os
from functools import cached_property
from typing import BinaryIO

from moorage.store.postgres.blobs import Blobs
from moorage.store.postgres.database import Database


class SpooledBlobs:
    """A `BlobSource` that copies the small ones to `file` at once, to spare a query for each."""

    def __init__(self, database: Database, blobs: Blobs, file: BinaryIO) -> None:
        self._database = database
        self._blobs = blobs
        self._file = file

    def open(self, digest: str) -> BinaryIO:
        return io.BytesIO(self.read(digest)) if digest in self._spans else self._blobs.open(digest)

    def read(self, digest: str) -> bytes:
        if span := self._spans.get(digest):
            return os.pread(self._file.fileno(), *span)
        return self._blobs.read(digest)

    def can_restore(self, digest: str) -> bool:
        return digest in self._spans or self._blobs.can_restore(digest)

    @cached_property
    def _spans(self) -> dict[str, tuple[int, int]]:
        """The size and the offset of each."""
        query = "SELECT digest, data FROM blobs WHERE workspace = %s AND data IS NOT NULL"
        spans, offset = {}, 0
        for digest, data in self._database.stream(query, self._blobs.workspace):
            spans[digest] = len(data), offset
            offset += self._file.write(data)
        self._file.flush()
        return spans
