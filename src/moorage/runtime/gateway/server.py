"""Taking connections from sandboxes, and telling by its token which command made each."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from moorage.core.hosts import Host
from moorage.runtime.gateway import programs
from moorage.runtime.gateway.programs import Caller, Program, Reply
from moorage.runtime.gateway.streams import SECONDS_TO_SPEAK, say_last
from moorage.runtime.gateway.streams import Streams as Streams

Dial = Callable[[Caller, Host], Awaitable[Streams]]

_MOST_CONNECTIONS = 256
_LONGEST_LINE = 256 * 1024


@dataclass
class _Pass:
    caller: Caller
    connections: set[asyncio.Task[None]] = field(default_factory=set)


class Gateway:
    """Add to `programs` before the first command. `direct` names are not sent to the proxy."""

    def __init__(self, dial: Dial, direct: str) -> None:
        self.programs: dict[str, Program] = {}
        self._dial = dial
        self._direct = direct
        self._passes: dict[str, _Pass] = {}
        self._connections: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def admitting(self, caller: Caller, port: int) -> AsyncIterator[dict[str, str]]:
        """Give one command a token, in these variables. It ends with the block, as does its use."""
        token = os.urandom(16).hex()
        self._passes[token] = issued = _Pass(caller)
        proxy, direct = f"http://moorage:{token}@127.0.0.1:{port}", self._direct
        try:
            yield {
                "MOORAGE_GATEWAY": f"{port}:{token}",
                **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), proxy),
                **dict.fromkeys(("no_proxy", "NO_PROXY"), direct),
            }
        finally:
            del self._passes[token]
            await _end(issued.connections)

    def accept(self, connection: socket.socket) -> None:
        if len(self._connections) >= _MOST_CONNECTIONS:
            connection.close()
            return
        task = asyncio.create_task(self._serve(connection))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)
        task.add_done_callback(lambda _: connection.close())

    async def close(self) -> None:
        await _end(self._connections)

    async def _serve(self, connection: socket.socket) -> None:
        reader, writer = streams = await asyncio.open_connection(
            sock=connection, limit=_LONGEST_LINE
        )
        try:
            with suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
                async with asyncio.timeout(SECONDS_TO_SPEAK):
                    line = await reader.readuntil(b"\n")
                if line.startswith(b"CALL "):
                    await say_last(streams, await self._answer(line, streams))
                else:
                    from moorage.runtime.gateway import proxy

                    await proxy.serve(line, streams, self._claim, self._dial)
                writer.close()
                await writer.wait_closed()
        finally:
            writer.transport.abort()

    async def _answer(self, line: bytes, streams: Streams) -> bytes:
        _, token, name, count = line.decode().split()
        if (caller := self._claim(token)) is None:
            problem = "The token in MOORAGE_GATEWAY is not that of a running command.\n"
        elif name not in self.programs:
            problem = "Moorage has no program of this name.\n"
        else:
            return await programs.answer(self.programs[name], caller, int(count), *streams)
        return programs.encoded(Reply(stderr=problem, code=125))

    def _claim(self, token: str) -> Caller | None:
        """Bind the connection that is being served to the command with this token."""
        issued, task = self._passes.get(token), asyncio.current_task()
        if issued is None or task is None:
            return None
        issued.connections.add(task)
        task.add_done_callback(issued.connections.discard)
        return issued.caller


async def _end(tasks: set[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks)
