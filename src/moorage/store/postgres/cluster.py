"""What a process has open of its cluster, for all of its workspaces."""

import io
import os
from collections.abc import Mapping
from typing import Self

from moorage.core.errors import StoreError
from moorage.core.threads import run_to_end
from moorage.store.postgres.bucket import Bucket, FolderBucket, open_bucket
from moorage.store.postgres.config import ClusterConfig
from moorage.store.postgres.database import Database
from moorage.store.postgres.notify import Notices
from moorage.store.postgres.schema import migrate

_MARKS = "clusters"


class Cluster:
    """Entering it connects and migrates, or raises `StoreError`."""

    def __init__(self, config: ClusterConfig, environ: Mapping[str, str] = os.environ) -> None:
        self.config = config
        self.database = Database(config)
        self.notices = Notices(self.database)
        self._bucket = open_bucket(config.blobs, environ, config.lease)
        self._impatient_bucket = open_bucket(config.blobs, environ, 1)
        self._is_bucket_known = False
        self.blob_folder = self._bucket.top if isinstance(self._bucket, FolderBucket) else None

    def __enter__(self) -> Self:
        migrate(self.database)
        self.database.open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.database.close()

    async def __aenter__(self) -> Self:
        return await run_to_end(self.__enter__)

    async def __aexit__(self, *exception: object) -> None:
        await self.notices.close()
        await run_to_end(self.__exit__)

    def bucket(self) -> Bucket:
        """This blocks at first, to make sure that it is the one that the other nodes use."""
        if not self._is_bucket_known:
            self._check_mark(self._bucket)
        return self._bucket

    def check(self) -> None:
        """Block briefly, and raise `StoreError` unless the database and the bucket answer."""
        self.database.rows("SELECT 1", patience=1)
        self._check_mark(self._impatient_bucket)

    def discard(self) -> None:
        """Remove everything, as after a trial in a schema of its own."""
        folders = [id for (id,) in self.database.rows("SELECT id FROM workspaces")]
        [(id, is_marked)] = self.database.rows("SELECT id, has_marked_blobs FROM cluster")
        self.database.rows(f"DROP SCHEMA {self.config.schema} CASCADE")
        for folder in [*folders, f"{_MARKS}/{id}"] if is_marked else ():
            for key in self._bucket.listing(folder):
                self._bucket.delete(key)

    def _check_mark(self, bucket: Bucket) -> None:
        [(id, is_marked)] = self.database.rows("SELECT id, has_marked_blobs FROM cluster")
        if not is_marked:
            bucket.put(f"{_MARKS}/{id}/mark", io.BytesIO(b"Moorage keeps blobs beside this.\n"))
            self.database.rows("UPDATE cluster SET has_marked_blobs = true")
        elif not bucket.listing(f"{_MARKS}/{id}"):
            raise StoreError(
                "MOORAGE_BLOBS does not name the place where this cluster keeps its blobs.",
                "Give every node the same one. To move it, copy all that it holds first.",
            )
        self._is_bucket_known = True
