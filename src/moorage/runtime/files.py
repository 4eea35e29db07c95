"""Looking at a workspace's files, and adding one, from a place with no access to the folder."""

import time
from collections.abc import AsyncIterator
from functools import partial
from typing import IO

from moorage.core import events
from moorage.core.effects import FOLDER, Change, Entry, Step, changes_of, is_plain_path, same_entry
from moorage.core.errors import ConflictError, StateError, UsageError
from moorage.core.records import new_id
from moorage.core.store import Commit, FileInfo, FileUpdate
from moorage.core.text import inert_line, valid_text
from moorage.core.threads import run_to_end
from moorage.runtime.engine import Engine

_CHUNK = 1 << 20
_LONGEST_NAME = 255


class Files:
    """Paths are relative to the folder, and no link in them is followed."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._store = engine.store

    async def directory(self, path: str | bytes = "") -> list[FileInfo]:
        return await self._store.list_directory(_exact(path))

    async def read(self, path: str | bytes) -> AsyncIterator[bytes]:
        offset = 0
        while chunk := await self._store.read_file(_exact(path), offset, _CHUNK):
            offset += len(chunk)
            yield chunk

    async def upload(
        self, session: str, path: str | bytes, content: IO[bytes], *, replace: bool = False
    ) -> list[Change]:
        """Write an open file to `path` as a turn of its own, which `undo` takes back.

        It is the user's own act, so no mode holds it up: a gateway must decide who may upload
        where. Missing folders are made.
        """
        exact = _exact(path)
        if not is_plain_path(exact) or max(map(len, exact.split(b"/"))) > _LONGEST_NAME:
            raise UsageError(f"{_shown(exact)} is not a plain path inside the folder.")
        content.flush()
        return await self._engine.write(partial(self._upload, session, exact, content, replace))

    async def _upload(
        self, session: str, path: bytes, content: IO[bytes], replace: bool
    ) -> list[Change]:
        store, blobs = self._store, self._store.blob_batch()
        if (info := await store.session(session)) is None:
            raise StateError(f"There is no session {inert_line(session)}.")
        async with self._engine.transactions.exclusive():
            began_ns = time.time_ns()
            digest, size = await run_to_end(partial(blobs.put_file, content.fileno()))
            before = await store.capture(path, blobs)
            if before and not (replace and before.type == "file"):
                raise ConflictError(f"{_shown(path)} already exists.", "Choose another name.")
            after = Entry("file", before.mode if before else 0o644, size, digest, began_ns)
            steps = [] if same_entry(before, after) else [Step(FOLDER, path, before, after)]
            parent = path
            while (parent := parent.rpartition(b"/")[0]) and not await store.capture(parent, blobs):
                steps.append(Step(FOLDER, parent, None, Entry("directory", 0o755)))
            checked_ns = time.time_ns()
            if await store.check(steps, since_ns=began_ns):
                raise ConflictError(
                    f"Something that is not a folder is in the way of {_shown(path)}."
                )
            if changes := changes_of(steps):
                turn = new_id("t")
                payloads: list[events.EventData] = [
                    events.TurnStarted("upload", path.decode(errors="replace"), info.mode),
                    events.EffectsReported(new_id("x"), "applied", changes),
                    events.TurnCompleted(),
                ]
                update = FileUpdate(turn, "command", changes, checked_ns)
                await store.commit(Commit(session, turn, payloads, blobs.held, update))
            return changes


def _exact(path: str | bytes) -> bytes:
    return path if isinstance(path, bytes) else valid_text(path).encode()


def _shown(path: bytes) -> str:
    return inert_line(path.decode(errors="replace"))
