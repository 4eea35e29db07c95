"""Opening a workspace for a program or a command."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from moorage.app.assembly import Assembly
from moorage.app.cluster import configured, joined
from moorage.app.home import find_home
from moorage.app.settings import load_settings
from moorage.core.catalog import Arrival
from moorage.core.cluster import Role
from moorage.core.model import ModelAdapter
from moorage.core.progress import ProgressSink, ignore_progress
from moorage.core.results import Mode
from moorage.core.sandbox import SandboxProvider
from moorage.core.settings import Settings
from moorage.runtime.workspace import Workspace


@asynccontextmanager
async def open_workspace(
    folder: str | os.PathLike[str] = ".",
    *,
    id: str | None = None,
    mode: Mode | None = None,
    model: str | ModelAdapter | None = None,
    sandbox: str | SandboxProvider | None = None,
    home: str | os.PathLike[str] | None = None,
    settings: Settings | None = None,
    on_progress: ProgressSink = ignore_progress,
) -> AsyncIterator[Workspace]:
    """Open a folder, without reading or copying it, or else the workspace with this `id`.

    What is not given comes from the settings. A given `home` keeps all the state, whatever
    `MOORAGE_STORE` says. Turns that still run when the block ends are stopped as `interrupted`.
    """
    async with open_assembly(home, settings, on_progress) as assembly:
        catalog = assembly.catalog
        store = await (catalog.open(id) if id else catalog.attach(Path(os.path.expanduser(folder))))
        workspace = await assembly.workspace(store, mode=mode, model=model, sandbox=sandbox)
        try:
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
    """Make a workspace from an export, all or nothing.

    `folder` must be missing or empty. With `None`, the new workspace owns its files.
    """
    async with open_assembly(home, Settings()) as assembly:
        target = None if folder is None else Path(folder)
        return await assembly.catalog.import_archive(Path(archive), target, on_progress)


@asynccontextmanager
async def open_assembly(
    home: str | os.PathLike[str] | None = None,
    settings: Settings | None = None,
    on_progress: ProgressSink = ignore_progress,
    role: Role = "alone",
) -> AsyncIterator[Assembly]:
    state = find_home() if home is None else Path(os.path.realpath(home))
    settings = settings or load_settings(state, os.environ)
    async with joined(configured() if home is None else None) as cluster:
        yield Assembly(state, settings, on_progress, cluster, role)
