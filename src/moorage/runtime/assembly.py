"""Building the parts of one open workspace, each from just what it needs, and closing them."""

from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING

from moorage.core import events
from moorage.core.errors import LeaseError
from moorage.core.progress import Progress
from moorage.core.store import WorkspaceStore
from moorage.runtime.agent.caches import Models
from moorage.runtime.agent.programs import agent_programs
from moorage.runtime.applier import applier_of
from moorage.runtime.branches.registry import Branches
from moorage.runtime.control.lifecycle import Lifecycle
from moorage.runtime.control.requests import Control
from moorage.runtime.control.router import Router
from moorage.runtime.control.scheduler import Scheduler
from moorage.runtime.dependencies import Dependencies
from moorage.runtime.deployment import Deployment
from moorage.runtime.egress.host_policy import HostPolicy
from moorage.runtime.egress.programs import Caller, Program, Reply
from moorage.runtime.egress.server import Gateway
from moorage.runtime.lease import CommitLock, SharedLease, Waiter
from moorage.runtime.log.recorder import Recorder
from moorage.runtime.log.recovery import halt
from moorage.runtime.policy.concerns import Policy
from moorage.runtime.retention import GarbageCollector
from moorage.runtime.transaction.file_access import FileAccess
from moorage.runtime.transaction.jobs import Jobs
from moorage.runtime.transaction.manager import Transactions
from moorage.runtime.transaction.output import whole_output

if TYPE_CHECKING:
    from moorage.runtime.control.branching import Branching
    from moorage.runtime.control.revisions import Revisions
    from moorage.runtime.egress.connectors.access import Connectors
    from moorage.runtime.egress.publishing import Publisher
    from moorage.runtime.wrapping.starting import Wrapping


class Runtime:
    """Only the public classes and a cluster's worker hold this. No part of it does."""

    def __init__(self, dependencies: Dependencies, deployment: Deployment) -> None:
        self.dependencies = dependencies
        self.deployment = deployment
        self.store = store = dependencies.store
        settings, on_progress = dependencies.settings, dependencies.on_progress
        waiter = Waiter(settings.limits.lease_wait, on_progress)
        self.lease = lease = SharedLease(store, self._recover, waiter)
        self.models = Models(dependencies.open_model)
        self.jobs = jobs = Jobs(dependencies.provider, settings.limits, store)
        self._commit_lock = lock = CommitLock(deployment.commit_lock_path, waiter)
        self.branches = branches = Branches(
            store, lease, is_shared=deployment.commit_lock_path is None
        )
        self.garbage = garbage = GarbageCollector(
            store, deployment, branches.digests_in_use, on_progress
        )
        self.files = FileAccess(
            lock,
            lease,
            applier_of(store),
            deployment,
            jobs,
            garbage,
            branches.layers_for,
            on_progress,
        )
        hosts = HostPolicy(
            settings.network,
            deployment.rules,
            deployment.documents,
            dependencies.environ,
            dependencies.package_hosts,
        )
        self._policy = policy = Policy(
            store, deployment.rules, deployment.documents, dependencies.find_git
        )
        programs: dict[str, Program] = {
            "job": jobs.program,
            "output": partial(whole_output, store),
            "history": self._run_history,
            "connector": self._run_connector,
            "publish": lambda caller, words: self._publisher().program(caller, words),
        }
        contained = agent_programs(store.roots, dependencies.skill_folders)
        self._gateway = Gateway(hosts.dial, hosts.direct, programs, contained)
        if settings.environment.publish:
            self._publisher()
        self.transactions = Transactions(
            dependencies, deployment, self.files, self._gateway, jobs, policy
        )
        self.scheduler = Scheduler(store, deployment, lease, self.files)
        self.lifecycle = Lifecycle(
            store,
            deployment,
            branches,
            waiter,
            self.scheduler,
            self.transactions,
            jobs,
            self.models,
            policy.build_output,
            on_approved={
                "host": hosts.grant_later,
                "connector": self._send_approved,
                "port": lambda recorder, asked: self._publisher().grant_later(recorder, asked),
            },
            briefing=lambda session: self.connectors.briefing(session),
            home=dependencies.home,
            skill_folders=dependencies.skill_folders,
        )
        self.control = Control(
            store, self.scheduler, self.lifecycle, jobs, branches, self._revisions, self._branching
        )

    @cached_property
    def router(self) -> Router:
        return Router(self.control)

    @cached_property
    def connectors(self) -> "Connectors":
        """Loaded when first needed, since most commands can start sooner without them."""
        from moorage.runtime.egress.connectors.access import Connectors

        open_library = self.dependencies.open_connectors
        return Connectors(self.store, self.lease, self.deployment, open_library)

    @cached_property
    def wrapping(self) -> "Wrapping":
        from moorage.runtime.wrapping.checkpoints import Checkpointing
        from moorage.runtime.wrapping.starting import Wrapping

        limits = self.dependencies.settings.limits
        parts = Checkpointing(self.store, self.branches, self.files, self._policy, limits)
        return Wrapping(self.dependencies, self.deployment, self.transactions, self._gateway, parts)

    @property
    def is_idle(self) -> bool:
        return self.scheduler.is_idle and not self.jobs.are_busy

    async def has_moved(self) -> bool:
        return hasattr(self.store, "has_moved") and bool(await self.store.has_moved())

    async def stop_jobs(self, session: str) -> list[str]:
        return await self.jobs.stop_all(self.jobs.of(session))

    async def recover(self) -> None:
        """If the lease is taken just now, this is left to the next write."""
        if await self.store.needs_recovery():
            with suppress(LeaseError):
                async with self.lease.held(wait=0):
                    pass

    async def close(self) -> None:
        """Running turns stop as `interrupted`, so that they can be resumed."""
        if self.scheduler.is_closed:
            return
        try:
            await self.scheduler.close()
            for line in await self.jobs.close():
                self.dependencies.on_progress(Progress(line))
            await self._gateway.close()
            if "connectors" in vars(self):
                await self.connectors.aclose()
            await self._close_adapters()
        finally:
            self._commit_lock.close()
            self.deployment.close()
            await self.store.close()

    async def _close_adapters(self) -> None:
        await self.dependencies.provider.destroy()
        await self.models.aclose()

    def _holding_branch(self, name: str) -> AbstractAsyncContextManager[None]:
        """Keep the branch as it is. Here the folder's locks cover the branches too."""
        return nullcontext()

    async def _recover(self) -> None:
        """Finish the change and the turns that a dead process has left."""
        for note in await applier_of(self.store).recover():
            self.dependencies.on_progress(Progress(note))
        for turn in await self.deployment.abandoned():
            await halt(self.store, turn.id, events.TurnInterrupted())

    def _revisions(self) -> "Revisions":
        from moorage.runtime.control.revisions import Revisions

        find_output, checkpoint = self._policy.build_output, self._checkpoint_wrapped
        return Revisions(self.store, self.branches, self.scheduler, find_output, checkpoint)

    async def _checkpoint_wrapped(self, files: WorkspaceStore, session: str | None) -> None:
        for view in self.dependencies.busy_views(self.store.scratch):
            await self.wrapping.hurry(view, files, session)

    def _branching(self) -> "Branching":
        from moorage.runtime.control.branching import Branching

        return Branching(
            self.store,
            self.deployment,
            self.lease,
            self.scheduler,
            self.branches,
            self._policy,
            self.jobs,
            self._holding_branch,
        )

    def _publisher(self) -> "Publisher":
        from moorage.runtime.egress.publishing import Publisher

        gateway, asked = self._gateway, self.dependencies.settings.environment.publish
        if gateway.publisher is None:
            gateway.publisher = Publisher(
                asked,
                gateway.running,
                self.deployment.documents,
                self.store.scratch,
                self.dependencies.on_progress,
            )
        return gateway.publisher

    async def _run_history(self, caller: Caller, words: list[str]) -> Reply:
        from moorage.runtime.history.program import HistoryProgram

        store = await self.branches.store_for(caller.session)
        return await HistoryProgram(store, self._policy.build_output).run(caller, words)

    async def _run_connector(self, caller: Caller, words: list[str]) -> Reply:
        from moorage.runtime.egress.connectors.program import run

        return await run(self.connectors, caller, words)

    async def _send_approved(self, recorder: Recorder, asked: events.ApprovalRequested) -> None:
        from moorage.runtime.egress.connectors.writes import send_approved

        await send_approved(self.connectors, recorder, asked)
