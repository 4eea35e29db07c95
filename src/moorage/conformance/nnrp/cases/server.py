"""What any NNRP server must do with bytes that the makers' scenarios never send."""

import asyncio
from collections.abc import Collection
from contextlib import nullcontext, suppress

from msgspec.structs import replace

from moorage.conformance import Cases, Probe, Subject, Suite
from moorage.conformance.nnrp.cases.scenarios import STEERING
from moorage.conformance.nnrp.documents.wire import WIRE_VERSION, Scenario
from moorage.conformance.nnrp.wire import frames
from moorage.conformance.nnrp.wire.endpoints import Place
from moorage.conformance.nnrp.wire.peer import ENDINGS, GREETING, Peer, opening
from moorage.conformance.nnrp.wire.running import judged
from moorage.conformance.nnrp.wire.steps import Play
from moorage.core.errors import UsageError
from moorage.protocols.nnrp import ConnectionClosedError, NnrpError, wire
from moorage.protocols.nnrp.raw import open_channel
from moorage.protocols.nnrp.wire import MessageType, Packet

cases = Cases[Place]()

WIRE_TARGET = "wire-target"
_OPENING = opening(1).encode()
_REFUSALS = (
    MessageType.ERROR,
    MessageType.ERROR_RECOVERABLE,
    MessageType.CLOSE,
    MessageType.RESULT_DROP,
    MessageType.RESULT_DROP_REASON,
)


def patched(data: bytes, offset: int, new: bytes) -> bytes:
    return data[:offset] + new + data[offset + len(new) :]


async def _connect(place: Place, probe: Probe) -> Peer:
    return Peer(await open_channel(place.to_dial), probe)


def _submit(peer: Peer, frame_id: int, operation_id: int) -> Packet:
    return frames.request(frames.Identity(peer.session_id, frame_id, operation_id), b"Say hello.")


async def _expect_refusal(peer: Peer, packet: Packet | bytes) -> None:
    """The makers' servers hang up without a word, so that counts."""
    with suppress(ConnectionClosedError):
        await peer.send(packet)
        answer = await peer.receive("a refusal, or the end of the connection")
        is_refusal = answer.type in _REFUSALS or _is_rejection(answer)
        peer.probe.expect(is_refusal, "a refusal, or the end of the connection", answer.type.name)


def _is_rejection(answer: Packet) -> bool:
    refusals = (wire.SessionStatus.REJECTED, wire.SessionStatus.RETRY_LATER)
    return answer.type is MessageType.SESSION_OPEN_ACK and answer.meta.session_status in refusals


async def _await_ending(peer: Peer) -> Packet:
    while (packet := await peer.receive("the end of an operation")).type not in ENDINGS:
        pass
    return packet


@cases.add("server.session", "A session opens, ends a submit, and closes.", section="Handshake")
async def whole_session(place: Place, probe: Probe) -> None:
    peer = await _connect(place, probe)
    await peer.open_session()
    await peer.send(_submit(peer, 1, 7))
    ending = await _await_ending(peer)
    probe.equal((ending.session_id, ending.frame_id), (peer.session_id, 1), "its session and frame")
    await peer.close_session(7)


@cases.add(
    "server.order.open-first", "SESSION_OPEN is refused before the hello.", section="Handshake"
)
async def open_first(place: Place, probe: Probe) -> None:
    await _expect_refusal(await _connect(place, probe), _OPENING)


@cases.add("server.order.submit-first", "A submit needs an open session.", section="Handshake")
async def submit_first(place: Place, probe: Probe) -> None:
    peer = await _connect(place, probe)
    await peer.greet()
    await _expect_refusal(peer, replace(_submit(peer, 1, 1), session_id=1))


@cases.add("server.order.second-hello", "A connection has one hello.", section="Handshake")
async def second_hello(place: Place, probe: Probe) -> None:
    peer = await _connect(place, probe)
    await peer.greet()
    await _expect_refusal(peer, GREETING)


def _malformed(name: str, section: str, what: str, data: bytes) -> None:
    @cases.add(f"server.{name}", f"A packet with {what} is refused.", section=section)
    async def check(place: Place, probe: Probe) -> None:
        peer = await _connect(place, probe)
        await peer.greet()
        await _expect_refusal(peer, data)


_malformed("header.magic", "Header", "another magic", patched(_OPENING, 0, b"HTTP"))
_malformed("header.version", "Header", "another major version", patched(_OPENING, 4, b"\x02"))
_malformed("header.type", "Header", "an unknown type", patched(_OPENING, 6, b"\xee"))
_malformed("length.header", "Lengths", "a header of 41 bytes", patched(_OPENING, 7, b"\x29"))
_malformed(
    "length.metadata", "Lengths", "too much metadata", patched(_OPENING, 12, b"\x31") + b"\0"
)
_malformed("length.body", "Lengths", "an undeclared body", patched(_OPENING, 16, b"\x01") + b"\0")
_malformed("length.huge", "Lengths", "a body of 4 GiB to come", patched(_OPENING, 16, b"\xff" * 4))
_malformed(
    "reserved.header-flag", "Reserved bits", "an unknown flag", patched(_OPENING, 11, b"\x80")
)
_malformed(
    "reserved.field", "Reserved bits", "a reserved field set", patched(_OPENING, 62, b"\x01")
)
_malformed(
    "reserved.session-flag",
    "Reserved bits",
    "an unknown session flag",
    patched(_OPENING, 47, b"\x80"),
)


def _bad_identity(name: str, rule: str, frame_id: int, operation_id: int) -> None:
    @cases.add(f"server.identity.{name}", rule, section="Identities")
    async def check(place: Place, probe: Probe) -> None:
        peer = await _connect(place, probe)
        await peer.open_session()
        await peer.send(_submit(peer, 5, 7))
        await _await_ending(peer)
        await _expect_refusal(peer, _submit(peer, frame_id, operation_id))


_bad_identity("reused-operation", "An operation's id is not used twice in a session.", 6, 7)
_bad_identity("reused-frame", "A frame's id is not used twice in a session.", 5, 8)
_bad_identity("zero-operation", "An operation's id is not 0.", 6, 0)


@cases.add(
    "server.framing.split", "A packet may arrive in pieces.", section="Framing", hooks="stream"
)
async def split(place: Place, probe: Probe) -> None:
    peer = await _connect(place, probe)
    await send_in_pieces(peer, GREETING)
    await peer.expect(MessageType.SERVER_HELLO_ACK)


@cases.add(
    "server.framing.joined", "Packets may arrive together.", section="Framing", hooks="stream"
)
async def joined(place: Place, probe: Probe) -> None:
    peer = await _connect(place, probe)
    await peer.send(GREETING.encode() + _OPENING)
    await peer.expect(MessageType.SERVER_HELLO_ACK)
    await peer.expect(MessageType.SESSION_OPEN_ACK)


async def send_in_pieces(peer: Peer, packet: Packet) -> None:
    data = packet.encode()
    for start in range(0, len(data), 7):
        await peer.send(data[start : start + 7])
        await asyncio.sleep(0.002)


@cases.add(
    "server.credit.grant", "A session gets no more credit than it asks for.", section="Credit"
)
async def grant(place: Place, probe: Probe) -> None:
    terms = await (await _connect(place, probe)).open_session(in_flight=1)
    probe.expect(terms.granted_operation_credit <= 1, "a credit of 1 at most", repr(terms))


@cases.add(
    "server.credit.overrun",
    "Submits beyond the credit are ended or refused, and never lost.",
    section="Credit",
    hooks="stream",
)
async def overrun(place: Place, probe: Probe) -> None:
    peer, unanswered = await _connect(place, probe), set(range(1, 9))
    await peer.open_session(in_flight=1)
    await peer.send(b"".join(_submit(peer, each, each).encode() for each in sorted(unanswered)))
    with suppress(ConnectionClosedError):
        while unanswered:
            packet = await peer.receive(f"the end of the frames {sorted(unanswered)}")
            if packet.type in ENDINGS:
                probe.one_of(packet.frame_id, unanswered, "the frame that ends")
                unanswered.remove(packet.frame_id)
            elif packet.type is MessageType.ERROR:
                return


def _steering(scenario: Scenario) -> None:
    @cases.add(scenario.id, scenario.description, section="Steering", needs=WIRE_TARGET)
    async def check(place: Place, probe: Probe) -> None:
        result = await judged(scenario, Play(scenario, place, probe).run())
        probe.expect(result.outcome == "passed", "the scenario's frames", result.message)


for _scenario in STEERING:
    _steering(_scenario)

SUITE = Suite(
    "nnrp",
    "server",
    [*cases],
    versions=[WIRE_VERSION],
    capabilities=[WIRE_TARGET],
    timeout=10,
    closed_errors=(NnrpError,),
)


def subject(place: Place, capabilities: Collection[str] = ()) -> Subject[Place]:
    address = place.to_dial.address
    if not address.is_encrypted and place.trust:
        raise UsageError(f"{address} cannot take a certificate.")

    # A WebSocket message is always one whole packet.
    hooks = () if address.transport is wire.Transport.WEBSOCKET else ("stream",)
    return Subject(
        SUITE, str(address), lambda _: nullcontext(place), capabilities=capabilities, hooks=hooks
    )
