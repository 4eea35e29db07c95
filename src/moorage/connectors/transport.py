"""The one way by which a connector reaches the network: to one origin, at a checked address."""

import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from ipaddress import ip_address

import httpx2

from moorage.connectors.declaration import host_of, origin_of
from moorage.connectors.scrubbing import scrub_library_logs
from moorage.core import addresses
from moorage.core.connector import ConnectorError, NotSentError, RefusedError
from moorage.core.text import byte_size, inert_line
from moorage.core.version import VERSION

_CONNECT_SECONDS = 10.0


class TooLargeError(ConnectorError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"The reply is over {byte_size(limit)}.", "Ask for less.")


class GuardedTransport(httpx2.AsyncBaseTransport):
    """It uses no proxy, since then the address that is dialled could not be checked."""

    def __init__(self, url: str, *, allow_private: bool, reply_bytes: int) -> None:
        self.origin = origin_of(url)
        self._host = host_of(url)
        self._allow_private = allow_private
        self._reply_bytes = reply_bytes
        # Loading the trusted certificates takes longer than a call to a nearby service.
        trust = url.startswith("https:") or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._inner = httpx2.AsyncHTTPTransport(verify=trust)
        scrub_library_logs()

    def check(self, url: httpx2.URL) -> None:
        with suppress(ValueError):
            if not url.userinfo and origin_of(str(url)) == self.origin:
                return
        elsewhere = inert_line(f"{url.scheme}://{url.netloc.decode()}")
        raise RefusedError(f"This connector may reach only {self.origin}, and not {elsewhere}.")

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        self.check(request.url)
        headers = request.headers.copy()
        headers.update({"host": request.url.netloc.decode(), "accept-encoding": "identity"})
        headers.setdefault("user-agent", f"moorage/{VERSION}")
        # TLS still checks the certificate against the name.
        extensions = {"timeout": {"connect": _CONNECT_SECONDS}, "sni_hostname": self._host.name}
        reason = "it has no address"
        for address in await self._addresses():
            url = request.url.copy_with(host=address)
            pinned = httpx2.Request(
                request.method, url, headers=headers, stream=request.stream, extensions=extensions
            )
            try:
                response = await self._inner.handle_async_request(pinned)
            except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
                reason = str(error) or "it did not answer"
            else:
                assert isinstance(response.stream, httpx2.AsyncByteStream)
                response.stream = _Bounded(response.stream, self._reply_bytes)
                return response
        raise NotSentError(f"Could not connect to {self.origin}: {reason}.")

    async def aclose(self) -> None:
        await self._inner.aclose()

    async def _addresses(self) -> Sequence[str]:
        try:
            return await addresses.checked_addresses(
                *self._host, allow_private=self._allow_private, resolve=_resolve
            )
        except addresses.PrivateAddressError as error:
            remedy = "Only the user can allow that, with `moorage connector add --allow-private`."
            raise RefusedError(error.cause, remedy) from None
        except OSError as error:
            raise NotSentError(f"Could not find {self._host.name}: {error.strerror}.") from None


async def _resolve(host: str, port: int) -> Sequence[str]:
    with suppress(ValueError):
        return [str(ip_address(host))]
    return await addresses.system_resolver(host, port)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, inner: httpx2.AsyncByteStream, limit: int) -> None:
        self._inner = inner
        self._limit = limit

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for piece in self._inner:
            if (size := size + len(piece)) > self._limit:
                raise TooLargeError(self._limit)
            yield piece

    async def aclose(self) -> None:
        await self._inner.aclose()


async def read_whole(response: httpx2.Response, limit: int) -> bytes:
    """The limit holds again after decoding, for a server that compresses unasked."""
    body = bytearray()
    try:
        async for piece in response.aiter_bytes():
            body += piece
            if len(body) > limit:
                raise TooLargeError(limit)
    finally:
        await response.aclose()
    return bytes(body)
