"""From a model's name to its adapter."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from moorage.core.errors import ModelError, UsageError
from moorage.core.model import ModelAdapter
from moorage.core.progress import ProgressSink, ignore_progress
from moorage.core.text import inert_line

ENTRY_POINT_GROUP = "moorage.models"

# Each module has a `ModelFactory` named `create`, and is imported only when it is chosen.
_BUILT_IN = {
    "anthropic": "moorage.models.hosted.anthropic",
    "local": "moorage.models.local.adapter",
    "nnrp": "moorage.models.nnrp",
    "ollama": "moorage.models.hosted.ollama",
    "openai": "moorage.models.hosted.openai",
}

_DEFAULT_BY_KEY = {
    "ANTHROPIC_API_KEY": "anthropic:claude-sonnet-5-6",
    "OPENAI_API_KEY": "openai:gpt-5.5",
}


class ModelFactory(Protocol):
    """Makes an adapter, without I/O. `model` is what follows the colon, and may be empty."""

    def __call__(
        self, model: str, *, home: Path, environ: Mapping[str, str], on_progress: ProgressSink
    ) -> ModelAdapter: ...


def open_model(
    name: str | None,
    *,
    home: Path,
    environ: Mapping[str, str],
    on_progress: ProgressSink = ignore_progress,
) -> ModelAdapter:
    """Return the adapter for `name`. Nothing is fetched or loaded before its first decision.

    With no name: `MOORAGE_MODEL`, else the provider whose key is set, else the embedded model.
    """
    chosen = (name or "").strip() or _default_name(environ)
    prefix, _, model = chosen.partition(":")
    create = _factory(prefix.strip().lower(), chosen)
    return create(model.strip(), home=home, environ=environ, on_progress=on_progress)


def _default_name(environ: Mapping[str, str]) -> str:
    if configured := environ.get("MOORAGE_MODEL", "").strip():
        return configured
    keyed = (name for key, name in _DEFAULT_BY_KEY.items() if environ.get(key, "").strip())
    return next(keyed, "local")


def _factory(prefix: str, name: str) -> ModelFactory:
    if prefix in _BUILT_IN:
        return cast(ModelFactory, import_module(_BUILT_IN[prefix]).create)

    from importlib.metadata import entry_points  # Slow to import, and seldom needed.

    plugins = entry_points(group=ENTRY_POINT_GROUP)
    if prefix not in plugins.names:
        hosted = sorted({*_BUILT_IN, *plugins.names} - {"local"})
        forms = ", ".join(f"{known}:NAME" for known in hosted)
        raise UsageError(
            f"Unknown model '{inert_line(name)}'.", f"Use {forms}, local or local:REPO_OR_FILE."
        )
    try:
        return cast(ModelFactory, plugins[prefix].load())
    except Exception as error:
        raise ModelError(
            f"The plug-in for '{prefix}:' models could not be loaded: {error}.",
            f"Reinstall the package that provides {plugins[prefix].module}.",
        ) from error
