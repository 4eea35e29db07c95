"""One WebSocket that carries events, and that several tasks may write to or close."""

import asyncio
from contextlib import suppress

from starlette.websockets import WebSocket

from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock.codec import encode, fits
from moorage.protocols.ripdock.errors import NORMAL, RipDockError

LONGEST_ID = 512
_FAREWELL_SECONDS = 5


class Channel:
    """Writing to a socket that has closed does nothing: its reader is the one to notice."""

    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self._closing: asyncio.Task[None] | None = None

    @property
    def is_open(self) -> bool:
        return self._closing is None

    async def receive(self) -> str | bytes | None:
        """`None` at the end."""
        event = await self._socket.receive() if self.is_open else {}
        if not self.is_open or event["type"] != "websocket.receive":
            return None
        frame: str | bytes | None = event.get("text")
        return event["bytes"] if frame is None else frame

    async def send(self, *messages: m.Message | str) -> None:
        """Text is an event that has been encoded already."""
        for message in messages:
            text = message if isinstance(message, str) else encode(message)
            if not fits(text, m.MAX_MESSAGE_BYTES):
                raise RipDockError("runtime.unavailable", "The answer is too large to send.")
            if self.is_open:
                with suppress(Exception):
                    await self._socket.send_text(text)

    async def refuse(self, error: RipDockError, conversation: object = None) -> None:
        is_id = isinstance(conversation, str) and 0 < len(conversation) <= LONGEST_ID
        about = str(conversation) if is_id else None
        event = m.Error(error.reason, error.cause, about, error.security)
        if error.close:
            self.close(error.close, last=event)
        else:
            await self.send(event)

    def close(self, code: int = NORMAL, reason: str = "", last: m.Message | None = None) -> None:
        """Nothing else is sent from now on. It does not wait, since the peer may be stalled."""
        if self.is_open:
            self._closing = asyncio.create_task(self._close(code, reason, last))

    async def finish(self) -> None:
        self.close()
        assert self._closing is not None
        await self._closing

    async def _close(self, code: int, reason: str, last: m.Message | None) -> None:
        with suppress(Exception):
            async with asyncio.timeout(_FAREWELL_SECONDS):
                if last:
                    await self._socket.send_text(encode(last))
                await self._socket.close(code, reason)
