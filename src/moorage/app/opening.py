"""Putting a workspace together. This is the one place that picks adapters."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from moorage.app.home import find_home
from moorage.app.settings import FOLDER_FILE, load_settings, save_rules, tightened
from moorage.core.catalog import Arrival
from moorage.core.errors import UsageError
from moorage.core.model import ModelAdapter
from moorage.core.progress import Progress, ProgressSink, ignore_progress
from moorage.core.results import Mode
from moorage.core.sandbox import SandboxProvider
from moorage.core.settings import Settings
from moorage.core.store import WorkspaceStore
from moorage.core.text import listed
from moorage.runtime.engine import Parts
from moorage.runtime.session import checked_mode
from moorage.runtime.workspace import Workspace
from moorage.sandbox.choice import BUILT_IN, BestProvider
from moorage.store.sqlite.catalog import SqliteCatalog

if TYPE_CHECKING:
    from moorage.core.connector import ConnectorLibrary


@asynccontextmanager
async def open_workspace(
    folder: str | os.PathLike[str] = ".",
    *,
    mode: Mode | None = None,
    model: str | ModelAdapter | None = None,
    sandbox: str | SandboxProvider | None = None,
    home: str | os.PathLike[str] | None = None,
    settings: Settings | None = None,
    on_progress: ProgressSink = ignore_progress,
) -> AsyncIterator[Workspace]:
    """Open a folder, without reading or copying it. What is not given comes from the settings.

    Turns that still run when the block ends are stopped as `interrupted`.
    """
    state = find_home() if home is None else Path(os.path.realpath(home))
    assembly = Assembly(state, settings or load_settings(state, os.environ), on_progress)
    store = await assembly.catalog.attach(Path(os.path.expanduser(folder)))
    try:
        workspace = assembly.workspace(store, mode=mode, model=model, sandbox=sandbox)
    except BaseException:
        await store.close()
        raise
    try:
        await workspace.recover()
        yield workspace
    finally:
        await workspace.close()


async def import_workspace(
    archive: str | os.PathLike[str],
    folder: str | os.PathLike[str] | None,
    *,
    home: str | os.PathLike[str] | None = None,
    on_progress: ProgressSink = ignore_progress,
) -> Arrival:
    """Make a workspace from an export, in a folder that is missing or empty. All or nothing."""
    catalog = SqliteCatalog(find_home() if home is None else Path(home))
    target = None if folder is None else Path(folder)
    return await catalog.import_archive(Path(archive), target, on_progress)


class Assembly:
    """What the workspaces of one home have in common."""

    def __init__(self, home: Path, settings: Settings, on_progress: ProgressSink) -> None:
        self.home = home
        self.settings = settings
        self.catalog = SqliteCatalog(home)
        self._on_progress = on_progress

    def workspace(
        self,
        store: WorkspaceStore,
        *,
        mode: Mode | None = None,
        model: str | ModelAdapter | None = None,
        sandbox: str | SandboxProvider | None = None,
    ) -> Workspace:
        settings, ignored = tightened(self.settings, Path(store.roots[0].path))
        if ignored:
            notice = f"{FOLDER_FILE} can only tighten your settings, so this is ignored"
            self._on_progress(Progress(f"{notice}: {listed(ignored)}."))
        parts = Parts(
            store=store,
            provider=new_provider(sandbox or settings.sandbox, self._on_progress),
            open_model=_model_opener(model, settings, self.home, self._on_progress),
            settings=settings,
            hidden=(str(self.home),),
            on_progress=self._on_progress,
            save_rules=partial(save_rules, self.home),
            catalog=self.catalog,
            open_connectors=partial(_connectors, self.home, store),
        )
        model_name = model if isinstance(model, str | None) else model.name
        return Workspace(parts, mode and checked_mode(mode), model_name)


def _connectors(home: Path, store: WorkspaceStore) -> "ConnectorLibrary":
    from moorage.connectors.library import Library

    return Library(home, os.environ, [root.path for root in store.roots])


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
