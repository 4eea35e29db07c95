"""The connector for an MCP server. A failure costs one call: the next connects anew."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

import msgspec
from mcp import Client, MCPError
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.types import CallToolResult, TextContent, Tool
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from moorage.connectors.mcp_link import Dial, Link
from moorage.connectors.oauth import explained
from moorage.connectors.requests import json_text
from moorage.connectors.scrubbing import scrub_library_logs
from moorage.core.connector import (
    ConnectorError,
    ConnectorReply,
    ConnectorTool,
    NotSentError,
    RefusedError,
)

T = TypeVar("T")

_FRESH_SECONDS = 60
_MOST_PAGES = 100


class _BrokenError(ConnectorError):
    """The connection was lost, as when the server has restarted."""


class McpConnector:
    """`where` names the server to the user. Its tools all write, unless its hints are trusted."""

    def __init__(
        self, dial: Dial, where: str, timeout: float, *, is_remote: bool, trust_hints: bool
    ) -> None:
        self._is_remote = is_remote
        self._dial = dial
        self._where = where
        self._timeout = timeout
        self._trust_hints = trust_hints
        self._links: list[Link] = []
        self._tools: list[ConnectorTool] | None = None
        self._listed_at = 0.0
        scrub_library_logs()

    async def tools(self) -> list[ConnectorTool]:
        if self._tools is None or time.monotonic() - self._listed_at > _FRESH_SECONDS:
            try:
                await self.verify()
            except ConnectorError:
                if self._tools is None:
                    raise
                self._listed_at = time.monotonic()
        return self._tools or []

    def describe(self, tool: str, arguments: Mapping[str, Any]) -> str:
        return (
            f"MCP tools/call {self._where}\n\n{json_text({'name': tool, 'arguments': arguments})}"
        )

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> ConnectorReply:
        async def work(client: Client) -> ConnectorReply:
            return _reply(await client.call_tool(tool, dict(arguments)))

        try:
            if any(each.name == tool and not each.writes for each in self._tools or ()):
                return await self._repeatable(work)
            # A write cannot be tried again, so a dead connection must be found out before it.
            await self.verify()
            return await self._once(work)
        except MCPError as error:
            body = msgspec.json.encode({"code": error.code, "message": error.message})
            return ConnectorReply(body, ok=False, problem="The MCP server reported an error.")

    async def verify(self) -> None:
        try:
            listed = await self._repeatable(_list_tools, (_BrokenError, MCPError))
        except NotSentError:
            raise
        except (ConnectorError, MCPError) as error:
            raise NotSentError(f"The MCP server did not list its tools: {error}") from None
        self._tools, self._listed_at = [*map(self._tool, listed)], time.monotonic()

    async def aclose(self) -> None:
        for link in self._links:
            link.retire()
        await asyncio.gather(*(link.task for link in self._links), return_exceptions=True)

    async def _repeatable(
        self,
        work: Callable[[Client], Awaitable[T]],
        after: tuple[type[Exception], ...] = (_BrokenError,),
    ) -> T:
        try:
            return await self._once(work)
        except after:
            return await self._once(work)

    async def _once(self, work: Callable[[Client], Awaitable[T]]) -> T:
        self._links = [link for link in self._links if not link.task.done()]
        if not self._links or self._links[-1].is_retired:
            self._links.append(Link(self._dial))
        link = self._links[-1]
        try:
            async with asyncio.timeout(self._timeout):
                return await link.use(work)
        except TimeoutError:
            link.retire()
            raise ConnectorError(f"No answer came within {self._timeout:g} s.") from None
        except (ConnectionClosedError, SessionNotFoundError):
            link.retire()
            raise _BrokenError("The connection to the MCP server was lost.") from None
        except OAuthError as error:
            raise explained(error) from None
        except MCPError:
            # Many servers answer for a session that they have forgotten with 400, and not 404.
            if self._is_remote:
                link.retire()
            raise

    def _tool(self, tool: Tool) -> ConnectorTool:
        only_reads = self._trust_hints and tool.annotations and tool.annotations.read_only_hint
        return ConnectorTool(tool.name, tool.description or "", tool.input_schema, not only_reads)


async def _list_tools(client: Client) -> list[Tool]:
    tools, cursor = [], None
    is_modern = client.protocol_version in MODERN_PROTOCOL_VERSIONS
    for _ in range(_MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        # Since 2026-07-28 an empty cursor is a cursor. Before, servers ended a list with one.
        if (cursor := page.next_cursor) is None or not (cursor or is_modern):
            return tools
    raise RefusedError(f"The MCP server lists over {_MOST_PAGES} pages of tools.")


def _reply(result: CallToolResult) -> ConnectorReply:
    ok, problem = not result.is_error, "The tool reported an error." if result.is_error else ""
    structured = result.structured_content
    # Text beside structured content repeats it, unless it explains an error.
    says_more = any(not (ok and isinstance(each, TextContent)) for each in result.content)
    if structured is not None and not says_more:
        return ConnectorReply(msgspec.json.encode(structured), ok, problem=problem)
    only = result.content[0] if len(result.content) == 1 else None
    if structured is None and isinstance(only, TextContent):
        is_json = only.text.lstrip().startswith(("{", "["))
        media_type = "application/json" if is_json else "text/plain"
        return ConnectorReply(only.text.encode(errors="replace"), ok, media_type, problem=problem)
    content = [x.model_dump(mode="json", by_alias=True, exclude_none=True) for x in result.content]
    whole = {"content": content} | ({} if structured is None else {"structuredContent": structured})
    return ConnectorReply(msgspec.json.encode(whole), ok, problem=problem)
