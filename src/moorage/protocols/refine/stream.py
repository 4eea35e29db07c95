"""Frames over an asyncio stream, for either role."""

import asyncio
import os
import socket
import struct
import sys
from contextlib import suppress
from typing import Any

from moorage.core.tasks import shielded
from moorage.protocols.refine.frames import MAX_FRAME_BYTES, FrameBuffer, load_object

_MAX_UNSENT_BYTES = 4 * MAX_FRAME_BYTES
_FLUSH_SECONDS = 2.0


def peer_uid(connection: socket.socket) -> int:
    """What `getpeereid` gives, which Python does not wrap."""
    if sys.platform == "darwin":
        sol_local, local_peercred, xucred_size = 0, 1, 76
        credentials = connection.getsockopt(sol_local, local_peercred, xucred_size)
    else:
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    # The user ID is the second 32-bit field of both `xucred` and `ucred`.
    return int(struct.unpack_from("=I", credentials, 4)[0])


class FrameStream:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._buffer = FrameBuffer()

    @property
    def is_closing(self) -> bool:
        return self._writer.is_closing()

    def is_same_user(self) -> bool:
        try:
            return peer_uid(self._writer.get_extra_info("socket")) == os.geteuid()
        except OSError:
            return False

    async def read_payload(self) -> bytes | None:
        """The next frame's content, or `None` once the peer has gone."""
        while (payload := self._buffer.take()) is None:
            try:
                data = await self._reader.read(1 << 20)
            except OSError:
                return None
            if not data:
                self._buffer.end()
                return None
            self._buffer.feed(data)
        return payload

    async def read(self) -> dict[str, Any] | None:
        payload = await self.read_payload()
        return None if payload is None else load_object(payload)

    def write(self, data: bytes) -> None:
        """Never waits. A peer that has stopped reading is cut off, so memory stays bounded."""
        if self._writer.transport.get_write_buffer_size() > _MAX_UNSENT_BYTES:
            self._writer.transport.abort()
        if not self.is_closing:
            self._writer.write(data)

    def close(self) -> None:
        """Close once what was written has been sent."""
        self._writer.close()

    async def aclose(self) -> None:
        self.close()
        try:
            with suppress(OSError):
                async with asyncio.timeout(_FLUSH_SECONDS):
                    await shielded(self._writer.wait_closed())
        finally:
            if self._writer.transport.get_write_buffer_size():
                self._writer.transport.abort()
