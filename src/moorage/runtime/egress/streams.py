"""What the proxy and the programs share about a connection."""

import asyncio
from contextlib import suppress

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

CHUNK = 1 << 16
LONGEST_HEAD = 128 * 1024
SECONDS_TO_SPEAK = 30
_SECONDS_TO_LINGER = 2


async def say_last(streams: Streams, data: bytes) -> None:
    """Closing with input unread would reset the connection, and the reply could be lost."""
    reader, writer = streams
    writer.write(data)
    writer.write_eof()
    with suppress(TimeoutError):
        async with asyncio.timeout(_SECONDS_TO_LINGER):
            while await reader.read(CHUNK):
                pass


async def read_headers(reader: asyncio.StreamReader) -> bytes:
    head = bytearray()
    while (line := await reader.readuntil(b"\n")).strip():
        head += line
        if len(head) > LONGEST_HEAD:
            raise ValueError("The headers are too long.")
    return bytes(head)
