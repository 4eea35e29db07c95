"""The workspaces under one `MOORAGE_HOME`."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from moorage.core.catalog import Arrival, WorkspaceInfo
from moorage.core.errors import LeaseError, NotFoundError, StateError, StoreError
from moorage.core.progress import ProgressSink
from moorage.core.text import inert_line
from moorage.core.threads import run_stoppable
from moorage.core.turn_locks import TurnLocks
from moorage.store import layout
from moorage.store.manifest import Manifest, new_manifest, read_manifest, write_manifest
from moorage.store.roots import find_git_links, roots_of
from moorage.store.sqlite.database import explained
from moorage.store.sqlite.store import SqliteStore


class SqliteCatalog:
    """See `Catalog`."""

    def __init__(self, home: Path) -> None:
        self._home = Path(os.path.realpath(home))

    async def workspaces(self) -> list[WorkspaceInfo]:
        found = [layout.describe(*place) for place in self._places()]
        return sorted(found, key=lambda info: info.created_at, reverse=True)

    async def open(self, id: str) -> SqliteStore:
        directory, manifest = self._find(id)
        if layout.describe(directory, manifest).detached:
            raise StateError(
                f"The workspace's folder, {manifest.folder}, has moved or is gone.",
                f"In its new place, run `moorage reattach {id}`.",
            )
        return _open(directory, manifest)

    async def attach(self, folder: Path) -> SqliteStore:
        folder = layout.checked_folder(folder)
        if folder.name == "files" and folder.parent.parent == self._home / "workspaces":
            owner = read_manifest(folder.parent)
            if owner and owner.folder is None:
                return _open(folder.parent, owner)
        layout.check_apart(folder, self._home)
        directory = layout.directory_for(folder, self._home)
        with explained(directory):
            read_manifest(directory)  # A newer format is refused before anything is made in it.
            layout.make_directory(directory)
            with layout.locked(directory):
                known = read_manifest(directory)
                manifest = replace(known, folder=str(folder)) if known else self._first(folder)
                if manifest != known:
                    write_manifest(directory, manifest)
                return SqliteStore(directory, manifest)

    async def create(self, name: str) -> SqliteStore:
        manifest = new_manifest(None, name)
        directory = layout.directory_of(manifest, self._home)
        with explained(directory):
            layout.make_directory(directory)
            (directory / "files").mkdir()
            write_manifest(directory, manifest)
        return _open(directory, manifest)

    async def reattach(self, old: str, folder: Path) -> WorkspaceInfo:
        """Give `folder` the history of the workspace whose ID, or whose former folder, is `old`."""
        folder = layout.checked_folder(folder)
        layout.check_apart(folder, self._home)
        former = layout.directory_for(Path(os.path.realpath(old)), self._home)
        with explained(self._home):
            manifest = read_manifest(former)
            directory, manifest = (former, manifest) if manifest else self._find(old)
            if manifest.folder is None:
                raise StateError(f"The workspace {manifest.id} owns its files.", "Fork it instead.")
            target = layout.directory_for(folder, self._home)
            if directory != target:
                await _check_idle(directory, manifest)
                if there := read_manifest(target):
                    await _check_idle(target, there)
                layout.set_aside(target)
                directory.rename(target)
        # Opening it writes the new folder into the manifest, after a crash too.
        await (await self.attach(folder)).close()
        return layout.describe(target, replace(manifest, folder=str(folder)))

    async def import_archive(
        self, archive: Path, folder: Path | None, on_progress: ProgressSink
    ) -> Arrival:
        from moorage.store.sqlite.staging import staging_in
        from moorage.store.transfer.importer import import_archive

        work = partial(import_archive, archive, staging_in(self._home, folder, "imported"))
        return await run_stoppable(work, on_progress)

    async def fork(
        self, id: str, turn: str | None, folder: Path | None, on_progress: ProgressSink
    ) -> Arrival:
        from moorage.store.sqlite.snapshot import snapshot_of
        from moorage.store.sqlite.staging import staging_in
        from moorage.store.transfer.importer import fork

        directory, manifest = self._find(id)
        await _open(directory, manifest).close()  # It may still have to be migrated.
        source, staging = snapshot_of(directory), staging_in(self._home, folder, "fork")
        return await run_stoppable(partial(fork, source, turn, staging), on_progress)

    def manifest_for(self, folder: Path) -> Manifest:
        """The one that `attach` would use. Nothing is made."""
        layout.check_apart(folder := layout.checked_folder(folder), self._home)
        return read_manifest(layout.directory_for(folder, self._home)) or self._first(folder)

    def _first(self, folder: Path) -> Manifest:
        return replace(new_manifest(folder, ""), git_links=find_git_links(folder, self._is_users))

    def _is_users(self, file: Path) -> bool:
        """Whether it is older than every workspace in which a command could have written it."""
        changed = datetime.fromtimestamp(file.lstat().st_ctime, UTC)
        return not any(
            manifest.git_links is None or datetime.fromisoformat(manifest.created_at) <= changed
            for directory, manifest in self._places()
            if any(file.is_relative_to(root.path) for root in roots_of(directory, manifest))
        )

    def _places(self) -> Iterator[tuple[Path, Manifest]]:
        for directory in sorted((self._home / "workspaces").glob("[!.]*")):
            # One damaged workspace must not hide the rest. Opening its folder says what is wrong.
            manifest = None
            with suppress(StoreError, OSError):
                manifest = read_manifest(directory)
            if manifest:
                yield directory, manifest

    def _find(self, id: str) -> tuple[Path, Manifest]:
        for directory, manifest in self._places():
            if manifest.id == id:
                return directory, manifest
        raise NotFoundError(
            f"There is no workspace {inert_line(id)}.", "`moorage workspaces` lists them."
        )


def _open(directory: Path, manifest: Manifest) -> SqliteStore:
    with explained(directory), layout.locked(directory):
        return SqliteStore(directory, manifest)


async def _check_idle(directory: Path, manifest: Manifest) -> None:
    store = _open(directory, manifest)
    try:
        if not await store.try_lease() or TurnLocks(store.scratch).is_any_held():
            raise LeaseError("Another Moorage process is using that workspace.", "Stop it first.")
    finally:
        await store.close()
