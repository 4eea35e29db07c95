"""The workspaces that this process has attached."""

from pathlib import Path
from typing import NoReturn

from moorage.core.catalog import WorkspaceInfo
from moorage.core.errors import NotFoundError, UsageError
from moorage.core.progress import ProgressSink
from moorage.core.store import WorkspaceStore

from .store import MemoryStore, Workspace, unsupported


class MemoryCatalog:
    def __init__(self) -> None:
        self._attached: dict[Path, Workspace] = {}

    async def workspaces(self) -> list[WorkspaceInfo]:
        return [
            WorkspaceInfo(each.id, folder.name, str(folder), each.created_at, not folder.is_dir())
            for folder, each in reversed(self._attached.items())
        ]

    async def open(self, id: str) -> WorkspaceStore:
        for workspace in self._attached.values():
            if workspace.id == id:
                return MemoryStore(workspace)
        raise NotFoundError(f"There is no workspace {id!r}.", "Attach its folder first.")

    async def attach(self, folder: Path) -> WorkspaceStore:
        folder = folder.resolve()
        if not folder.is_dir():
            raise UsageError(f"{folder} is not a directory.", "Attach one that exists.")
        return MemoryStore(self._attached.setdefault(folder, Workspace(folder)))

    async def create(self, name: str) -> NoReturn:
        raise UsageError("The memory store has nowhere to keep files.", "Attach a folder instead.")

    async def import_archive(
        self, archive: Path, folder: Path | None, on_progress: ProgressSink
    ) -> NoReturn:
        unsupported("import", "portable")

    async def fork(
        self, id: str, turn: str | None, folder: Path | None, on_progress: ProgressSink
    ) -> NoReturn:
        unsupported("fork", "fork")
