"""The API as an ASGI application."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import compile_path
from starlette.types import Receive, Scope, Send

from moorage.core.errors import MoorageError
from moorage.gateways.api import (
    activity,
    approvals,
    branches,
    files,
    history,
    jobs,
    reviews,
    revisions,
    rules,
    sessions,
    stream,
    workspaces,
)
from moorage.gateways.api.gate import Gate
from moorage.gateways.api.idempotency import Replies
from moorage.gateways.api.listings import Listings
from moorage.gateways.api.openapi import document
from moorage.gateways.api.operations import NOTED, Call, Operation
from moorage.gateways.api.problems import Problem, response_for
from moorage.gateways.api.sign_in import sign_in_operations
from moorage.gateways.api.tokens import Tokens
from moorage.runtime.pool import WorkspacePool
from moorage.runtime.workspace_labels import WorkspaceLabels

OPERATIONS = [
    operation
    for module in (
        workspaces,
        sessions,
        stream,
        approvals,
        history,
        revisions,
        branches,
        activity,
        reviews,
        rules,
        files,
        jobs,
    )
    for operation in module.operations
]
# No reply of the API is a page, whatever a file in it holds.
_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
}

_log = logging.getLogger(__name__)


class Api:
    """`hosts` are names that it answers to besides loopback's. `more` adds operations."""

    def __init__(
        self,
        pool: WorkspacePool,
        token: str,
        hosts: Iterable[str] = (),
        more: Iterable[Operation] = (),
        named: Tokens | None = None,
        labels: WorkspaceLabels | None = None,
    ) -> None:
        self._shared = Replies(), Listings(), labels
        self._pool = pool
        self.gate = Gate(token, hosts, named)
        self._closing = asyncio.Event()
        own = sign_in_operations(self.gate)
        own.add("GET", "/openapi.json", needs=())(self.get_api_document)
        self.operations = [*OPERATIONS, *more, *own]
        self._routes = [(compile_path(each.path)[0], each) for each in self.operations]

    def end_streams(self) -> None:
        """Call before shutting down, since an event stream would never end by itself."""
        self._closing.set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with ExitStack() as until_sent:
            try:
                response = await self._respond(Request(scope, receive), until_sent)
            except (Problem, MoorageError) as error:
                response = response_for(error)
            except ClientDisconnect:
                return
            except Exception:
                _log.exception("A request failed")
                failure = Problem(500, "internal", "Moorage failed; its log says why.")
                response = response_for(failure)
            for name, value in _HEADERS.items():
                response.headers.setdefault(name, value)
            await response(scope, receive, send)

    async def get_api_document(self, call: Call) -> Response:
        """This document."""
        return Response(self._document, media_type="application/json")

    @cached_property
    def _document(self) -> bytes:
        return msgspec.json.encode(document(self.operations))

    async def _respond(self, request: Request, until_sent: ExitStack) -> Response:
        self.gate.check_site(request)
        grant = await self.gate.caller(request)
        noted = request.scope.get(NOTED, {})
        noted["token"] = grant.name
        methods = []
        for pattern, operation in self._routes:
            if match := pattern.match(request.scope["path"]):
                if request.method == operation.method:
                    request.scope["path_params"] = match.groupdict()
                    noted |= {"method": operation.method, "route": operation.path}
                    if workspace := request.path_params.get("workspace"):
                        until_sent.enter_context(self._pool.keeping(workspace))
                    call = Call(request, self._pool, self._closing, self.gate, grant, *self._shared)
                    return await operation.respond(call)
                methods.append(operation.method)
        if allowed := ", ".join(methods):
            raise Problem(405, "wrong_method", f"Use {allowed} here.", {"Allow": allowed})
        raise Problem(404, "not_found", "There is no such route. See /openapi.json.")
