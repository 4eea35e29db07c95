"""Finding the profile of a program to wrap, and what the user's environment adds to it."""

import os
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from moorage.app.settings_file import read_text
from moorage.core.errors import UsageError
from moorage.core.parsing import load_toml
from moorage.core.profile import Api, Profile, Setup, Upstream
from moorage.core.text import inert_line

_SHIPPED = Path(__file__).with_name("shipped_profiles")
# Ordinary commands get non-interactive values for these. A wrapped program gets the user's own.
_FOR_A_PERSON = (
    *("TERM", "COLORTERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "NO_COLOR", "LS_COLORS"),
    *("EDITOR", "VISUAL", "PAGER", "LESS", "GIT_EDITOR", "GIT_PAGER", "GIT_TERMINAL_PROMPT"),
)


def load_profiles(home: Path) -> dict[str, Profile]:
    """By name, the user's own first. One of those replaces a shipped one of the same name."""
    profiles: dict[str, Profile] = {}
    for directory in (home / "profiles", _SHIPPED):
        for path in sorted(directory.glob("*.toml")):
            if path.stem not in profiles:
                profiles[path.stem] = _read(path)
    return profiles


def find_setup(home: Path, environ: Mapping[str, str], program: str, chosen: str | None) -> Setup:
    """With the profile that is `chosen`, or else the one for the program's name, if any."""
    profiles, name = load_profiles(home), os.path.basename(program)
    variables = {each: environ.get(each) for each in _FOR_A_PERSON}
    if chosen is None:
        chosen = next((key for key, each in profiles.items() if name in each.programs), None)
    if chosen in (None, "none"):
        return Setup(name, terminal_variables=variables)
    if chosen not in profiles:
        choices = ", ".join([*sorted(profiles), "none"])
        raise UsageError(f"There is no profile {inert_line(chosen)}.", f"Choose from {choices}.")
    found = (_upstream(api, environ) for api in profiles[chosen].apis)
    lasting = str(home / "homes" / chosen)
    return Setup(name, profiles[chosen], lasting, tuple(filter(None, found)), variables)


def _read(path: Path) -> Profile:
    try:
        return msgspec.convert(load_toml(read_text(path)), Profile)
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{path} is not valid: {str(error).rstrip('.')}.", "docs/wrap.md describes profiles."
        ) from error


def _upstream(api: Api, environ: Mapping[str, str]) -> Upstream | None:
    keys = {name: key for name in api.keys if (key := environ.get(name, "").strip())}
    if not ((url := environ.get(api.url_variable, "").strip()) or keys):
        return None
    for name, key in keys.items():
        if not (key.isascii() and key.isprintable()):
            raise UsageError(f"{name} has characters that no key has.", "Copy the key again.")
    try:
        parts = urlsplit(url or api.url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise UsageError(f"{api.url_variable} is not an http:// or https:// address.")
    return Upstream(api, (url or api.url).rstrip("/"), keys)
