"""Playing a frame scenario by its steps, as a client, a server or a proxy."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from moorage.conformance.engine.probe import Probe
from moorage.conformance.nnrp.documents.base import require
from moorage.conformance.nnrp.documents.wire import (
    Direction,
    ObservedFrame,
    Scenario,
    Step,
    Terminal,
    WireResult,
)
from moorage.conformance.nnrp.profile import PROFILE, member
from moorage.conformance.nnrp.wire import frames
from moorage.conformance.nnrp.wire.endpoints import Place, free_url, secured, throwaway_identity
from moorage.conformance.nnrp.wire.peer import ENDINGS, Peer
from moorage.protocols.nnrp import ConnectionClosedError, ListenError, NnrpError
from moorage.protocols.nnrp.raw import ChannelListener, listen_for_channels, open_channel
from moorage.protocols.nnrp.wire import MessageType, Packet

_ACTIONS = ("send", "inject", "forward", "receive")
_OPERATION_ID = 151  # The makers' reference target takes an early DEADLINE for this one alone.
_MOST_FRAMES = 100_000


def check_steps(scenario: Scenario) -> None:
    """Refuse a scenario that cannot be played, before any target is blamed for it."""
    for step in scenario.steps:
        require(step.action in _ACTIONS, f"The action {step.action!r} is none of {_ACTIONS}.")
        kind = frames.kind_of(step.frame)
        if step.action != "receive" and kind is not MessageType.FRAME_SUBMIT:
            frames.build(kind, frames.Identity(1, 1, 1), step.payload)


class Play:
    """One run of a scenario. `observed` holds what crossed the wire, also after a failure."""

    def __init__(self, scenario: Scenario, place: Place, probe: Probe) -> None:
        self.observed: list[ObservedFrame] = []
        self._scenario, self._place, self._probe = scenario, place, probe
        self._began = time.monotonic_ns()
        self._identity = frames.Identity(0, 1, _OPERATION_ID)
        self._sent: Counter[MessageType] = Counter()
        self._ending: Packet | None = None
        self._peer: Peer
        self._front: tuple[Peer, Peer] | None = None  # A proxy's own client, and its end of that.

    async def run(self) -> WireResult:
        if self._scenario.mode == "suite_as_server":
            await self._as_server()
        else:
            await self._as_client()
        return WireResult(self._scenario.id, "passed", self._terminal(), tuple(self.observed))

    async def _as_client(self) -> None:
        self._probe.awaited = f"a connection to {self._place.url}"
        self._peer = Peer(await open_channel(self._place.to_dial), self._probe)
        await self._peer.open_session()
        if self._scenario.mode == "suite_as_proxy":
            await self._open_front()
        self._identity = self._identity._replace(session_id=self._peer.session_id)
        await self._follow(self._steps("send"))
        while self._ending is None:
            await self._receive("the end of the operation")
        closing = self._peer.close_session(self._identity.operation_id, self._take)
        if self._scenario.transport != "quic":
            await closing
            return
        # On QUIC, a target that closes or exits at once takes its unsent answer with it.
        with suppress(TimeoutError, ConnectionClosedError):
            await asyncio.wait_for(closing, 1)

    async def _as_server(self) -> None:
        listener = await self._listen(self._place)
        self._probe.awaited = f"the target to connect to {self._place.url}"
        self._peer = Peer(await listener.accept(), self._probe)
        await self._peer.accept_session()
        await self._follow(self._steps("receive"))
        if self._ending is None:  # No scenario lists this result, or allows it to be reported.
            self._ending = frames.build(MessageType.RESULT_PUSH, self._identity)
            await self._peer.send(self._ending)
        await self._peer.confirm_close(await self._peer.expect(MessageType.SESSION_CLOSE))
        with suppress(TimeoutError, NnrpError):  # Hanging up first could lose the confirmation.
            await asyncio.wait_for(self._peer.channel.receive(), 0.2)

    def _steps(self, action: str) -> Sequence[Step]:
        """Every scenario is about one operation, also if no step says so."""
        steps = self._scenario.steps
        has_request = any(frames.kind_of(s.frame) is MessageType.FRAME_SUBMIT for s in steps)
        return steps if has_request else [Step(action, "REQUEST"), *steps]

    async def _follow(self, steps: Sequence[Step]) -> None:
        for step in steps:
            kind = frames.kind_of(step.frame)
            if step.action != "receive":
                await self._send(kind, step)
                continue
            while (packet := await self._receive(frames.name_of(kind))).type is not kind:
                self._probe.expect(not self._ending, frames.name_of(kind), packet.type.name)
            for name, value in frames.stated_fields(kind, step.payload).items():
                self._probe.equal(getattr(packet.meta, name), value, f"{name} of {kind.name}")

    async def _send(self, kind: MessageType, step: Step) -> None:
        if type(frame_id := member(step.payload, "frame_id")) is int and frame_id:
            self._identity = self._identity._replace(frame_id=frame_id)
        self._sent[kind] += 1
        direction: Direction = "sent"
        if kind is MessageType.FRAME_SUBMIT:
            packet = frames.request(self._identity, is_chat=PROFILE in self._scenario.feature)
        else:
            is_stream = kind in (MessageType.PROGRESS, MessageType.PARTIAL_RESULT)
            sequence = self._sent[kind] if is_stream else self._count_controls()
            packet = frames.build(kind, self._identity, step.payload, sequence)
        if step.action == "forward" and self._front:
            packet, direction = await _relay(packet, *self._front), "received"
            packet = replace(packet, session_id=self._identity.session_id)
        await self._peer.send(packet)
        self._observe(direction, packet)

    def _count_controls(self) -> int:
        return self._sent.total() - self._sent[MessageType.FRAME_SUBMIT]

    async def _receive(self, awaited: str) -> Packet:
        packet = await self._peer.receive(awaited)
        self._take(packet)
        if self._front:
            await _relay(packet, *reversed(self._front))
        return packet

    def _take(self, packet: Packet) -> None:
        probe, name = self._probe, packet.type.name
        probe.expect(len(self.observed) < _MOST_FRAMES, "an end to the frames", f"another {name}")
        is_first = not self.observed
        self._observe("received", packet)
        if packet.type is MessageType.ERROR:
            self._ending = packet
            return
        probe.equal(packet.session_id, self._peer.session_id, f"the session of {name}")
        operation_id = getattr(packet.meta, "operation_id", 0)
        if self._scenario.mode == "suite_as_server" and is_first:
            self._identity = frames.Identity(packet.session_id, packet.frame_id, operation_id)
        probe.one_of(operation_id, (0, self._identity.operation_id), f"the operation of {name}")
        probe.one_of(packet.frame_id, (0, self._identity.frame_id), f"the frame of {name}")

    def _observe(self, direction: Direction, packet: Packet) -> None:
        elapsed_us = (time.monotonic_ns() - self._began) // 1000
        name = frames.name_of(packet.type)
        self.observed.append(ObservedFrame(direction, name, frames.describe(packet), elapsed_us))
        if packet.type in ENDINGS:
            self._probe.expect(not self._ending, "one end to the operation", f"another: {name}")
            self._ending = packet

    def _terminal(self) -> Terminal:
        assert self._ending is not None
        if self._ending.type not in ENDINGS:
            return "error"
        if self._ending.type is MessageType.RESULT_PUSH:
            return "success"
        stops = (MessageType.CANCEL, MessageType.ABORT, MessageType.FRAME_CANCEL)
        return "cancelled" if any(self._sent[kind] for kind in stops) else "dropped"

    async def _open_front(self) -> None:
        transport, is_secure = self._scenario.transport or "tcp", bool(self._place.trust)
        url = free_url(transport, is_secure, self._probe.scratch())
        place = secured(url, throwaway_identity() if is_secure else None)
        listener = await self._listen(place)
        client = Peer(await open_channel(place._replace(url=listener.urls[0]).to_dial), self._probe)

        async def accept() -> Peer:
            server = Peer(await listener.accept(), self._probe)
            await server.accept_session()
            return server

        self._front = client, (await asyncio.gather(client.open_session(), accept()))[1]

    async def _listen(self, place: Place) -> ChannelListener:
        """The target may have served an earlier scenario at this address, and be leaving it."""
        while True:
            try:
                listener = await listen_for_channels(place.to_bind)
            except ListenError as error:
                self._probe.awaited = f"the target to leave its address ({error.cause})"
                await asyncio.sleep(0.01)
            else:
                return await self._probe.cleanup.enter_async_context(listener)


async def _relay(packet: Packet, sender: Peer, receiver: Peer) -> Packet:
    await sender.send(replace(packet, session_id=sender.session_id))
    return await receiver.expect(packet.type)
