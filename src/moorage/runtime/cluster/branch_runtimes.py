"""The runtimes with which one process works on a shared workspace's branches, one for each."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from moorage.core.tasks import shielded
from moorage.runtime.assembly import Runtime
from moorage.runtime.branches.registry import checked_name

_KEPT_IDLE = 8


class BranchRuntimes:
    def __init__(self, open_runtime: Callable[[str], Runtime]) -> None:
        self._open_runtime = open_runtime
        self._runtimes: dict[str, Runtime] = {}
        self._users = Counter[str]()

    @property
    def are_idle(self) -> bool:
        return all(runtime.is_idle for runtime in self._runtimes.values())

    @asynccontextmanager
    async def using(self, name: str) -> AsyncIterator[Runtime]:
        self._users[name] += 1
        try:
            # Put back at the end, so that the first is the one that was used longest ago.
            runtime = self._runtimes.pop(name, None) or self._open_runtime(checked_name(name))
            self._runtimes[name] = runtime
            await self._close_surplus()
            yield runtime
        finally:
            self._users -= Counter([name])

    async def close(self) -> None:
        await asyncio.gather(*(runtime.close() for runtime in self._runtimes.values()))

    async def _close_surplus(self) -> None:
        idle = [name for name, r in self._runtimes.items() if r.is_idle and not self._users[name]]
        surplus = [self._runtimes.pop(name) for name in idle[:-_KEPT_IDLE]]
        await shielded(asyncio.gather(*(runtime.close() for runtime in surplus)))
