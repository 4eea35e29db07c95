"""One WebSocket to the Runtime, with what a case expects of it."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from moorage.conformance import Probe
from moorage.conformance.ripdock.frames import Json, at, event, loads
from moorage.protocols.ripdock import RipDockError, decode

_GRACE_SECONDS = 2.0
_CLOSED = "(closed)"
_REFUSALS = ("error", "session.expired", "transfer.failed", "runtime.transfer.failed")


class Peer:
    """`seen` has every frame so far. `flaws` has those that break their schema."""

    def __init__(
        self, socket: ClientConnection, probe: Probe, note: Callable[[Json], None]
    ) -> None:
        self.socket = socket
        self.route: Json = {}
        self.seen: list[Json] = []
        self.flaws: list[str] = []
        self.largest = 0
        self._probe = probe
        self._note = note

    def all(self, type: str) -> list[Json]:
        return [frame for frame in self.seen if frame.get("type") == type]

    def routed(self, type: str, **members: object) -> Json:
        return event(type, **(self.route | members))

    async def send(self, frame: Json | str | bytes) -> None:
        if isinstance(frame, dict):
            self._note(frame)
        self._probe.sent(frame if len(frame) < 2000 else f"({len(frame):,} long)")
        with suppress(ConnectionClosed):  # What came before the close is still to be read.
            await self.socket.send(json.dumps(frame) if isinstance(frame, dict) else frame)

    async def until(self, *types: str) -> Json:
        """The next frame of one of these types, or an error, or the close."""
        async with self._probe.waiting_for(" or ".join(types)):
            while (frame := await self._next()).get("type") not in (*types, "error", _CLOSED):
                pass
        if frame["type"] in _REFUSALS:
            self.check(frame["type"])
        return frame

    def check(self, type: str) -> None:
        """All frames of this type so far pass their schema."""
        flaws = [flaw for flaw in self.flaws if flaw.startswith(f"{type} ")]
        self._probe.expect(not flaws, f"a valid {type}", flaws)

    async def expect(self, type: str) -> Json:
        frame = await self.until(type)
        self._probe.expect(frame["type"] == type, type, frame)
        return frame

    async def ask(self, frame: Json, type: str) -> Json:
        await self.send(frame)
        return await self.expect(type)

    async def settle(self) -> None:
        """Everything sent so far was accepted, and the socket is open."""
        await self.ask(event("ping"), "pong")

    async def errors_for(self, frame: Json) -> AsyncIterator[Json]:
        """Send it, and give the errors that answer it. The socket must stay open."""
        await self.send(frame)
        await self.send(event("ping"))
        while (reply := await self.until("pong"))["type"] == "error":
            yield reply
        self._probe.equal(reply["type"], "pong", "the last reply")

    async def refuses(self, frame: Json | str | bytes, *codes: str) -> Json:
        await self.send(frame)
        await self.send(event("ping"))
        wanted = f"the error {' or '.join(codes)}"
        if (answer := await self.until("pong"))["type"] == "pong":
            # A Runtime may answer pings out of turn.
            with suppress(TimeoutError):
                async with asyncio.timeout(_GRACE_SECONDS):
                    answer = await self.until("error")
        elif answer["type"] == "error":
            await self.until("pong")
        self._probe.expect(answer.get("code") in codes, wanted, answer)
        return answer

    async def closed(self) -> Json:
        async with self._probe.waiting_for("the socket to close", 10):
            while (frame := await self._next())["type"] != _CLOSED:
                pass
        return frame

    async def _next(self) -> Json:
        try:
            data = await self.socket.recv()
        except ConnectionClosed:
            close = {"code": self.socket.close_code, "reason": self.socket.close_reason}
            self._probe.note(f"closed: {close}")
            return {"type": _CLOSED, **close}
        frame = {"type": None} | loads(data)
        self._note(frame)
        self._probe.received(frame)
        self.seen.append(frame)
        self.largest = max(self.largest, len(data.encode() if isinstance(data, str) else data))
        try:
            decode(data)
        except RipDockError as error:
            self.flaws.append(f"{at(frame, 'type')} {at(frame, 'code') or ''}: {error.cause}")
        return frame
