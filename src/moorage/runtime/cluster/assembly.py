"""The runtimes of a workspace that many machines share: one for each lease."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import cached_property

from msgspec.structs import replace

from moorage.core.errors import LeaseError, UsageError
from moorage.runtime.assembly import Runtime
from moorage.runtime.branches.registry import busy_branch
from moorage.runtime.cluster.branch_runtimes import BranchRuntimes
from moorage.runtime.cluster.deployment import Cluster
from moorage.runtime.cluster.router import ClusterRouter
from moorage.runtime.dependencies import Dependencies
from moorage.runtime.policy.live_approvals import ApprovalBroker

# A worker keeps a branch's lease for a moment after the last turn there has ended.
_HANDOVER_SECONDS = 3.0


class ClusterRuntime(Runtime):
    """The folder's passes all work on a branch to a runtime that has the lease of that branch."""

    def __init__(self, dependencies: Dependencies, approvals: ApprovalBroker | None = None) -> None:
        assert dependencies.shared is not None
        self.shared = dependencies.shared
        self._of_branches = BranchRuntimes(lambda name: _BranchRuntime(self, name))
        super().__init__(dependencies, Cluster(dependencies, self.shared, approvals))

    @cached_property
    def router(self) -> ClusterRouter:
        lease_wait = self.dependencies.settings.limits.lease_wait
        return ClusterRouter(self.control, self.shared, self.lease, lease_wait, self._of_branches)

    @property
    def is_idle(self) -> bool:
        return super().is_idle and self._of_branches.are_idle

    async def stop_jobs(self, session: str) -> list[str]:
        if (name := await self.branches.name_for(session)) in (None, self.shared.branch):
            return await super().stop_jobs(session)
        assert name is not None
        async with self._of_branches.using(name) as runtime:
            return await runtime.stop_jobs(session)

    async def recover(self) -> None:
        await super().recover()
        for name in () if self.shared.branch else await self.shared.branches_to_recover():
            with suppress(UsageError):  # An archive may have any name.
                async with self._of_branches.using(name) as runtime:
                    await runtime.recover()

    async def close(self) -> None:
        try:
            await self._of_branches.close()
        finally:
            await super().close()

    @asynccontextmanager
    async def _holding_branch(self, name: str) -> AsyncIterator[None]:
        await self.branches.existing(name)
        wait = 0 if await self.branches.running_turns(name) else _HANDOVER_SECONDS
        async with self._of_branches.using(name) as runtime, AsyncExitStack() as locks:
            try:
                await locks.enter_async_context(runtime.lease.held(wait=wait))
            except LeaseError:
                raise busy_branch("merge", name) from None
            # This process may itself be running something there, under the same lease.
            if runtime.jobs.are_busy or await self.branches.running_turns(name):
                raise busy_branch("merge", name)
            async with runtime.files.locked():
                yield


class _BranchRuntime(ClusterRuntime):
    """It shares the folder's models and approvals, and a provider that a program has given."""

    def __init__(self, folder: ClusterRuntime, name: str) -> None:
        assert folder.dependencies.for_branch is not None
        dependencies = replace(folder.dependencies.for_branch(name), open_model=folder.models.get)
        self._owns_provider = dependencies.provider is not folder.dependencies.provider
        super().__init__(dependencies, folder.deployment.approvals)

    async def _close_adapters(self) -> None:
        if self._owns_provider:
            await self.dependencies.provider.destroy()
