"""Looking at a workspace's files, and adding one, from a place with no access to the folder."""

from collections.abc import AsyncIterator
from contextlib import nullcontext
from functools import partial
from typing import IO

from moorage.core.effects import Change, is_plain_path
from moorage.core.errors import UsageError
from moorage.core.store import FileInfo
from moorage.core.text import valid_text
from moorage.core.threads import run_to_end
from moorage.runtime.assembly import Runtime
from moorage.runtime.control.requests import Upload
from moorage.runtime.control.upload import Content, shown

_CHUNK = 1 << 20
_LONGEST_NAME = 255


class Files:
    """Paths are relative to the folder, and no link in them is followed."""

    def __init__(self, runtime: Runtime) -> None:
        self._router = runtime.router
        self._deployment = runtime.deployment
        self._store = runtime.store
        self._lease = runtime.lease
        self._is_shared = runtime.dependencies.shared is not None

    async def directory(self, path: str | bytes = "") -> list[FileInfo]:
        return await self._store.list_directory(_exact(path))

    async def read(self, path: str | bytes) -> AsyncIterator[bytes]:
        offset = 0
        while chunk := await self._store.read_file(_exact(path), offset, _CHUNK):
            offset += len(chunk)
            yield chunk

    async def upload(
        self,
        session: str,
        path: str | bytes,
        content: IO[bytes],
        *,
        replace: bool = False,
        turn_id: str | None = None,
    ) -> list[Change]:
        """Write an open file to `path` as a turn of its own, which `undo` takes back.

        It is the user's own act, so no mode holds it up: a gateway must decide who may upload
        where. Missing folders are made. If nothing changes, there is no turn.
        """
        exact = _exact(path)
        if not is_plain_path(exact) or max(map(len, exact.split(b"/"))) > _LONGEST_NAME:
            raise UsageError(f"{shown(exact)} is not a plain path inside the folder.")
        content.flush()
        blobs = self._store.blob_batch()
        # On one machine only the holder of the lease may write to the database.
        async with nullcontext() if self._is_shared else self._lease.held():
            digest, size = await run_to_end(partial(blobs.put_file, content.fileno()))
        held = await self._deployment.pack(blobs.held)
        request = Upload(session, exact, Content(digest, size, held), replace, turn_id)
        return await self._router.submit(request)


def _exact(path: str | bytes) -> bytes:
    return path if isinstance(path, bytes) else valid_text(path).encode()
