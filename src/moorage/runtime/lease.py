"""The two locks of a workspace: the lease to write its log, and the lock to change its files.

Take the commit lock first. Whoever waited for it with the lease in hand could wait for ever.
"""

import asyncio
import fcntl
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial

from moorage.core.errors import LeaseError
from moorage.core.progress import Progress, ProgressSink
from moorage.core.store import WorkspaceStore
from moorage.core.turn_locks import open_lock_file

_FIRST_PAUSE = 0.001
_LONGEST_PAUSE = 0.02
_QUIET_SECONDS = 1.0
_COUNT_SIZE = 8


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

    `recover` finishes what a dead process left. It runs once in each hold, unless the only users
    are `within_turn`: they add to a turn that is under way, and have no need of it.
    """

    def __init__(
        self, store: WorkspaceStore, recover: Callable[[], Awaitable[None]], waiter: Waiter
    ) -> None:
        self._store = store
        self._recover = recover
        self._waiter = waiter
        self._holders = 0
        self._is_taken = self._is_recovered = False
        self._changing = asyncio.Lock()

    async def acquire(self, *, wait: float | None = None, within_turn: bool = False) -> None:
        await self._waiter.until(partial(self._try, within_turn), wait)

    async def release(self) -> None:
        self._holders -= 1  # At once, since a cancellation may cut the wait for the lock short.
        if self._holders == 0:
            async with self._changing:
                if self._holders == 0 and self._is_taken:
                    self._is_taken = self._is_recovered = False
                    await self._store.release_lease()

    @asynccontextmanager
    async def held(
        self, *, wait: float | None = None, within_turn: bool = False
    ) -> AsyncIterator[None]:
        await self.acquire(wait=wait, within_turn=within_turn)
        try:
            yield
        finally:
            await self.release()

    async def _try(self, within_turn: bool) -> bool:
        async with self._changing:
            try:
                if not (self._is_taken or await self._store.try_lease()):
                    return False
                if not (within_turn or self._is_recovered):
                    if await self._store.needs_recovery():
                        await self._recover()
                    self._is_recovered = True
            except BaseException:
                if not self._is_taken:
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
        self._descriptor: int | None = None
        self._retimings = 0

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        async with self._lock:
            if self._path is None:
                yield
                return
            if self._descriptor is None:
                self._descriptor = open_lock_file(self._path)
            await self._waiter.until(partial(_try_lock, self._descriptor))
            try:
                yield
            finally:
                fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    @contextmanager
    def changing_files(self) -> Iterator[None]:
        """Within `held`. The change of a process that dies in here is rolled back, which gives its
        files new times, so the next to enter counts that as a retiming."""
        if self.was_abandoned():
            self.count_retiming()
        self._write(b"\1", _COUNT_SIZE)
        try:
            yield
        finally:
            self._write(b"\0", _COUNT_SIZE)

    def was_abandoned(self) -> bool:
        """Within `held`: whether an earlier holder died while `changing_files`."""
        return self._descriptor is not None and any(os.pread(self._descriptor, 1, _COUNT_SIZE))

    def retimings(self) -> int:
        """How often files have been given only new times. The lock's file shares this count."""
        if self._descriptor is None:
            return self._retimings
        return int.from_bytes(os.pread(self._descriptor, _COUNT_SIZE, 0))

    def count_retiming(self) -> None:
        self._retimings = self.retimings() + 1
        self._write(self._retimings.to_bytes(_COUNT_SIZE), 0)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _write(self, data: bytes, offset: int) -> None:
        if self._descriptor is not None:
            with suppress(OSError):  # At worst, a command that could run again is a conflict.
                os.pwrite(self._descriptor, data, offset)


async def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
