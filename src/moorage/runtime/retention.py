"""Dropping old content: when asked, and by itself once the history is old or large enough."""

from collections.abc import Awaitable, Callable
from typing import cast

from moorage.core.effects import path_label
from moorage.core.errors import StoreError
from moorage.core.git_paths import git_path
from moorage.core.maintenance import GarbageReport, SizeReport
from moorage.core.progress import Progress, ProgressSink
from moorage.core.records import timestamp
from moorage.core.retention import BudgetedStore, Retention
from moorage.core.store import WorkspaceStore
from moorage.runtime.deployment import Deployment
from moorage.runtime.path_kinds import is_named_as_output

_DAY = 24 * 3600
_LONGEST_RETENTION = 18_000


class GarbageCollector:
    """A store that is no `BudgetedStore` is collected only when asked, and only by age."""

    def __init__(
        self,
        store: WorkspaceStore,
        deployment: Deployment,
        in_use: Callable[[], Awaitable[set[str]]],
        on_progress: ProgressSink,
    ) -> None:
        self._store = store
        self._budgeted = cast(BudgetedStore, store) if hasattr(store, "history_size") else None
        self._deployment = deployment
        self._in_use = in_use
        self._on_progress = on_progress

    async def size(self) -> SizeReport:
        size = await self._budgeted.history_size() if self._budgeted else None
        settings = self._deployment.settings
        return SizeReport(size, settings.retention_bytes, settings.retention_days)

    async def collect(self, days: float, *, is_automatic: bool = False) -> GarbageReport:
        """This and the next need the sole right to the files, unless the store holds them."""
        before = timestamp(min(days, _LONGEST_RETENTION) * _DAY)
        if self._budgeted is None:
            return await self._store.collect_garbage(before)
        budget = self._deployment.settings.retention_bytes
        return await self._budgeted.collect(
            Retention(before, budget, self._is_output, is_automatic, await self._in_use())
        )

    async def collect_if_due(self) -> None:
        """A commit has just been made, and must not seem to have failed if this does."""
        settings = self._deployment.settings
        days, budget = settings.retention_days, settings.retention_bytes
        try:
            if self._budgeted and await self._budgeted.is_collection_due(
                min(days, 1) * _DAY, budget
            ):
                await self.collect(days, is_automatic=True)
        except StoreError as error:
            self._on_progress(Progress(f"Old content could not be dropped. {error}"))

    def _is_output(self, root: str, path: bytes) -> bool:
        # `bin` holds people's scripts as often as programs, and git's files are never output.
        without_bin = b"/".join(name for name in path.split(b"/") if name != b"bin")
        is_named = is_named_as_output(without_bin) and git_path(root, path) is None
        return is_named or self._deployment.rules.is_build_output(path_label(root, path))
