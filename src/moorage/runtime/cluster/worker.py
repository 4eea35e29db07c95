"""A cluster's worker: it is told which workspace or branch to look at, and does what is due."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from moorage.core.records import TurnInfo
from moorage.runtime.cluster.assembly import ClusterRuntime
from moorage.runtime.cluster.workspace_runner import WorkspaceRunner
from moorage.runtime.dependencies import Dependencies

_KEPT_WARM = 32

_Place = tuple[str, str | None]
"""A workspace's ID, and one of its branches or else `None` for its folder."""


class Worker:
    """`on_rest` is given a workspace's ID, a turn that has ended or waits, and its seconds."""

    def __init__(
        self,
        open_dependencies: Callable[[str, str | None], Awaitable[Dependencies]],
        on_rest: Callable[[str, TurnInfo, float], None] = lambda *_: None,
    ) -> None:
        self._open_dependencies = open_dependencies
        self._on_rest = on_rest
        self._idle: dict[_Place, ClusterRuntime] = {}
        self._runners: set[WorkspaceRunner] = set()
        self._asked_again: dict[_Place, bool] = {}
        self._is_free = asyncio.Event()
        self.is_draining = False

    @property
    def busy(self) -> int:
        return len(self._asked_again)

    async def advance(self, workspace: str, branch: str | None) -> None:
        """It is harmless to call this at any time, any number of times, on any machines."""
        place = workspace, branch
        is_busy = place in self._asked_again
        self._asked_again[place] = True
        if is_busy:
            return
        self._is_free.clear()
        try:
            while self._asked_again[place] and not self.is_draining:
                self._asked_again[place] = False
                await self._work_in(place)
        finally:
            del self._asked_again[place]
            if not self.busy:
                self._is_free.set()

    async def drain(self, seconds: float) -> None:
        """Wait up to `seconds` for the running turns, and then interrupt them."""
        self.is_draining = True
        for stop, patience in ((WorkspaceRunner.end, seconds), (WorkspaceRunner.interrupt, None)):
            for runner in self._runners:
                stop(runner)
            if self.busy:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._is_free.wait(), patience)
        await asyncio.gather(*(runtime.close() for runtime in self._idle.values()))
        self._idle.clear()

    async def _work_in(self, place: _Place) -> None:
        kept = self._idle.get(place)
        if kept and await kept.has_moved() and self._idle.pop(place, None):
            await kept.close()
        runtime = self._idle.pop(place, None) or ClusterRuntime(
            await self._open_dependencies(*place)
        )
        runner = WorkspaceRunner(runtime, lambda *rest: self._on_rest(place[0], *rest))
        self._runners.add(runner)
        try:
            if not self.is_draining:
                await runner.work()
        finally:
            self._runners.discard(runner)
            if runner.is_outdated:
                self._asked_again[place] = True
                await runtime.close()
            else:
                self._idle[place] = runtime
            if len(self._idle) > _KEPT_WARM:
                await self._idle.pop(next(iter(self._idle))).close()
