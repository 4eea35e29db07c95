"""Where packs lie: S3-compatible storage, or a folder that every machine shares."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Protocol
from urllib.parse import unquote, urlsplit

from moorage.core.errors import StoreError, UsageError
from moorage.store.durable import sync_path


class Bucket(Protocol):
    """Every call blocks. A key is `FOLDER/NAME`. Reading a missing one is `FileNotFoundError`."""

    def put(self, key: str, content: BinaryIO) -> None:
        """Once this returns, the object is durable."""

    def read(self, key: str, start: int, end: int) -> bytes: ...

    def listing(self, folder: str) -> dict[str, float]:
        """When each key in it was written."""

    def delete(self, key: str) -> None:
        """A missing one is no error."""


def open_bucket(url: str, environ: Mapping[str, str], patience: float) -> Bucket:
    try:
        parts = urlsplit(url)
    except ValueError:
        raise UsageError("MOORAGE_BLOBS is not a valid URL.") from None
    if parts.scheme in ("s3", "http", "https"):
        from moorage.store.postgres.s3 import S3Bucket

        return S3Bucket(parts, environ, patience)
    path = unquote(parts.path) if parts.scheme == "file" else os.path.expanduser(url)
    if not os.path.isabs(path):
        raise UsageError(
            "MOORAGE_BLOBS is neither an S3 URL nor an absolute path.",
            "Write it as s3://BUCKET/PREFIX, https://HOST/BUCKET/PREFIX or /shared/folder.",
        )
    return FolderBucket(Path(path))


class FolderBucket:
    """obstore has one too, but it flushes nothing, and a commit rests on these files."""

    def __init__(self, top: Path) -> None:
        self.top = top

    def put(self, key: str, content: BinaryIO) -> None:
        path = self.top / key
        with self._explained(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:  # Nothing names it until it is whole.
                shutil.copyfileobj(content, file)
            for written in (path, path.parent, self.top.resolve()):
                sync_path(written)

    def read(self, key: str, start: int, end: int) -> bytes:
        with self._explained(PermissionError), (self.top / key).open("rb") as stored:
            stored.seek(start)
            return stored.read(end - start)

    def listing(self, folder: str) -> dict[str, float]:
        with self._explained(OSError):
            return {f"{folder}/{p.name}": p.stat().st_mtime for p in (self.top / folder).glob("*")}

    def delete(self, key: str) -> None:
        with self._explained(OSError):
            (self.top / key).unlink(missing_ok=True)

    @contextmanager
    def _explained(self, kind: type[OSError]) -> Iterator[None]:
        try:
            yield
        except kind as error:
            raise StoreError(
                f"Could not use {self.top}: {error.strerror}.",
                "Check MOORAGE_BLOBS, and that this user may write there.",
            ) from error
