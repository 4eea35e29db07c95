"""The workspaces that one server has open, each opened once."""

import asyncio
import logging
from collections import Counter, OrderedDict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from moorage.core.catalog import Arrival, Catalog, WorkspaceInfo
from moorage.core.errors import MoorageError, NotFoundError, StateError
from moorage.core.progress import ignore_progress
from moorage.core.records import timestamp
from moorage.core.store import WorkspaceStore
from moorage.runtime.policy.imported_sessions import is_imported
from moorage.runtime.workspace import Workspace

_RESUME_WITHIN = 24 * 3600  # Nobody expects an older turn to start changing files again.
_KEPT_OPEN = 32  # Each costs descriptors, and many systems allow a process only 1,024.

_log = logging.getLogger(__name__)


class WorkspacePool:
    """`assemble` takes over the store, even if it fails.

    An idle workspace may be closed to make room, so use one only within `keeping`.
    """

    def __init__(
        self, catalog: Catalog, assemble: Callable[[WorkspaceStore], Awaitable[Workspace]]
    ) -> None:
        self._catalog = catalog
        self._assemble = assemble
        self._open: OrderedDict[str, Workspace] = OrderedDict()
        self._users: Counter[str] = Counter()
        self._settled: dict[str, WorkspaceInfo] = {}
        self._opening = asyncio.Lock()
        self._is_closed = False

    async def infos(self) -> list[WorkspaceInfo]:
        infos = await self._catalog.workspaces()
        # A workspace with no folder cannot move, so skip the search, which is slow in a cluster.
        self._settled = {info.id: info for info in infos if info.folder is None}
        return infos

    async def info(self, id: str) -> WorkspaceInfo:
        for info in [self._settled[id]] if id in self._settled else await self.infos():
            if info.id == id:
                return info
        raise NotFoundError("There is no such workspace.")

    async def get(self, id: str) -> Workspace:
        workspace = self._open.get(id)
        if workspace is not None:
            self._open.move_to_end(id)
            if not await workspace.has_moved():
                return workspace
        return await self.adopt(lambda: self._catalog.open(id))

    @contextmanager
    def keeping(self, id: str) -> Iterator[None]:
        self._users[id] += 1
        try:
            yield
        finally:
            self._users[id] -= 1
            if not self._users[id]:
                del self._users[id]

    async def attach(self, folder: Path) -> Workspace:
        return await self.adopt(lambda: self._catalog.attach(folder))

    async def create(self, name: str) -> Workspace:
        return await self.adopt(lambda: self._catalog.create(name))

    async def import_archive(self, archive: Path, folder: Path | None) -> Arrival:
        return await self._catalog.import_archive(archive, folder, ignore_progress)

    async def resume_interrupted(self) -> None:
        """Go on with each recent turn that a crash or a shutdown stopped."""
        for info in await self.infos():
            try:
                for session in () if info.detached else await self._interrupted_in(info.id):
                    with self.keeping(info.id):
                        await self._resume(await self.get(info.id), session)
            except MoorageError as error:
                _log.warning("Could not look for interrupted turns in %r: %s", info.name, error)

    async def close(self) -> None:
        self._is_closed = True
        async with self._opening:
            await asyncio.gather(*(workspace.close() for workspace in self._open.values()))

    async def adopt(self, opener: Callable[[], Awaitable[WorkspaceStore]]) -> Workspace:
        async with self._opening:
            if self._is_closed:
                raise StateError("The server is shutting down.")
            await self._make_room()
            store = await opener()
            if known := self._open.get(store.id):
                if known.folder == Path(store.roots[0].place) and not await known.has_moved():
                    await store.close()
                    return known
                await self._open.pop(store.id).close()  # It has been given another folder.
            self._open[store.id] = workspace = await self._assemble(store)
            return workspace

    async def _make_room(self) -> None:
        """Those that have gone unused for longest are closed first."""
        for id, workspace in list(self._open.items()):
            if len(self._open) >= _KEPT_OPEN and id not in self._users and workspace.is_idle:
                await self._open.pop(id).close()

    async def _interrupted_in(self, id: str) -> list[str]:
        store, oldest = await self._catalog.open(id), timestamp(_RESUME_WITHIN)
        try:
            return [
                turn.session
                for turn in await store.turns(states=["running", "interrupted"])
                if turn.kind == "agent" and turn.started_at >= oldest
                if not await is_imported(store, turn)
            ]
        finally:
            await store.close()

    async def _resume(self, workspace: Workspace, session: str) -> None:
        try:
            await (await workspace.session(session)).resume()
        except StateError:
            pass  # It is running in a live process, or someone else got there first.
        except MoorageError as error:
            _log.warning("Could not resume session %s: %s", session, error)
