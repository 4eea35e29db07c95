"""MCP's Streamable HTTP transport, as routes of the API, behind its tokens."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from moorage.core.settings import Limits
from moorage.core.tasks import shielded
from moorage.gateways.api.operations import WORKSPACE, Call, Operations
from moorage.gateways.mcp.sessions import Sessions
from moorage.gateways.mcp.tools import Caller

if TYPE_CHECKING:
    from moorage.gateways.mcp.server import Context

_PATH = WORKSPACE + "/mcp"
_CALLER = "moorage.mcp.caller"


class McpQuery(Struct):
    """With `branch`, the commands run there."""

    branch: str | None = None


def mcp_operations(limits: Limits) -> Operations:
    operations, transport = Operations(), _Transport(limits)

    @operations.add("POST", _PATH, needs=("run",))
    async def send_mcp_message(call: Call, query: McpQuery) -> Response:
        """Send a message to the MCP server. See the MCP specification."""
        return await transport.response(call, query)

    @operations.add("GET", _PATH, needs=("run",), gives="text/event-stream")
    async def follow_mcp_session(call: Call, query: McpQuery) -> Response:
        """The messages that the MCP server sends of its own accord."""
        return await transport.response(call, query)

    @operations.add("DELETE", _PATH, needs=("run",))
    async def end_mcp_session(call: Call, query: McpQuery) -> Response:
        """End an MCP session. Its history stays."""
        return await transport.response(call, query)

    return operations


class _Transport:
    """Starts with the first request, since loading the SDK would double the server's start."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._sessions = Sessions()
        self._task: asyncio.Task[None] | None = None
        self._app: asyncio.Future[ASGIApp] = asyncio.get_running_loop().create_future()

    async def response(self, call: Call, query: McpQuery) -> Response:
        workspace, branch = await call.workspace(), query.branch
        if branch is not None:
            workspace.branch(branch)  # Refuses a badly formed name.
        # Newer versions of MCP have no sessions, so there the token alone names the client.
        client = (workspace.id, branch, call.grant.name, call.request.headers.get("mcp-session-id"))
        start = partial(workspace.new_session, branch=branch)
        session = partial(self._sessions.of, client, workspace, start)
        call.request.scope[_CALLER] = Caller(
            workspace, session, self._limits, branch, call.grant.allows("approve")
        )
        self._task = self._task or asyncio.create_task(self._run(call.closing))
        return _Delegated(await shielded(self._app))

    async def _run(self, closing: asyncio.Event) -> None:
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        from moorage.gateways.mcp.server import mcp_server

        manager = StreamableHTTPSessionManager(mcp_server(_identify))
        async with manager.run():
            self._app.set_result(manager.handle_request)
            await closing.wait()


async def _identify(context: "Context") -> Caller:
    assert context.request is not None
    caller: Caller = context.request.scope[_CALLER]
    return caller


class _Delegated(Response):
    def __init__(self, app: ASGIApp) -> None:
        super().__init__()
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)
