"""One connection to an MCP server, over streamable HTTP or a child's standard streams."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.oauth import OAuthError
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import Implementation

from moorage.connectors.auth import AuthenticatingTransport
from moorage.connectors.credentials import Credentials
from moorage.connectors.declaration import LocalMcp, NoAuth, RemoteMcp
from moorage.connectors.oauth import explained, login_advice
from moorage.core.connector import ConnectorError, NotSentError, RefusedError
from moorage.core.errors import MoorageError
from moorage.core.version import VERSION

T = TypeVar("T")
Dial = Callable[[], AbstractAsyncContextManager[Client]]

_KEPT_STDERR = 1 << 16
_SECONDS_TO_CLOSE = 6
_US = Implementation(name="moorage", version=VERSION)


@asynccontextmanager
async def remote(
    declaration: RemoteMcp,
    new_transport: Callable[[], AuthenticatingTransport],
    auth: httpx2.Auth | None,
) -> AsyncIterator[Client]:
    transport, most = new_transport(), declaration.limits.reply_bytes
    try:
        async with httpx2.AsyncClient(
            transport=transport,
            auth=auth,
            headers=declaration.headers,
            timeout=None,
            trust_env=False,
        ) as http:
            streams = streamable_http_client(
                declaration.mcp_url, http_client=http, max_sse_event_size=most
            )
            async with Client(streams, client_info=_US, cache=None) as client:
                yield client
    except Exception as error:
        if isinstance(failure := _innermost(error), OAuthError):
            raise explained(failure) from None
        if (status := transport.last_status) in (401, 403):
            cause = f"{transport.origin} answered HTTP {status}."
            if declaration.auth == NoAuth():
                raise RefusedError(cause, login_advice(declaration.name)) from None
            raise RefusedError(cause, "The user must check its secret.") from None
        raise


@asynccontextmanager
async def local(
    declaration: LocalMcp, credentials: Credentials, directory: Path
) -> AsyncIterator[Client]:
    """It starts in a `directory` of its own, where no command can have left code for it to load."""
    secrets = {name: await credentials.get(name) for name in declaration.secrets}
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    program, *arguments = declaration.mcp_command
    server = StdioServerParameters(
        command=program, args=arguments, env=declaration.env | secrets, cwd=directory
    )
    # Its standard error may show a secret, so that goes to no terminal and no file.
    loop, complaints, (source, sink) = asyncio.get_running_loop(), bytearray(), os.pipe()

    def gather() -> None:
        complaints.extend(os.read(source, _KEPT_STDERR))
        del complaints[:-_KEPT_STDERR]

    loop.add_reader(source, gather)
    with open(source, "rb"), open(sink, "w") as errors:
        try:
            async with Client(stdio_client(server, errors), client_info=_US, cache=None) as client:
                yield client
        except Exception as error:
            last = complaints.decode(errors="replace").strip().rpartition("\n")[2]
            words = f" Its last words: {last}" if 0 < len(last) < 500 else ""
            raise ConnectorError(f"{program} failed: {_reason(error)}.{words}") from None
        finally:
            loop.remove_reader(source)


class Link:
    """The SDK's client must be entered and left in one task, so each has a task of its own."""

    def __init__(self, dial: Dial) -> None:
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._released = asyncio.Event()
        self._failure: MoorageError = ConnectorError("The MCP server closed the connection.")
        self._users = 0
        self.is_retired = False
        self.task = asyncio.create_task(self._hold(dial))

    async def use(self, work: Callable[[Client], Awaitable[T]]) -> T:
        self._users += 1
        try:
            either: list[asyncio.Future[Any]] = [self._client, self.task]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not self._client.done() or self.task.done():
                kind = RefusedError if isinstance(self._failure, RefusedError) else NotSentError
                raise kind(self._failure.cause, self._failure.remedy)
            return await work(self._client.result())
        finally:
            self._users -= 1
            if self.is_retired:
                self.retire()

    def retire(self) -> None:
        """Close once the calls that are under way have ended."""
        self.is_retired = True
        if not self._users and not self._released.is_set():
            self._released.set()
            patience = _SECONDS_TO_CLOSE if self._client.done() else 0
            asyncio.get_running_loop().call_later(patience, self.task.cancel)

    async def _hold(self, dial: Dial) -> None:
        try:
            async with dial() as client:
                self._client.set_result(client)
                await self._released.wait()
        except Exception as error:
            cause = _innermost(error)
            lost = ConnectorError(f"The MCP server could not be reached: {_reason(cause)}.")
            self._failure = cause if isinstance(cause, MoorageError) else lost
        finally:
            self.is_retired = True


def _innermost(error: BaseException) -> BaseException:
    return _innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _reason(error: BaseException) -> str:
    return str(cause := _innermost(error)).rstrip(".") or type(cause).__name__
