"""The operator's token. It outlasts a restart, so that clients can come back by themselves."""

import secrets
from collections.abc import Mapping

from moorage.core.documents import DocumentStore
from moorage.core.errors import UsageError

_NAME = "api-token"
_SHORTEST = 16


def api_token(cabinet: DocumentStore, environ: Mapping[str, str]) -> str:
    source = "MOORAGE_TOKEN" if environ.get("MOORAGE_TOKEN") else cabinet.place_of(_NAME)
    token = (environ.get("MOORAGE_TOKEN") or _stored(cabinet)).strip()
    if len(token) < _SHORTEST or not (token.isascii() and token.isprintable()):
        raise UsageError(
            f"The token in {source} must be {_SHORTEST} or more ASCII characters.",
            "Remove it to get a new one.",
        )
    return token


def _stored(cabinet: DocumentStore) -> str:
    with cabinet.locked(_NAME):
        if not (content := cabinet.read(_NAME)):
            cabinet.write(_NAME, content := f"{secrets.token_urlsafe(32)}\n".encode(), secret=True)
    return content.decode("utf-8-sig", errors="replace")
