"""Signing in to an MCP server. The MCP SDK runs the OAuth flow, and the vault keeps its tokens."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial

import httpx2
import msgspec
from mcp.client.oauth import (
    AuthorizationRequiredError,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    StoreKey,
    UserAuth,
    authorize_in_browser,
)
from msgspec import Struct

from moorage.connectors.declaration import NoAuth, RemoteMcp
from moorage.connectors.registry import Registry
from moorage.connectors.scrubbing import Scrubber, scrub_library_logs
from moorage.connectors.transport import GuardedTransport
from moorage.core.connector import ConnectorError, NotSentError, RefusedError
from moorage.core.errors import MoorageError, UsageError
from moorage.core.text import inert_line
from moorage.core.threads import run_to_end

_REPLY_BYTES = 1_000_000
_SECRET_MEMBERS = ("access_token", "refresh_token", "id_token", "client_secret")


class SignIn:
    """Of one connector. Its tokens are for its exact URL, so a changed declaration has none."""

    def __init__(self, name: str, registry: Registry, scrubber: Scrubber) -> None:
        registration = registry.get(name)
        declaration = registration.declaration
        if not isinstance(declaration, RemoteMcp) or declaration.auth != NoAuth():
            raise UsageError(
                f"{name} has no sign-in, which is for a remote MCP server with no `auth`.",
                "Give it its secrets with `moorage secret set`.",
            )
        self._name = name
        self._registry = registry
        app = OAuthApp(
            "Moorage",
            store=_VaultStore(name, registry, scrubber),
            http_client_factory=lambda: httpx2.AsyncClient(
                transport=_AnyOrigin(registration.allow_private), trust_env=False
            ),
        )
        self.auth: UserAuth = app.auth(declaration.mcp_url, user_id="local", account=name)
        scrub_library_logs()

    async def log_in(self, open_url: Callable[[str], Awaitable[object]]) -> None:
        try:
            await authorize_in_browser(self.auth, open_url=open_url)
        except OAuthError as error:
            raise explained(error) from None
        await run_to_end(self._registry.note_secret_change)

    async def log_out(self) -> bool:
        """Forget the tokens, and return whether the server has revoked them too."""
        try:
            return await self.auth.delete_tokens()
        except OAuthError as error:
            raise explained(error) from None
        finally:
            await run_to_end(partial(self._registry.forget_sign_in, self._name))


def login_advice(name: str) -> str:
    return f"The user can sign in: moorage connector login {name}"


def explained(error: OAuthError) -> ConnectorError:
    name = error.context.account if error.context else None
    if isinstance(error, AuthorizationRequiredError):
        return RefusedError(
            "The sign-in has ended, or does not allow this.", login_advice(name or "")
        )
    if isinstance(error, PreRegistrationRequiredError):
        return RefusedError(
            "The server lets only clients that it already knows sign in.",
            "Get a token from the service, and declare it under `auth` as a bearer secret.",
        )
    if isinstance(cause := error.__cause__, MoorageError):
        return RefusedError(cause.cause, cause.remedy)
    return NotSentError(f"Signing in failed: {inert_line(str(error)).rstrip('.')}.")


class _Entry(Struct):
    value: str
    expires: float | None = None


class _VaultStore:
    """The SDK's `OAuthStore`. Every token that passes through is scrubbed from then on."""

    def __init__(self, name: str, registry: Registry, scrubber: Scrubber) -> None:
        self._name = name
        self._registry = registry
        self._scrubber = scrubber

    async def get(self, key: StoreKey, /) -> str | None:
        stored = await asyncio.to_thread(self._registry.sign_in_record, self._name, str(key))
        return self._scrubbed(_live_value(stored))

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        entry = self._scrubbed(value) and _Entry(value or "", ttl and time.time() + ttl)
        new = msgspec.json.encode(entry).decode() if entry else None
        return await run_to_end(
            lambda: self._registry.swap_sign_in_record(
                self._name, str(key), new, lambda old: _live_value(old) == expected
            )
        )

    def _scrubbed(self, value: str | None) -> str | None:
        def add(members: dict[str, object]) -> None:
            for secret in map(members.get, _SECRET_MEMBERS):
                if isinstance(secret, str):
                    self._scrubber.add(secret)

        json.loads(value or "{}", object_hook=add)
        return value


def _live_value(stored: str | None) -> str | None:
    entry = stored and msgspec.json.decode(stored, type=_Entry)
    return entry.value if entry and (entry.expires is None or entry.expires > time.time()) else None


class _AnyOrigin(httpx2.AsyncBaseTransport):
    """The MCP server names its authorization server, so that address is checked like its own."""

    def __init__(self, allow_private: bool) -> None:
        self._allow_private = allow_private
        self._closing = AsyncExitStack()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if request.url.scheme != "https" and not self._allow_private:
            raise RefusedError("The server's sign-in is at an address that is not https.")
        guarded = GuardedTransport(
            str(request.url), allow_private=self._allow_private, reply_bytes=_REPLY_BYTES
        )
        self._closing.push_async_callback(guarded.aclose)
        return await guarded.handle_async_request(request)

    async def aclose(self) -> None:
        await self._closing.aclose()
