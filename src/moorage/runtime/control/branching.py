"""Merging, dropping and recovering branches, none of which may be done while one is running."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from moorage.core.errors import StateError
from moorage.core.results import BashResult, Mode
from moorage.core.scope import WHOLE
from moorage.core.store import NotAppliedError, WorkspaceStore
from moorage.runtime.branches.merging import Merger
from moorage.runtime.branches.registry import Branches, busy_branch
from moorage.runtime.control.scheduler import Scheduler
from moorage.runtime.deployment import Deployment
from moorage.runtime.history.refusals import refusal
from moorage.runtime.history.selection import Selection
from moorage.runtime.lease import SharedLease
from moorage.runtime.policy.concerns import Policy
from moorage.runtime.presence import present_in
from moorage.runtime.transaction.jobs import Jobs


@dataclass
class Branching:
    store: WorkspaceStore
    deployment: Deployment
    lease: SharedLease
    scheduler: Scheduler
    branches: Branches
    policy: Policy
    jobs: Jobs
    holding_branch: Callable[[str], AbstractAsyncContextManager[None]]

    async def merge(self, name: str, selection: Selection, mode: Mode, dry_run: bool) -> BashResult:
        async def work() -> BashResult:
            view = await self.branches.existing(name)
            await self._check_idle(name, "merge")
            await self.deployment.hydrate(WHOLE)  # The policy reads the files.
            merger = Merger(self.store, self.lease, self.policy, view)
            return await merger.merge(selection, mode, dry_run)

        try:
            async with self.holding_branch(name):
                return await self.scheduler.write(work, changes_files=True)
        except NotAppliedError as error:
            raise refusal("merge", error) from error

    async def drop(self, name: str) -> None:
        async def work() -> None:
            await self.branches.existing(name)
            await self._check_idle(name, "drop")
            await self.branches.drop(name)

        await self.scheduler.write(work, changes_files=True)

    async def recover(self, name: str) -> None:
        await self.scheduler.write(lambda: self.branches.recover(name), changes_files=True)

    async def _check_idle(self, name: str, verb: str) -> None:
        turns = await self.branches.running_turns(name)
        # After a drop, a job or a wrapped program would start the branch afresh, which prevents its
        # recovery. A merge takes only a program's checkpoints, so the program can stay.
        present = [each for each in present_in(self.store.scratch) if each.port is None]
        busy = {e.session for e in present if e.session and (verb == "drop" or not e.program)}
        sessions = [await self.branches.name_for(each) for each in busy | self.jobs.busy_sessions]
        if name in sessions or any(map(self.scheduler.is_running, turns)):
            raise busy_branch(verb, name)
        for turn in await self.store.turns(states=["waiting"]):
            if turn.kind == "merge" and (await self._merged_by(turn.session)) == name:
                raise StateError(
                    f"A merge of the branch {name} is waiting for approval.",
                    "Approve or deny it first.",
                )

    async def _merged_by(self, session: str) -> str | None:
        info = await self.store.session(session)
        return info.merges if info else None
