"""Faulty servers and clients: Moorage, behind a relay that breaks one rule."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any

from msgspec.structs import replace

from moorage.conformance import Faults, Probe, Subject, Trial
from moorage.conformance.nnrp.cases import client, server
from moorage.conformance.nnrp.cases.client_driver import Running, Stage, Task
from moorage.conformance.nnrp.cases.samples import patched
from moorage.conformance.nnrp.cases.tampering import Tamper, relay
from moorage.conformance.nnrp.subject.caller import call
from moorage.conformance.nnrp.subject.target import answer
from moorage.conformance.nnrp.wire import frames
from moorage.conformance.nnrp.wire.endpoints import Place
from moorage.conformance.nnrp.wire.peer import GREETING, opening
from moorage.protocols import nnrp
from moorage.protocols.nnrp.wire import MessageType, Packet
from moorage.protocols.nnrp.wire.packet import HEADER_BYTES

servers, clients = Faults[type[Tamper]](), Faults[type[Tamper]]()

_HANG = 0.4
_TYPE = 6  # The offset of a header's type.
_SOUND_OPENING = opening(1).encode()


def _repairing(
    is_affected: Callable[[bytes], object], repair: Callable[[bytes], bytes]
) -> type[Tamper]:
    class Repairing(Tamper):
        def inbound(self, data: bytes) -> bytes:
            return repair(data) if is_affected(data) else data

    return Repairing


def _ignoring(offset: int, sound: bytes, kind: int) -> type[Tamper]:
    """The subject seems not to look at these bytes of a packet of this kind."""
    return _repairing(lambda data: data[_TYPE] == kind, lambda data: patched(data, offset, sound))


def _rewriting(kind: MessageType, rewrite: Callable[[Packet], list[Packet]]) -> type[Tamper]:
    class Rewriting(Tamper):
        def outbound(self, packet: Packet) -> list[Packet]:
            return rewrite(packet) if packet.type is kind else [packet]

    return Rewriting


def _changing(kind: MessageType, **fields: Any) -> type[Tamper]:
    return _rewriting(kind, lambda packet: [replace(packet, meta=replace(packet.meta, **fields))])


def _result_for(packet: Packet) -> Packet:
    return frames.build(
        MessageType.RESULT_PUSH, frames.Identity(packet.session_id, packet.frame_id, 0)
    )


@servers.add("silent", breaks="A hello is answered.", caught_by="server.session", timeout=_HANG)
class Silent(Tamper):
    def outbound(self, packet: Packet) -> list[Packet]:
        return []


@servers.add("always-close", breaks="A connection stays open.", caught_by="server.session")
class AlwaysClose(Tamper):
    async def read(self, suite: asyncio.StreamReader) -> bytes:
        return b""


@servers.add(
    "accept-everything", breaks="A submit needs a session.", caught_by="server.order.submit-first"
)
class AcceptEverything(Tamper):
    def outbound(self, packet: Packet) -> list[Packet]:
        return [_result_for(packet) if packet.type is MessageType.ERROR else packet]


@servers.add("needs-no-hello", breaks="The hello comes first.", caught_by="server.order.open-first")
class NeedsNoHello(Tamper):
    def inbound(self, data: bytes) -> bytes:
        return GREETING.encode() + data

    def outbound(self, packet: Packet) -> list[Packet]:
        return [] if packet.type is MessageType.SERVER_HELLO_ACK else [packet]


@servers.add("greets-twice", breaks="There is one hello.", caught_by="server.order.second-hello")
class GreetsTwice(Tamper):
    def outbound(self, packet: Packet) -> list[Packet]:
        if packet.type is MessageType.SERVER_HELLO_ACK:
            self.answer = packet
        return [self.answer]


@servers.add(
    "reads-whole-packets", breaks="Packets may be split.", caught_by="server.framing.split"
)
@clients.add(
    "client-reads-whole-packets", breaks="Packets may be split.", caught_by="client.framing.split"
)
class ReadsWholePackets(Tamper):
    async def read(self, suite: asyncio.StreamReader) -> bytes:
        return data if len(data := await suite.read(65536)) >= HEADER_BYTES else b""


@servers.add(
    "reads-one-packet",
    breaks="Packets may be joined.",
    caught_by="server.framing.joined",
    timeout=_HANG,
)
class ReadsOnePacket(Tamper):
    async def read(self, suite: asyncio.StreamReader) -> bytes:
        return (await suite.read(65536))[: len(GREETING.encode())]


def _renumbering(offset: int, size: int) -> type[Tamper]:
    class Renumbering(Tamper):
        count = 100

        def inbound(self, data: bytes) -> bytes:
            self.count += 1
            is_submit = data[_TYPE] == MessageType.FRAME_SUBMIT
            return patched(data, offset, self.count.to_bytes(size, "little")) if is_submit else data

    return Renumbering


@servers.add(
    "any-pair", breaks="An operation and its frame belong together.", caught_by="server.pair.cancel"
)
class AnyPair(Tamper):
    def inbound(self, data: bytes) -> bytes:
        if data[_TYPE] == MessageType.FRAME_SUBMIT:
            self.submit = data
        elif data[_TYPE] == MessageType.CANCEL:
            return patched(patched(data, 24, self.submit[24:28]), 40, self.submit[80:88])
        return data


@clients.add(
    "client-oldest-first",
    breaks="A result goes to its own request.",
    caught_by="client.results.reversed",
)
class OldestFirst(Tamper):
    def __init__(self) -> None:
        self.open_frames: list[int] = []

    def outbound(self, packet: Packet) -> list[Packet]:
        if packet.type is MessageType.FRAME_SUBMIT:
            self.open_frames.append(packet.frame_id)
        return [packet]

    def inbound(self, data: bytes) -> bytes:
        if data[_TYPE] != MessageType.RESULT_PUSH:
            return data
        return patched(data, 24, self.open_frames.pop(0).to_bytes(4, "little"))


_OPEN, _DROP = MessageType.SESSION_OPEN, MessageType.RESULT_DROP_REASON
_TRACE, _SUBMIT = MessageType.TRACE_CONTEXT, MessageType.FRAME_SUBMIT
_RESULT = MessageType.RESULT_PUSH
# Each fault's name, the rule that it breaks, the case that catches it, and its relay.
_SERVER_FAULTS = (
    ("any-magic", "The magic is NNRP.", "header.magic", _ignoring(0, b"NNRP", _OPEN)),
    ("any-version", "The major version is 1.", "header.version", _ignoring(4, b"\x01", _OPEN)),
    (
        "any-type",
        "Unknown types are refused.",
        "header.type",
        _ignoring(_TYPE, bytes([_OPEN]), 0xEE),
    ),
    ("any-header-length", "A header has 40 bytes.", "length.header", _ignoring(7, b"\x28", _OPEN)),
    (
        "any-flags",
        "Unknown flags are refused.",
        "reserved.header-flag",
        _ignoring(11, b"\0", _OPEN),
    ),
    ("any-reserved-field", "Reserved fields are 0.", "reserved.field", _ignoring(62, b"\0", _OPEN)),
    (
        "any-session-flags",
        "Session flags are known.",
        "reserved.session-flag",
        _ignoring(47, b"\0", _OPEN),
    ),
    (
        "any-metadata-length",
        "Metadata has its layout's size.",
        "length.metadata",
        _repairing(lambda data: data[12] == 49, lambda _: _SOUND_OPENING),
    ),
    (
        "any-body-length",
        "A body is as long as declared.",
        "length.body",
        _repairing(lambda data: data[16], lambda _: _SOUND_OPENING),
    ),
    (
        "reuses-operations",
        "Operation ids are new.",
        "identity.reused-operation",
        _renumbering(80, 8),
    ),
    ("reuses-frames", "Frame ids are new.", "identity.reused-frame", _renumbering(24, 4)),
    (
        "allows-operation-0",
        "Operation ids are not 0.",
        "identity.zero-operation",
        _renumbering(80, 8),
    ),
    (
        "answers-another-frame",
        "A result names its frame.",
        "session",
        _rewriting(MessageType.RESULT_PUSH, lambda packet: [replace(packet, frame_id=9)]),
    ),
    (
        "leaves-no-trace",
        "A cancellation is traced.",
        "steering.cancel",
        _rewriting(_TRACE, lambda _: []),
    ),
    (
        "traces-the-frame",
        "That trace is the session's.",
        "steering.cancel",
        _rewriting(_TRACE, lambda packet: [replace(packet, frame_id=1)]),
    ),
    (
        "wrong-drop-code",
        "A drop gives its reason.",
        "steering.cancel",
        _changing(_DROP, drop_reason_code=1),
    ),
    (
        "drops-another",
        "A drop names its operation.",
        "steering.cancel",
        _changing(_DROP, operation_id=9),
    ),
    (
        "completes-late",
        "Expired work is dropped.",
        "steering.expiry",
        _rewriting(_DROP, lambda packet: [_result_for(packet)]),
    ),
    (
        "ends-twice",
        "An operation ends once.",
        "steering.expiry",
        _rewriting(_DROP, lambda p: [p, p]),
    ),
    (
        "misses-another-key",
        "A miss repeats the key.",
        "steering.cache-miss",
        _changing(MessageType.CACHE_MISS, cache_key_hi=2**32 - 1),
    ),
    (
        "calls-it-partial",
        "A whole result says so.",
        "result.form",
        _changing(_RESULT, result_class=1),
    ),
    (
        "pads-no-tensor",
        "Tensors are padded.",
        "body.tensors",
        _rewriting(_RESULT, lambda p: [replace(p, body=bytes(p.body).rstrip(b"\0"))]),
    ),
)
for _name, _rule, _case, _fault in _SERVER_FAULTS:
    servers.add(_name, breaks=_rule, caught_by=f"server.{_case}")(_fault)
# The plain relay waits for a whole packet, however long it claims to be.
servers.add(
    "awaits-4-gib", breaks="Size is limited.", caught_by="server.length.huge", timeout=_HANG
)(Tamper)
servers.add(
    "loses-overrun", breaks="No submit is lost.", caught_by="server.credit.overrun", timeout=_HANG
)(_rewriting(_DROP, lambda _: []))

_HELLO_ACK = MessageType.SERVER_HELLO_ACK
_EARLY_SUBMIT = frames.request(frames.Identity(1, 1, 1))
_CLIENT_FAULTS = (
    (
        "submits-early",
        "A submit needs a session.",
        "order",
        _rewriting(_OPEN, lambda p: [p, _EARLY_SUBMIT]),
    ),
    ("reuses-operations", "Operation ids are new.", "identity", _changing(_SUBMIT, operation_id=1)),
    (
        "overruns",
        "Credit is kept to.",
        "credit.overrun",
        _ignoring(56, b"\x09\0\x09\0", MessageType.SESSION_OPEN_ACK),
    ),
    (
        "any-header-length",
        "A header has 40 bytes.",
        "length.header",
        _ignoring(7, b"\x28", _HELLO_ACK),
    ),
    (
        "any-reserved-field",
        "Reserved fields are 0.",
        "reserved.field",
        _ignoring(43, b"\0", _HELLO_ACK),
    ),
    (
        "any-prelude",
        "A body's prelude has no flags.",
        "body.malformed",
        _ignoring(HEADER_BYTES + 64 + 24, b"\0", _RESULT),
    ),
)
for _name, _rule, _case, _fault in _CLIENT_FAULTS:
    clients.add(f"client-{_name}", breaks=_rule, caught_by=f"client.{_case}")(_fault)


def _through(
    url: str, fault: type[Tamper] | None, *, calling: bool
) -> AbstractAsyncContextManager[str]:
    return relay(url, fault, is_subject_calling=calling) if fault else nullcontext(url)


@asynccontextmanager
async def _server(fault: type[Tamper] | None) -> AsyncIterator[Subject[Place]]:
    async with (
        await nnrp.serve(answer, "tcp://127.0.0.1:0") as sound,
        _through(sound.urls[0], fault, calling=False) as url,
    ):
        yield server.subject(Place(url), server.SUITE.capabilities)


@asynccontextmanager
async def _client(fault: type[Tamper] | None) -> AsyncIterator[Subject[Stage]]:
    async def start(url: str, task: Task, probe: Probe) -> Running:
        url = await probe.cleanup.enter_async_context(_through(url, fault, calling=True))
        lines: asyncio.Queue[bytes] = asyncio.Queue()
        calling = asyncio.gather(call(url, task, lines.put_nowait), return_exceptions=True)
        probe.cleanup.push_async_callback(asyncio.wait, [calling])  # Its connection ends first.
        return Running(lines.get, lambda: asyncio.wait([calling]))

    yield client.subject("moorage", start, client.SUITE.capabilities)


TRIALS = [Trial(_server, [*servers], concurrency=4), Trial(_client, [*clients], concurrency=4)]
