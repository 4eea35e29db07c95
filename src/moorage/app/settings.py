"""The user's settings, in Moorage's home, and a folder's own, which can only tighten them."""

import os
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace

from moorage.app.settings_file import decoded, parse, read_text
from moorage.core.results import stricter
from moorage.core.settings import Settings
from moorage.core.text import valid_text

FOLDER_FILE = ".moorage.toml"
USER_FILE = "settings.toml"
_FROM_VARIABLES = ("reasoning_effort", "context_window")
_TIGHTENING = ("mode", "limits", "network", "scope", "protect")


def load_settings(home: Path, environ: Mapping[str, str]) -> Settings:
    settings, _ = parse(home / USER_FILE, read_text(home / USER_FILE), Settings)
    for name in _FROM_VARIABLES:
        if value := environ.get(variable := f"MOORAGE_{name.upper()}", "").strip():
            line = f"{name} = {msgspec.json.encode(valid_text(value).lower()).decode()}"
            settings = replace(
                settings, **{name: getattr(parse(Path(variable), line, Settings)[0], name)}
            )
    return replace(
        settings,
        model=environ.get("MOORAGE_MODEL") or settings.model,
        sandbox=environ.get("MOORAGE_SANDBOX") or settings.sandbox,
    )


def tightened(
    settings: Settings, folder: Path, stored: bytes | None = None
) -> tuple[Settings, list[str]]:
    """The settings that hold in a folder, and the keys of its file that tried to loosen them.

    `stored` is that file, if the folder is not on this machine.
    """
    path = folder / FOLDER_FILE
    if stored is not None:
        text = decoded(path, stored)
    else:  # Any command may make a directory of that name, and must not lock the user out by it.
        text = "" if os.path.isdir(path) else read_text(path)
    own, given = parse(path, text, Settings)
    if not given:
        return settings, []
    ignored = [key for key in given if key not in (*_TIGHTENING, "writing")]
    ignored += [f"network.{key}" for key in ("allow", "private") if getattr(own.network, key)]
    mode = stricter(own.mode, settings.mode) if "mode" in given else settings.mode
    if "mode" in given and mode != own.mode:
        ignored.append("mode")
    limits = {}
    for key in given.get("limits", ()):
        if getattr(own.limits, key) <= getattr(settings.limits, key):
            limits[key] = getattr(own.limits, key)
        else:
            ignored.append(f"limits.{key}")
    network = replace(
        settings.network,
        enabled=settings.network.enabled and own.network.enabled,
        deny=(*settings.network.deny, *own.network.deny),
    )
    return replace(
        settings,
        mode=mode,
        limits=replace(settings.limits, **limits),
        network=network,
        scope=settings.scope & own.scope,
        protect=(*settings.protect, *own.protect),
    ), ignored
