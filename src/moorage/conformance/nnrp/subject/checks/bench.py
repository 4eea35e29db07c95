"""What the checks are written with."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from moorage.conformance.engine.probe import Probe
from moorage.conformance.nnrp.documents.routes import TransportName
from moorage.conformance.nnrp.wire.endpoints import free_url, secured, throwaway_identity
from moorage.protocols import nnrp
from moorage.protocols.nnrp.wire import Packet

WAIT = b"wait"


class Bench(Probe):
    """A probe that also has the case's `parameters`, and can set up a server and its client."""

    parameters: Mapping[str, Any] = {}

    async def serve(
        self, handler: nnrp.Handler | None = None, transport: TransportName = "tcp", **options: Any
    ) -> nnrp.Route:
        is_secure = transport == "quic"
        url = free_url(transport, is_secure, self.scratch())
        place = secured(url, throwaway_identity() if is_secure else None)
        server = await nnrp.serve(handler or echo_or_wait, place.to_bind, **options)
        await self.cleanup.enter_async_context(server)
        return place._replace(url=server.urls[0]).to_dial

    async def connect(self, *routes: nnrp.Route) -> nnrp.Client:
        client = await nnrp.connect(*routes or [await self.serve()])
        return await self.cleanup.enter_async_context(client)

    async def session(self, handler: nnrp.Handler | None = None, **options: Any) -> nnrp.Session:
        return await (await self.connect(await self.serve(handler))).open_session(**options)

    async def both_ends(self) -> tuple[nnrp.Session, nnrp.ServerSession]:
        opened: asyncio.Queue[nnrp.ServerSession] = asyncio.Queue()
        client = await self.connect(await self.serve(on_session=opened.put_nowait))
        return await client.open_session(), await opened.get()

    async def echoes(self, session: nnrp.Session) -> None:
        self.equal(bytes((await session.call(b"ping")).body), b"ping", "the echo")

    def round_trip(self, packet: Packet) -> Packet:
        decoded = Packet.decode(packet.encode())
        self.equal(decoded, packet, f"{packet.type.name}, written and read back,")
        return decoded

    def rejects(self, packet: Packet | bytes, what: str) -> None:
        with self.raises(nnrp.MalformedError, f"a refusal of {what}"):
            Packet.decode(packet if isinstance(packet, bytes) else packet.encode())

    @contextmanager
    def refused(self, code: int) -> Iterator[None]:
        try:
            yield
        except nnrp.RefusedError as error:
            self.equal(error.wire_code, code, "the refusal's code")
        else:
            self.fail(f"a refusal with the code {code:#x}", "none")

    @asynccontextmanager
    async def dropped(self, reason: int) -> AsyncIterator[None]:
        try:
            yield
        except nnrp.DroppedError as error:
            self.equal(error.reason, reason, "the reason for the drop")
        else:
            self.fail(f"a drop for the reason {reason}", "a result")


Check = Callable[[Bench], Awaitable[None]]


class Checks(dict[str, Check]):
    def add(self, *ids: str) -> Callable[[Check], Check]:
        def decorate(check: Check) -> Check:
            self.update(dict.fromkeys(ids, check))
            return check

        return decorate


async def echo_or_wait(request: nnrp.Request) -> nnrp.Payload:
    if request.payload.body == WAIT:
        await asyncio.Event().wait()
    return request.payload
