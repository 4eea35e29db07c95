"""The HTTP client for models' APIs and the model hub. Import it late, since httpx2 is slow."""

from collections.abc import Mapping

import httpx2

from moorage.core.errors import ModelError
from moorage.core.version import VERSION

_CONNECT_TIMEOUT = 10.0
# A proxy's loopback is not ours, and a prompt meant for this machine should stay on it.
_UNPROXIED = ("http://localhost", "http://127.0.0.1", "http://[::1]")


def http_client(
    headers: Mapping[str, str], timeout: float | None, *, follow_redirects: bool
) -> httpx2.AsyncClient:
    try:
        return httpx2.AsyncClient(
            headers={"user-agent": f"moorage/{VERSION}", **headers},
            timeout=httpx2.Timeout(timeout, connect=_CONNECT_TIMEOUT),
            follow_redirects=follow_redirects,
            mounts=dict.fromkeys(_UNPROXIED),
        )
    except (ImportError, OSError, ValueError, httpx2.InvalidURL) as error:
        raise ModelError(
            f"The network settings are not usable ({type(error).__name__}).",
            "Check HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE.",
        ) from None
