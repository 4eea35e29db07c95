"""nnrp-py, the makers' SDK, as a process of its own. It imports nothing of Moorage.

    python -m tests.support.nnrp_peer ROLE URL [CERTIFICATE.der [KEY.der]]

ROLE is `serve`, `serve-each`, `check`, `submit`, `submit-each` or `time`.
By its text, a submit asks a server to `stream N` partial results first, to `wait` for a
cancellation after one, or just to echo it.
"""

import asyncio
import dataclasses
import json
import os
import select
import socket
import sys
import threading
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

from nnrp import core, native, runtime
from nnrp.client import native as client
from nnrp.client import transport as requests
from nnrp.server import native as server

ENDPOINT = "nnrp://127.0.0.1"
NAMES = {
    "tcp": "tcp",
    "tls": "tcp",
    "unix": "ipc",
    "ws": "websocket",
    "wss": "websocket",
    "quic": "quic",
}
TEXT_OFFSET = 32 + 24  # A prelude and one descriptor.


def options(url, route, security):
    name = NAMES[url.partition(":")[0]]
    locator = url.replace("tls:", "tcp:").removesuffix("?alpn=none")
    return {
        "endpoint": ENDPOINT,
        "provider_routes": {name: route(provider_endpoint=locator, security=security)},
        "transport_policy": core.TransportPolicy[f"FORCE_{name.upper()}"],
    }


def result_metadata():
    blank = {field.name: 0 for field in dataclasses.fields(core.ResultPushMetadata)}
    kinds = {"payload_kind_bitmap": core.PayloadKind.TOKEN_CHUNK, "payload_frame_count": 1}
    return core.ResultPushMetadata(**blank | kinds | {"active_profile_id": 2})


def serve(url, *files):
    security = native.NativeTransportServerSecurity(*files) if files else None
    given = options(url, server.NativeServerProviderRoute, security)
    with server.listen_native_server(server.NativeServerBootstrapOptions(**given)) as listening:
        (bound,) = listening.bound_provider_endpoints.values()
        print(json.dumps({"listening": [getattr(bound, "uri", bound)]}), flush=True)
        while True:
            asyncio.run(answer(listening))


def serve_each():
    """A server process for each connection, since only its exit hangs up after a bad packet."""
    with socket.create_server(("127.0.0.1", 0)) as front:
        print(json.dumps({"listening": [f"tcp://127.0.0.1:{front.getsockname()[1]}"]}), flush=True)
        while True:
            with front.accept()[0] as caller:
                if not os.fork():
                    try:
                        serve_one(caller)
                    finally:
                        os._exit(0)
            os.wait()


def serve_one(caller):
    given = options("tcp://127.0.0.1:0", server.NativeServerProviderRoute, None)
    opening = server.listen_native_server(server.NativeServerBootstrapOptions(**given))
    listening = opening.__enter__()  # The process ends without leaving it.
    (bound,) = listening.bound_provider_endpoints.values()
    port = int(getattr(bound, "uri", bound).rpartition(":")[2])
    inner = socket.create_connection(("127.0.0.1", port))
    for each in (caller, inner):
        each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def relay():
        with suppress(OSError):
            while data := (source := select.select([inner, caller], [], [])[0][0]).recv(1 << 20):
                (inner if source is caller else caller).sendall(data)
        os._exit(0)

    (relaying := threading.Thread(target=relay)).start()
    asyncio.run(answer(listening))
    relaying.join()


async def answer(listening):
    session, waiting, result = await listening.accept(), None, result_metadata()
    while True:
        # `next_event` is this behind a hop to a thread, which would slow the peer down.
        event = session._next_event_blocking()
        if operation := event.as_submit():
            body = operation.submit.tail.body
            words = body[TEXT_OFFSET:].split()
            is_waiting = words[:1] == [b"wait"]
            for number in range(int(words[1]) if words[:1] == [b"stream"] else is_waiting):
                meta = runtime.PartialResultMetadata(
                    operation.operation_id, number + 1, 0, 0, 64, 0
                )
                await operation.send_partial_result(meta, b"%64d" % number)
            if is_waiting:
                waiting = operation
            else:
                await operation.send_result(result, body)
        elif frame := event.as_runtime():
            if frame.header.message_type is core.MessageType.CANCEL and waiting:
                why = runtime.ResultDropReasonCode.PEER_CANCELLED
                role = runtime.RuntimeRole.SERVER
                await waiting.send_result_drop(
                    runtime.ResultDropReasonMetadata(waiting.operation_id, 2, why, role, 0, 0)
                )
            elif frame.header.message_type is core.MessageType.SESSION_CLOSE:
                session.close()
                return


def tokens(number, text):
    identity = requests.SubmitIdentity(operation_id=1000 + number, frame_id=number)
    chunks = (requests.TokenChunk(text),)
    return requests.SubmitRequest.token(
        requests.TokenSubmitInput(identity, requests.SubmitPolicy(), chunks)
    )


def next_frames(session, number):
    frames = []
    while len(frames) < number:
        frames += session.poll_runtime_frames(max_events=number - len(frames), timeout_ms=25)
    return frames


def result_of(session, operation):
    while True:
        try:
            return session.poll_result(operation, max_events=1, timeout_ms=1000).event.as_runtime()
        except native.NativeWouldBlockError:
            pass


def check(session):
    echoed = session.submit_and_poll_result(tokens(1, b"hello"), timeout_ms=30_000)
    streaming = session.submit_operation(tokens(2, b"stream 3"))
    partials = [int(frame.tail.body) for frame in next_frames(session, 3)]
    result_of(session, streaming)
    waiting = session.submit_operation(tokens(3, b"wait"))
    next_frames(session, 1)
    role = runtime.RuntimeRole.CLIENT
    session.cancel_operation(runtime.ControlRequestMetadata(waiting.operation_id, 1, 1, role, 1, 0))
    dropped = None
    while dropped is None:
        dropped = getattr(asyncio.run(session.next_event(timeout=30)), "metadata", None)
    report = {
        "echo": echoed.event.as_runtime().tail.body[TEXT_OFFSET:].decode(),
        "partials": partials,
        "drop": int(dropped.value.drop_reason_code),
    }
    print(json.dumps(report))


def submit(session):
    for operation in [session.submit_operation(tokens(n, b"hello")) for n in (1, 2, 3)]:
        result_of(session, operation)


def submit_each(session):
    for number in (1, 2, 3):
        result_of(session, session.submit_operation(tokens(number, b"hello")))


def measure(session):
    """Answer each line of `trips N` or `stream N` with the seconds that one of them took."""
    numbers = count(1)
    for line in sys.stdin:
        what, size = line.split()
        began = time.perf_counter()
        if what == "trips":
            for _ in range(int(size)):
                result_of(session, session.submit_operation(tokens(next(numbers), bytes(64))))
        else:
            operation = session.submit_operation(tokens(next(numbers), line.encode()))
            next_frames(session, int(size))
            result_of(session, operation)
        print((time.perf_counter() - began) / int(size), flush=True)


def main(role, url, *paths):
    files = [Path(path).read_bytes() for path in paths]
    if role == "serve-each":
        return serve_each()
    if role == "serve":
        return serve(url, *files)
    security = native.NativeTransportClientSecurity("127.0.0.1", files[0]) if files else None
    given = options(url, client.NativeClientProviderRoute, security)
    with client.connect_native_client_connection(client.NativeClientOptions(**given)) as connection:
        work = {"check": check, "submit": submit, "submit-each": submit_each, "time": measure}[role]
        return work(asyncio.run(connection.open_session()))


if __name__ == "__main__":
    main(*sys.argv[1:])
