"""The suite as a client of the server under test."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec.structs import replace

from moorage.conformance import Probe
from moorage.conformance.nnrp.cases.samples import changed
from moorage.conformance.nnrp.wire import frames
from moorage.conformance.nnrp.wire.endpoints import Place
from moorage.conformance.nnrp.wire.frames import Identity
from moorage.conformance.nnrp.wire.peer import ENDINGS, Peer, opening
from moorage.protocols.nnrp import ConnectionClosedError, wire
from moorage.protocols.nnrp.raw import open_channel
from moorage.protocols.nnrp.wire import MessageType, Packet

# A server with the capability `scripted` does what these say. Any other may answer as it likes.
HELLO_TEXT, WAIT_TEXT = b"Say hello.", b"wait"
SCRIPTED, WIRE_TARGET = "scripted", "wire-target"
QUIET_SECONDS = 0.15

_ERRORS = (MessageType.ERROR, MessageType.ERROR_RECOVERABLE, MessageType.CLOSE)
_DROPS = (MessageType.RESULT_DROP, MessageType.RESULT_DROP_REASON)
_REJECTED = (wire.SessionStatus.REJECTED, wire.SessionStatus.RETRY_LATER)

Build = Callable[[Identity], Iterable[Packet | bytes]]


class Caller(Peer):
    def identity(self, frame_id: int, operation_id: int) -> Identity:
        return Identity(self.session_id, frame_id, operation_id)

    def submit(self, frame_id: int, operation_id: int, text: bytes = HELLO_TEXT) -> Packet:
        return frames.request(self.identity(frame_id, operation_id), text)

    async def ending_of(self, frame_id: int, operation_id: int) -> Packet:
        """The next ending, which must be this operation's."""
        ending = await self.until(*ENDINGS)
        named = getattr(ending.meta, "operation_id", operation_id)
        seen = (ending.session_id, ending.frame_id, named)
        wanted = (self.session_id, frame_id, operation_id)
        self.probe.equal(seen, wanted, "the ending's session, frame and operation")
        return ending

    async def round_trip(self, frame_id: int, operation_id: int) -> Packet:
        await self.send(self.submit(frame_id, operation_id))
        return await self.ending_of(frame_id, operation_id)

    async def hold(self, frame_id: int, operation_id: int) -> None:
        """Start an operation that lasts until it is stopped."""
        await self.send(self.submit(frame_id, operation_id, WAIT_TEXT))
        first = await self.until(MessageType.PARTIAL_RESULT, *ENDINGS)
        self.probe.expect(first.type not in ENDINGS, "`wait` to be held open", first.type.name)
        self.probe.equal(
            (first.frame_id, first.meta.operation_id), (frame_id, operation_id), "its ids"
        )

    async def expect_none(self, kinds: Iterable[MessageType], why: str) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(QUIET_SECONDS):
                packet = await self.until(*kinds)
            self.probe.fail(f"nothing {why}", packet.type.name)

    async def until_quiet(self, what: str) -> None:
        """Pass over what was already on its way. The operation must not run to its end."""
        with suppress(TimeoutError):
            while True:
                async with asyncio.timeout(QUIET_SECONDS):
                    packet = await self.receive(what)
                self.probe.expect(packet.type not in ENDINGS, what, "the operation's end")

    async def expect_refusal(self, packet: Packet | bytes, what: str = "it") -> None:
        """Upstream's servers hang up without a word, so that counts."""
        expected = f"a refusal of {what}, or the end of the connection"
        with suppress(ConnectionClosedError):
            await self.send(packet)
            answer = await self.receive(expected)
            is_rejected = getattr(answer.meta, "session_status", None) in _REJECTED
            self.probe.expect(
                answer.type in _ERRORS + _DROPS or is_rejected, expected, answer.type.name
            )

    async def until_closed(self) -> list[Packet] | None:
        """Close the session. Gives what came first, or `None` if the connection ended instead."""
        others: list[Packet] = []
        try:
            await self.close_session(on_other=others.append, policy=wire.InFlightPolicy.ABORT)
        except ConnectionClosedError:
            return None
        return others


async def connect(place: Place, probe: Probe) -> Caller:
    return Caller(await open_channel(place.to_dial), probe)


async def greeted(place: Place, probe: Probe) -> Caller:
    caller = await connect(place, probe)
    await caller.greet()
    return caller


async def ask_to_open(caller: Caller, token: bytes = b"", **fields: int) -> Packet:
    asking = changed(opening(1), resume_token_bytes=len(token), **fields)
    await caller.send(replace(asking, body=token))
    return await caller.until(MessageType.SESSION_OPEN_ACK)


async def in_session(place: Place, probe: Probe, in_flight: int = 4) -> Caller:
    caller = await connect(place, probe)
    await caller.open_session(in_flight)
    return caller


async def is_refused(place: Place, probe: Probe, build: Build) -> bool:
    """Submit operation 7 as frame 5, send what `build` gives, and see if the server objects."""
    text = WAIT_TEXT if SCRIPTED in probe.capabilities else HELLO_TEXT

    async def errors_after(build: Build) -> int | None:
        caller = await in_session(place, probe)
        with suppress(ConnectionClosedError):
            await caller.send_together(caller.submit(5, 7, text), *build(caller.identity(5, 7)))
        others = await caller.until_closed()
        caller.channel.abort()  # Some servers take one connection at a time.
        return None if others is None else sum(packet.type in _ERRORS for packet in others)

    errors = await errors_after(build)
    if not errors:
        return errors is None
    # The errors may be the submit's own, from a server that does not understand its text.
    return errors > (await errors_after(lambda _: ()) or 0)


async def expect_refused(place: Place, probe: Probe, what: str, build: Build) -> None:
    probe.note(what)
    probe.expect(await is_refused(place, probe, build), f"a refusal of {what}", "no objection")
