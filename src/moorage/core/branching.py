"""What a store must be able to do for a workspace to have branches."""

from collections.abc import Callable, Collection
from typing import Protocol

from msgspec import Struct

from moorage.core.blobs import BlobWriter
from moorage.core.effects import Entry, Step


class LayerUpdate(Struct, frozen=True):
    """Brings the `directory` that lies over one root up to date. `step_at` gives a path's step from
    the root's version to the branch's, or `None` if the root's own version should show.

    The `changed` paths are written again, after emptying the directory if it `is_fresh`. The branch
    has changed only the time of a `retimed` path, so that gives way once the root's file changes.
    """

    directory: str
    root: str
    step_at: Callable[[bytes], Step | None]
    changed: Collection[bytes]
    retimed: Collection[bytes]
    is_fresh: bool


class BranchingStore(Protocol):
    """What an `AtomicStore` may also do."""

    async def capture_in(self, root: str, path: bytes, blobs: BlobWriter) -> Entry | None:
        """`capture`, for any root."""

    async def write_layer(self, update: LayerUpdate) -> None:
        """Nothing is flushed, since a layer can be made again from the log."""
