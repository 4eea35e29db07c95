"""Passing a wrapped program's requests to its model's API, with the real key for its stand-in."""

import asyncio
import re
from collections.abc import AsyncIterator, Collection, Sequence

import h11
import httpx2

from moorage.core.hosts import Host
from moorage.core.http_client import http_client
from moorage.core.profile import Upstream, stand_in
from moorage.core.settings import Network
from moorage.runtime.egress.proxy import refuse
from moorage.runtime.egress.streams import CHUNK, Streams

_TARGET = re.compile(rb"(?:http://[^/]+)?/api/\w+/(\d{1,3})((?:[/?][!-~]*)?)")
_KEY_HEADERS = (b"authorization", b"x-api-key", b"api-key", b"x-goog-api-key")
# RFC 9110, section 7.6.1, and what describes a body that is decoded and framed anew.
_NOT_PASSED = frozenset(
    b"host connection proxy-connection proxy-authorization keep-alive te upgrade expect "
    b"transfer-encoding content-length accept-encoding".split()
)
_LARGEST_REQUEST = 256 << 20
_SHORTEST_SECRET = 8


class ApiRelay:
    """A key goes only to its own upstream, and only in a header that is meant for one."""

    def __init__(self, upstreams: Sequence[Upstream], network: Network) -> None:
        self._upstreams = upstreams
        self._network = network
        self._client = http_client({}, None, follow_redirects=False)

    async def serve(self, first_line: bytes, client: Streams) -> None:
        connection = h11.Connection(h11.SERVER)
        connection.receive_data(first_line)
        try:
            request, body = await _read_request(connection, client)
        except h11.RemoteProtocolError as error:
            return await refuse(client, "400 Bad Request", f"{error}.")
        target = _TARGET.fullmatch(request.target)
        if target is None or int(target[1]) >= len(self._upstreams) or b"/.." in target[2]:
            return await refuse(client, "404 Not Found", "No API is at this address.")
        upstream = self._upstreams[int(target[1])]
        url = httpx2.URL(upstream.url + target[2].decode())
        host = Host(url.host, url.port or (443 if url.scheme == "https" else 80))
        if not self._network.enabled or host.is_among(self._network.deny, on_any_port=True):
            return await refuse(client, "403 Forbidden", f"The settings forbid {host.pattern}.")
        if any(name == b"upgrade" for name, _ in request.headers):
            return await refuse(client, "426 Upgrade Required", "Use plain HTTP requests.")
        headers = [
            (n, _with_key(n, v, upstream)) for n, v in request.headers if n not in _NOT_PASSED
        ]
        outgoing = httpx2.Request(request.method.decode(), url, headers=headers, content=body)
        try:
            response = await self._client.send(outgoing, stream=True)
        except httpx2.HTTPError as error:
            reason = f"{host} could not be reached ({type(error).__name__})."
            return await refuse(client, "502 Bad Gateway", reason)
        try:
            await _pass_on(
                response, connection, client[1], [k.encode() for k in upstream.keys.values()]
            )
        except (httpx2.HTTPError, h11.LocalProtocolError):
            client[1].transport.abort()  # The program sees that the answer was cut short.
        finally:
            await response.aclose()
        return None

    async def aclose(self) -> None:
        await self._client.aclose()


def _with_key(name: bytes, value: bytes, upstream: Upstream) -> bytes:
    for variable, key in upstream.keys.items() if name in _KEY_HEADERS else ():
        if value.split()[-1:] == [(given := stand_in(variable).encode())]:
            return value.removesuffix(given) + key.encode()
    return value


async def _read_request(connection: h11.Connection, client: Streams) -> tuple[h11.Request, bytes]:
    request: h11.Request | None = None
    body = bytearray()
    while True:
        match connection.next_event():
            case h11.Request() as request:
                if connection.they_are_waiting_for_100_continue:
                    client[1].write(b"HTTP/1.1 100 Continue\r\n\r\n")
            case h11.Data(data=data):
                body += data
                if len(body) > _LARGEST_REQUEST:
                    raise h11.RemoteProtocolError(f"The body is over {_LARGEST_REQUEST >> 20} MiB")
            case h11.EndOfMessage() if request:
                return request, bytes(body)
            case h11.NEED_DATA:
                connection.receive_data(await client[0].read(CHUNK))
            case _:
                raise EOFError


async def _pass_on(
    response: httpx2.Response,
    connection: h11.Connection,
    writer: asyncio.StreamWriter,
    keys: Collection[bytes],
) -> None:
    headers = [
        (name, _without(keys, value))
        for name, value in response.headers.raw
        if name.lower() not in (*_NOT_PASSED, b"content-encoding")
    ]
    head = h11.Response(
        status_code=response.status_code, headers=[*headers, (b"connection", b"close")]
    )
    writer.write(connection.send(head))
    async for data in scrubbed(response.aiter_bytes(), keys):
        writer.write(connection.send(h11.Data(data)))
        await writer.drain()
    writer.write(connection.send(h11.EndOfMessage()))


async def scrubbed(chunks: AsyncIterator[bytes], keys: Collection[bytes]) -> AsyncIterator[bytes]:
    """An error may quote the key. Only an end that could be the start of one is held back."""
    held = b""
    async for chunk in chunks:
        data = _without(keys, held + chunk)
        starts = (n for key in keys for n in range(1, len(key)) if data.endswith(key[:n]))
        cut = len(data) - max(starts, default=0)
        held = data[cut:]
        if cut:
            yield data[:cut]
    if held:
        yield held


def _without(keys: Collection[bytes], data: bytes) -> bytes:
    # A placeholder such as `x` or `dummy`, for a local server, is no secret and occurs by chance.
    for key in sorted((key for key in keys if len(key) >= _SHORTEST_SECRET), key=len, reverse=True):
        data = data.replace(key, b"[key withheld]")
    return data
