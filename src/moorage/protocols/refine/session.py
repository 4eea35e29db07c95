"""The transport session: one connection, from discovery to its close."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Self

from moorage.protocols.refine import messages
from moorage.protocols.refine.discovery import discover
from moorage.protocols.refine.errors import (
    ProtocolError,
    RejectedError,
    UnreachableError,
    UnsafeEndpointError,
)
from moorage.protocols.refine.messages import (
    VERSION,
    Command,
    CommandBody,
    Event,
    Fault,
    Frontend,
    Hello,
    HostCapabilities,
    Identity,
    Rejected,
    Welcome,
)
from moorage.protocols.refine.presentation import ActionKey
from moorage.protocols.refine.sequencing import Counter
from moorage.protocols.refine.stream import FrameStream
from moorage.protocols.refine.values import new_id, require

# The server has five seconds to open its engine session, after it has read the hello.
_HANDSHAKE_SECONDS = 10.0


class Session:
    """Numbers what is sent and checks what arrives. It closes on anything invalid."""

    def __init__(self, stream: FrameStream, welcome: Welcome, first: tuple[int, int]) -> None:
        self.server_epoch = welcome.server_epoch
        self.run_resumed = welcome.run_resumed
        self._stream = stream
        self._commands, self._events = map(Counter, first)
        self._has_ended = False

    @classmethod
    async def connect(
        cls,
        identity: Identity,
        run_id: str,
        *,
        descriptor: Path | None = None,
        frontend: str | None = None,
        keys: Sequence[ActionKey] = (),
        capabilities: Sequence[str] = (),
        first_sequences: tuple[int, int] = (1, 1),
    ) -> Self:
        """`first_sequences` (commands, events) lets a conformance script reach exhaustion."""
        found = discover(descriptor)
        hello = messages.encode_checked(
            Hello(
                VERSION,
                identity,
                HostCapabilities(tuple(keys)),
                run_id,
                found.launch_token,
                tuple(capabilities),
                None if frontend is None else Frontend(frontend),
            )
        )
        try:
            async with asyncio.timeout(_HANDSHAKE_SECONDS):
                stream = FrameStream(*await asyncio.open_unix_connection(found.socket_path))
                try:
                    welcome = await _shake_hands(stream, hello, found.server_epoch)
                except BaseException:
                    stream.close()
                    raise
        except OSError:
            raise UnreachableError("The Refine server does not answer.", "Restart it.") from None
        return cls(stream, welcome, first_sequences)

    def send(self, command: CommandBody, command_id: str | None = None) -> str:
        """Gives the command's ID. Once the session has closed, `receive` says so, not this."""
        command_id = command_id or new_id()
        if not self._commands.is_exhausted:
            sequence = self._commands.next
            self._stream.write(messages.encode_checked(Command(sequence, command_id, command)))
            self._commands.advance(sequence)
        if self._commands.is_exhausted:
            self._stream.close()
        return command_id

    async def receive(self) -> Event | None:
        """The next event, or `None` when the session is over."""
        try:
            if self._has_ended or (value := await self._stream.read()) is None:
                self._end()
                return None
            event = messages.decode(value)
            if not isinstance(event, Event):
                raise ProtocolError("envelope", "the server sent something other than an event")
            require(event.epoch == self.server_epoch, "an event has another epoch", "epoch")
            self._events.advance(event.sequence)
        except ProtocolError:
            self._end()
            raise
        if self._events.is_exhausted or (isinstance(event.event, Fault) and event.event.fatal):
            self._end()
        return event

    async def __aiter__(self) -> AsyncIterator[Event]:
        while event := await self.receive():
            yield event

    async def aclose(self) -> None:
        self._end()
        await self._stream.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _end(self) -> None:
        self._has_ended = True
        self._stream.close()


async def _shake_hands(stream: FrameStream, hello: bytes, epoch: str) -> Welcome:
    if not stream.is_same_user():
        raise UnsafeEndpointError("The Refine server runs as another user.")
    stream.write(hello)
    if (value := await stream.read()) is None:
        raise UnreachableError("The Refine server closed the connection without an answer.")
    answer = messages.decode(value)
    if isinstance(answer, Rejected):
        got = answer.received_protocol
        detail = f"It needs protocol 1.0, and read {got.major}.{got.minor}." if got else ""
        raise RejectedError(answer.reason, answer.recovery, detail)
    if not isinstance(answer, Welcome):
        raise ProtocolError("envelope", "the answer to hello is neither welcome nor rejected")
    require(answer.server_epoch == epoch, "the welcome's epoch is not the descriptor's", "epoch")
    return answer
