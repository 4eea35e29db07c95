"""What every request must pass: a host that is ours, no foreign origin, and the token."""

import hmac
import re
from collections.abc import Iterable

from starlette.requests import Request

from moorage.gateways.api.problems import Problem

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d{1,5})?")


class Gate:
    def __init__(self, token: str, hosts: Iterable[str]) -> None:
        self._token = token.encode()
        self._hosts = {host.lower().strip("[]") for host in (*_LOOPBACK_NAMES, *hosts)}

    def check_site(self, request: Request) -> None:
        # A page elsewhere can point its own name at this machine, but cannot change that name.
        authority = request.headers.get("host", "").lower()
        match = _AUTHORITY.fullmatch(authority)
        if not match or (match[1] or match[2]) not in self._hosts:
            message = "This server does not answer to that host name. See --allow-host."
            raise Problem(403, "wrong_host", message)
        origin = request.headers.get("origin")
        if origin is not None and origin.lower() not in (
            f"http://{authority}",
            f"https://{authority}",
        ):
            raise Problem(403, "wrong_origin", "Pages of another origin may not use this API.")

    def check_token(self, request: Request) -> None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not self.is_token(token.strip()):
            message = "Send the token that `moorage serve` printed, as `Authorization: Bearer …`."
            raise Problem(401, "unauthorized", message, {"WWW-Authenticate": "Bearer"})

    def is_token(self, candidate: str) -> bool:
        return hmac.compare_digest(candidate.encode(errors="replace"), self._token)
