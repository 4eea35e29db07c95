"""HTTPS and WSS to one Runtime, always verified, and with nothing logged: URLs hold secrets."""

import asyncio
import hashlib
import logging
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar
from urllib.parse import urlsplit

import httpx2
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from moorage.core.errors import UsageError
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock.app.explanations import UnreachableError, explained
from moorage.protocols.ripdock.codec import decode_body, encode
from moorage.protocols.ripdock.errors import RipDockError

M = TypeVar("M", bound=m.Model)

PATIENCE = 60  # Seconds for any one answer.
SILENT = logging.Logger("ripdock", logging.CRITICAL + 1)


class DirectConnect(connect):
    """Follows no redirect."""

    def process_redirect(self, exc: Exception) -> Exception:
        return exc


def base_url(given: str) -> str:
    url = given.strip()
    try:
        parts = urlsplit(url if "://" in url else f"https://{url}")
        if parts.scheme in ("http", "ws"):
            raise explained("transport.invalid_message", "insecureTransport")
        is_plain = parts.hostname and parts.port != 0 and not (parts.username or parts.query)
        if is_plain and parts.scheme in ("https", "wss") and url.isprintable() and " " not in url:
            return f"https://{parts.netloc.lower()}{parts.path.rstrip('/')}"
    except ValueError:
        pass
    raise UsageError("That is not a Runtime's URL.", "An example: https://agent.example:8471")


def tls_context(certificate: str | None) -> ssl.SSLContext:
    """With `certificate`, which is PEM text, nothing else is trusted."""
    if certificate is None:
        return ssl.create_default_context()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    lines = certificate.encode("ascii", "ignore").decode().splitlines()
    try:
        context.load_verify_locations(
            cadata="".join(f"{line.strip()}\n" for line in lines if line.strip())
        )
    except (ssl.SSLError, ValueError):
        raise UsageError("That is not a certificate.", "It must be a PEM file.") from None
    return context


class Transport:
    def __init__(self, url: str, certificate: str | None, *, tolerant: bool = False) -> None:
        self.url = base_url(url)
        self.tolerant = tolerant
        self._tls = tls_context(certificate)

    def is_own(self, url: str) -> bool:
        """A Runtime may not send us elsewhere with a file."""
        try:
            ours, theirs = urlsplit(self.url), urlsplit(url)
            return (ours.hostname, ours.port or 443) == (theirs.hostname, theirs.port or 443)
        except ValueError:
            return False

    async def call(self, route: str, shape: type[M], body: m.Model | None = None) -> M:
        content = await self.fetch(self.url + route, m.MAX_MESSAGE_BYTES, body)
        try:
            return decode_body(content, shape, tolerant=self.tolerant)
        except RipDockError:
            raise UnreachableError(f"{self.url} does not answer as a RipDock Runtime.") from None

    async def fetch(self, url: str, limit: int, body: m.Model | None = None) -> bytes:
        """Stops reading soon after `limit` bytes."""
        content = bytearray()
        with self._explained():
            request = httpx2.Request(
                "POST" if body else "GET",
                url,
                content=encode(body) if body else None,
                headers={"Content-Type": "application/json"} if body else None,
                extensions={"timeout": httpx2.Timeout(PATIENCE, connect=15).as_dict()},
            )
            async with httpx2.AsyncHTTPTransport(verify=self._tls) as http:
                response = await http.handle_async_request(request)
                if response.status_code != 200:
                    busy = "Try again later." if response.status_code == 429 else ""
                    raise UnreachableError(f"{self.url} answered {response.status_code}.", busy)
                async for chunk in response.aiter_raw():
                    content += chunk
                    if len(content) > limit:
                        break
        return bytes(content)

    async def socket(self, url: str) -> ClientConnection:
        with self._explained():
            return await DirectConnect(
                url,
                ssl=self._tls,
                proxy=None,
                compression=None,
                logger=SILENT,
                max_size=4 * m.MAX_MESSAGE_BYTES,  # So that our own error can precede the close.
                ping_timeout=PATIENCE,
                close_timeout=2,
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, httpx2.HTTPError, httpx2.InvalidURL, WebSocketException) as e:
            if "CERTIFICATE_VERIFY_FAILED" in str(e):
                raise UnreachableError(
                    f"The certificate of {self.url} is not trusted for that name.",
                    "If it is self-made, pair with --fingerprint or --certificate.",
                ) from None
            raise UnreachableError(f"Cannot reach {self.url} ({type(e).__name__}).") from None


async def certificate_with(url: str, fingerprint: str) -> str:
    """The certificate that a Runtime presents, as PEM, if it has this SHA-256. Nothing is sent."""
    parts, unverified = urlsplit(base_url(url)), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
    try:
        async with asyncio.timeout(15):
            _, writer = await asyncio.open_connection(
                parts.hostname, parts.port or 443, ssl=unverified
            )
    except OSError as error:
        raise UnreachableError(f"Cannot reach {parts.geturl()} ({type(error).__name__}).") from None
    presented: bytes = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
    writer.transport.abort()
    wanted = fingerprint.strip().lower().removeprefix("sha256").lstrip(":= ").replace(":", "")
    if hashlib.sha256(presented).hexdigest() != wanted:
        raise UnreachableError(
            "The Runtime's certificate has another fingerprint.",
            "Copy it again from `moorage device pair`. If it is right, someone is in between.",
        )
    return ssl.DER_cert_to_PEM_cert(presented)
