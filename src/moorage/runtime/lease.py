"""The two locks of a workspace: the lease to write its log, and the lock to change its files.

Take the commit lock first. Whoever waited for it with the lease in hand could wait for ever.
"""

import asyncio
import fcntl
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial

from moorage.core.errors import LeaseError, StoreError
from moorage.core.progress import Progress, ProgressSink
from moorage.core.store import WorkspaceStore

_FIRST_PAUSE = 0.001
_LONGEST_PAUSE = 0.02
_QUIET_SECONDS = 1.0


class Waiter:
    """Waits for another process, up to `seconds`, and says so if that takes a while."""

    def __init__(self, seconds: float, on_progress: ProgressSink) -> None:
        self._seconds = seconds
        self._on_progress = on_progress

    async def until(
        self, is_done: Callable[[], Awaitable[bool]], seconds: float | None = None
    ) -> None:
        began, pause, has_told = time.monotonic(), _FIRST_PAUSE, False
        while not await is_done():
            waited = time.monotonic() - began
            if waited >= (self._seconds if seconds is None else seconds):
                raise LeaseError(
                    "Another Moorage process is working in this folder.",
                    "Wait for it to finish, or stop it.",
                )
            if waited > _QUIET_SECONDS and not has_told:
                self._on_progress(Progress("Waiting for another Moorage process in this folder."))
                has_told = True
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, _LONGEST_PAUSE)


class SharedLease:
    """The store's lease, shared within this process, and released when its last user is done.

    `recover` runs whenever the lease is newly taken and the store may hold unfinished work.
    """

    def __init__(
        self, store: WorkspaceStore, recover: Callable[[], Awaitable[None]], waiter: Waiter
    ) -> None:
        self._store = store
        self._recover = recover
        self._waiter = waiter
        self._holders = 0
        self._is_taken = False
        self._changing = asyncio.Lock()

    async def acquire(self, *, wait: float | None = None) -> None:
        await self._waiter.until(self._try, wait)

    async def release(self) -> None:
        self._holders -= 1  # At once, since a cancellation may cut the wait for the lock short.
        if self._holders == 0:
            async with self._changing:
                if self._holders == 0 and self._is_taken:
                    self._is_taken = False
                    await self._store.release_lease()

    @asynccontextmanager
    async def held(self, *, wait: float | None = None) -> AsyncIterator[None]:
        await self.acquire(wait=wait)
        try:
            yield
        finally:
            await self.release()

    async def _try(self) -> bool:
        async with self._changing:
            if not self._is_taken:
                try:
                    if not await self._store.try_lease():
                        return False
                    if await self._store.needs_recovery():
                        await self._recover()
                except BaseException:
                    await self._store.release_lease()
                    raise
            self._is_taken = True
            self._holders += 1
            return True


class CommitLock:
    """The sole right to change the files. With a `path`, it keeps other processes out too."""

    def __init__(self, path: str | None, waiter: Waiter) -> None:
        self._path = path
        self._waiter = waiter
        self._lock = asyncio.Lock()

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        async with self._lock:
            with ExitStack() as stack:
                if self._path:
                    stack.callback(os.close, descriptor := open_lock_file(self._path))
                    await self._waiter.until(partial(_try_lock, descriptor))
                    # Closing is not enough: a child that was forked meanwhile shares the lock.
                    stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
                yield


def open_lock_file(path: str) -> int:
    try:
        if not os.path.isdir(directory := os.path.dirname(path)):
            with suppress(FileExistsError):
                os.mkdir(directory, 0o700)
        return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise StoreError(
            f"Cannot write {path}: {error.strerror}.",
            "Check that the disk has free space, and that the workspace has not been moved.",
        ) from error


async def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
