"""Taking connections from sandboxes, and telling by its token which command made each."""

import asyncio
import os
import re
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from moorage.core.hosts import LOOPBACK
from moorage.runtime.egress import programs
from moorage.runtime.egress.programs import Caller, Dial, Program, Reply
from moorage.runtime.egress.streams import SECONDS_TO_SPEAK, Streams, say_last

if TYPE_CHECKING:
    from moorage.runtime.egress.publishing import Publisher
    from moorage.runtime.egress.stand_ins import StandIns

_MOST_CONNECTIONS = 256
_FULL = f"{_MOST_CONNECTIONS} connections out of the sandbox are open already. Make fewer at once."
_LONGEST_LINE = 256 * 1024
_FOR_AN_API = re.compile(rb"[A-Z]+ (?:http://127\.0\.0\.1:\d+)?/api/(\w+)/")


@dataclass
class _Pass:
    caller: Caller
    connections: set[asyncio.Task[None]] = field(default_factory=set)


class Gateway:
    """`direct` names are not sent to the proxy. `contained` programs act only within the view.

    Once there is a `publisher`, it opens the user's ports before each command.
    """

    def __init__(
        self,
        dial: Dial,
        direct: str,
        programs: Mapping[str, Program],
        contained: Mapping[str, Program] | None = None,
    ) -> None:
        self._contained = contained or {}
        self.programs = {**programs, **self._contained}
        self.publisher: Publisher | None = None
        self._dial = dial
        self._direct = direct
        self._passes: dict[str, _Pass] = {}
        self._connections: set[asyncio.Task[None]] = set()
        self._refusals: set[asyncio.Task[None]] = set()

    def running(self) -> list[Caller]:
        return [issued.caller for issued in self._passes.values()]

    def address_for(self, name: str) -> str:
        return self._stand_ins.address_for(name)

    @cached_property
    def _stand_ins(self) -> "StandIns":
        from moorage.runtime.egress.stand_ins import StandIns

        return StandIns()

    @asynccontextmanager
    async def admitting(self, caller: Caller, port: int) -> AsyncIterator[dict[str, str]]:
        """Give one command a token, in these variables. It ends with the block, as does its use."""
        if self.publisher:
            await self.publisher.open_asked(caller)
        token = os.urandom(16).hex()
        self._passes[token] = issued = _Pass(caller)
        proxy, direct = f"http://moorage:{token}@127.0.0.1:{port}", self._direct
        if caller.sandbox and caller.sandbox.diverts_connections:
            direct = ",".join(LOOPBACK)  # Try the sandbox's own servers before the host's.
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
        is_full = len(self._connections) >= _MOST_CONNECTIONS
        tasks = self._refusals if is_full else self._connections
        if len(tasks) >= _MOST_CONNECTIONS:  # A refusal needs a descriptor too.
            connection.close()
            return
        task = asyncio.create_task(self._serve(connection, is_full))
        tasks.add(task)
        task.add_done_callback(tasks.discard)
        task.add_done_callback(lambda _: connection.close())

    async def close(self) -> None:
        await _end(self._connections | self._refusals)
        if self.publisher:
            await self.publisher.close()

    async def _serve(self, connection: socket.socket, is_full: bool) -> None:
        reader, writer = streams = await asyncio.open_connection(
            sock=connection, limit=_LONGEST_LINE
        )
        try:
            with suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
                async with asyncio.timeout(SECONDS_TO_SPEAK):
                    line = await reader.readuntil(b"\n")
                if line.startswith(b"CALL "):
                    reply = _failure(_FULL) if is_full else await self._answer(line, streams)
                    await say_last(streams, reply)
                elif line.startswith(b"DIAL "):
                    await self._divert(line, streams, is_full)
                else:
                    await self._proxy(line, streams, is_full)
                writer.close()
                await writer.wait_closed()
        finally:
            writer.transport.abort()

    async def _answer(self, line: bytes, streams: Streams) -> bytes:
        _, token, name, count = line.decode().split()
        if (caller := self._claim(token, calls_out=name not in self._contained)) is None:
            return _failure("The token in MOORAGE_GATEWAY is not that of a running command.")
        if (program := caller.programs.get(name) or self.programs.get(name)) is None:
            return _failure("Moorage has no program of this name.")
        return await programs.answer(program, caller, int(count), streams, token)

    async def _divert(self, line: bytes, streams: Streams, is_full: bool) -> None:
        from moorage.runtime.egress import diverted

        _, token, address, port = line.decode().split()
        caller = self._claim(token, calls_out=False)
        if caller and is_full:
            caller.note(_FULL)
        elif caller:
            name, own = (
                self._stand_ins.name_of(address),
                self.publisher and self.publisher.published,
            )
            return await diverted.serve(streams, caller, name, port, self._dial, own or ())
        return streams[1].write(diverted.REFUSED)

    async def _proxy(self, line: bytes, streams: Streams, is_full: bool) -> None:
        from moorage.runtime.egress import proxy

        if is_full:
            await proxy.refuse(streams, "503 Service Unavailable", _FULL)
        elif (
            (to := _FOR_AN_API.match(line))
            and (caller := self._claim(to[1].decode()))
            and caller.api
        ):
            await caller.api(line, streams)
        else:
            await proxy.serve(line, streams, self._claim, self._dial)

    def _claim(self, token: str, *, calls_out: bool = True) -> Caller | None:
        """Bind the connection that is being served to the command with this token."""
        issued, task = self._passes.get(token), asyncio.current_task()
        if issued is None or task is None:
            return None
        issued.caller.has_called_out |= calls_out
        issued.connections.add(task)
        task.add_done_callback(issued.connections.discard)
        return issued.caller


def _failure(problem: str) -> bytes:
    return programs.encoded(Reply(stderr=f"{problem}\n", code=125))


async def _end(tasks: set[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks)
