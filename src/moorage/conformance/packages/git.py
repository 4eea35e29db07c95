"""Calling git so that neither a prompt nor the user's own settings change the result."""

import os
import subprocess
from pathlib import Path

from moorage.core.errors import MoorageError

_SETTINGS = ("core.autocrlf=false", "core.eol=lf", f"core.hooksPath={os.devnull}")
# Set when the kit is run from a git hook, and then they point at the user's repository.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
_SECONDS = 600


class GitError(MoorageError):
    code = "git"


def git(folder: Path, *arguments: str) -> str:
    environ = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), *settings, *arguments],
            env=environ | {"GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_SECONDS,
        )
    except FileNotFoundError:
        raise MoorageError("git is not installed.", "Install it and try again.") from None
    except subprocess.TimeoutExpired:
        raise GitError(f"git did not finish within {_SECONDS} s.") from None
    if done.returncode:
        said = done.stderr.strip().partition("\n")[0].rstrip(".")
        raise GitError(f"git says: {said or f'exit status {done.returncode}'}.")
    return done.stdout.strip()
