"""An HTTP proxy that decides by host, and then only carries bytes. It opens no TLS."""

import asyncio
import base64
import re
from collections.abc import Callable
from contextlib import suppress

from moorage.core.errors import MoorageError
from moorage.core.hosts import Host, parse_host
from moorage.core.text import inert_line
from moorage.runtime.egress.programs import Caller, Dial
from moorage.runtime.egress.streams import CHUNK, SECONDS_TO_SPEAK, Streams, say_last

Header = tuple[bytes, bytes]

_LONGEST_HEAD = 128 * 1024
_REQUEST = re.compile(
    rb"(?:CONNECT (?P<tunnel>[!-~]+)|(?P<method>[A-Z-]+) (?i:http)://(?P<host>[^/?#\s]+)"
    rb"(?P<path>[/?][!-~\x80-\xff]*)?) (?P<version>HTTP/1\.[01])"
)
# RFC 9110, section 7.6.1. Framing is passed on as it is, so Transfer-Encoding stays.
_FOR_THIS_HOP = (b"connection", b"proxy-connection", b"proxy-authorization", b"keep-alive")
_CHALLENGE = 'Proxy-Authenticate: Basic realm="moorage"\r\n'


async def _read_headers(reader: asyncio.StreamReader) -> bytes:
    head = bytearray()
    while (line := await reader.readuntil(b"\n")).strip():
        head += line
        if len(head) > _LONGEST_HEAD:
            raise ValueError("The headers are too long.")
    return bytes(head)


async def serve(
    first_line: bytes, client: Streams, claim: Callable[[str], Caller | None], dial: Dial
) -> None:
    try:
        async with asyncio.timeout(SECONDS_TO_SPEAK):
            line, headers = _split(first_line + await _read_headers(client[0]))
    except (ValueError, asyncio.LimitOverrunError):
        reason = f"The headers are over {_LONGEST_HEAD >> 10} KiB."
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
        server = await dial(caller, host)
    except MoorageError as error:
        caller.note(str(error))
        return await refuse(client, "403 Forbidden", str(error))
    except (OSError, ValueError) as error:
        caller.note(
            reason := f"{host} could not be reached: {inert_line(str(error)) or 'timeout'}."
        )
        return await refuse(client, "502 Bad Gateway", reason)
    if request["tunnel"]:
        client[1].write(b"HTTP/1.1 200 Connection established\r\n\r\n")
    else:
        path = b"/" + (request["path"] or b"").removeprefix(b"/")
        others = [header for header in headers if header[0].lower() != b"host"]
        start = b" ".join([request["method"], path, request["version"]])
        server[1].write(_last_on_connection(start, [(b"Host", request["host"]), *others]))
    return await _relay(client, server, is_tunnel=bool(request["tunnel"]))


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


def _last_on_connection(start: bytes, headers: list[Header]) -> bytes:
    """A client may reuse a proxy's connection for another host, so each serves one request."""
    kept = [b"%s: %s" % header for header in headers if header[0].lower() not in _FOR_THIS_HOP]
    return b"\r\n".join([start, *kept, b"Connection: close", b"", b""])


async def refuse(client: Streams, status: str, reason: str, extra: str = "") -> None:
    body = f"Moorage: {reason}\n".encode()
    head = f"HTTP/1.1 {status}\r\n{extra}Content-Type: text/plain; charset=utf-8\r\n"
    head += f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    await say_last(client, head.encode() + body)


async def _relay(client: Streams, server: Streams, *, is_tunnel: bool) -> None:
    sending = asyncio.create_task(_pour(client[0], server[1]))
    try:
        while not is_tunnel:
            head = await server[0].readuntil(b"\n") + await _read_headers(server[0])
            if not re.match(rb"\S+ 1\d\d", head):
                client[1].write(_last_on_connection(*_split(head)))
                break
            client[1].write(head + b"\r\n")
        await _pour(server[0], client[1])
    finally:
        sending.cancel()
        server[1].transport.abort()


async def _pour(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    try:
        while data := await source.read(CHUNK):
            target.write(data)
            await target.drain()
        target.write_eof()
    except OSError:
        target.transport.abort()
