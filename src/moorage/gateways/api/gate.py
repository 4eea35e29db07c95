"""What every request must pass: a host that is ours, no foreign origin, and a credential."""

import hmac
import re
from collections.abc import Iterable

from starlette.requests import Request

from moorage.gateways.api.problems import Problem

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::(\d{1,5}))?")
_KEY_HEADER = "moorage-key"


class Gate:
    def __init__(self, token: str, hosts: Iterable[str]) -> None:
        self._token = token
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
            raise _wrong_origin()

    def check_caller(self, request: Request) -> None:
        if self.has_token(request):
            return
        # Browsers send a cookie to every port of its host, so another local server may have seen
        # it. The key is kept in the page's own storage, which no other port can read.
        key = request.headers.get(_KEY_HEADER, "")
        if not (self.has_cookie(request) and _same(key, self._derived("key", request))):
            message = "Send the token that `moorage serve` printed, as `Authorization: Bearer …`."
            raise Problem(401, "unauthorized", message, {"WWW-Authenticate": "Bearer"})
        if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
            raise _wrong_origin()

    def has_token(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.is_token(token.strip())

    def has_cookie(self, request: Request) -> bool:
        cookie = request.cookies.get(cookie_name(request), "")
        return _same(cookie, self._derived("cookie", request))

    def is_token(self, candidate: str) -> bool:
        return _same(candidate, self._token)

    def browser_secrets(self, request: Request) -> tuple[str, str]:
        """The cookie and the key. They last as long as the token, and neither reveals it."""
        return self._derived("cookie", request), self._derived("key", request)

    def _derived(self, purpose: str, request: Request) -> str:
        message = f"{purpose} {request.headers['host'].lower()}".encode()
        return hmac.new(self._token.encode(), message, "sha256").hexdigest()


def cookie_name(request: Request) -> str:
    """It has the port in it, so that two servers on one host do not sign each other out."""
    match = _AUTHORITY.fullmatch(request.headers["host"].lower())
    return f"moorage-{match[3]}" if match and match[3] else "moorage"


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def _wrong_origin() -> Problem:
    return Problem(403, "wrong_origin", "Pages of another origin may not use this API.")
