"""From a model's name to its adapter."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from moorage.core.errors import ModelError, UsageError
from moorage.core.extras import install_advice
from moorage.core.model import ModelAdapter
from moorage.core.progress import ProgressSink, ignore_progress
from moorage.core.text import inert_line

ENTRY_POINT_GROUP = "moorage.models"

# Each is a `ModelFactory`, whose module is imported only when it is chosen.
_BUILT_IN = {
    "anthropic": "moorage.models.hosted.anthropic:create",
    "local": "moorage.models.local.adapter:create",
    "nnrp": "moorage.models.nnrp:create",
    "ollama": "moorage.models.hosted.ollama:create",
    "openai": "moorage.models.hosted.openai:create",
    "openai-chat": "moorage.models.hosted.openai:create_chat",
    "openai-responses": "moorage.models.hosted.openai:create_responses",
}

# For the `providers` extra: pydantic-ai's name for each, and the variable that holds its key.
_PROVIDERS = {
    "azure": ("azure-responses", "AZURE_OPENAI_API_KEY"),
    "bedrock": ("bedrock", "AWS_BEARER_TOKEN_BEDROCK"),
    "gemini": ("google", "GEMINI_API_KEY"),
    "vertex": ("google-cloud", "GOOGLE_APPLICATION_CREDENTIALS"),
    "pydantic-ai": ("", "the provider's key"),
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


def _open_provider(
    prefix: str, model: str, *, home: Path, environ: Mapping[str, str], on_progress: ProgressSink
) -> ModelAdapter:
    from moorage.models.hosted.endpoint import Endpoint, read_timeout, require_model_name

    require_model_name(prefix, model)
    try:
        from moorage.models.providers import ProviderModel
    except ImportError:
        cause = f"'{prefix}:' models need the `providers` extra."
        raise UsageError(cause, install_advice("providers")) from None
    provider, variable = _PROVIDERS[prefix]
    endpoint = Endpoint(
        f"provider://{prefix}", "the provider's address", "", variable, {}, read_timeout(environ)
    ).with_custom_headers(environ, "MOORAGE_PROVIDER_HEADERS")
    # Which variable the SDK took its key from is not known here, so errors show none of them.
    keys = [
        v
        for name, v in environ.items()
        if name.endswith(("_KEY", "_TOKEN", "_BEDROCK")) and len(v) > 7
    ]
    endpoint = replace(endpoint, other_secrets=(*endpoint.other_secrets, *keys))
    return ProviderModel(f"{prefix}:{model}", f"{provider}:{model}".removeprefix(":"), endpoint)


def _factory(prefix: str, name: str) -> ModelFactory:
    if prefix in _BUILT_IN:
        module, _, attribute = _BUILT_IN[prefix].partition(":")
        return cast(ModelFactory, getattr(import_module(module), attribute))

    from importlib.metadata import entry_points  # Slow to import, and seldom needed.

    plugins = entry_points(group=ENTRY_POINT_GROUP)
    if prefix not in plugins.names:
        if prefix in _PROVIDERS:
            return partial(_open_provider, prefix)
        hosted = sorted({*_BUILT_IN, *_PROVIDERS, *plugins.names} - {"local"})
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
