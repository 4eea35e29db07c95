"""From the makers' way of naming an endpoint to the library's routes."""

import functools
import ssl
from pathlib import Path
from typing import NamedTuple

from moorage.conformance.nnrp.documents.base import Refused, write
from moorage.conformance.nnrp.documents.routes import TransportName
from moorage.conformance.nnrp.documents.wire import Endpoint
from moorage.protocols.nnrp import ClientTls, Route, ServerTls

SERVER_NAME = "localhost"
CERTIFICATE_FILE, KEY_FILE = "server.der", "server-key.der"


class Place(NamedTuple):
    """An endpoint, with what each role needs to use it."""

    url: str
    trust: ClientTls | None = None
    identity: ServerTls | None = None

    @property
    def to_dial(self) -> Route:
        return Route(self.url, self.trust)

    @property
    def to_bind(self) -> Route:
        return Route(self.url, self.identity)


def url_of(transport: TransportName, endpoint: str) -> str:
    url = endpoint if "://" in endpoint else f"{transport}://{endpoint}"
    return f"{url}?alpn=none" if url.startswith("quic://") and "?" not in url else url


def locator_of(url: str) -> str:
    return url.removesuffix("?alpn=none").replace("tls://", "tcp://")


def place_of(endpoint: Endpoint, folder: Path) -> Place:
    """`folder` is that of the target's manifest."""
    url, security = url_of(endpoint.name, endpoint.endpoint), endpoint.security
    if security is None:
        return Place(url)
    trusted = _read(folder / security.trusted_certificate_der_path)
    certificate = _read(folder / security.certificate_der_path)
    identity = ServerTls(certificate, _read(folder / security.private_key_pkcs8_der_path))
    return Place(url, ClientTls(trusted, security.server_name), identity)


def secured(url: str, identity: ServerTls | None) -> Place:
    return Place(url, ClientTls(identity.certificate, SERVER_NAME) if identity else None, identity)


@functools.cache
def throwaway_identity() -> ServerTls:
    """As DER, which is all that the makers' SDKs read."""
    from cryptography.hazmat.primitives import serialization as forms

    made = ServerTls.self_signed(SERVER_NAME)
    key = forms.load_pem_private_key(made.key, None).private_bytes(
        forms.Encoding.DER, forms.PrivateFormat.PKCS8, forms.NoEncryption()
    )
    return ServerTls(ssl.PEM_cert_to_DER_cert(made.certificate.decode()), key)


def save_identity(folder: Path) -> ServerTls:
    identity = throwaway_identity()
    write(folder / CERTIFICATE_FILE, identity.certificate)
    write(folder / KEY_FILE, identity.key)
    return identity


def load_identity(folder: Path) -> ServerTls:
    return ServerTls(_read(folder / CERTIFICATE_FILE), _read(folder / KEY_FILE))


def free_url(transport: TransportName, is_secure: bool, sockets: Path) -> str:
    """A loopback address to bind. A Unix socket goes in the folder `sockets`."""
    if transport == "ipc":
        return f"unix://{sockets}/nnrp.sock"
    if transport == "websocket":
        return f"{'wss' if is_secure else 'ws'}://{SERVER_NAME}:0/nnrp"
    return url_of(transport, "127.0.0.1:0")


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}.") from None
