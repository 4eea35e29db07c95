"""What every request must pass: a host that is ours, no foreign origin, and a credential."""

import asyncio
import hmac
import re
from collections.abc import Iterable

from starlette.requests import Request

from moorage.gateways.api.problems import Problem
from moorage.gateways.api.tokens import OPERATOR, Grant, Issued, Tokens

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::(\d{1,5}))?")
_KEY_HEADER = "moorage-key"
_OPERATOR = Issued(OPERATOR, "")


class Gate:
    """`token` is the operator's, which may do everything."""

    def __init__(self, token: str, hosts: Iterable[str], named: Tokens | None = None) -> None:
        self._token = token
        self._named = named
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

    async def caller(self, request: Request) -> Grant:
        return (await self._identify(request)).grant

    async def knows(self, request: Request) -> bool:
        """Whether it has a token or a cookie. The cookie alone lets nothing through."""
        return bool(await self._by_token(request) or await self._by_cookie(request))

    async def browser_secrets(self, request: Request) -> tuple[str, str]:
        """The cookie and the key. They last as long as the token, and neither reveals it."""
        issued = await self._identify(request)
        name = "" if issued is _OPERATOR else f"{issued.grant.name}."
        return name + self._derived("cookie", issued, request), self._derived(
            "key", issued, request
        )

    async def _identify(self, request: Request) -> Issued:
        if issued := await self._by_token(request):
            return issued
        # Browsers send a cookie to every port of its host, so another local server may have seen
        # it. The key is kept in the page's own storage, which no other port can read.
        key, issued = request.headers.get(_KEY_HEADER, ""), await self._by_cookie(request)
        if not (issued and _same(key, self._derived("key", issued, request))):
            message = "Send the token that `moorage serve` printed, as `Authorization: Bearer …`."
            raise Problem(401, "unauthorized", message, {"WWW-Authenticate": "Bearer"})
        if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
            raise _wrong_origin()
        return issued

    async def _by_token(self, request: Request) -> Issued | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        if _same(token.strip(), self._token):
            return _OPERATOR
        return await asyncio.to_thread(self._named.find, token.strip()) if self._named else None

    async def _by_cookie(self, request: Request) -> Issued | None:
        name, _, proof = request.cookies.get(cookie_name(request), "").rpartition(".")
        issued: Issued | None = _OPERATOR
        if name:
            issued = await asyncio.to_thread(self._named.named, name) if self._named else None
        return issued if issued and _same(proof, self._derived("cookie", issued, request)) else None

    def _derived(self, purpose: str, issued: Issued, request: Request) -> str:
        message = f"{purpose} {issued.digest} {request.headers.get('host', '').lower()}".encode()
        return hmac.new(self._token.encode(), message, "sha256").hexdigest()


def cookie_name(request: Request) -> str:
    """It has the port in it, so that two servers on one host do not sign each other out."""
    match = _AUTHORITY.fullmatch(request.headers.get("host", "").lower())
    return f"moorage-{match[3]}" if match and match[3] else "moorage"


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def _wrong_origin() -> Problem:
    return Problem(403, "wrong_origin", "Pages of another origin may not use this API.")
