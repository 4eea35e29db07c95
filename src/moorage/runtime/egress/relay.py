"""Carrying bytes both ways between two connections."""

import asyncio
import fcntl
import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress

from moorage.runtime.egress.streams import CHUNK, Streams

_BULK = 1 << 20
"""A connection that has carried this much is worth a pipe of this size."""
_SET_PIPE_SIZE = 1031


async def relay(
    client: Streams, server: Streams, first: Callable[[], Awaitable[None]] | None = None
) -> None:
    """Until the server has no more to say. `first` passes on the start of its answer."""
    sending = asyncio.create_task(_pour(client, server))
    try:
        if first:
            await first()
        await _pour(server, client)
    finally:
        sending.cancel()
        server[1].transport.abort()
        await asyncio.wait([sending])


async def _pour(source: Streams, target: Streams) -> None:
    writer, carried = target[1], 0
    can_splice = hasattr(os, "splice") and all(each[1].can_write_eof() for each in (source, target))
    try:
        while data := await source[0].read(CHUNK):
            writer.write(data)
            await writer.drain()
            if (carried := carried + len(data)) > _BULK and can_splice:
                await _splice(source, writer)
                break
        if writer.can_write_eof():  # TLS cannot close one half.
            writer.write_eof()
    except OSError:
        with suppress(OSError):  # The other direction may have a copy of its descriptor.
            writer.get_extra_info("socket").shutdown(socket.SHUT_RDWR)
        writer.transport.abort()


async def _splice(source: Streams, target: asyncio.StreamWriter) -> None:
    """Move the rest within the kernel, which is several times as fast as reading it."""
    source[0].feed_eof()
    target.write(await source[0].read())
    assert isinstance(source[1].transport, asyncio.Transport)
    source[1].transport.pause_reading()
    target.transport.set_write_buffer_limits(0)
    await target.drain()
    loop = asyncio.get_running_loop()
    with ExitStack() as stack:

        def kept(fd: int) -> int:
            stack.callback(os.close, fd)
            return fd

        async def move(ends: tuple[int, int], size: int, *, is_reading: bool) -> int:
            add, remove = (
                (loop.add_reader, loop.remove_reader)
                if is_reading
                else (loop.add_writer, loop.remove_writer)
            )
            while True:
                with suppress(BlockingIOError):
                    return os.splice(*ends, size)
                ready = asyncio.Event()
                add(fd := ends[not is_reading], ready.set)
                try:
                    await ready.wait()
                finally:
                    remove(fd)

        # The event loop does not let others watch a transport's own descriptor.
        come, go = (kept(os.dup(w.get_extra_info("socket").fileno())) for w in (source[1], target))
        out, into = map(kept, os.pipe())
        with suppress(OSError):
            fcntl.fcntl(into, _SET_PIPE_SIZE, _BULK)
        while waiting := await move((come, into), _BULK, is_reading=True):
            while waiting:
                waiting -= await move((out, go), waiting, is_reading=False)
            await asyncio.sleep(0)
