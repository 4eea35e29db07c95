"""A relay on TCP that sits before a sound subject, and makes it look faulty."""

import asyncio
import struct
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from moorage.protocols.nnrp import Address
from moorage.protocols.nnrp.wire import Packet


class Tamper:
    """One for each connection. Each hook gives the bytes that go on in place of a packet."""

    async def read(self, suite: asyncio.StreamReader) -> bytes:
        return await read_packet(suite)

    def inbound(self, data: bytes) -> bytes:
        return data

    def outbound(self, packet: Packet) -> list[Packet]:
        return [packet]


async def read_packet(stream: asyncio.StreamReader) -> bytes:
    header = await stream.readexactly(40)
    return header + await stream.readexactly(sum(struct.unpack_from("<II", header, 12)))


@asynccontextmanager
async def relay(url: str, fault: type[Tamper], *, is_subject_calling: bool) -> AsyncIterator[str]:
    """Gives the URL to use in place of `url`."""
    address, tasks = Address.parse(url), set[asyncio.Task[None]]()

    async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        ends = [(reader, writer), await asyncio.open_connection(address.host, address.port)]
        (suite, to_suite), (subject, to_subject) = ends[::-1] if is_subject_calling else ends
        tamper = fault()

        async def inward() -> None:
            while data := await tamper.read(suite):
                to_subject.write(tamper.inbound(data))
            raise EOFError

        async def outward() -> None:
            while True:
                for packet in tamper.outbound(Packet.decode(await read_packet(subject))):
                    to_suite.write(packet.encode())

        try:
            async with asyncio.TaskGroup() as both:
                both.create_task(inward())
                both.create_task(outward())
        except* (EOFError, ConnectionError):
            pass
        finally:
            to_suite.close()
            to_subject.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tasks.add(asyncio.create_task(carry(reader, writer)))

    server = await asyncio.start_server(accept, "127.0.0.1", 0)
    try:
        yield f"tcp://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        server.close()
        for task in tasks:
            task.cancel()
            with suppress(asyncio.CancelledError, OSError):
                await task
