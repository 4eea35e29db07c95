"""The suite's end of a connection. It follows no rule unless told to, and traces every packet."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from moorage.conformance.engine.probe import Probe
from moorage.protocols.nnrp import ConnectionClosedError, Limits, wire
from moorage.protocols.nnrp.payload import TOKEN_SCHEMA
from moorage.protocols.nnrp.raw import Channel
from moorage.protocols.nnrp.state.negotiation import HELLO, answer_hello
from moorage.protocols.nnrp.wire import MessageType, Packet

ENDINGS = (MessageType.RESULT_PUSH, MessageType.RESULT_DROP, MessageType.RESULT_DROP_REASON)
GREETING = Packet(MessageType.CLIENT_HELLO, HELLO)
_TRACED_BYTES = 256


def opening(in_flight: int) -> Packet:
    schema_id, version = TOKEN_SCHEMA
    meta = wire.SessionOpen(0, wire.Profile.TOKEN, wire.Priority.BALANCED, 0, schema_id, version)
    return Packet(MessageType.SESSION_OPEN, replace(meta, max_in_flight_operations=in_flight))


class Peer:
    def __init__(self, channel: Channel, probe: Probe) -> None:
        self.channel, self.probe = channel, probe
        self.session_id = 0
        self.terms = wire.SessionOpenAck()
        probe.cleanup.callback(channel.abort)

    async def send(self, *packets: Packet | bytes) -> None:
        for packet in packets:
            self.probe.sent(_traced(packet))
            await self.channel.send(packet)

    async def send_together(self, *packets: Packet | bytes) -> None:
        """In one write, so that the peer has them all before it acts on the first."""
        if self.channel.transport is wire.Transport.WEBSOCKET:  # A message is one packet.
            await self.send(*packets)
            return
        for packet in packets:
            self.probe.sent(_traced(packet))
        await self.channel.send(
            b"".join(p if isinstance(p, bytes) else p.encode() for p in packets)
        )

    async def send_in_pieces(self, packet: Packet, size: int = 7) -> None:
        data = packet.encode()
        for start in range(0, len(data), size):
            await self.send(data[start : start + size])
            await asyncio.sleep(0.002)

    async def receive(self, awaited: str) -> Packet:
        self.probe.awaited = awaited
        packet = await self.channel.receive()
        self.probe.received(_traced(packet))
        return packet

    async def expect(self, kind: MessageType) -> Packet:
        packet = await self.receive(kind.name)
        self.probe.expect(packet.type is kind, kind.name, packet.type.name)
        return packet

    async def until(self, *kinds: MessageType) -> Packet:
        awaited = " or ".join(kind.name for kind in kinds)
        while (packet := await self.receive(awaited)).type not in kinds:
            pass
        return packet

    def packet(
        self, kind: MessageType, meta: object, body: bytes = b"", frame_id: int = 0
    ) -> Packet:
        return Packet(kind, meta, body, self.session_id, frame_id)

    async def ping_often(self) -> None:
        """More often than any count that a peer might keep of its answers."""
        pings = [Packet(MessageType.PING, None, b"", self.session_id)] * 500
        for _ in range(24):
            await self.send_together(*pings)
            for _ in pings:
                await self.until(MessageType.PONG)

    async def greet(self) -> wire.ServerHelloAck:
        await self.send(GREETING)
        terms: wire.ServerHelloAck = (await self.expect(MessageType.SERVER_HELLO_ACK)).meta
        return terms

    async def open_session(self, in_flight: int = 4) -> wire.SessionOpenAck:
        """As a client, from the hello on."""
        most = (await self.greet()).max_concurrent_frames
        await self.send(opening(min(in_flight, most or in_flight)))
        terms: wire.SessionOpenAck = (await self.expect(MessageType.SESSION_OPEN_ACK)).meta
        is_open = terms.session_status == wire.SessionStatus.OPENED and terms.session_id
        self.probe.expect(is_open, "an open session with an id", repr(terms))
        self.session_id, self.terms = terms.session_id, terms
        return terms

    async def close_session(
        self,
        last_operation_id: int = 0,
        on_other: Callable[[Packet], None] = lambda _: None,
        policy: int = wire.InFlightPolicy.DRAIN,
    ) -> wire.SessionCloseAck:
        """As a client. `on_other` gets the packets that come before the acknowledgement."""
        close = wire.SessionClose(in_flight_policy=policy, last_operation_id=last_operation_id)
        await self.send(Packet(MessageType.SESSION_CLOSE, close, b"", self.session_id))
        kind = MessageType.SESSION_CLOSE_ACK
        while (packet := await self.receive(kind.name)).type is not kind:
            on_other(packet)
        ack: wire.SessionCloseAck = packet.meta
        return ack

    async def await_hello(self) -> Packet:
        """As a server: answer the probes that may come first, and give the hello's answer."""
        while (packet := await self.receive("CLIENT_HELLO")).type is MessageType.TRANSPORT_PROBE:
            ack = wire.TransportProbeAck(packet.meta.probe_id, packet.meta.client_send_ts_us)
            await self.send(Packet(MessageType.TRANSPORT_PROBE_ACK, ack))
        self.probe.expect(packet.type is MessageType.CLIENT_HELLO, "CLIENT_HELLO", packet.type.name)
        return Packet(MessageType.SERVER_HELLO_ACK, answer_hello(packet.meta, Limits()))

    async def await_opening(self, credit: int = 0) -> Packet:
        """As a server: give the answer to the SESSION_OPEN that comes next."""
        asked = (await self.expect(MessageType.SESSION_OPEN)).meta
        self.session_id = asked.requested_session_id or self.session_id or 1
        credit = credit or asked.max_in_flight_operations or 4
        terms = wire.SessionOpenAck(
            self.session_id,
            asked.profile_id,
            asked.priority_class,
            wire.SessionStatus.OPENED,
            asked.schema_id,
            asked.schema_version,
            granted_operation_credit=credit,
            max_in_flight_operations=credit,
        )
        return Packet(MessageType.SESSION_OPEN_ACK, terms, b"", self.session_id)

    async def accept_session(self, credit: int = 0) -> None:
        await self.send(await self.await_hello())
        await self.send(await self.await_opening(credit))

    async def confirm_close(self, close: Packet) -> None:
        ack = wire.SessionCloseAck(wire.CloseStatus.CLOSED, close.meta.last_operation_id)
        with suppress(ConnectionClosedError):  # A client need not wait for it.
            await self.send(Packet(MessageType.SESSION_CLOSE_ACK, ack, b"", self.session_id))


def _traced(packet: Packet | bytes) -> str:
    name, data = (
        ("bytes", packet) if isinstance(packet, bytes) else (packet.type.name, packet.encode())
    )
    return f"{name} {data[:_TRACED_BYTES].hex()}{'…' * (len(data) > _TRACED_BYTES)}"
