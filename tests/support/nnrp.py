"""Servers and routes for the NNRP tests."""

import asyncio
import functools
import json
import os
import subprocess
import tempfile
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from moorage.protocols import nnrp
from moorage.protocols.nnrp.wire import PayloadKind

SCHEMES = ("tcp", "tls", "unix", "ws", "wss", "quic")
ROOT = Path(__file__).parents[2]


@functools.cache
def identity():
    return nnrp.ServerTls.self_signed("localhost", "127.0.0.1")


@contextmanager
def free_url(scheme):
    # pytest's own folders can be too long for a socket's name.
    with tempfile.TemporaryDirectory() as folder:
        yield f"unix://{folder}/s" if scheme == "unix" else f"{scheme}://127.0.0.1:0"


def server_route(url):
    return nnrp.Route(url, identity() if nnrp.Address.parse(url).is_encrypted else None)


def client_route(url):
    is_encrypted = nnrp.Address.parse(url).is_encrypted
    return nnrp.Route(url, nnrp.ClientTls(identity().certificate) if is_encrypted else None)


def text(words):
    return nnrp.Payload.of_frames(nnrp.Frame.tokens(words))


async def obey(request):
    """What the peer in `nnrp_peer` does: `stream N`, `wait`, or echo."""
    payload = request.payload
    if payload.kinds == PayloadKind.TOKEN_CHUNK:
        match bytes(payload.body[56:80]).split():
            case [b"stream", number]:
                for each in range(int(number)):
                    await request.partial(b"%64d" % each)
            case [b"wait"]:
                await request.partial(b"%64d" % 0)
                await asyncio.Event().wait()
    return payload


@asynccontextmanager
async def serving(handler=obey, scheme="tcp", **options):
    with free_url(scheme) as url:
        async with await nnrp.serve(handler, server_route(url), **options) as server:
            yield server


@asynccontextmanager
async def session_with(handler=obey, scheme="tcp", **options):
    async with (
        serving(handler, scheme, **options) as server,
        await nnrp.connect(client_route(server.urls[0])) as client,
    ):
        yield await client.open_session()


@contextmanager
def server_process(*command, environ=None):
    """Yields the object on its first line."""
    arguments, environ = list(map(str, command)), os.environ | (environ or {})
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, env=environ, cwd=ROOT) as process:
        try:
            yield json.loads(process.stdout.readline()) | {"pid": process.pid}
        finally:
            process.terminate()


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)
