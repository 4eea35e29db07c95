"""Finding ordinary-looking paths through which a command could change a git hook or the like."""

import os
import re
from contextlib import suppress

from moorage.core.effects import GIT, Root

_MAY_BE_LINKS = (
    ".envrc",
    ".moorage.toml",
    ".pre-commit-config.yaml",
    "lefthook.yml",
    "mise.toml",
    ".mcp.json",
    ".husky",
    ".githooks",
    ".devcontainer",
    ".vscode",
    ".vscode/tasks.json",
    ".vscode/settings.json",
)
_NAMED_PATH = re.compile(rb'^\s*(hookspath|path)\s*=\s*"?([^"#;\r\n]*[^"#;\s])', re.I | re.M)
_LARGEST_CONFIG = 1 << 20


def stand_ins(roots: tuple[Root, ...]) -> tuple[bytes, ...]:
    """Where those at the top of the folder link to, and the hooks and includes that git's
    configuration names. Each is relative to the folder, in lower case, and ends with a slash."""
    folder = roots[0].path
    git = roots[-1].path if roots[-1].name == GIT else f"{folder}/.git"
    named, hooks = [], [f"{git}/hooks"]
    for key, value in _NAMED_PATH.findall(_read(f"{git}/config")):
        is_hooks = key.lower() == b"hookspath"
        start = os.path.dirname(git) if is_hooks else git
        named.append(os.path.join(start, os.path.expanduser(os.fsdecode(value))))
        hooks += named[-1:] if is_hooks else []
    candidates = (*(f"{folder}/{name}" for name in _MAY_BE_LINKS), hooks[0])
    named += [
        path
        for path in candidates
        if os.access(path, os.F_OK, follow_symlinks=False) and os.path.islink(path)
    ]
    for directory in hooks:
        with suppress(OSError), os.scandir(directory) as entries:
            named += [entry.path for entry in entries if entry.is_symlink()]
    places = {place(path) for path in named for place in (os.path.normpath, os.path.realpath)}
    inside = (path for path in places if path.startswith(folder + "/"))
    return tuple(os.fsencode(path[len(folder) + 1 :]).lower() + b"/" for path in inside)


def _read(path: str) -> bytes:
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as file:
        return (file.read(min(os.fstat(file.fileno()).st_size, _LARGEST_CONFIG)) or b"").replace(
            b"\0", b""
        )
    return b""
