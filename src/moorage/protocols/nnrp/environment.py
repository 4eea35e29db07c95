"""The variables and files from which Moorage's own commands take their NNRP settings."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from moorage.core.errors import UsageError
from moorage.core.text import inert_line
from moorage.protocols.nnrp.carriers.address import Address
from moorage.protocols.nnrp.carriers.tls import ClientTls
from moorage.protocols.nnrp.routes import Route

_MAX_FILE_BYTES = 1024 * 1024


def read_credential(path: str | Path) -> bytes:
    try:
        with Path(path).expanduser().open("rb") as file:
            return file.read(_MAX_FILE_BYTES)
    except OSError as error:
        raise UsageError(f"Cannot read {inert_line(str(path))}: {error.strerror}.") from None


def token_from(environ: Mapping[str, str]) -> str | None:
    return environ.get("MOORAGE_NNRP_TOKEN", "").strip() or None


def client_routes(
    urls: Sequence[str],
    environ: Mapping[str, str],
    *,
    certificate: str | None = None,
    server_name: str | None = None,
) -> list[Route]:
    path = certificate or environ.get("MOORAGE_NNRP_CERTIFICATE", "").strip()
    name = server_name or environ.get("MOORAGE_NNRP_SERVER_NAME", "").strip()
    tls, routes = ClientTls(read_credential(path) if path else None, name or None), []
    for url in urls:
        scheme = url.strip().lower().partition("://")[0]
        if scheme in ("nnrp", "nnrps"):
            routes.append(Route(url, tls if scheme == "nnrps" else None))
        else:
            routes.append(Route(url, tls if Address.parse(url).is_encrypted else None))
    return routes
