"""QUIC: packets back to back on one bidirectional stream, which the client opens."""

import asyncio
import functools
import logging
import socket
from typing import Any

from aioquic.asyncio.protocol import QuicConnectionProtocol
from aioquic.asyncio.server import QuicServer
from aioquic.quic import events
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.connection import QuicConnection
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from cryptography.x509 import load_pem_x509_certificates
from msgspec.structs import replace

from moorage.protocols.nnrp.carriers.address import Address
from moorage.protocols.nnrp.carriers.base import CONGESTION_BYTES, Adopt, Carrier, Listener
from moorage.protocols.nnrp.carriers.tls import ClientTls, ServerTls
from moorage.protocols.nnrp.state.machine import Encoded

ALPN = "nnrp/1"
_STREAM = 0
_NO_APPLICATION_PROTOCOL = 376
_IDLE_SECONDS = 60
_LAST_WORDS_SECONDS = 0.05

logging.getLogger("quic").addHandler(logging.NullHandler())  # Failures are raised instead.


class QuicCarrier(Carrier):
    def __init__(self, address: Address, endpoint: "_Endpoint") -> None:
        super().__init__(address)
        self.is_reading = True
        self._endpoint = endpoint
        self._is_closing = False
        self._unacknowledged = 0

    def write(self, packets: list[Encoded]) -> None:
        quic = self._endpoint.quic
        if self.closed.is_set() or not (quic.configuration.is_client or self.reads):
            return  # A server has no stream until the client has spoken.
        for packet in packets:
            data = b"".join(packet) if isinstance(packet, tuple) else packet
            quic.send_stream_data(_STREAM, data)
        self._endpoint.transmit()

    def set_reading(self, is_reading: bool) -> None:
        self.is_reading = is_reading

    def abort(self) -> None:
        if not self.closed.is_set():
            self._ended()
            self._endpoint.disconnect()

    def _close(self) -> None:
        self._is_closing = self.is_reading = True
        self.review()

    def review(self) -> None:
        # aioquic buffers without limit, and has no public measure of its buffer.
        stream = self._endpoint.quic._streams.get(_STREAM)
        waiting = len(stream.sender._buffer) if stream else 0
        self.writes += waiting < self._unacknowledged
        self._unacknowledged = waiting
        if waiting <= CONGESTION_BYTES or self.closed.is_set():
            self.writable.set()
        else:
            self.writable.clear()
        if self._is_closing and not waiting:
            self._is_closing = False
            asyncio.get_running_loop().call_soon(self.abort)


class _Endpoint(QuicConnectionProtocol):
    def __init__(self, quic: QuicConnection, address: Address, adopt: Adopt) -> None:
        super().__init__(quic)
        self.quic = quic
        self.failure = ""
        self.settled = asyncio.Event()
        self._address, self._adopt = address, adopt
        self._carrier: QuicCarrier | None = None

    def disconnect(self) -> None:
        self.close()
        if self.quic.configuration.is_client and self._transport:
            self._transport.close()

    def datagram_received(self, data: bytes | str, addr: Any) -> None:
        # aioquic grants credit for whatever arrives. Unacknowledged datagrams hold the peer back.
        if self._carrier is None or self._carrier.is_reading:
            super().datagram_received(data, addr)

    def error_received(self, exc: Exception) -> None:
        if self._carrier is None:
            self.failure = str(exc)
            self.settled.set()
        elif isinstance(exc, ConnectionRefusedError):
            # The kernel reports this ahead of the datagrams that the peer sent before it went.
            asyncio.get_running_loop().call_later(_LAST_WORDS_SECONDS, self._carrier.abort)

    def transmit(self) -> None:
        if self._transport and not self._transport.is_closing():
            super().transmit()
        if self._carrier:
            self._carrier.review()

    def quic_event_received(self, event: events.QuicEvent) -> None:
        carrier = self._carrier
        if isinstance(event, events.HandshakeCompleted):
            self._carrier = carrier = QuicCarrier(self._address, self)
            carrier.receiver = self._adopt(carrier)
            self._keep_alive()
            self.settled.set()
        elif carrier is None:
            if isinstance(event, events.ConnectionTerminated):
                self.failure = event.reason_phrase or f"QUIC error {event.error_code}"
                if event.error_code == _NO_APPLICATION_PROTOCOL:
                    self.failure = "the two sides disagree on ALPN (add or remove ?alpn=none)"
                self.settled.set()
        elif isinstance(event, events.StreamDataReceived) and event.stream_id == _STREAM:
            carrier.reads += 1
            carrier.receiver.packets_received(carrier.decoder.feed(event.data))
            if event.end_stream:
                carrier.abort()
        elif isinstance(
            event,
            events.ConnectionTerminated
            | events.StreamDataReceived
            | events.StreamReset
            | events.StopSendingReceived,
        ):
            carrier.abort()

    def _keep_alive(self) -> None:
        if self._carrier and not self._carrier.closed.is_set():
            self.quic.send_ping(0)
            self._loop.call_soon(self.transmit)
            self._loop.call_later(_IDLE_SECONDS / 6, self._keep_alive)


def _configuration(address: Address, *, is_client: bool) -> QuicConfiguration:
    offered = [ALPN] if address.has_alpn else None
    return QuicConfiguration(
        alpn_protocols=offered, is_client=is_client, idle_timeout=_IDLE_SECONDS
    )


async def _resolve(address: Address) -> Any:
    loop = asyncio.get_running_loop()
    found = await loop.getaddrinfo(address.host, address.port, type=socket.SOCK_DGRAM)
    return min(found, key=lambda entry: entry[0])[4]


async def connect(address: Address, tls: ClientTls | None, adopt: Adopt) -> None:
    assert tls is not None
    configuration = _configuration(address, is_client=True)
    configuration.server_name, configuration.cadata = (
        tls.server_name or address.host,
        tls.trusted_pem(),
    )
    place = await _resolve(address)
    _, endpoint = await asyncio.get_running_loop().create_datagram_endpoint(
        lambda: _Endpoint(QuicConnection(configuration=configuration), address, adopt),
        remote_addr=place[:2],
    )
    try:
        endpoint.connect(place)
        await endpoint.settled.wait()
        if endpoint.failure:
            raise ConnectionError(endpoint.failure)
    except BaseException:
        endpoint.disconnect()
        raise


async def listen(address: Address, tls: ServerTls | None, adopt: Adopt) -> Listener:
    assert tls is not None
    chain, key = tls.pem()
    configuration = _configuration(address, is_client=False)
    configuration.certificate, *configuration.certificate_chain = load_pem_x509_certificates(chain)
    configuration.private_key = load_pem_private_key(key, None)

    def create(quic: QuicConnection, **_: Any) -> _Endpoint:
        return _Endpoint(quic, address, adopt)

    transport, server = await asyncio.get_running_loop().create_datagram_endpoint(
        functools.partial(QuicServer, configuration=configuration, create_protocol=create),
        local_addr=(await _resolve(address))[:2],
    )
    address = replace(address, port=transport.get_extra_info("sockname")[1])
    return Listener(address, server.close)
