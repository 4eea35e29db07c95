"""Putting a workspace together. This is the one place that picks adapters."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from moorage.app.home import find_home
from moorage.app.settings import load_settings
from moorage.core.errors import UsageError
from moorage.core.model import ModelAdapter
from moorage.core.progress import ProgressSink, ignore_progress
from moorage.core.results import Mode
from moorage.core.sandbox import SandboxProvider
from moorage.core.settings import Settings
from moorage.runtime.engine import Parts
from moorage.runtime.session import checked_mode
from moorage.runtime.workspace import Workspace
from moorage.sandbox.overlay import OverlayProvider
from moorage.store.layout import open_attached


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
    settings = settings or load_settings(state, os.environ)
    mode = mode and checked_mode(mode)
    provider = _provider(sandbox or settings.sandbox)
    parts = Parts(
        store=open_attached(Path(os.path.expanduser(folder)), state),
        provider=provider,
        open_model=_model_opener(model, settings, state, on_progress),
        settings=settings,
        hidden=(str(state),),
        on_progress=on_progress,
    )
    workspace = Workspace(parts, mode, model if isinstance(model, str | None) else model.name)
    try:
        await workspace.recover()
        yield workspace
    finally:
        await workspace.close()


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


def _provider(choice: str | SandboxProvider | None) -> SandboxProvider:
    if choice is None or choice == "overlay":
        return OverlayProvider()
    if not isinstance(choice, str):
        return choice
    from importlib.metadata import entry_points

    plugins = entry_points(group="moorage.sandboxes")
    if choice not in plugins.names:
        names = ", ".join(["overlay", *sorted(plugins.names)])
        raise UsageError(f"There is no sandbox named {choice!r}.", f"Choose from {names}.")
    provider: SandboxProvider = plugins[choice].load()()
    return provider
