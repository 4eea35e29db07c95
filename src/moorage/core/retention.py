"""Keeping a history's content within an age and a size, which a store may be able to do."""

from collections.abc import Callable, Collection
from typing import Protocol

from msgspec import Struct

from moorage.core.maintenance import GarbageReport


class Retention(Struct, frozen=True):
    """Drop what no event from `before` on names, and then more until `budget` bytes are left.

    `is_output` says of a root and a path whether a build makes that file. If the collection
    `is_automatic`, age does not count against the latest turn, nor against migrated content.
    """

    before: str
    budget: int | None = None
    is_output: Callable[[str, bytes], bool] = lambda root, path: False
    is_automatic: bool = False
    in_use: Collection[str] = ()
    """The blobs that stay whatever their age, as those of a branch do."""


class BudgetedStore(Protocol):
    """What a `WorkspaceStore` may also do."""

    async def history_size(self) -> int:
        """In bytes, with the log."""

    async def is_collection_due(self, interval: float, budget: int) -> bool:
        """Whether content was added, and is over budget or was last collected that long ago.

        This is asked after every commit, so it must usually cost nothing.
        """

    async def collect(self, retention: Retention) -> GarbageReport:
        """`collect_garbage`, with a budget."""
