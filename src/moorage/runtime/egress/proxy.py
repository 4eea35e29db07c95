"""An HTTP proxy that decides by host, and then only carries bytes. It opens no TLS."""

import asyncio
import base64
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from moorage.core.errors import MoorageError
from moorage.core.hosts import Host, parse_host
from moorage.core.text import inert_line
from moorage.runtime.egress.programs import Caller, Dial
from moorage.runtime.egress.relay import relay
from moorage.runtime.egress.streams import (
    LONGEST_HEAD,
    SECONDS_TO_SPEAK,
    Streams,
    read_headers,
    say_last,
)

Header = tuple[bytes, bytes]

_REQUEST = re.compile(
    rb"(?:CONNECT (?P<tunnel>[!-~]+)|(?P<method>[A-Z-]+) (?i:http)://(?P<host>[^/?#\s]+)"
    rb"(?P<path>[/?][!-~\x80-\xff]*)?) (?P<version>HTTP/1\.[01])"
)
# RFC 9110, section 7.6.1. Framing is passed on as it is, so Transfer-Encoding stays.
_FOR_THIS_HOP = (b"connection", b"proxy-connection", b"proxy-authorization", b"keep-alive")
_CHALLENGE = 'Proxy-Authenticate: Basic realm="moorage"\r\n'


async def serve(
    first_line: bytes, client: Streams, claim: Callable[[str], Caller | None], dial: Dial
) -> None:
    try:
        async with asyncio.timeout(SECONDS_TO_SPEAK):
            line, headers = _split(first_line + await read_headers(client[0]))
    except (ValueError, asyncio.LimitOverrunError):
        reason = f"The headers are over {LONGEST_HEAD >> 10} KiB."
        return await refuse(client, "431 Request Header Fields Too Large", reason)
    try:
        if (request := _REQUEST.fullmatch(line)) is None:
            raise ValueError("Send CONNECT, or a request for an http:// address")
        host = _host_of(request)
    except ValueError as error:
        return await refuse(client, "400 Bad Request", f"{error}.")
    if (caller := claim(_token(headers))) is None:
        reason = "Use the proxy as $HTTPS_PROXY gives it. Its token lasts for one command."
        return await refuse(client, "407 Proxy Authentication Required", reason, _CHALLENGE)
    try:
        server, proxy_headers = await dial(caller, host, "tunnel" if request["tunnel"] else "http")
    except MoorageError as error:
        caller.note(str(error))
        return await refuse(client, "403 Forbidden", str(error))
    except (OSError, ValueError) as error:
        caller.note(reason := unreachable(host, error))
        return await refuse(client, "502 Bad Gateway", reason)
    if request["tunnel"]:
        client[1].write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        return await relay(client, server)
    path = b"/" + (request["path"] or b"").removeprefix(b"/")
    target = path if proxy_headers is None else b"http://" + request["host"] + path
    others = [header for header in headers if header[0].lower() != b"host"]
    start = b" ".join([request["method"], target, request["version"]])
    headers = [(b"Host", request["host"]), *others]
    server[1].write(_last_on_connection(start, headers, proxy_headers or ()))
    return await relay(client, server, partial(_pass_on_head, server[0], client[1]))


def unreachable(host: Host, error: Exception) -> str:
    return f"{host} could not be reached: {inert_line(str(error)).rstrip('.') or 'timeout'}."


def _host_of(request: re.Match[bytes]) -> Host:
    authority = request["tunnel"] or request["host"]
    host = parse_host(authority.decode("latin-1"), 443 if request["tunnel"] else 80)
    if "*" in host.name:
        raise ValueError("A host has no * in its name")
    return host


def _split(head: bytes) -> tuple[bytes, list[Header]]:
    first, *lines = head.splitlines()
    return first, [(name, value.strip()) for name, _, value in (x.partition(b":") for x in lines)]


def _token(headers: list[Header]) -> str:
    for name, value in headers:
        if name.lower() == b"proxy-authorization":
            with suppress(ValueError):
                return base64.b64decode(value.partition(b" ")[2]).decode().partition(":")[2]
    return ""


def _last_on_connection(start: bytes, headers: list[Header], own: Sequence[Header] = ()) -> bytes:
    """A client may reuse a proxy's connection for another host, so each serves one request."""
    kept = [b"%s: %s" % header for header in headers if header[0].lower() not in _FOR_THIS_HOP]
    kept += [b"%s: %s" % header for header in own]
    is_upgrade = any(name.lower() == b"upgrade" for name, _ in headers)
    ending = b"Connection: Upgrade, close" if is_upgrade else b"Connection: close"
    return b"\r\n".join([start, *kept, ending, b"", b""])


async def refuse(client: Streams, status: str, reason: str, extra: str = "") -> None:
    body = f"Moorage: {reason}\n".encode()
    head = f"HTTP/1.1 {status}\r\n{extra}Content-Type: text/plain; charset=utf-8\r\n"
    head += f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    await say_last(client, head.encode() + body)


async def _pass_on_head(server: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
    while True:
        head = await server.readuntil(b"\n") + await read_headers(server)
        if not re.match(rb"\S+ 1\d\d", head):
            return client.write(_last_on_connection(*_split(head)))
        client.write(head + b"\r\n")
        if re.match(rb"\S+ 101", head):  # What follows is a WebSocket's, and no longer HTTP.
            return None
