"""The set of workspaces that a store keeps, and the reports of moving and maintaining them."""

from pathlib import Path
from typing import Protocol

from msgspec import Struct

from moorage.core.progress import ProgressSink
from moorage.core.store import WorkspaceStore


class WorkspaceInfo(Struct, frozen=True):
    """`folder` is null when the workspace owns its files. A `detached` one has lost its folder."""

    id: str
    name: str
    folder: str | None
    created_at: str
    detached: bool = False


class Arrival(Struct, frozen=True):
    """A workspace made by import or fork. `notes` say what is not as in its source."""

    workspace: WorkspaceInfo
    notes: list[str]


class Catalog(Protocol):
    """Where `folder` may be `None`, that makes a workspace which owns its files."""

    async def workspaces(self) -> list[WorkspaceInfo]:
        """Newest first."""

    async def open(self, id: str) -> WorkspaceStore: ...

    async def attach(self, folder: Path) -> WorkspaceStore:
        """Open the workspace of `folder`, making it on first use, without reading the folder."""

    async def create(self, name: str) -> WorkspaceStore:
        """Make an empty workspace that owns its files."""

    async def import_archive(
        self, archive: Path, folder: Path | None, on_progress: ProgressSink
    ) -> Arrival:
        """All or nothing, into a folder that is missing or empty. The archive is not trusted."""

    async def fork(
        self, id: str, turn: str | None, folder: Path | None, on_progress: ProgressSink
    ) -> Arrival:
        """Copy a workspace as it was after `turn`, or as it is. The caller holds its lease."""
