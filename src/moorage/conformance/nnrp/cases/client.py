"""What any NNRP client must do. Given a URL, it submits three requests at once in one session."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from moorage.conformance import Cases, Probe, Subject, Suite
from moorage.conformance.nnrp.cases.server import patched, send_in_pieces
from moorage.conformance.nnrp.documents.wire import WIRE_VERSION
from moorage.conformance.nnrp.wire import frames
from moorage.conformance.nnrp.wire.peer import Peer
from moorage.protocols.nnrp import ConnectionClosedError, NnrpError
from moorage.protocols.nnrp.raw import listen_for_channels
from moorage.protocols.nnrp.wire import MessageType, Packet

Start = Callable[[str, Probe], Awaitable[object]]
"""Starts a client on a URL, and has the probe's cleanup end it."""

cases = Cases[Peer]()

REQUESTS = 3
_QUIET_SECONDS = 0.15


async def _expect_quiet(peer: Peer, until: str) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_QUIET_SECONDS):
            while (packet := await peer.receive(until)).type is MessageType.DEADLINE:
                pass
        peer.probe.fail(f"nothing until {until}", packet.type.name)


async def _next_submit(peer: Peer) -> Packet:
    while (packet := await peer.receive("FRAME_SUBMIT")).type is not MessageType.FRAME_SUBMIT:
        pass
    return packet


async def _answer(peer: Peer, submit: Packet) -> None:
    identity = frames.Identity(peer.session_id, submit.frame_id, submit.meta.operation_id)
    await peer.send(frames.build(MessageType.RESULT_PUSH, identity))


@cases.add("client.order", "A client submits only once its session is open.", section="Handshake")
async def order(peer: Peer, probe: Probe) -> None:
    await peer.send(await peer.await_hello())
    opened = await peer.await_opening()
    await _expect_quiet(peer, "the session is open")
    await peer.send(opened)
    probe.equal((await _next_submit(peer)).session_id, peer.session_id, "the submit's session")


@cases.add("client.identity", "Frame ids rise, and operation ids differ.", section="Identities")
async def identities(peer: Peer, probe: Probe) -> None:
    await peer.accept_session()
    last_frame_id, used = 0, set[int]()
    for _ in range(REQUESTS):
        submit = await _next_submit(peer)
        probe.expect(
            submit.frame_id > last_frame_id, f"a frame after {last_frame_id}", submit.frame_id
        )
        probe.expect(
            submit.meta.operation_id not in used, "a new operation", submit.meta.operation_id
        )
        last_frame_id, used = submit.frame_id, used | {submit.meta.operation_id}
        await _answer(peer, submit)


@cases.add("client.credit.overrun", "A client keeps within its credit.", section="Credit")
async def credit(peer: Peer, probe: Probe) -> None:
    await peer.accept_session(credit=1)
    submit = await _next_submit(peer)
    await _expect_quiet(peer, "the first operation has ended")
    await _answer(peer, submit)
    await _next_submit(peer)


@cases.add("client.framing.split", "A packet may arrive in pieces.", section="Framing")
async def split(peer: Peer, probe: Probe) -> None:
    await send_in_pieces(peer, await peer.await_hello())
    await peer.expect(MessageType.SESSION_OPEN)


def _malformed(name: str, section: str, what: str, offset: int, value: bytes) -> None:
    @cases.add(f"client.{name}", f"A client stops at a packet with {what}.", section=section)
    async def check(peer: Peer, probe: Probe) -> None:
        await peer.send(patched((await peer.await_hello()).encode(), offset, value))
        with suppress(ConnectionClosedError):
            kind = (await peer.receive("the end of the connection")).type
            probe.expect(kind in (MessageType.ERROR, MessageType.CLOSE), "it to stop", kind.name)


_malformed("length.header", "Lengths", "a header of 41 bytes", 7, b"\x29")
_malformed("reserved.field", "Reserved bits", "a reserved field set", 43, b"\x01")

SUITE = Suite(
    "nnrp", "client", [*cases], versions=[WIRE_VERSION], timeout=20, closed_errors=(NnrpError,)
)


def program(command: Sequence[str]) -> Start:
    return lambda url, probe: probe.spawn([*command, url])


def subject(name: str, start: Start) -> Subject[Peer]:
    @asynccontextmanager
    async def accept(probe: Probe) -> AsyncIterator[Peer]:
        async with await listen_for_channels("tcp://127.0.0.1:0") as listener:
            await start(listener.urls[0], probe)
            probe.awaited = "the client to connect"
            yield Peer(await listener.accept(), probe)

    return Subject(SUITE, name, accept)
