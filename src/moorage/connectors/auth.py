"""Adding credentials, below the level at which requests are shown or logged."""

import asyncio
import base64
import re
import time
from urllib.parse import quote, quote_plus

import httpx2
import msgspec
from msgspec import Struct

from moorage.connectors.credentials import Credentials
from moorage.connectors.declaration import (
    ApiKey,
    Auth,
    Basic,
    Bearer,
    ClientCredentials,
    OAuth,
    RefreshToken,
)
from moorage.connectors.transport import GuardedTransport, read_whole
from moorage.core.connector import ConnectorError, NotSentError, RefusedError
from moorage.core.errors import StoreError

_TOKEN_REPLY_BYTES = 1_000_000
_EARLY_SECONDS = 30


class _Grant(Struct):
    access_token: str = ""
    expires_in: float | None = None
    refresh_token: str | None = None
    error: str = ""


class AuthenticatingTransport(httpx2.AsyncBaseTransport):
    def __init__(
        self,
        url: str,
        auth: Auth,
        credentials: Credentials,
        *,
        allow_private: bool,
        reply_bytes: int,
    ) -> None:
        self._inner = GuardedTransport(url, allow_private=allow_private, reply_bytes=reply_bytes)
        self._auth = auth
        self._credentials = credentials
        self._tokens = (
            _Tokens(auth, credentials, allow_private) if isinstance(auth, OAuth) else None
        )
        self.origin = self._inner.origin
        self.last_status: int | None = None

    @property
    def renews_tokens(self) -> bool:
        return self._tokens is not None

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        self._inner.check(request.url)
        auth, url, headers = self._auth, request.url, request.headers.copy()
        if isinstance(auth, ApiKey) and auth.place == "query":
            value = auth.prefix + await self._credentials.get(auth.secret)
            name = quote(auth.name, safe="").encode() + b"="
            others = [pair for pair in url.query.split(b"&") if pair and not pair.startswith(name)]
            url = url.copy_with(query=b"&".join([*others, name + quote(value, safe="").encode()]))
        elif header := await self._header():
            if not re.fullmatch("[!-~]([ -~]*[!-~])?", header[1]):
                raise RefusedError("The secret is not one line of ASCII, as a header must be.")
            headers[header[0]] = header[1]
        signed = httpx2.Request(request.method, url, headers=headers, stream=request.stream)
        response = await self._inner.handle_async_request(signed)
        self.last_status = response.status_code
        if response.status_code == 401 and self._tokens:
            self._tokens.expire()
        return response

    async def aclose(self) -> None:
        await self._inner.aclose()
        if self._tokens:
            await self._tokens.transport.aclose()

    async def _header(self) -> tuple[str, str] | None:
        credentials = self._credentials
        match auth := self._auth:
            case Bearer():
                return "authorization", f"Bearer {await credentials.get(auth.secret)}"
            case Basic():
                secret = await credentials.get(auth.secret)
                pair = (secret, "") if auth.username is None else (auth.username, secret)
                return "authorization", _basic(*pair, credentials)
            case ApiKey():
                return auth.name, auth.prefix + await credentials.get(auth.secret)
        if self._tokens is None:
            return None
        return "authorization", f"Bearer {await self._tokens.current()}"


class _Tokens:
    """OAuth 2 access tokens, by RFC 6749 sections 4.4 and 6. They are kept only in memory."""

    def __init__(self, auth: OAuth, credentials: Credentials, allow_private: bool) -> None:
        self.transport = GuardedTransport(
            auth.token_url, allow_private=allow_private, reply_bytes=_TOKEN_REPLY_BYTES
        )
        self._auth = auth
        self._credentials = credentials
        self._lock = asyncio.Lock()
        self._token = ""
        self._good_until = 0.0

    def expire(self) -> None:
        self._token = ""

    async def current(self) -> str:
        async with self._lock:
            if not self._token or time.time() >= self._good_until:
                try:
                    await self._renew()
                except NotSentError:
                    raise
                except (httpx2.HTTPError, ConnectorError, StoreError) as error:
                    raise NotSentError(f"Could not get an access token: {error}") from None
            return self._token

    async def _renew(self) -> None:
        response = await self.transport.handle_async_request(await self._request())
        try:
            body = await read_whole(response, _TOKEN_REPLY_BYTES)
            grant = msgspec.json.decode(body, type=_Grant, strict=False)
        except (ValueError, RecursionError):
            grant = _Grant()
        if not (response.is_success and grant.access_token):
            code = f", {grant.error}" if re.fullmatch(r"\w{1,40}", grant.error) else ""
            cause = f"{self.transport.origin} gave no token (HTTP {response.status_code}{code})."
            if response.status_code in (400, 401):
                raise RefusedError(cause, "The user must check the client's ID and secrets.")
            raise NotSentError(cause)
        if grant.refresh_token and isinstance(self._auth, RefreshToken):
            await self._credentials.replace(self._auth.secret, grant.refresh_token)
        life = float("inf") if grant.expires_in is None else grant.expires_in
        self._token = self._credentials.derived(grant.access_token)
        self._good_until = time.time() + max(life - _EARLY_SECONDS, life / 2)

    async def _request(self) -> httpx2.Request:
        auth, credentials = self._auth, self._credentials
        if isinstance(auth, ClientCredentials):
            form, secret = {"grant_type": "client_credentials"}, await credentials.get(auth.secret)
        else:
            # Another process may have rotated it.
            token = await credentials.get(auth.secret, fresh=True)
            form = {"grant_type": "refresh_token", "refresh_token": token}
            secret = await credentials.get(auth.client_secret) if auth.client_secret else ""
        headers = {"accept": "application/json"}
        if auth.scopes:
            form["scope"] = " ".join(auth.scopes)
        if secret and auth.client_auth == "basic":
            pair = quote_plus(auth.client_id), quote_plus(secret)
            headers["authorization"] = _basic(*pair, credentials)
        else:
            form |= {"client_id": auth.client_id} | ({"client_secret": secret} if secret else {})
        return httpx2.Request("POST", auth.token_url, headers=headers, data=form)


def _basic(user: str, password: str, credentials: Credentials) -> str:
    return "Basic " + credentials.derived(base64.b64encode(f"{user}:{password}".encode()).decode())
