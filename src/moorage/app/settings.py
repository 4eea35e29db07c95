"""Reading the user's settings: `settings.toml` in Moorage's home, under the environment's."""

import codecs
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace

from moorage.core.errors import UsageError
from moorage.core.settings import Settings


def load_settings(home: Path, environ: Mapping[str, str]) -> Settings:
    settings = _read(home / "settings.toml")
    return replace(
        settings,
        model=environ.get("MOORAGE_MODEL") or settings.model,
        sandbox=environ.get("MOORAGE_SANDBOX") or settings.sandbox,
    )


def _read(path: Path) -> Settings:
    try:
        data = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return Settings()
    except OSError as error:
        raise UsageError(f"Could not read {path}: {error.strerror}.") from error
    import tomllib

    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
        document = _normalised(tomllib.loads("\n".join(text.splitlines())))
        if isinstance(mode := document.get("mode"), str):
            document["mode"] = mode.strip().lower().replace("_", "-")
        return msgspec.convert(document, Settings, strict=False)
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{path} is not valid: {error}.", "docs/settings.md lists every setting."
        ) from error


def _normalised(table: dict[str, object]) -> dict[str, object]:
    """Let `Max-Timeout` mean `max_timeout`."""
    return {
        key.strip().lower().replace("-", "_"): _normalised(value)
        if isinstance(value, dict)
        else value
        for key, value in table.items()
    }
