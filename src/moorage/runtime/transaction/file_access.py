"""Taking the sole right to a workspace's files."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager

from moorage.core.progress import Progress, ProgressSink
from moorage.core.scope import Scope
from moorage.runtime.applier import Applier
from moorage.runtime.deployment import Deployment
from moorage.runtime.lease import CommitLock, SharedLease
from moorage.runtime.retention import GarbageCollector
from moorage.runtime.transaction.jobs import Jobs


class FileAccess:
    def __init__(
        self,
        lock: CommitLock,
        lease: SharedLease,
        applier: Applier,
        deployment: Deployment,
        jobs: Jobs,
        garbage: GarbageCollector,
        layers_for: Callable[[str], Awaitable[Mapping[str, str]]],
        on_progress: ProgressSink,
    ) -> None:
        self.locked = lock.held
        self.retimings = lock.retimings
        self.count_retiming = lock.count_retiming
        self._lock = lock
        self._lease = lease
        self._applier = applier
        self._deployment = deployment
        self._jobs = jobs
        self._garbage = garbage
        self._layers_for = layers_for
        self._on_progress = on_progress

    @asynccontextmanager
    async def exclusive(self) -> AsyncIterator[None]:
        async with self.locked(), self._lease.held(), self.writing():
            yield

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[None]:
        """Within `locked`: take the lease, and first finish any change that was left half made."""
        async with self._lease.held(within_turn=True):
            with self._lock.changing_files():
                for note in await self._applier.recover():
                    self._on_progress(Progress(note))
                yield
            await self._refresh_jobs()
            await self._garbage.collect_if_due()

    async def show(self, session: str, scope: Scope) -> Mapping[str, str]:
        """Within `locked`: bring the files up to date for a command, and for the jobs it calls.

        Return the layers of the session's branch, if it is on one.
        """
        if self._lock.was_abandoned():  # No command may start from half of a change.
            async with self.writing():
                pass
        await self._deployment.hydrate(scope)
        await self._refresh_jobs()
        return await self._layers_for(session)

    async def _refresh_jobs(self) -> None:
        if self._jobs.are_busy:
            await self._deployment.hydrate(Scope(only=()))
            for session in self._jobs.busy_sessions:
                await self._layers_for(session)
            await self._jobs.refresh()
