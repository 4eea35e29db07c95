"""The workspaces of a cluster."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from moorage.core.catalog import Arrival, WorkspaceInfo
from moorage.core.cluster import Role
from moorage.core.errors import LeaseError, StateError, StoreError
from moorage.core.progress import ProgressSink
from moorage.core.threads import run_stoppable
from moorage.store import layout
from moorage.store.manifest import Manifest, new_manifest
from moorage.store.postgres import manifests
from moorage.store.postgres.cluster import Cluster
from moorage.store.postgres.store import PostgresStore


class PostgresCatalog:
    """See `Catalog`. Of `home`, only `cache/` is used."""

    def __init__(self, cluster: Cluster, home: Path, role: Role = "alone") -> None:
        self.caches = Path(os.path.realpath(home)) / "cache"
        self._cluster = cluster
        self._database = cluster.database
        self._home = self.caches.parent
        self._role = role

    async def workspaces(self) -> list[WorkspaceInfo]:
        infos = await self._database.run(self._all)
        return sorted(infos, key=lambda info: info.created_at, reverse=True)

    async def open(self, id: str, branch: str | None = None) -> PostgresStore:
        manifest, place = await self._database.run(partial(self._find, id))
        if manifests.describe(manifest, place).detached:
            raise StateError(
                f"The workspace's folder, {manifest.folder}, has moved or is not on this machine.",
                f"Mount it on every node, or run `moorage reattach {id}` in its new place.",
            )
        return self._store(manifest, branch)

    async def attach(self, folder: Path) -> PostgresStore:
        folder = layout.checked_folder(folder)
        layout.check_apart(folder, self._home)
        return await self._at(manifests.place_of(str(folder)), new_manifest(folder, ""))

    async def create(self, name: str) -> PostgresStore:
        manifest = new_manifest(None, name)
        work = partial(manifests.add_workspace, self._database, manifest, None, {})
        await self._database.run(work)
        return self._store(manifest)

    async def default(self) -> PostgresStore:
        """The one workspace that every node agrees on without being told."""
        return await self._at(b"default", new_manifest(None, "default"))

    async def reattach(self, old: str, folder: Path) -> WorkspaceInfo:
        """Give `folder` the history of the workspace whose ID, or whose former folder, is `old`."""
        folder = layout.checked_folder(folder)
        layout.check_apart(folder, self._home)
        former = (info for info in await self.workspaces() if info.folder == os.path.realpath(old))
        id = next((info.id for info in former if info.detached), old)
        return await self._database.run(partial(self._move, id, folder))

    async def import_archive(
        self, archive: Path, folder: Path | None, on_progress: ProgressSink
    ) -> Arrival:
        from moorage.store.postgres.staging import staging_in
        from moorage.store.transfer.importer import import_archive

        staging = staging_in(self._cluster, self._home, folder, "imported")
        return await run_stoppable(partial(import_archive, archive, staging), on_progress)

    async def fork(
        self, id: str, turn: str | None, folder: Path | None, on_progress: ProgressSink
    ) -> Arrival:
        from moorage.store.postgres.snapshot import snapshot_of
        from moorage.store.postgres.staging import staging_in
        from moorage.store.transfer.importer import fork

        staging = staging_in(self._cluster, self._home, folder, "fork")
        work = partial(fork, snapshot_of(self._cluster, id), turn, staging)
        return await run_stoppable(work, on_progress)

    def _store(self, manifest: Manifest, branch: str | None = None) -> PostgresStore:
        return PostgresStore(self._cluster, manifest, self._role, self.caches, branch)

    async def _at(self, place: bytes | None, blank: Manifest) -> PostgresStore:
        def find_or_add() -> Manifest:
            manifests.add_workspace(self._database, blank, place, {})
            query = "SELECT manifest FROM workspaces WHERE place = %s OR id = %s"
            return manifests.decoded(self._database.rows(query, place, blank.id)[0][0])

        return self._store(await self._database.run(find_or_add))

    def _move(self, id: str, folder: Path) -> WorkspaceInfo:
        database, place = self._database, manifests.place_of(str(folder))
        with database.transaction():
            query = "SELECT until > now() FROM leases WHERE workspace = %s FOR UPDATE"
            if (True,) in database.rows(query, id):
                raise LeaseError(
                    "Another Moorage process is using that workspace.", "Stop it first."
                )
            manifest, _ = self._find(id)
            if manifest.folder is None:
                raise StateError(f"The workspace {id} owns its files.", "Fork it instead.")
            manifests.save_manifest(database, manifest := replace(manifest, folder=str(folder)))
            manifests.take_place(database, id, place)
        return manifests.describe(manifest, place)

    def _find(self, id: str) -> tuple[Manifest, bytes | None]:
        query = "SELECT manifest, place FROM workspaces WHERE id = %s"
        for document, place in self._database.rows(query, id):
            return manifests.decoded(document), place
        raise manifests.no_such_workspace(id)

    def _all(self) -> list[WorkspaceInfo]:
        found = []
        for document, place in self._database.rows("SELECT manifest, place FROM workspaces"):
            with suppress(StoreError):  # One damaged workspace must not hide the rest.
                found.append(manifests.describe(manifests.decoded(document), place))
        return found
