"""The kit's own end of a connection, and an endpoint for it to publish."""

import asyncio
import fcntl
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from moorage.conformance.engine.failures import Failure
from moorage.conformance.engine.probe import Probe
from moorage.conformance.refine.samples import EPOCH, TOKEN, Json, framed, payload
from moorage.protocols.refine.errors import ProtocolError
from moorage.protocols.refine.frames import load_object
from moorage.protocols.refine.stream import FrameStream

if TYPE_CHECKING:
    from moorage.protocols.refine.messages import Message

STEP_SECONDS = 10.0
DESCRIPTOR_NAME, LOCK_NAME = "endpoint.json", "owner.lock"

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Wire:
    """Placeholders for the token and the epoch are filled in as they are sent."""

    def __init__(self, streams: Streams, probe: Probe, token: str, epoch: str) -> None:
        self.stream = FrameStream(*streams)
        self._probe = probe
        self._values = {TOKEN.encode(): token.encode(), EPOCH.encode(): payload(epoch)[1:-1]}
        probe.secret(token)
        probe.cleanup.callback(self.stream.close)

    def filled(self, message: Json | bytes) -> bytes:
        content = message if isinstance(message, bytes) else payload(message)
        for placeholder, value in self._values.items():
            content = content.replace(placeholder, value)
        return content

    def frame(self, message: Json | bytes) -> bytes:
        return framed(self.filled(message))

    def send(self, message: Json | bytes) -> None:
        self.write(self.frame(message))

    def write(self, data: bytes) -> None:
        self._probe.sent(data[4:] or data)
        self.stream.write(data)

    async def trickle(self, data: bytes) -> None:
        """In pieces that end inside the length, inside a character and before the last byte."""
        self._probe.sent(data[4:])
        wide = next((at + 1 for at in range(4, len(data)) if data[at] > 127), 1)
        cuts = sorted({0, 1, 3, 4, wide, len(data) // 2, len(data) - 1, len(data)})
        for start, end in pairwise(cuts):
            self.stream.write(data[start:end])
            await asyncio.sleep(0.01)

    async def next(self, expected: str, seconds: float | None = STEP_SECONDS) -> Json | None:
        """The next message, or `None` if the peer closes."""
        try:
            async with self._probe.waiting_for(expected, seconds):
                content = await self.stream.read_payload()
            if content is None:
                return None
            self._probe.received(content)
            return load_object(content)
        except ProtocolError as error:
            raise Failure("a valid frame", error.cause) from None

    async def read(self, expected: str, seconds: float | None = STEP_SECONDS) -> Json:
        if (value := await self.next(expected, seconds)) is None:
            raise Failure(expected, "a closed connection", "closed")
        return value

    async def message(self, expected: str, seconds: float | None = STEP_SECONDS) -> "Message":
        return valid(await self.read(expected, seconds))

    async def closes(self, expected: str = "the connection to close") -> None:
        if (value := await self.next(expected)) is not None:
            self._probe.fail(expected, f"a message of type {value.get('type')}")


def valid(value: Json) -> "Message":
    # Here, since the bundle has this module and no libraries.
    from moorage.protocols.refine.messages import decode

    try:
        return decode(value)
    except ProtocolError as error:
        raise Failure("a valid message", error.cause) from None


class Endpoint:
    def __init__(self, folder: Path, token: str, epoch: str) -> None:
        self.token, self.epoch = token, epoch
        self.descriptor = folder / "endpoint" / DESCRIPTOR_NAME
        self.lock = self.descriptor.with_name(LOCK_NAME)
        self.socket = folder / "run" / "s"
        self.arrivals: asyncio.Queue[Streams] = asyncio.Queue()

    def content(self, **changes: Any) -> Json:
        return {
            "version": 1,
            "socketPath": str(self.socket),
            "launchToken": self.token,
            "serverEpoch": self.epoch,
            "protocolMajor": 1,
            "protocolMinor": 0,
            "pid": os.getpid(),
        } | changes

    async def accept(self, probe: Probe) -> Wire:
        async with probe.waiting_for("the client to connect", STEP_SECONDS):
            return Wire(await self.arrivals.get(), probe, self.token, self.epoch)


@asynccontextmanager
async def publish(folder: Path, token: str = "", epoch: str = "") -> AsyncIterator[Endpoint]:
    endpoint = Endpoint(
        folder, token or secrets.token_hex(32).upper(), epoch or secrets.token_hex(8)
    )
    for each in (endpoint.descriptor.parent, endpoint.socket.parent):
        each.mkdir()
        each.chmod(0o700)
    server = await asyncio.start_unix_server(
        lambda *streams: endpoint.arrivals.put_nowait(streams), endpoint.socket
    )
    try:
        with endpoint.lock.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            endpoint.descriptor.write_bytes(payload(endpoint.content()))
            for each in (endpoint.lock, endpoint.descriptor, endpoint.socket):
                each.chmod(0o600)
            yield endpoint
    finally:
        server.close()
        while not endpoint.arrivals.empty():
            endpoint.arrivals.get_nowait()[1].close()


async def publish_for(probe: Probe) -> Endpoint:
    endpoint = await probe.cleanup.enter_async_context(publish(probe.scratch()))
    probe.secret(endpoint.token)
    return endpoint
