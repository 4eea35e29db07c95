"""A workspace's content, for work that reads nearly all of it in one transaction. It blocks."""

import os
from collections.abc import Callable, Collection
from functools import cached_property
from typing import BinaryIO

from moorage.store.content.table import Row
from moorage.store.postgres.blobs import PostgresContent
from moorage.store.postgres.bucket import Bucket
from moorage.store.postgres.database import Database


class SpooledContent(PostgresContent):
    """At the first read it copies every row, with its data in `file`, to spare a query for each."""

    def __init__(
        self, database: Database, workspace: str, bucket: Callable[[], Bucket], file: BinaryIO
    ) -> None:
        super().__init__(database, workspace, bucket)
        self._file = file

    def find(self, names: Collection[str]) -> dict[str, Row]:
        return {name: self._read(*self._spooled[name]) for name in self.having(names)}

    def having(self, names: Collection[str]) -> set[str]:
        return {name for name in names if name in self._spooled}

    def _read(self, row: Row, offset: int) -> Row:
        if row.pack:
            return row
        return row._replace(data=os.pread(self._file.fileno(), row.length, offset))

    @cached_property
    def _spooled(self) -> dict[str, tuple[Row, int]]:
        spooled, offset = {}, 0
        for row in self.every_row():
            spooled[row.name] = row._replace(data=None), offset
            offset += self._file.write(row.data or b"")
        self._file.flush()
        return spooled
