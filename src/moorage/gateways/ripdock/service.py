"""Starting and stopping the Runtime."""

import asyncio
import ipaddress
import re
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace
from starlette.types import ASGIApp

from moorage.core.errors import MoorageError, UsageError
from moorage.core.results import Mode
from moorage.core.text import valid_text
from moorage.gateways.listener import Address, Tls, listening
from moorage.gateways.ripdock.application import LISTENER_OPTIONS, Runtime
from moorage.gateways.ripdock.certificate import fingerprint_of, own_certificate
from moorage.gateways.ripdock.hub import Hub, log
from moorage.gateways.ripdock.trust.registry import Listener, Registry
from moorage.runtime.workspace import Workspace

_BASE_URL = re.compile(r"https://[A-Za-z0-9._:\[\]-]+(/[A-Za-z0-9._~-]+)*")
_LISTED_FOR = 120  # Seconds, so that a server that has crashed drops off the list.


class RipDockOptions(Struct, frozen=True):
    """The first of `ports` that is free is used. `url` is where Devices reach it, if elsewhere."""

    host: str = "127.0.0.1"
    ports: tuple[int, ...] = (0,)
    url: str | None = None
    tls: Tls | None = None


class Service(Struct, frozen=True):
    """`url` is the listener's own, and `listener.url` the one for Devices."""

    url: str
    certificate: Path
    listener: Listener


@asynccontextmanager
async def ripdock_service(
    registry: Registry,
    workspace: Workspace,
    mode: Mode,
    folder: Path,
    options: RipDockOptions,
    wrap: Callable[[ASGIApp], ASGIApp] = lambda app: app,
    find_workspace: Callable[[], Awaitable[Workspace]] | None = None,
) -> AsyncIterator[Service]:
    """`folder` keeps the certificate. `find_workspace` gives the workspace as it is now."""
    public_url = _checked(options.url)
    public = urlsplit(public_url or "")
    name = socket.gethostname() if _is_wildcard(options.host) else options.host
    # A tunnel has a certificate of its own, and a new name of its must not cost us ours.
    is_direct = public.hostname and name != options.host
    tls = options.tls or own_certificate(folder, [str(public.hostname) if is_direct else name])
    hub = Hub(registry, workspace, mode, public.path, public_url)
    async with AsyncExitStack() as stack:
        stack.callback(asyncio.create_task(hub.watch()).cancel)
        if find_workspace:
            stack.callback(asyncio.create_task(hub.follow(find_workspace)).cancel)
        for port in options.ports:
            try:
                listener = listening(
                    wrap(Runtime(hub)), Address(options.host, port, tls), **LISTENER_OPTIONS
                )
                url = await stack.enter_async_context(listener) + public.path
                break
            except MoorageError as error:
                if port == options.ports[-1] or isinstance(error, UsageError):
                    raise
                log.warning("Port %d is taken, so RipDock has another: see --ripdock-port.", port)
        if name != options.host:
            url = f"https://{name}:{urlsplit(url).port}{public.path}"
        is_ours = options.tls is None and (is_direct or not public_url)
        entry = Listener(
            public_url or url,
            valid_text(str(workspace.folder)),
            fingerprint_of(tls.certificate) if is_ours else None,
        )
        await registry.listeners.set(url, entry, time.time() + _LISTED_FOR)
        stack.push_async_callback(_unlist, registry, url)
        stack.callback(asyncio.create_task(_stay_listed(hub, url, entry)).cancel)
        yield Service(url, tls.certificate, entry)


async def _stay_listed(hub: Hub, key: str, entry: Listener) -> None:
    while True:
        await asyncio.sleep(_LISTED_FOR / 2)
        entry = replace(entry, folder=valid_text(str(hub.workspace.folder)))
        with suppress(MoorageError):
            await hub.registry.listeners.set(key, entry, time.time() + _LISTED_FOR)


async def _unlist(registry: Registry, key: str) -> None:
    with suppress(MoorageError):  # It drops off by itself.
        await registry.listeners.take(key)


def _checked(url: str | None) -> str | None:
    if url is not None and not _BASE_URL.fullmatch(url := url.strip().rstrip("/")):
        raise UsageError(
            "RipDock's URL must begin with https:// and have no user, query or fragment.",
            "An example: https://agent.example/moorage",
        )
    return url


def _is_wildcard(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_unspecified
    except ValueError:
        return False
