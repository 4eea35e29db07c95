"""A relay between a sound peer and the kit. Seeded faults are what it does to the traffic."""

import asyncio
import json
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from moorage.conformance.refine.samples import Json, framed, payload
from moorage.conformance.refine.wire import Endpoint, Streams, publish
from moorage.protocols.refine import ProtocolError
from moorage.protocols.refine.frames import FrameBuffer, load_object

# Changes a message in place, or gives the messages that go in its place.
Rewrite = Callable[[Json, "Tap"], list[Json] | None]


class Leg:
    """One direction. Sequences close over what a rewrite drops, and make room for what it adds."""

    def __init__(self, tap: "Tap", writer: asyncio.StreamWriter, rewrite: Rewrite | None) -> None:
        self.writer = writer
        self._tap = tap
        self._rewrite = rewrite
        self._buffer = FrameBuffer()
        self._shift = 0
        self.has_carried = False

    def carry(self, data: bytes) -> None:
        self._buffer.feed(data)
        while True:
            try:
                if (content := self._buffer.take()) is None:
                    return
            except ProtocolError as error:
                self._buffer = FrameBuffer()
                self._tap.on_invalid(self, error, data)
                return
            try:
                self._forward(load_object(content))
            except ProtocolError as error:
                self._tap.on_invalid(self, error, framed(content))

    def write(self, data: bytes) -> None:
        if not self.writer.is_closing():
            self.writer.write(data)

    def _forward(self, message: Json) -> None:
        given = self._rewrite(message, self._tap) if self._rewrite else None
        self._shift -= 1
        self.has_carried = True
        for each in [message] if given is None else given:
            self._shift += 1
            if type(each.get("sequence")) is int:
                each = each | {"sequence": each["sequence"] + self._shift}
            self.write(framed(payload(each)))


class Tap:
    """One connection. As it is, it changes nothing. `memory` is shared by all connections."""

    def __init__(self, endpoint: Endpoint, memory: dict[str, Any], down: Streams, up: Streams):
        self.endpoint = endpoint
        self.memory = memory
        self.to_client = Leg(self, down[1], self.from_server)
        self.to_server = Leg(self, up[1], self.from_client)

    @classmethod
    def on_publish(cls, endpoint: Endpoint) -> None:
        pass

    @staticmethod
    def from_client(message: Json, tap: "Tap") -> list[Json] | None:
        return None

    @staticmethod
    def from_server(message: Json, tap: "Tap") -> list[Json] | None:
        return None

    def on_read(self, leg: Leg, data: bytes) -> None:
        leg.carry(data)

    def on_invalid(self, leg: Leg, error: ProtocolError, data: bytes) -> None:
        leg.write(data)

    def on_end(self, leg: Leg) -> None:
        leg.writer.close()

    def close(self) -> None:
        self.to_client.writer.close()
        self.to_server.writer.close()


def tapping(*, client: Rewrite | None = None, server: Rewrite | None = None) -> type[Tap]:
    """A tap that rewrites what the client sends, or what the server sends."""
    hooks = {"from_client": client, "from_server": server}
    return type("Tap", (Tap,), {name: staticmethod(hook) for name, hook in hooks.items() if hook})


def inner(message: Json, name: str) -> Json | None:
    """The command or event in an envelope, if it has this type."""
    content = message.get("event") or message.get("command")
    return content if isinstance(content, dict) and content.get("type") == name else None


@asynccontextmanager
async def relayed(descriptor: Path, kind: type[Tap]) -> AsyncIterator[Path]:
    real, memory = json.loads(descriptor.read_bytes()), dict[str, Any]()
    tasks: list[asyncio.Task[None]] = []

    async def pump(tap: Tap, reader: asyncio.StreamReader, leg: Leg) -> None:
        try:
            with suppress(OSError):
                while data := await reader.read(1 << 20):
                    tap.on_read(leg, data)
            tap.on_end(leg)
        except BaseException:
            tap.close()
            raise

    async def accept(endpoint: Endpoint) -> None:
        while down := await endpoint.arrivals.get():
            up = await asyncio.open_unix_connection(real["socketPath"])
            taps.append(tap := kind(endpoint, memory, down, up))
            tasks.append(asyncio.create_task(pump(tap, down[0], tap.to_server)))
            tasks.append(asyncio.create_task(pump(tap, up[0], tap.to_client)))

    taps: list[Tap] = []
    with tempfile.TemporaryDirectory(prefix="kit-") as folder:
        async with publish(Path(folder), real["launchToken"], real["serverEpoch"]) as endpoint:
            kind.on_publish(endpoint)
            accepting = asyncio.create_task(accept(endpoint))
            try:
                yield endpoint.descriptor
            finally:
                accepting.cancel()
                if tasks:  # For the last frames of a client that has just ended.
                    await asyncio.wait(tasks, timeout=2)
                for task in tasks:
                    task.cancel()
                for tap in taps:
                    tap.close()
