"""Our client and our server, on real sockets."""

import array
import asyncio
import os
import socket
import time

import pytest
import websockets

from moorage.protocols import nnrp
from moorage.protocols.nnrp import Limits, raw, wire
from moorage.protocols.nnrp.state import Admission, CacheKey, ServerMachine
from moorage.protocols.nnrp.state.negotiation import HELLO
from moorage.protocols.nnrp.wire import DropReason, ErrorCode, MessageType, Packet
from tests.support.nnrp import (
    SCHEMES,
    client_route,
    free_url,
    obey,
    server_route,
    serving,
    session_with,
    text,
    until,
)

every_scheme = pytest.mark.parametrize("scheme", SCHEMES)
every_carrier = pytest.mark.parametrize("scheme", ["tcp", "ws", "quic"])
GREETING = Packet(MessageType.CLIENT_HELLO, HELLO).encode()
OPENING = Packet(MessageType.SESSION_OPEN, wire.SessionOpen(profile_id=1)).encode()


async def dropped_for(operation):
    with pytest.raises(nnrp.DroppedError) as raised:
        await operation.result()
    return raised.value.reason


@every_scheme
async def test_results_partials_tensors_and_cancellation(scheme):
    async with session_with(obey, scheme) as session:
        bodies = [os.urandom(size) for size in (0, 1, 40_000, *range(100))]
        results = await asyncio.gather(*map(session.call, bodies))  # More than its credit.
        assert [result.body for result in results] == bodies

        numbers = array.array("f", range(300_000))
        result = await session.call(nnrp.Payload.of_tensors(nnrp.Tensor.of(numbers)))
        assert result.tensors()[0].data == numbers.tobytes()

        streaming = await session.submit(text(b"stream 500"))
        assert [int(packet.body) async for packet in streaming] == list(range(500))

        endless = await session.submit(text(b"stream 1000000000"))
        await anext(endless)
        endless.cancel()
        assert await dropped_for(endless) == DropReason.PEER_CANCELLED


@every_carrier
async def test_an_unread_stream_is_held_while_others_go_on(scheme):
    sent = 0

    async def flood(request):
        nonlocal sent
        while request.payload.body == b"flood":
            await request.partial(bytes(20_000))
            sent += 1
        return b"done"

    async with session_with(flood, scheme) as session:
        operation = await session.submit(b"flood")
        await until(lambda: sent > 50)
        before = None
        while sent != before:
            before = sent
            assert (await session.call(b"other")).body == b"done"
            assert sent < 1500
        for _ in range(before + 5):
            await anext(operation)


async def test_a_server_that_ignores_backpressure_is_no_longer_read(monkeypatch):
    monkeypatch.setattr("moorage.protocols.nnrp.client.exchange._UNREAD_LIMIT_BYTES", 2**21)
    monkeypatch.setattr(ServerMachine, "may_stream", lambda *_: True)
    sent = 0

    async def flood(request):
        nonlocal sent
        while sent < 2000:
            await request.partial(bytes(30_000))
            sent += 1
        return b""

    async with session_with(flood, "unix") as session:
        operation, before = await session.submit(b""), None
        while sent != before or sent < 60:
            before = sent
            await asyncio.sleep(0.05)
        assert sent < 500
        assert sum([1 async for _ in operation]) == 2000


async def test_a_client_without_credit_waits_for_it():
    sessions = []
    async with session_with(on_session=sessions.append) as session:
        await sessions[0].grant(0)
        await session.next_control(MessageType.CREDIT_UPDATE)
        with pytest.raises(nnrp.DroppedError, match="no credit"):
            await session.call(b"x", timeout=0.02)
        waiting = asyncio.create_task(session.call(b"y"))
        await sessions[0].send(MessageType.CREDIT_UPDATE, wire.Pressure(1, 1, retry_after_ms=20))
        assert (await waiting).body == b"y"


async def test_queued_work_starts_by_priority_and_can_be_cancelled():
    started, gate = [], asyncio.Event()

    async def handler(request):
        started.append(request.payload.body)
        await gate.wait()
        return b""

    async with session_with(handler, limits=Limits(running=1)) as session:
        first, usual, urgent, unwanted = [await session.submit(b"%d" % n) for n in range(4)]
        urgent.prioritize(wire.Priority.INTERACTIVE)
        unwanted.cancel()
        assert await dropped_for(unwanted) == DropReason.PEER_CANCELLED
        gate.set()
        await asyncio.gather(first.result(), usual.result(), urgent.result())
    assert started == [b"0", b"2", b"1"]


async def test_time_running_out_stops_the_handler():
    async with session_with() as session:
        late = await session.submit(text(b"wait"), timeout=0.02)
        stale = await session.submit(text(b"wait"))
        stale.expire_at(time.time() + 0.02)
        assert await dropped_for(late) == DropReason.DEADLINE_EXPIRED
        assert await dropped_for(stale) == DropReason.SUPERSEDED


async def test_a_cancelled_handler_has_the_last_word():
    async def handler(request):
        try:
            await request.progress(0.25)
            await asyncio.Event().wait()
        finally:
            await request.session.send(MessageType.TRACE_CONTEXT, wire.TraceContext(1, 2))

    async with session_with(handler) as session:
        operation = await session.submit(b"")
        operation.cancel()
        assert (await anext(operation)).meta.percent_x100 == 2500
        assert await dropped_for(operation) == DropReason.PEER_CANCELLED
        assert session.trace.span_id == 2


async def test_a_failing_handler_fails_its_operation_alone_and_leaks_nothing(caplog):
    async def handler(request):
        return b"%d" % (1 // len(request.payload.body))

    async with session_with(handler) as session:
        with pytest.raises(nnrp.RefusedError, match=r"The server failed\.$"):
            await session.call(b"")
        assert (await session.call(b"x")).body == b"1"
    assert "ZeroDivisionError" in caplog.text


async def test_sessions_are_apart_and_one_resumes_on_another_transport():
    key = CacheKey(1, 2, 3)

    async def handler(request):
        return request.session.cache.get(key, 0).data

    routes = ("tcp://127.0.0.1:0", "ws://127.0.0.1:0")
    async with await nnrp.serve(handler, *routes) as server:
        client = await nnrp.connect(server.urls[0])
        first, second = await asyncio.gather(
            client.open_session(resumable=True), client.open_session()
        )
        assert await first.negotiate({"object.delta", "other"}) == {"object.delta"}
        await first.cache_put(key, wire.CacheKind.PROMPT_SEGMENT, b"kept")
        with pytest.raises(nnrp.RefusedError) as refused:
            await second.call(b"")
        assert refused.value.wire_code == ErrorCode.CACHE_MISS
        client.abort()
        async with await nnrp.connect(server.urls[1]) as client:
            resumed = await client.open_session(ticket=first.ticket)
            assert (await resumed.call(b"")).body == b"kept"


async def test_draining_has_a_limit():
    async with session_with() as session:
        operation = await session.submit(text(b"wait"))
        await session.aclose(drain=0.02)
        assert await dropped_for(operation) == DropReason.TRANSPORT_CLOSED


@every_scheme
async def test_a_lost_connection_fails_every_waiter(scheme):
    async with serving(obey, scheme, limits=Limits(session_operations=2)) as server:
        client = await nnrp.connect(client_route(server.urls[0]))
        session = await client.open_session()
        waiters = [session.call(text(b"wait")) for _ in range(3)] + [session.next_control()]
        outcomes = asyncio.gather(*waiters, return_exceptions=True)
        await client.open_session()
    assert [type(outcome) for outcome in await outcomes] == [nnrp.ConnectionClosedError] * 4


@every_carrier
@pytest.mark.parametrize(
    ("packets", "code"),
    [
        ([b"x" * 40], ErrorCode.MALFORMED_BODY),
        ([OPENING], ErrorCode.INVALID_STATE),
        ([GREETING, GREETING], ErrorCode.INVALID_STATE),
        (
            [
                GREETING,
                Packet(MessageType.FRAME_SUBMIT, wire.FrameSubmit(operation_id=1), b"", 1, 1),
            ],
            ErrorCode.INVALID_STATE,
        ),
        ([wire.Header(MessageType.FRAME_SUBMIT, 0, 72, 2**21).encode()], ErrorCode.LIMIT_EXCEEDED),
    ],
)
async def test_a_bad_peer_loses_its_own_connection_only(scheme, packets, code):
    async with serving(obey, scheme) as server:
        route = client_route(server.urls[0])
        async with await nnrp.connect(route) as client, await raw.open_channel(route) as channel:
            session = await client.open_session()
            for packet in packets:
                await channel.send(packet)
            while (reply := await channel.receive()).type is not MessageType.ERROR:
                pass
            assert reply.meta.error_code == code
            with pytest.raises(nnrp.ConnectionClosedError):
                await channel.receive()
            assert (await session.call(b"fine")).body == b"fine"


@every_carrier
async def test_a_peer_that_opens_no_session_is_dropped(scheme):
    async with serving(obey, scheme, limits=Limits(handshake_timeout=0.1)) as server:
        channel = await raw.open_channel(client_route(server.urls[0]))
        with pytest.raises(nnrp.ConnectionClosedError):
            await channel.receive()


@pytest.mark.parametrize(
    "last",
    [
        b"NNRP",
        Packet(MessageType.FRAME_SUBMIT, wire.FrameSubmit(operation_id=1), b"", 1, 1).encode(),
    ],
)
async def test_a_peer_that_stops_mid_packet_or_stops_reading_is_dropped(last):
    async def flood(request):
        while True:
            await request.partial(bytes(100_000))

    sessions = []
    async with serving(
        flood, limits=Limits(stall_timeout=0.1), on_session=sessions.append
    ) as server:
        address = server.listeners[0].address
        with socket.create_connection((address.host, address.port)) as peer:
            peer.sendall(GREETING + OPENING + last)
            await until(lambda: sessions)
            with pytest.raises(nnrp.StalledError):
                await sessions[0].next_control()


@every_carrier
@pytest.mark.parametrize(
    ("reply", "error"), [(None, nnrp.StalledError), (b"?" * 40, nnrp.MalformedError)]
)
async def test_a_silent_or_garbled_server_is_a_typed_error(scheme, reply, error):
    async def pretend(listener):
        channel, machine = await listener.accept(), ServerMachine(Admission(Limits()))
        for _ in range(3):
            machine.receive(await channel.receive(), 0)
            for answer in machine.take_outgoing():
                await channel.send(answer)
        if reply:
            await channel.send(reply)

    with free_url(scheme) as url:
        async with await raw.listen_for_channels(server_route(url)) as listener:
            pretending = asyncio.create_task(pretend(listener))
            client = await nnrp.connect(
                client_route(listener.urls[0]), limits=Limits(stall_timeout=60 if reply else 0.1)
            )
            with pytest.raises(error):
                await (await client.open_session()).call(b"")
            await pretending


async def test_a_token_is_required_and_limits_hold():
    async with serving(
        token="right", limits=Limits(sessions=1, connections=2, packet_bytes=2000)
    ) as server:
        (url,) = server.urls
        async with await nnrp.connect(url, token="wrong") as client:
            with pytest.raises(nnrp.RefusedError, match="token is missing or wrong"):
                await client.open_session()
        async with await nnrp.connect(url, token="right") as client, await nnrp.connect(url):
            session = await client.open_session()
            with pytest.raises(nnrp.RefusedError, match="limit of 1 sessions"):
                await client.open_session()
            with pytest.raises(nnrp.TooLargeError):
                await session.call(bytes(2000))
            turned_away = await raw.open_channel(url)
            assert (await turned_away.receive()).meta.error_code == ErrorCode.SERVER_BUSY
            assert (await session.call(b"fine")).body == b"fine"


async def test_websocket_refuses_text_and_web_pages():
    async with serving(obey, "ws") as server:
        with pytest.raises(websockets.InvalidStatus):
            await websockets.connect(server.urls[0], origin="http://page.test", proxy=None)
        async with websockets.connect(server.urls[0], proxy=None) as peer:
            await peer.send("text")
            assert b"text message" in await peer.recv()
