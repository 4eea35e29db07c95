"""The variables that every command gets, and its shell."""

import os
import pwd
from collections.abc import Mapping

from moorage.core.errors import SandboxError
from moorage.sandbox.toolchains import trusted_program

_PASSED = ("PATH", "LANG", "LANGUAGE", "TZ")
_LOCALE_PARTS = (
    "ALL ADDRESS COLLATE CTYPE IDENTIFICATION MEASUREMENT MESSAGES MONETARY NAME NUMERIC PAPER "
    "TELEPHONE TIME"
)
# Nobody is at a terminal, so nothing may wait for one.
_UNATTENDED = {
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
}
# Package managers that would keep their downloads somewhere else than ~/.cache.
_CACHES = {
    "npm_config_cache": "npm",
    "CARGO_HOME": "cargo",
    "GOMODCACHE": "go-mod",
}


def for_commands(host: Mapping[str, str], home: str, user: str, shell: str) -> dict[str, str]:
    names = (*_PASSED, *(f"LC_{part}" for part in _LOCALE_PARTS.split()))
    return {
        "PATH": "/usr/local/bin:/usr/bin:/bin",
        **{name: host[name] for name in names if name in host},
        **_UNATTENDED,
        "HOME": home,
        "USER": user,
        "LOGNAME": user,
        "SHELL": shell,
        **{name: f"{home}/.cache/{place}" for name, place in _CACHES.items()},
        # A root may be a mount of its own, below the top of its repository.
        "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1",
    }


def account_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return "sandbox"


def find_shell(roots: list[str]) -> str:
    """The system's own bash: one from the folder could be replaced by a command."""
    if os.access("/bin/bash", os.X_OK):
        return "/bin/bash"
    if found := trusted_program("bash", os.environ, roots):
        return found
    raise SandboxError("There is no bash on this machine.", "Install it with the system's tools.")
