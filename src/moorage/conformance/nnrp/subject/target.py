"""Moorage as a live wire target: it serves, or connects, as each scenario's mode asks."""

import asyncio
import os
import secrets
import shlex
import sys
import tempfile
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from moorage.conformance.nnrp.documents import wire as documents
from moorage.conformance.nnrp.documents.base import schema_url, write
from moorage.conformance.nnrp.documents.routes import HostProvider, TransportName
from moorage.conformance.nnrp.subject import chat
from moorage.conformance.nnrp.wire import endpoints, frames
from moorage.conformance.nnrp.wire.endpoints import Place
from moorage.conformance.nnrp.wire.hosts import DRIVER_FILE
from moorage.conformance.nnrp.wire.planning import can_play, load_scenarios
from moorage.protocols import nnrp
from moorage.protocols.nnrp import openai, wire
from moorage.protocols.nnrp.state import CAPABILITIES
from moorage.protocols.nnrp.wire import MessageType
from moorage.protocols.nnrp.wire.layout import Bytes

# Scenarios name providers by these ids. The library has no client certificates, so no mutual TLS.
PROVIDERS = (
    HostProvider(
        "tcp", "nnrp.transport.tcp.native", True, ["native"], ["plain", "tls_server_auth"]
    ),
    HostProvider("quic", "nnrp.transport.quic.native", True, ["native"], ["tls_server_auth"]),
    HostProvider("ipc", "nnrp.transport.ipc.native", True, ["native"], ["plain"]),
    HostProvider(
        "websocket", "nnrp.transport.websocket.native", True, ["native"], ["plain", "wss"]
    ),
)
_UNINSTALLED = replace(
    PROVIDERS[1], provider_id="example.transport.quic.uninstalled", installed=False
)
_LIMITS = documents.TargetLimits(nnrp.Limits().packet_bytes, nnrp.Limits().session_operations)
_RESULT = nnrp.Payload((frames.RESULT_TEXT,), wire.PayloadKind.TOKEN_CHUNK, meta=frames.RESULT)
_SECURITY = documents.EndpointSecurity(
    endpoints.SERVER_NAME,
    endpoints.CERTIFICATE_FILE,
    endpoints.CERTIFICATE_FILE,
    endpoints.KEY_FILE,
)
_answer_chat = openai.chat_handler(chat.model)


async def answer(request: nnrp.Request) -> nnrp.Payload | Bytes:
    """The scenarios' own request is work that lasts until it is steered. Any other is scripted."""
    if request.payload.kinds == wire.PayloadKind.STRUCTURED_EVENT:
        return await _answer_chat(request)
    if not bytes(request.payload.body).endswith(frames.REQUEST_TEXT):
        return await scripted(request)
    return _RESULT if request.deadline else await hold(request)


async def scripted(request: nnrp.Request) -> nnrp.Payload:
    """An echo. `stream N` sends N partial results first, and `wait` sends one and never ends."""
    if request.payload.section_count and request.payload.kinds == wire.PayloadKind.TENSOR:
        return nnrp.Payload.of_tensors(*request.payload.tensors())
    try:
        echo = nnrp.Payload.of_frames(*(typed := request.payload.frames()))
    except nnrp.MalformedError:
        return request.payload  # It is a bare body.
    if not typed or request.payload.tile_count:
        return request.payload
    match bytes(typed[0].data[:32]).split():
        case [b"stream", count] if count.isdigit():
            for number in range(int(count)):
                await request.partial(b"%d" % number)
                if number % 100 == 0:
                    await request.progress(number / int(count))
        case [b"wait"]:
            await request.partial(b"0")
            await asyncio.Event().wait()
    return echo


async def hold(request: nnrp.Request) -> nnrp.Payload:
    try:
        await request.session.next_control(MessageType.CACHE_REFERENCE)
    except asyncio.CancelledError:
        if not request.deadline:  # An expired operation has been dropped already.
            trace = wire.TraceContext(secrets.randbits(63) + 1, request.id)
            with suppress(nnrp.NnrpError):
                await request.session.send(MessageType.TRACE_CONTEXT, trace)
        raise
    return _RESULT


def publish_uninstalled(manifest: Path, suite: Path) -> None:
    """A manifest has one provider for each transport, so the missing one needs its own."""
    offer = documents.Offer(["suite_as_server"], [], ["host.routes"], _LIMITS, (_UNINSTALLED,))
    _publish(manifest, load_scenarios(suite)[0], offer)


async def run_target(manifest: Path, suite: Path) -> None:
    """Write the manifest once it listens, and return when it has played its part in `suite`."""
    described, scenarios = load_scenarios(suite)
    identity = endpoints.save_identity(manifest.parent)
    claims = [*sorted(CAPABILITIES), "host.routes", "profile.openai-compatible.level1.wire"]
    async with AsyncExitStack() as stack:
        sockets = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nnrp-")))
        posts = []
        for transport in get_args(TransportName):
            # The target schema allows no TLS on TCP.
            is_secure = transport in ("quic", "websocket")
            url = endpoints.free_url(transport, is_secure, sockets)
            post = _Post(transport, endpoints.secured(url, identity if is_secure else None))
            await post.listen()
            stack.push_async_callback(post.leave)
            posts.append(post)
        modes, places = list(get_args(documents.Mode)), [post.endpoint for post in posts]
        offer = documents.Offer(modes, places, claims, _LIMITS, PROVIDERS)
        _publish(manifest, described, offer)
        mine = [scenario for scenario in scenarios if can_play(offer, scenario)]
        await asyncio.gather(*(post.play(mine) for post in posts))


def _publish(manifest: Path, suite: documents.WireSuite, offer: documents.Offer) -> None:
    # A runner takes a driver as one program with no arguments.
    driver = manifest.parent / DRIVER_FILE
    command = shlex.join([sys.executable, "-m", "moorage", "conform", "nnrp", "subject", "driver"])
    write(driver, f'#!/bin/sh\nexec {command} "$@"\n'.encode())
    os.chmod(driver, 0o755)
    schema = schema_url("wire-conformance-target")
    versions = (documents.WIRE_VERSION, suite.suite_version)
    write(manifest, documents.Target("moorage", *versions, offer, schema=schema))


class _Post:
    """One transport's address, which the target and the suite take turns to listen on."""

    def __init__(self, transport: TransportName, place: Place) -> None:
        self._transport, self._place = transport, place
        self._server: nnrp.Server | None = None
        self._sessions: asyncio.Queue[nnrp.ServerSession] = asyncio.Queue()

    @property
    def endpoint(self) -> documents.Endpoint:
        locator = endpoints.locator_of(self._place.url).removeprefix(f"{self._transport}://")
        is_secure = self._place.identity is not None
        return documents.Endpoint(
            self._transport, locator, is_secure, _SECURITY if is_secure else None
        )

    async def listen(self) -> None:
        while self._server is None:
            try:
                self._server = await nnrp.serve(
                    answer, self._place.to_bind, on_session=self._sessions.put_nowait
                )
            except nnrp.ListenError:
                if not self._place.to_bind.address.port:
                    raise
                await asyncio.sleep(0.005)  # The suite is still leaving.
        self._place = self._place._replace(url=self._server.urls[0])

    async def leave(self) -> None:
        if self._server:
            await self._server.aclose()
            self._server = None

    async def play(self, scenarios: Sequence[documents.Scenario]) -> None:
        for scenario in scenarios:
            if scenario.transport != self._transport:
                continue
            if scenario.mode == "suite_as_server":
                await self.leave()
                await call_suite(self._place)
            else:
                await self.listen()
                session = await self._sessions.get()
                with suppress(nnrp.NnrpError):  # No PONG is ever noticed, so this awaits the end.
                    await session.next_control(MessageType.PONG)


async def call_suite(place: Place) -> None:
    """Connect as soon as the suite listens, and see one request through."""
    while True:
        try:
            client = await nnrp.connect(place.to_dial)
            break
        except nnrp.NnrpError:
            await asyncio.sleep(0.01)
    async with client:
        session = await client.open_session()
        await session.call(nnrp.Payload.of_frames(nnrp.Frame.tokens(frames.REQUEST_TEXT)))
