"""The few facts about the user that a command is told."""

import os
import pwd
import subprocess
from collections.abc import Mapping, Sequence

from moorage.core.errors import SandboxError
from moorage.sandbox.toolchains import search_path, trusted_program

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


def git_identity(host: Mapping[str, str], roots: Sequence[str]) -> bytes:
    """A global git configuration with the user's name and address, and nothing else of theirs."""
    git = trusted_program("git", host, roots)
    if git is None:
        return b""
    query = [git, "config", "--null", "--show-scope", "--get-regexp", r"^user\.(name|email)$"]
    try:
        answer = subprocess.run(
            query,
            cwd=roots[0],  # A configuration may name one identity for each directory.
            env={**host, "PATH": os.pathsep.join(search_path(host, roots))},
            input=b"",
            capture_output=True,
            timeout=5,
        )
    except (OSError, subprocess.TimeoutExpired):
        return b""
    fields = answer.stdout.split(b"\0")
    lines = [b"[user]\n"]
    for scope, setting in zip(fields[::2], fields[1::2], strict=False):
        if scope not in (b"local", b"worktree"):
            key, _, value = setting.partition(b"\n")
            value = value.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
            lines.append(b'\t%s = "%s"\n' % (key.removeprefix(b"user."), value))
    return b"".join(lines)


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
