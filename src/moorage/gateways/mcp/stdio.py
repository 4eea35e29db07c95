"""Serving one client on standard input and output."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import mcp_types as types
from anyio import create_memory_object_stream
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from moorage.gateways.mcp.server import Context, mcp_server
from moorage.gateways.mcp.tools import Caller
from moorage.gateways.stdin_lines import stdin_lines

# The SDK answers a malformed request, but not a line that is too far from being one.
_UNANSWERED = {
    "json_invalid": types.ErrorData(code=types.PARSE_ERROR, message="The line is not JSON."),
    "model_type": types.ErrorData(
        code=types.INVALID_REQUEST, message="Each line must be one JSON-RPC object."
    ),
}


async def serve_stdio(caller: Caller) -> None:
    """Returns when the client closes standard input."""

    async def identify(context: Context) -> Caller:
        return caller

    server = mcp_server(identify)
    passed, messages = create_memory_object_stream[SessionMessage | Exception]()

    async def screen(incoming: AsyncIterator[SessionMessage | Exception], outgoing: Any) -> None:
        async with passed:
            async for item in incoming:
                if not isinstance(item, ValidationError):
                    await passed.send(item)
                elif error := _UNANSWERED.get(item.errors()[0]["type"]):
                    reply = types.JSONRPCError(jsonrpc="2.0", id=None, error=error)
                    await outgoing.send(SessionMessage(reply))

    lines: Any = (line.decode(errors="replace") async for line in stdin_lines() if line.strip())
    async with stdio_server(lines) as (incoming, outgoing), asyncio.TaskGroup() as tasks:
        tasks.create_task(screen(incoming, outgoing))
        await server.run(messages, outgoing, server.create_initialization_options())
