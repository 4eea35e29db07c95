"""An outside service on loopback, which answers as a case tells it to and remembers all."""

import asyncio
import inspect
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from msgspec import Struct


class Seen(Struct, frozen=True):
    method: str
    target: str
    headers: dict[str, str]
    body: bytes


class Answer(Struct, frozen=True):
    """A `body` that is not bytes is sent as JSON."""

    body: Any = None
    status: int = 200
    headers: Mapping[str, str] = {}


Route = Callable[[Seen], Answer | Awaitable[Answer | None] | None]
"""`None` hangs up."""


class Service:
    """`routes` are by path. Any other path answers `{"ok": true}`."""

    def __init__(self) -> None:
        self.url = ""
        self.routes: dict[str, Route] = {}
        self.seen: list[Seen] = []
        self._connections: set[asyncio.Task[Any] | None] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Service"]:
        server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            yield self
        finally:
            server.close()
            tasks = [task for task in self._connections if task]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def in_turn(self, path: str, *answers: Answer | None) -> None:
        """The last answer is repeated."""
        rest = list(answers)
        self.routes[path] = lambda _: rest.pop(0) if rest[1:] else rest[0]

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._connections.add(asyncio.current_task())
        # Python 3.11 logs a traceback if a connection's task ends as cancelled.
        with suppress(OSError, EOFError, ValueError, asyncio.CancelledError):
            while answer := await self._answer(await _read(reader)):
                writer.write(_encoded(answer))
        writer.close()

    async def _answer(self, request: Seen) -> Answer | None:
        self.seen.append(request)
        route = self.routes.get(request.target.partition("?")[0])
        answer = route(request) if route else Answer({"ok": True})
        return await answer if inspect.isawaitable(answer) else answer


async def never(_: Seen) -> None:
    await asyncio.Event().wait()


def mcp_route(on_call: Callable[[], bool]) -> Route:
    """An MCP server with one tool, `look`, which it hints is read-only. False hangs up."""
    tool = {
        "name": "look",
        "inputSchema": {"type": "object"},
        "annotations": {"readOnlyHint": True},
    }
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "kit", "version": "1"},
        },
        "tools/list": {"tools": [tool]},
        "tools/call": {"content": [], "structuredContent": {"seen": True}},
    }

    def route(request: Seen) -> Answer | None:
        if request.method != "POST":
            return Answer(b"", 405)
        if "id" not in (message := json.loads(request.body)):
            return Answer(b"", 202)
        if (method := message["method"]) == "tools/call" and not on_call():
            return None
        unknown = {"error": {"code": -32601, "message": "Method not found"}}
        outcome = {"result": results[method]} if method in results else unknown
        return Answer({"jsonrpc": "2.0", "id": message["id"], **outcome})

    return route


async def _read(reader: asyncio.StreamReader) -> Seen:
    start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
    method, target, _ = start.split(" ")
    headers = {name.lower(): value.strip() for name, _, value in (x.partition(":") for x in lines)}
    body = await reader.readexactly(int(headers.get("content-length", 0)))
    return Seen(method, target, headers, body)


def _encoded(answer: Answer) -> bytes:
    body = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
    headers = {"content-type": "application/json", **answer.headers, "content-length": len(body)}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {answer.status} Answer\r\n{head}\r\n".encode() + body
