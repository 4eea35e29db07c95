"""Work on a whole workspace, done while no command can commit."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from moorage.core.catalog import Arrival, Catalog
from moorage.core.errors import UsageError
from moorage.core.maintenance import CheckReport, ExportReport, GarbageReport, SizeReport
from moorage.runtime.assembly import Runtime


class Maintenance:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._store = runtime.store
        self._on_progress = runtime.dependencies.on_progress

    async def export(self, archive: str | os.PathLike[str]) -> ExportReport:
        """Write the files and the whole history to one file, which `import` makes the same of."""
        async with self._still():
            await self._runtime.connectors.refresh_declarations()
            return await self._store.export(Path(archive), self._on_progress)

    async def fork(self, folder: str | os.PathLike[str] | None, turn: str | None = None) -> Arrival:
        """Make a new workspace as this one was at the end of `turn`, or as it is now.

        `folder` must be missing or empty. With `None`, the new workspace owns its files.
        """
        catalog: Catalog | None = self._runtime.dependencies.catalog
        if catalog is None:
            raise UsageError("This workspace was opened with no catalog to keep a fork in.")
        target = None if folder is None else Path(folder)
        if target and os.path.realpath(target) == self._store.roots[0].path:
            raise UsageError(f"{target} is the folder that is being forked.", "Name a new one.")
        async with self._still():
            return await catalog.fork(self._store.id, turn, target, self._on_progress)

    async def fsck(self) -> CheckReport:
        async with self._still():
            return await self._store.verify(self._on_progress)

    async def gc(self, retention_days: float | None = None) -> GarbageReport:
        """Drop old file content and raw output. The log, and what is pending, always stay."""
        days = (
            self._runtime.deployment.settings.retention_days
            if retention_days is None
            else retention_days
        )
        if not days >= 0:
            raise UsageError("The retention must be a number of days, zero or more.")
        async with self._still():
            return await self._runtime.garbage.collect(days)

    async def size(self) -> SizeReport:
        """How large the history is, and the limits beyond which old content goes."""
        return await self._runtime.garbage.size()

    @asynccontextmanager
    async def _still(self) -> AsyncIterator[None]:
        if self._runtime.deployment.holds_files:
            yield
            return
        async with self._runtime.files.exclusive():
            yield
