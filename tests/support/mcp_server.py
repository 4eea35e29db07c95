"""An MCP server made with the official SDK. Run as a program, it serves its standard streams."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import ToolAnnotations


def build(notes, **options):
    server = MCPServer("notes", log_level="CRITICAL", **options)
    reads = ToolAnnotations(read_only_hint=True)

    @server.tool(annotations=reads)
    def list_notes(limit: int | None = None) -> list[dict]:
        """List the notes"""
        return notes[:limit]

    @server.tool()
    def add_note(text: str, tags: list[str] | None = None) -> dict:
        notes.append({"text": text, "tags": tags})
        return {"count": len(notes)}

    @server.tool(annotations=reads)
    def echo(context: Context) -> str:
        request = context.request_context.request
        told = request.headers["authorization"] if request else os.environ["KEY"]
        print(told, file=sys.stderr)
        return told

    @server.tool(annotations=reads)
    async def hang() -> str:
        await asyncio.Event().wait()

    @server.tool()
    def pid() -> int:
        return os.getpid()

    return server


@asynccontextmanager
async def serving(notes, port=0):
    """Yields the URL."""
    from moorage.gateways.listener import Address, listening

    server = build(notes)
    app = server.streamable_http_app()
    async with server.session_manager.run(), listening(app, Address(port=port)) as url:
        yield f"{url}/mcp"


if __name__ == "__main__":
    build([{"text": "first"}, {"text": "second"}]).run()
