"""Sharing the workspace's lease among this process's turns, for no longer than they run."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from moorage.core.cluster import SharedWorkspace
from moorage.core.errors import LeaseError
from moorage.core.progress import Progress, ProgressSink
from moorage.core.store import WorkspaceStore

_RETRY_SECONDS = 0.02
_QUIET_SECONDS = 1.0


class SharedLease:
    """`recover` runs whenever the lease is newly taken and its last holder left work undone."""

    def __init__(
        self,
        store: WorkspaceStore,
        recover: Callable[[], Awaitable[None]],
        wait: float,
        on_progress: ProgressSink,
        shared: SharedWorkspace | None,
    ) -> None:
        self._shared = shared
        self._store = store
        self._recover = recover
        self._wait = wait
        self._on_progress = on_progress
        self._holders = 0
        self._is_taken = False
        self._changing = asyncio.Lock()

    async def acquire(self, *, wait: float | None = None) -> None:
        began, has_told = time.monotonic(), False
        while not await self._try():
            waited = time.monotonic() - began
            if waited >= (self._wait if wait is None else wait):
                raise LeaseError(
                    "Another Moorage process is working in this folder.",
                    "Wait for its turn to end, or stop it.",
                )
            if waited > _QUIET_SECONDS and not has_told:
                self._on_progress(Progress("Waiting for another Moorage process in this folder."))
                has_told = True
            await asyncio.sleep(_RETRY_SECONDS)

    async def confirm(self) -> None:
        """Raise `LeaseError` if it has gone to another. On one machine, a live holder keeps it."""
        if self._shared:
            await self._shared.confirm_lease()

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
