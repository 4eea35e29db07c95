"""Serving an ASGI application on a socket, beside others in the same event loop."""

import asyncio
import ipaddress
import socket
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

import uvicorn
from msgspec import Struct
from starlette.types import ASGIApp

from moorage.core.errors import MoorageError, UsageError
from moorage.gateways.request_timeout import TimedProtocol

_GRACE_SECONDS = 5


class Tls(Struct, frozen=True):
    """PEM files."""

    certificate: Path
    key: Path


class Address(Struct, frozen=True):
    """Port 0 picks a free one."""

    host: str = "127.0.0.1"
    port: int = 0
    tls: Tls | None = None

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the command, which may be running several servers."""
        yield


@asynccontextmanager
async def listening(app: ASGIApp, address: Address, **options: Any) -> AsyncIterator[str]:
    """Yield the base URL once it accepts connections. `options` go to `uvicorn.Config`.

    On the way out, requests in progress get a few seconds to finish.
    """
    tls = address.tls
    config = uvicorn.Config(
        app,
        http=TimedProtocol,
        lifespan="off",
        log_config=None,
        access_log=False,  # Paths and queries can hold secrets.
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_GRACE_SECONDS * 2,
        ssl_certfile=tls.certificate if tls else None,
        ssl_keyfile=tls.key if tls else None,
        **{"ws": "none", **options},
    )
    try:
        config.load()
    except (OSError, ssl.SSLError) as error:
        raise UsageError(
            f"Could not load the TLS certificate and key: {error}.", "Both must be PEM files."
        ) from error
    with _bind(address) as listener:
        server = _Server(config)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            while not (server.started or serving.done()):
                await asyncio.sleep(0.001)
            host = f"[{address.host}]" if ":" in address.host else address.host
            yield f"{'https' if tls else 'http'}://{host}:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await asyncio.wait([serving], timeout=_GRACE_SECONDS)
            for stalled in list(server.server_state.connections):
                stalled.transport.abort()
            await serving


def _bind(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    # asyncio turns Nagle's algorithm off only on sockets that name their protocol.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((address.host, address.port))
    except OSError as error:
        listener.close()
        raise MoorageError(
            f"Could not listen on {address.host} port {address.port}: {error.strerror}.",
            "Choose another port, or 0 for a free one.",
        ) from error
    return listener
