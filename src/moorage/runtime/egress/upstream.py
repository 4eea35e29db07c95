"""Connecting through the user's own proxy, whose address and password commands never see."""

import asyncio
import base64
import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

from moorage.core import addresses
from moorage.core.hosts import Host
from moorage.core.text import inert_line
from moorage.runtime.egress.programs import Connection, Way
from moorage.runtime.egress.streams import read_headers

_SECONDS_TO_LOOK_UP = 2
_SECONDS_TO_ANSWER = 30


async def connect(
    host: Host, way: Way, environ: Mapping[str, str], *, allow_private: bool
) -> Connection:
    """Raises `PrivateAddressError` or `OSError`."""
    is_http = way == "http" or (way == "plain" and host.port == 80)
    named = _variable(environ, "http_proxy" if is_http else "https_proxy")
    proxy = named or _variable(environ, "all_proxy")
    if not proxy or _is_exempt(host, _variable(environ, "no_proxy")):
        return Connection(await addresses.connect(*host, allow_private=allow_private))
    if way == "plain" and host.port not in (80, 443):
        with suppress(OSError):  # Outside, a database's client would not use the proxy either.
            return Connection(await addresses.connect(*host, allow_private=allow_private))
    if not allow_private:
        # Behind a proxy, public names often cannot be looked up. The proxy then has to judge.
        with suppress(OSError):
            async with asyncio.timeout(_SECONDS_TO_LOOK_UP):
                await addresses.checked_addresses(*host, allow_private=False)
    async with asyncio.timeout(_SECONDS_TO_ANSWER):
        return await _through(_parsed(proxy), host, is_tunnel=way != "http")


async def _through(proxy: SplitResult, host: Host, *, is_tunnel: bool) -> Connection:
    is_tls, headers = proxy.scheme == "https", []
    place = Host(proxy.hostname or "", proxy.port or (443 if is_tls else 80))
    if proxy.username is not None:
        secret = unquote_to_bytes(f"{proxy.username}:{proxy.password or ''}")
        headers.append((b"Proxy-Authorization", b"Basic " + base64.b64encode(secret)))
    try:
        reader, writer = streams = await asyncio.open_connection(*place, ssl=is_tls or None)
    except OSError as error:
        raise OSError(f"the user's proxy, {place}, does not answer") from error
    if not is_tunnel:
        return Connection(streams, headers)
    try:
        lines = [b"CONNECT %s HTTP/1.1" % str(host).encode(), b"Host: " + str(host).encode()]
        writer.write(b"\r\n".join([*lines, *(b"%s: %s" % each for each in headers), b"", b""]))
        status = b"nothing"
        with suppress(EOFError, ValueError, asyncio.LimitOverrunError):
            line = await reader.readuntil(b"\n")
            await read_headers(reader)
            status = line.partition(b" ")[2][:3]
        if not status.startswith(b"2"):
            said = inert_line(status.decode("latin-1"))
            raise OSError(f"the user's proxy, {place}, answered {said}")
    except BaseException:
        writer.transport.abort()
        raise
    return Connection(streams)


def _variable(environ: Mapping[str, str], name: str) -> str:
    return environ.get(name, environ.get(name.upper(), "")).strip()


def _parsed(proxy: str) -> SplitResult:
    # The parser's own errors may quote the password.
    with suppress(ValueError):
        parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    raise OSError("the user's proxy variable is not an http:// or https:// address")


def _is_exempt(host: Host, no_proxy: str) -> bool:
    """As curl and Go read it: `*`, names with their subdomains, addresses and networks."""
    if host.is_loopback:
        return True
    for entry in no_proxy.lower().replace(",", " ").split():
        name = entry.removesuffix(f":{host.port}").strip("[]").lstrip("*.")
        if entry == "*" or f".{host.name}".endswith(f".{name}"):
            return True
        with suppress(ValueError):
            if ipaddress.ip_address(host.name) in ipaddress.ip_network(name, strict=False):
                return True
    return False
