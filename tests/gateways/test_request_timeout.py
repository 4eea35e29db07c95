import asyncio
import ssl
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from websockets.asyncio.client import connect

from moorage.gateways import request_timeout
from moorage.gateways.listener import Address, listening
from moorage.gateways.ripdock.certificate import own_certificate

LIMIT = 0.2


async def measure(request):
    await asyncio.sleep(float(request.query_params.get("wait", 0)))
    with suppress(ClientDisconnect):
        return PlainTextResponse(f"got {len(await request.body())}")
    return PlainTextResponse("")


async def echo(socket):
    await socket.accept()
    await socket.send_text(await socket.receive_text())


@pytest.fixture
async def port(monkeypatch):
    monkeypatch.setattr(request_timeout, "REQUEST_SECONDS", LIMIT)
    app = Starlette(routes=[Route("/", measure, methods=["POST"]), WebSocketRoute("/ws", echo)])
    async with listening(app, Address(), ws="websockets-sansio") as url:
        yield urlsplit(url).port


def head(length, query=""):
    return f"POST /{query} HTTP/1.1\r\nHost: a\r\nContent-Length: {length}\r\n\r\n".encode()


@pytest.mark.parametrize("sent", [b"", head(1)[:20], head(5) + b"ab", head(0) + head(1)[:20]])
async def test_an_unfinished_request_is_closed(port, sent):
    connections = [await asyncio.open_connection("127.0.0.1", port) for _ in range(50)]
    for _, writer in connections:
        writer.write(sent)
    async with asyncio.timeout(4):  # Before uvicorn's own limit for an idle connection.
        for reader, writer in connections:
            with suppress(ConnectionError):
                await reader.read()
            writer.close()


async def test_headers_that_trickle_in_are_cut_off(port):
    _, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(b"POST / HTTP/1.1\r\nLong: ")
    with pytest.raises(ConnectionError):
        for _ in range(200):
            writer.write(b"a")
            await writer.drain()
            await asyncio.sleep(LIMIT / 10)
    writer.close()


@pytest.mark.parametrize("length", [0, 300_000])
async def test_a_slow_application_costs_the_client_nothing(port, length):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(head(length, f"?wait={2.5 * LIMIT}") + bytes(length))
    await reader.readuntil(f"got {length}".encode())
    writer.close()


async def test_a_quiet_websocket_stays_open(port):
    async with connect(f"ws://127.0.0.1:{port}/ws", proxy=None) as socket:
        await asyncio.sleep(2 * LIMIT)
        await socket.send("still here")
        assert await socket.recv() == "still here"


async def test_nothing_is_logged_when_a_closed_tls_connection_runs_out_of_time(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(request_timeout, "REQUEST_SECONDS", 5 * LIMIT)
    app, tls = Starlette(routes=[WebSocketRoute("/ws", echo)]), own_certificate(tmp_path)
    trust = ssl.create_default_context(cafile=tls.certificate)
    async with listening(app, Address(tls=tls), ws="websockets-sansio") as url:
        async with connect(f"{url.replace('https', 'wss')}/ws", ssl=trust, proxy=None) as socket:
            await socket.send("once")
            await socket.recv()
        await asyncio.sleep(6 * LIMIT)
    assert [each.message for each in caplog.records if each.name == "asyncio"] == []
