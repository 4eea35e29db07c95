"""Declaring an operation once, for routing, for checking its input and for the API document."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, TypeVar, get_type_hints

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from moorage.core.blobs import digest_of
from moorage.core.errors import NotFoundError, UsageError
from moorage.gateways.api.gate import Gate
from moorage.gateways.api.idempotency import HEADER, Replies
from moorage.gateways.api.listings import Listings
from moorage.gateways.api.problems import Problem
from moorage.gateways.api.tokens import OPERATOR, Grant, Right
from moorage.runtime.pool import WorkspacePool
from moorage.runtime.session import Session
from moorage.runtime.workspace import Workspace
from moorage.runtime.workspace_labels import WorkspaceLabels

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[object]])
T = TypeVar("T")

WORKSPACE = "/v1/workspaces/{workspace}"
SESSION = WORKSPACE + "/sessions/{session}"
JSON_LIMIT = 4 << 20
NOTED = "moorage.noted"
"""Where in a request's scope the API notes what may be logged of it."""


def require(grant: Grant, *rights: Right, remark: str = "") -> None:
    if missing := [right for right in rights if not grant.allows(right)]:
        raise Problem(403, "forbidden", f"This token may not {missing[0]}. {remark}".strip())


def require_operator(grant: Grant, remark: str = "") -> None:
    if grant is not OPERATOR:
        raise Problem(403, "forbidden", f"This needs the operator's token. {remark}".strip())


@dataclass(frozen=True)
class Call:
    """One request, and the server that it came to."""

    request: Request
    pool: WorkspacePool
    closing: asyncio.Event
    gate: Gate
    grant: Grant
    replies: Replies
    listings: Listings
    labels: WorkspaceLabels | None

    @property
    def key(self) -> str | None:
        return self.request.headers.get(HEADER) or None

    def part(self, name: str) -> str:
        return str(self.request.path_params[name])

    def number(self, name: str) -> int:
        text = self.part(name)
        if not (text.isascii() and text.isdigit() and len(text) <= 16):
            raise UsageError(f"The {name} in the path must be a number.")
        return int(text)

    async def workspace(self) -> Workspace:
        return await self.pool.get(self.part("workspace"))

    async def session(self) -> Session:
        return await (await self.workspace()).session(self.part("session"))

    async def chunks(self, limit: int) -> AsyncIterator[bytes]:
        too_large = Problem(413, "too_large", f"The body is larger than {limit:,} bytes.")
        if int(self.request.headers.get("content-length", 0)) > limit:
            raise too_large
        size = 0
        async for chunk in self.request.stream():
            if (size := size + len(chunk)) > limit:
                raise too_large
            yield chunk

    async def while_connected(self, work: Awaitable[T]) -> T:
        """Cancel the work if the client gives up. The body must have been read."""
        working = asyncio.ensure_future(work)
        leaving = asyncio.ensure_future(self.request.receive())
        try:
            await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            leaving.cancel()
            working.cancel()
            await asyncio.wait([working])
        if working.cancelled():
            raise ClientDisconnect
        return working.result()

    @asynccontextmanager
    async def body_file(self, limit: int) -> AsyncIterator[IO[bytes]]:
        with tempfile.NamedTemporaryFile(prefix="moorage-upload-") as file:
            async for chunk in self.chunks(limit):
                file.write(chunk)
            file.flush()
            yield file


@dataclass(frozen=True)
class Operation:
    """The handler's docstring and the types of its `body`, `query` and result say the rest.

    `takes` and `gives` are media types other than JSON. `headers` describes request headers.
    `needs` are the rights that a named token must have. Without them, only the operator may.
    One that `handles_key` deals with a repeated `Idempotency-Key` itself.
    """

    method: str
    path: str
    handler: Callable[..., Awaitable[object]]
    types: dict[str, Any]
    status: int = 200
    takes: str | None = None
    gives: str | None = None
    headers: tuple[tuple[str, str], ...] = ()
    needs: tuple[Right, ...] | None = None
    body_limit: int = JSON_LIMIT
    handles_key: bool = False

    async def respond(self, call: Call) -> Response:
        self._authorise(call)
        arguments, data = {}, b""
        try:
            if "query" in self.types:
                given = dict(call.request.query_params)
                arguments["query"] = msgspec.convert(given, self.types["query"], strict=False)
            if "body" in self.types:
                data = b"".join([chunk async for chunk in call.chunks(self.body_limit)])
                text = data.removeprefix(b"\xef\xbb\xbf").strip() or b"{}"
                arguments["body"] = msgspec.json.decode(text, type=self.types["body"])
        except (ValueError, RecursionError) as error:
            raise UsageError(f"The request is not valid: {error}.", "See /openapi.json.") from error
        run, request = partial(self._run, call, arguments), call.request
        if self.method == "GET" or self.handles_key or call.key is None:
            return await run()
        key = call.grant.name, self.method, request.scope["path"], call.key
        return await call.replies.once(key, digest_of(request.scope["query_string"] + data), run)

    async def _run(self, call: Call, arguments: dict[str, Any]) -> Response:
        result = await self.handler(call, **arguments)
        if isinstance(result, Response):
            return result
        return Response(msgspec.json.encode(result), self.status, media_type="application/json")

    def _authorise(self, call: Call) -> None:
        workspace = call.request.path_params.get("workspace")
        if workspace is not None and not call.grant.reaches(workspace):
            raise NotFoundError("There is no such workspace.")  # Whether there is or not.
        if self.needs is None:
            require_operator(call.grant)
        require(call.grant, *self.needs or ())


class Operations(list[Operation]):
    def add(self, method: str, path: str, **details: Any) -> Callable[[Handler], Handler]:
        if method == "GET" and path.startswith(WORKSPACE):
            details.setdefault("needs", ("read",))

        def register(handler: Handler) -> Handler:
            self.append(Operation(method, path, handler, get_type_hints(handler), **details))
            return handler

        return register
