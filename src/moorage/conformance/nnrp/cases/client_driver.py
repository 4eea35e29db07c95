"""The suite as the server of the client under test, and what that client reports."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from moorage.conformance import Failure, Probe
from moorage.conformance.nnrp.wire.frames import Identity
from moorage.conformance.nnrp.wire.peer import Peer
from moorage.protocols.nnrp import ConnectionClosedError, Frame, Payload, wire
from moorage.protocols.nnrp.payload import result_metadata
from moorage.protocols.nnrp.raw import Channel, ChannelListener, listen_for_channels
from moorage.protocols.nnrp.wire import MessageType, Packet

TASK_VARIABLE = "NNRP_TASK"
QUIET_SECONDS = 0.15
SLOW = 120  # Seconds for a case that starts the client once for each wrong packet.
_GREETING_SECONDS = 0.5


class Task(Struct, frozen=True, omit_defaults=True):
    """What a client is asked to do. One that ignores this still does what the defaults say."""

    requests: int = 3
    first_operation_id: int = 0  # With 0, the client chooses its ids.
    timeout_ms: int = 0
    on_partial: str = ""  # `cancel`, `abort`, `prioritize` or `expire`, at each partial result.
    drain_ms: int = 0  # Close the session once all is submitted, with this long to drain.
    resume: bool = False  # After a lost connection, resume the session and submit one more.
    tensors: tuple[str, ...] = ()  # Use the tensor profile, and submit these as its sections.
    patch_mask: int = 0  # Before the first submit, patch these settings and await the answer.
    text_bytes: int = 0  # Each request is this many bytes, which count from 0 to 250 over and over.
    routes: tuple[str, ...] = ()  # More URLs of the same server, which it may use instead.


class Outcome(Struct, frozen=True):
    """What became of one request: a result's text, a drop's code, or neither."""

    operation_id: int
    partials: tuple[str, ...] = ()
    result: str | None = None
    dropped: int | None = None


class Running(NamedTuple):
    read_line: Callable[[], Awaitable[bytes]]
    stop: Callable[[], Awaitable[object]]


Start = Callable[[str, Task, Probe], Awaitable[Running]]
"""Starts a client on a URL, and has the probe's cleanup end it."""


class Callee(Peer):
    def __init__(
        self, channel: Channel, probe: Probe, running: Running, listener: ChannelListener
    ) -> None:
        super().__init__(channel, probe)
        self.running, self.listener = running, listener

    async def require_reports(self) -> None:
        """A client that follows tasks says so with a first line, before it connects."""
        try:
            await asyncio.wait_for(self.running.read_line(), _GREETING_SECONDS)
        except (TimeoutError, Failure):
            self.probe.skip(f"The client does not print {TASK_VARIABLE} and its outcomes.")

    async def outcomes(self, count: int) -> dict[int, Outcome]:
        found = {}
        async with self.probe.waiting_for(f"{count} outcomes on standard output"):
            for _ in range(count):
                self.probe.note(line := await self.running.read_line())
                outcome = self.probe.decode(line, Outcome, "an outcome")
                found[outcome.operation_id] = outcome
        return found

    async def submits(self, count: int) -> list[Identity]:
        packets = [await self.until(MessageType.FRAME_SUBMIT) for _ in range(count)]
        return [Identity(p.session_id, p.frame_id, p.meta.operation_id) for p in packets]

    async def expect_no_submit(self, until: str) -> None:
        with suppress(TimeoutError, ConnectionClosedError):
            async with asyncio.timeout(QUIET_SECONDS):
                await self.until(MessageType.FRAME_SUBMIT)
            self.probe.fail(f"no submit {until}", "FRAME_SUBMIT")

    async def expect_stop(self, data: Packet | bytes, what: str) -> None:
        """In the handshake, where the client's next packet shows whether it went on."""
        with suppress(ConnectionClosedError):
            await self.send(data)
            kind = (await self.receive(f"it to stop at {what}")).type
            is_stop = kind in (MessageType.ERROR, MessageType.CLOSE)
            self.probe.expect(is_stop, f"it to stop at {what}", kind.name)

    async def goes_on_after(self, first: Identity, *packets: Packet | bytes) -> bool:
        """With a credit of 1: whether it submits again after these and the first one's result."""
        with suppress(ConnectionClosedError):
            await self.send_together(*packets, result(first))
            stops = (
                MessageType.ERROR,
                MessageType.ERROR_RECOVERABLE,
                MessageType.CLOSE,
                MessageType.SESSION_CLOSE,
            )
            return (await self.until(MessageType.FRAME_SUBMIT, *stops)).type not in stops
        return False


class Stage:
    """Starts the client as often as a case needs, each time against a new listener."""

    def __init__(self, start: Start, probe: Probe) -> None:
        self._start, self._probe = start, probe
        self._last: Callee | None = None
        self._relies_on_credit = False

    async def call(self, task: Task | None = None) -> Callee:
        probe = self._probe
        if self._last:
            self._last.channel.abort()
            await self._last.running.stop()
        listener = await listen_for_channels("tcp://127.0.0.1:0")
        running = await self._start(listener.urls[0], task or Task(), probe)
        probe.cleanup.push_async_callback(listener.aclose)
        probe.awaited = "the client to connect"
        self._last = Callee(await listener.accept(), probe, running, listener)
        if task:
            await self._last.require_reports()
        return self._last

    async def all_in_flight(self, task: Task) -> tuple[Callee, list[Identity]]:
        callee = await self.call(task)
        await callee.accept_session(credit=task.requests)
        return callee, await callee.submits(task.requests)

    async def one_in_flight(self) -> tuple[Callee, Identity]:
        self._relies_on_credit = True
        callee = await self.call()
        await callee.accept_session(credit=1)
        return callee, (await callee.submits(1))[0]

    async def skip_if_credit_is_ignored(self) -> None:
        """A further submit is no sign of anything if the client sends it whatever its credit."""
        if not self._relies_on_credit:
            return
        callee, _ = await self.one_in_flight()
        try:
            await callee.expect_no_submit("beyond its credit")
        except Failure:
            self._probe.skip("The client ignores its credit, and this case relies on that.")


def counting(size: int) -> bytes:
    return (bytes(range(251)) * (size // 251 + 1))[:size]


def text_of(identity: Identity) -> str:
    return f"For {identity.operation_id}."


def result(identity: Identity, text: str | None = None) -> Packet:
    payload = Payload.of_frames(Frame.tokens((text or text_of(identity)).encode()))
    meta = result_metadata(payload, wire.Profile.TOKEN)
    return Packet(MessageType.RESULT_PUSH, meta, bytes(payload.body), *identity[:2])


def partial(identity: Identity, sequence: int, text: str) -> Packet:
    meta = wire.PartialResult(identity.operation_id, sequence, body_bytes=len(text))
    return Packet(MessageType.PARTIAL_RESULT, meta, text.encode(), *identity[:2])


def drop(identity: Identity, code: int) -> Packet:
    meta = wire.ResultDropReason(identity.operation_id, 0, code, wire.Role.SERVER, flags=1)
    return Packet(MessageType.RESULT_DROP_REASON, meta, b"", *identity[:2])
