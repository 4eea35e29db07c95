"""NNRP against a raw asyncio echo, a raw socket and nnrp-py, each server in its own process."""

import array
import asyncio
import json
import os
import socket
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from benchmarks.measure import Figure, record, report
from moorage.protocols import nnrp
from tests.support.nnrp import ROOT, free_url, obey, server_process, text

ROUNDS = 15
TENSOR_BYTES = 4 * 1024 * 1024
PEER = (sys.executable, "-m", "tests.support.nnrp_peer")
OURSELVES = (sys.executable, "-m", "benchmarks.nnrp")


def raw_socket(url):
    address = nnrp.Address.parse(url)
    if address.scheme == "unix":
        return socket.socket(socket.AF_UNIX), address.path
    made = socket.socket()
    made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return made, (address.host, address.port)


def connected(url):
    made, place = raw_socket(url)
    made.connect(place)
    return made


def listening(url):
    made, place = raw_socket(url)
    made.bind(place)
    made.listen()
    bound = url if isinstance(place, str) else f"tcp://127.0.0.1:{made.getsockname()[1]}"
    print(json.dumps({"listening": [bound]}), flush=True)
    return made


async def serve_nnrp(url):
    server = await nnrp.serve(obey, url)
    print(json.dumps({"listening": server.urls}), flush=True)
    await server.wait_closed()


async def serve_echo(url):
    async def echo(reader, writer):
        while data := await reader.read(64):
            writer.write(data)
            await writer.drain()

    await (await asyncio.start_server(echo, sock=listening(url))).serve_forever()


async def serve_socket(url):
    peer, buffer = listening(url).accept()[0], bytearray(TENSOR_BYTES)
    while peer.recv_into(buffer, 0, socket.MSG_WAITALL):
        peer.sendall(buffer)


async def each(times, work):
    began = time.perf_counter()
    for _ in range(times):
        await work()
    return (time.perf_counter() - began) / times


def resident_bytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


async def compare(scheme, stack):
    def start(*command):
        started = stack.enter_context(
            server_process(*command, stack.enter_context(free_url(scheme)))
        )
        return started["listening"][0], started["pid"]

    url, server_pid = start(*OURSELVES, "nnrp")
    client = await nnrp.connect(url)
    session = await client.open_session()
    reader, writer = await asyncio.open_connection(sock=connected(start(*OURSELVES, "echo")[0]))
    bulk = stack.enter_context(connected(start(*OURSELVES, "socket")[0]))
    command = (*PEER, "time", start(*PEER, "serve")[0])
    peer = stack.enter_context(subprocess.Popen(command, stdin=-1, stdout=-1, text=True, cwd=ROOT))
    small, landing = text(bytes(64)), bytearray(TENSOR_BYTES)
    numbers = array.array("f", range(TENSOR_BYTES // 4))

    async def echo():
        writer.write(bytes(64))
        await writer.drain()
        await reader.readexactly(64)

    async def stream():
        async for _ in await session.submit(text(b"stream 10000")):
            pass

    async def tensor():
        result = await session.call(nnrp.Payload.of_tensors(nnrp.Tensor.of(numbers)))
        assert len(result.tensors()[0].data) == TENSOR_BYTES

    async def raw_bulk():
        bulk.sendall(numbers)
        bulk.recv_into(landing, 0, socket.MSG_WAITALL)

    def theirs(order):
        print(order, file=peer.stdin, flush=True)
        return float(peer.stdout.readline())

    samples = defaultdict(list)
    for _ in range(ROUNDS):
        samples["trip"].append(await each(300, lambda: session.call(small)))
        samples["echo"].append(await each(300, echo))
        samples["their trip"].append(theirs("trips 50"))
        samples["partial"].append(await each(1, stream) / 10_000)
        samples["their partial"].append(theirs("stream 200"))
        samples["tensor"].append(await each(5, tensor))
        samples["socket"].append(await each(5, raw_bulk))
    took = {name: statistics.median(times) for name, times in samples.items()}
    report(f"{scheme}: 1,000 round trips / asyncio echo", took["trip"] * 1e3, took["echo"] * 1e3, 2)
    report(
        f"{scheme}: 1,000 round trips / nnrp-py",
        took["trip"] * 1e3,
        took["their trip"] * 1e3,
        1 / 4,
    )
    report(
        f"{scheme}: 1,000 partials / nnrp-py",
        took["partial"] * 1e3,
        took["their partial"] * 1e3,
        1 / 20,
    )
    report(f"{scheme}: 4 MB tensor and back / raw socket", took["tensor"], took["socket"], 2)
    await read_slowly(scheme, session, server_pid)
    writer.close()
    await client.aclose()


async def read_slowly(scheme, session, server_pid):
    """Memory after one second and after four, while an endless stream is read at 1,000 a second."""
    sizes = []
    async with await session.submit(text(b"stream 1000000000")) as operation:
        for _ in range(4):
            for _ in range(100):
                await each(10, operation.__anext__)
                await asyncio.sleep(0.01)
            sizes.append(resident_bytes(os.getpid()) + resident_bytes(server_pid))
    both = f"{sizes[-1] / 1e6:9.2f} MB / {sizes[0] / 1e6:8.2f} MB"
    record(Figure(f"{scheme}: memory with a slow reader", sizes[-1] / sizes[0], 1.05), both)


async def main():
    for scheme in ("tcp", "unix"):
        with ExitStack() as stack:
            await compare(scheme, stack)


if __name__ == "__main__":
    servers = {"nnrp": serve_nnrp, "echo": serve_echo, "socket": serve_socket}
    asyncio.run(servers[sys.argv[1]](sys.argv[2]) if sys.argv[1:] else main())
