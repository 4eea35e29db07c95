"""The API's bearer token. It outlasts a restart, so that clients can come back by themselves."""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path

from moorage.core.errors import UsageError

_SHORTEST = 16


def api_token(home: Path, environ: Mapping[str, str]) -> str:
    path = home / "api-token"
    source = "MOORAGE_TOKEN" if environ.get("MOORAGE_TOKEN") else str(path)
    token = (environ.get("MOORAGE_TOKEN") or _stored(path)).strip()
    if len(token) < _SHORTEST or not (token.isascii() and token.isprintable()):
        raise UsageError(
            f"The token in {source} must be {_SHORTEST} or more ASCII characters.",
            "Remove it to get a new one.",
        )
    return token


def _stored(path: Path) -> str:
    if not path.exists():
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            print(secrets.token_urlsafe(32), file=file, flush=True)
            os.fsync(file.fileno())
        try:
            path.hardlink_to(draft)  # Unlike a rename, this lets the first of two servers win.
        except FileExistsError:
            pass
        finally:
            draft.unlink()
    return path.read_text("utf-8-sig", errors="replace")
