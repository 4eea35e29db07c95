"""Putting a workspace together. This is the one place that picks adapters."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from moorage.app.cluster import shared_cabinet
from moorage.app.environment import passed_variables, shown_paths
from moorage.app.rules_file import load_rules, remove_rule, save_rules
from moorage.app.settings import FOLDER_FILE, tightened
from moorage.app.settings_file import LARGEST
from moorage.core.cluster import Role
from moorage.core.documents import DocumentStore, FolderDocuments
from moorage.core.errors import NotFoundError, UsageError
from moorage.core.model import ModelAdapter
from moorage.core.progress import Progress, ProgressSink, ignore_progress
from moorage.core.results import Mode
from moorage.core.sandbox import SandboxProvider
from moorage.core.settings import Settings
from moorage.core.store import WorkspaceStore
from moorage.core.text import listed
from moorage.runtime.dependencies import Dependencies
from moorage.runtime.session import checked_mode
from moorage.runtime.workspace import Workspace
from moorage.sandbox.busy_views import busy_views
from moorage.sandbox.selection import BUILT_IN, BestProvider, abandoned_views
from moorage.sandbox.setup.home import package_hosts
from moorage.sandbox.toolchains import trusted_program
from moorage.store.sqlite.catalog import SqliteCatalog
from moorage.store.sqlite.store import SqliteStore

if TYPE_CHECKING:
    from moorage.core.connector import ConnectorLibrary
    from moorage.core.profile import Setup
    from moorage.store.postgres.catalog import PostgresCatalog
    from moorage.store.postgres.cluster import Cluster
    from moorage.store.postgres.store import PostgresStore

_SKILL_FOLDERS = ("~/.codex/skills", "~/.claude/skills", "~/.agents/skills")


def catalog_of(
    home: Path, cluster: "Cluster | None", role: Role = "alone"
) -> "SqliteCatalog | PostgresCatalog":
    if cluster is None:
        return SqliteCatalog(home)
    from moorage.store.postgres.catalog import PostgresCatalog

    return PostgresCatalog(cluster, home, role)


class Assembly:
    """What the workspaces of one home, or of one cluster, have in common."""

    def __init__(
        self,
        home: Path,
        settings: Settings,
        on_progress: ProgressSink,
        cluster: "Cluster | None" = None,
        role: Role = "alone",
    ) -> None:
        # Rules that a program gave are its own, and no edit of the file changes them.
        self._follows_file = settings.rules == load_rules(home)
        self.home = home
        self.settings = settings
        self.cluster = cluster
        self.catalog = catalog_of(home, cluster, role)
        self.cabinet: DocumentStore = shared_cabinet(cluster) or FolderDocuments(home)
        self._on_progress = on_progress

    async def workspace(
        self,
        store: WorkspaceStore,
        *,
        mode: Mode | None = None,
        model: str | ModelAdapter | None = None,
        sandbox: str | SandboxProvider | None = None,
    ) -> Workspace:
        """It takes over the store, which is closed if this fails."""
        try:
            dependencies = await self.dependencies(store, model, sandbox)
            model_name = model if isinstance(model, str | None) else model.name
            workspace = Workspace(dependencies, mode and checked_mode(mode), model_name)
        except BaseException:
            await store.close()
            raise
        try:
            await workspace.recover()
        except BaseException:
            await workspace.close()
            raise
        return workspace

    async def dependencies(
        self,
        store: WorkspaceStore,
        model: str | ModelAdapter | None = None,
        sandbox: str | SandboxProvider | None = None,
    ) -> Dependencies:
        shared = self._shared(store)
        try:
            settings, fault = await self._settings_in(store, self._on_progress), None
        except UsageError as error:
            if shared is None:
                raise
            settings, fault = self.settings, error
        blobs = self.cluster and self.cluster.blob_folder
        hidden = tuple(str(path) for path in (self.home, blobs) if path)
        roots, asked = [root.path for root in store.roots], settings.environment
        borrowed = store.borrowed if isinstance(store, SqliteStore) else ()

        def for_branch(name: str) -> Dependencies:
            assert shared is not None
            other = shared.for_branch(name)
            provider = new_provider(sandbox or settings.sandbox, self._on_progress)
            return replace(dependencies, store=other, shared=other, provider=provider)

        dependencies = Dependencies(
            store=store,
            provider=new_provider(sandbox or settings.sandbox, self._on_progress),
            open_model=_model_opener(model, settings, self.home, self._on_progress),
            settings=settings,
            hidden=hidden,
            on_progress=self._on_progress,
            save_rules=partial(save_rules, self.home),
            load_rules=partial(load_rules, self.home) if self._follows_file else None,
            remove_rule=partial(remove_rule, self.home),
            catalog=self.catalog,
            open_connectors=partial(self._connectors, store),
            find_git=partial(trusted_program, "git", os.environ, roots),
            shared=shared,
            for_branch=for_branch if shared else None,
            reread_settings=partial(self._settings_in, store, ignore_progress) if shared else None,
            settings_fault=fault,
            home=self.home,
            skill_folders=(
                *(Path(os.path.expanduser(x)) for x in _SKILL_FOLDERS),
                self.home / "skills",
            ),
            find_setup=self._find_setup,
            abandoned_views=abandoned_views,
            variables=passed_variables(asked.variables, os.environ, self._on_progress),
            shown=(*shown_paths(asked.paths, roots, hidden, self._on_progress), *borrowed),
            environ=os.environ,
            package_hosts=partial(package_hosts, os.environ, roots),
            busy_views=busy_views,
        )
        return dependencies

    def _find_setup(self, program: str, profile: str | None) -> "Setup":
        from moorage.app.profiles import find_setup

        return find_setup(self.home, os.environ, program, profile)

    async def _settings_in(self, store: WorkspaceStore, on_progress: ProgressSink) -> Settings:
        shared = self._shared(store)
        stored = await _stored_settings(store) if shared and shared.holds_files else None
        settings, ignored = tightened(self.settings, Path(store.roots[0].place), stored)
        if ignored:
            notice = f"{FOLDER_FILE} can only tighten your settings, so this is ignored"
            on_progress(Progress(f"{notice}: {listed(ignored)}."))
        return settings

    def _shared(self, store: WorkspaceStore) -> "PostgresStore | None":
        if self.cluster is None:
            return None
        from moorage.store.postgres.store import PostgresStore

        assert isinstance(store, PostgresStore)
        return store

    def _connectors(self, store: WorkspaceStore) -> "ConnectorLibrary":
        from moorage.connectors.library import Library

        writable = [root.path for root in store.roots]
        return Library(
            self.home, os.environ, writable, shared_cabinet(self.cluster, must_seal=True)
        )


async def _stored_settings(store: WorkspaceStore) -> bytes:
    with suppress(NotFoundError):
        return await store.read_file(FOLDER_FILE.encode(), 0, LARGEST + 1)
    return b""


def _model_opener(
    given: str | ModelAdapter | None, settings: Settings, home: Path, on_progress: ProgressSink
) -> Callable[[str | None], ModelAdapter]:
    def open_named(name: str | None) -> ModelAdapter:
        if not isinstance(given, str | None) and name in (None, given.name):
            return given
        from moorage.models import open_model

        chosen = name or settings.model
        return open_model(chosen, home=home, environ=os.environ, on_progress=on_progress)

    return open_named


def new_provider(
    choice: str | SandboxProvider | None, on_progress: ProgressSink
) -> SandboxProvider:
    if choice is None:
        return BestProvider(list(BUILT_IN.values()), on_progress)
    if not isinstance(choice, str):
        return choice
    if choice in BUILT_IN:
        return BUILT_IN[choice]()
    from importlib.metadata import entry_points

    plugins = entry_points(group="moorage.sandboxes")
    if choice not in plugins.names:
        names = ", ".join([*BUILT_IN, *sorted(plugins.names)])
        raise UsageError(f"There is no sandbox named {choice!r}.", f"Choose from {names}.")
    provider: SandboxProvider = plugins[choice].load()()
    return provider
