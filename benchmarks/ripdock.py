"""RipDock's Runtime against a bare `websockets` server with the same certificate.

Each server has a process of its own, and one plain `websockets` client drives both.
"""

import asyncio
import json
import ssl
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

import moorage
from benchmarks.measure import medians, report
from moorage.app.devices import open_registry, ripdock_folder
from moorage.conformance.ripdock.frames import Party, event, unique
from moorage.core.model import Finish, ReasoningPiece, TextPiece
from moorage.gateways.ripdock.certificate import own_certificate
from moorage.gateways.ripdock.service import RipDockOptions, ripdock_service
from moorage.gateways.ripdock.trust.operator import Operator
from moorage.protocols.ripdock import decode_body, encode, routes
from moorage.protocols.ripdock.messages import DeviceIdentity

PIECES, DEVICES, PIECES_EACH = 20_000, 200, 200


class Counter:
    """Counts as far as it is told. Reasoning between the pieces keeps them from being joined."""

    name, context_window = "counter", None

    async def decide(self, request):
        style, count = request.messages[-1].text.split()
        for number in range(int(count)):
            yield TextPiece(f"{number} ")
            if style == "apart":
                yield ReasoningPiece(".")
            if style == "paced" or number % 100 == 0:
                await asyncio.sleep(0.02 if style == "paced" else 0)
        yield Finish("stop")

    async def aclose(self):
        pass


async def serve_moorage(home):
    (folder := home.with_name("folder")).mkdir()
    async with (
        moorage.open(folder, model=Counter(), home=home) as workspace,
        open_registry(home) as registry,
        ripdock_service(registry, workspace, "auto", ripdock_folder(home), RipDockOptions()) as it,
    ):
        print(it.url, flush=True)
        await asyncio.to_thread(sys.stdin.read)


async def serve_bare(home):
    async def handle(socket):
        ids = {"conversation_id": "s_0123456789ab", "message_id": "s_0123456789ab.2"}
        with suppress(ConnectionClosed):
            async for text in socket:
                for number in range(json.loads(text).get("count", 0)):
                    await socket.send(json.dumps(event("message.delta", delta=f"{number} ", **ids)))
                await socket.send(json.dumps(event("message.completed")))

    tls, context = own_certificate(ripdock_folder(home)), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tls.certificate, tls.key)
    async with serve(handle, "127.0.0.1", 0, ssl=context, compression=None) as server:
        print(f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
        await asyncio.to_thread(sys.stdin.read)


async def until(socket, type):
    while (frame := json.loads(await socket.recv()))["type"] != type:
        assert frame["type"] != "error", frame
    return frame


async def counted(socket, request, count):
    """How many frames it took. Nothing may be lost or out of order."""
    await socket.send(json.dumps(request))
    deltas = []
    while (frame := json.loads(await socket.recv()))["type"] != "message.completed":
        if frame["type"] != "runtime.settings":
            deltas.append(frame["delta"])
    assert "".join(deltas).split() == [str(number) for number in range(count)]
    return len(deltas)


class Device:
    def __init__(self, dial, runtime_id):
        self._party, self._dial, self._runtime_id = Party(), dial, runtime_id

    async def pair(self, registry):
        await registry.request(
            claim := decode_body(json.dumps(self._party.as_device), DeviceIdentity)
        )
        await Operator(registry).approve(claim.device_id)
        self._session_id = (await registry.status(claim))[1].session_id

    async def greet(self):
        self.socket = socket = await self._dial()
        names = (self._session_id, self._runtime_id, self._party.id, routes.APP)
        await socket.send(encode(self._party.key.resume(*names, time.time())))
        self._session_id = (await until(socket, "session.resumed"))["session_id"]
        self._agent = (await until(socket, "runtime.agents"))["agents"][0]["agent_id"]
        await until(socket, "runtime.settings")
        return socket

    async def stream(self, style, count):
        route = {
            "runtime_id": self._runtime_id,
            "agent_id": self._agent,
            "client_message_id": unique(),
        }
        await self.socket.send(json.dumps(event("conversation.create", **route)))
        route["conversation_id"] = (await until(self.socket, "conversation.created"))[
            "conversation_id"
        ]
        request = event("message.create", **route, content=f"{style} {count}")
        return await counted(self.socket, request, count)


async def measure(home, ours, bare):
    tls = ssl.create_default_context(cafile=own_certificate(ripdock_folder(home)).certificate)

    def dialler(url):
        return lambda: connect(
            routes.socket_url(url, routes.APP),
            ssl=tls,
            proxy=None,
            compression=None,
            open_timeout=60,
        )

    async with open_registry(home) as registry:
        devices = [Device(dialler(ours), registry.identity.runtime_id) for _ in range(DEVICES)]
        for device in devices:
            await device.pair(registry)

    async def echo():
        await counted(socket := await dialler(bare)(), {}, 0)
        socket.transport.abort()

    async def greet():
        (await devices[0].greet()).transport.abort()

    times = await medians(100, {"ours": greet, "bare": echo})
    report("Connect, resume and greeting", times["ours"], times["bare"], 3)

    plain = await dialler(bare)()
    await devices[0].greet()
    works = {
        "bare": lambda: counted(plain, {"count": PIECES}, PIECES),
        "joined": lambda: devices[0].stream("joined", PIECES),
        "apart": lambda: devices[0].stream("apart", PIECES),
    }
    times = await medians(3, works)
    report(f"{PIECES:,} pieces, stored first", times["joined"], times["bare"], 3)
    report("… each an event and a frame of its own", times["apart"], times["bare"], 3)

    await asyncio.gather(*(device.greet() for device in devices))
    began = time.perf_counter()
    frames = await asyncio.gather(*(device.stream("paced", PIECES_EACH) for device in devices))
    print(
        f"{DEVICES} Devices at once, {PIECES_EACH} pieces each at 50 a second: all whole and in "
        f"order after {time.perf_counter() - began:.1f} s, in {sum(frames):,} frames"
    )
    await asyncio.gather(plain.close(), *(device.socket.close() for device in devices))


def main():
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        home, urls = Path(scratch, "home"), []
        for role in ("moorage", "bare"):
            command = [sys.executable, "-m", "benchmarks.ripdock", role, str(home)]
            server = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
            urls.append(stack.enter_context(server).stdout.readline().strip())
        asyncio.run(measure(home, *urls))


if __name__ == "__main__":
    if sys.argv[1:]:
        asyncio.run({"moorage": serve_moorage, "bare": serve_bare}[sys.argv[1]](Path(sys.argv[2])))
    else:
        main()
