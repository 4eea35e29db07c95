"""Each limit of the shim and the proxy, at its edge and just past it."""

import asyncio
import socket

import pytest

from moorage.runtime.egress.programs import SHIM, Caller, Reply
from moorage.runtime.egress.server import Gateway


@pytest.fixture
async def door():
    """A gateway with one program, `count`. Yields its port and a command's variables."""

    async def count(caller, arguments):
        return Reply(b"%d" % len(arguments or await caller.read_input()))

    async def accept():
        while True:
            gateway.accept((await asyncio.get_running_loop().sock_accept(listener))[0])

    gateway = Gateway(None, "", {"count": count})
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        accepting, port = asyncio.create_task(accept()), listener.getsockname()[1]
        async with gateway.admitting(Caller("s", "auto"), port) as variables:
            yield port, variables
        accepting.cancel()
        await asyncio.wait([accepting])
    await gateway.close()


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("head -c 8000000 /dev/zero | count", "8000000 0"),
        ("head -c 8000001 /dev/zero | count", "Standard input has over 8,000,000 bytes.\n 2"),
        ("count {1..1000}", "1000 0"),
        ("count {1..1001}", "There are over 1,000 arguments.\n 2"),
        ("count {1..30000}-a-long-name-of-a-file", "There are over 1,000 arguments.\n 2"),
    ],
)
async def test_the_shim(door, tmp_path, script, expected):
    (tmp_path / "count").write_bytes(b"#!/bin/bash\n" + SHIM)
    (tmp_path / "count").chmod(0o755)
    shell = await asyncio.create_subprocess_exec(
        *("bash", "-c", f'{script} 2>&1; printf " $?"'),
        env=door[1] | {"PATH": f"{tmp_path}:/usr/bin:/bin"},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
    )
    assert (await shell.communicate())[0].decode() == expected


@pytest.mark.parametrize(("size", "status"), [(1 << 17, 407), ((1 << 17) + 1, 431), (1 << 19, 431)])
async def test_the_proxys_headers(door, size, status):
    reader, writer = await asyncio.open_connection("127.0.0.1", door[0])
    writer.write(b"GET http://a.test/ HTTP/1.1\r\n" + b"A: ".ljust(size - 2, b"a") + b"\r\n\r\n")
    assert (await reader.read()).startswith(b"HTTP/1.1 %d " % status)
    writer.close()


async def test_one_connection_too_many_is_told_why(door, tmp_path):
    async def opened(request):
        reader, writer = await asyncio.open_connection("127.0.0.1", door[0])
        writer.write(request)
        return reader, writer

    call = f"CALL {door[1]['MOORAGE_GATEWAY'].partition(':')[2]} count 0\n".encode()
    held = []
    for _ in range(256):
        held.append(await opened(call))
        assert await held[-1][0].readuntil(b"\0") == b"input\0"
    full = "256 connections out of the sandbox are open already. Make fewer at once.\n"
    await test_the_shim(door, tmp_path, "count a", f"{full} 125")
    held.append(await opened(b"CONNECT a.test:443 HTTP/1.1\r\n\r\n"))
    reply = (await held[-1][0].read()).decode()
    assert reply.startswith("HTTP/1.1 503 ") and reply.endswith(full)
    for reader, writer in held:
        writer.write_eof()
        await reader.read()
        writer.close()
    await test_the_shim(door, tmp_path, "count a", "1 0")
