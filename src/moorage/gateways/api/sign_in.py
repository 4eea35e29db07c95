"""Trading the token for what a browser may keep."""

from typing import get_args

import msgspec
from msgspec import Struct
from starlette.responses import Response

from moorage.gateways.api.gate import Gate, cookie_name
from moorage.gateways.api.operations import Call, Operations
from moorage.gateways.api.tokens import OPERATOR, Right

_COOKIE_SECONDS = 30 * 24 * 3600


class SignedIn(Struct, frozen=True):
    """Send `key` as the header `Moorage-Key`. With the cookie, it stands for the token."""

    key: str


class Caller(Struct, frozen=True):
    name: str
    rights: list[Right]
    operator: bool


def sign_in_operations(gate: Gate) -> Operations:
    operations = Operations()

    @operations.add("POST", "/v1/sign-in", needs=())
    async def sign_in(call: Call) -> SignedIn | Response:
        """Sign a browser in, with an HttpOnly cookie and a key for the page to keep."""
        request = call.request
        cookie, key = await gate.browser_secrets(request)
        response = Response(msgspec.json.encode(SignedIn(key)), media_type="application/json")
        # Behind a proxy that ends TLS, only the origin tells what the browser sees.
        is_tls = request.headers.get("origin", request.url.scheme).startswith("https")
        response.set_cookie(
            cookie_name(request),
            cookie,
            max_age=_COOKIE_SECONDS,
            secure=is_tls,
            httponly=True,
            samesite="strict",
        )
        return response

    @operations.add("GET", "/v1/sign-in", needs=())
    async def get_caller(call: Call) -> Caller:
        """Tell what this token may do."""
        rights = [right for right in get_args(Right) if call.grant.allows(right)]
        return Caller(call.grant.name, rights, call.grant is OPERATOR)

    @operations.add("DELETE", "/v1/sign-in", needs=())
    async def sign_out(call: Call) -> Response:
        """Remove this browser's cookie."""
        response = Response(b"{}", media_type="application/json")
        response.delete_cookie(cookie_name(call.request), httponly=True, samesite="strict")
        return response

    return operations
