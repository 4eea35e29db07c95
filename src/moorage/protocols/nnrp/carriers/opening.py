"""From a route to a carrier. A transport's package is imported when it is first used."""

import asyncio
import os
import ssl
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import TypeVar

from moorage.core.errors import UsageError
from moorage.core.text import inert_line
from moorage.protocols.nnrp.carriers.address import Address
from moorage.protocols.nnrp.carriers.base import Adopt, Carrier, Listener, Receiver
from moorage.protocols.nnrp.carriers.tls import ClientTls, ServerTls
from moorage.protocols.nnrp.errors import ConnectionClosedError, ListenError, StalledError
from moorage.protocols.nnrp.routes import Route
from moorage.protocols.nnrp.wire import Transport

R = TypeVar("R", bound=Receiver)

_MODULES = {
    Transport.TCP: "moorage.protocols.nnrp.carriers.stream",
    Transport.IPC: "moorage.protocols.nnrp.carriers.stream",
    Transport.QUIC: "moorage.protocols.nnrp.carriers.quic",
    Transport.WEBSOCKET: "moorage.protocols.nnrp.carriers.websocket",
}


async def dial(route: Route, adopt: Callable[[Carrier], R], timeout: float) -> R:
    address = route.address
    if isinstance(route.tls, ServerTls) or (route.tls and not address.is_encrypted):
        raise UsageError(f"{address} cannot take those TLS settings.")
    tls = (route.tls or ClientTls()) if address.is_encrypted else None
    connect, adopted = import_module(_MODULES[address.transport]).connect, []

    def keep(carrier: Carrier) -> R:
        adopted.append(adopt(carrier))
        return adopted[0]

    try:
        async with asyncio.timeout(timeout):
            await connect(address, tls, keep)
    except TimeoutError:
        raise StalledError(f"{address} did not answer within {timeout:g} s.") from None
    except ssl.SSLCertVerificationError as error:
        raise ConnectionClosedError(
            f"The certificate of {address} is not trusted: {error.verify_message}.",
            "Give the server's certificate, and a name that is in it.",
        ) from None
    except OSError as error:
        raise ConnectionClosedError(
            f"Cannot connect to {address}: {_reason(error)}.",
            "Check the address, and that the server is running.",
        ) from None
    return adopted[0]


async def bind_all(routes: Iterable[Route], adopt: Adopt) -> list[Listener]:
    """A listener for every route, or for none."""
    listeners: list[Listener] = []
    try:
        for route in routes:
            listeners.append(await _bind(route.address, route.tls, adopt))
    except BaseException:
        for listener in listeners:
            listener.close()
        raise
    return listeners


async def _bind(address: Address, tls: ClientTls | ServerTls | None, adopt: Adopt) -> Listener:
    if address.is_encrypted and not isinstance(tls, ServerTls):
        raise UsageError(f"{address} needs a certificate and its key.")
    if tls and not address.is_encrypted:
        raise UsageError(f"{address} cannot take TLS settings.")
    try:
        listener: Listener = await import_module(_MODULES[address.transport]).listen(
            address, tls, adopt
        )
    except OSError as error:
        raise ListenError(
            f"Cannot listen on {address}: {_reason(error)}.", "Choose another address."
        ) from None
    return listener


def _reason(error: OSError) -> str:
    is_errno = error.errno and error.errno > 0 and not isinstance(error, ssl.SSLError)
    return inert_line(os.strerror(error.errno or 0) if is_errno else str(error) or "it hung up")
