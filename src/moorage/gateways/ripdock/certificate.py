"""The certificate that a Runtime makes for itself when it is given none."""

import fcntl
import logging
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.hashes import SHA256

from moorage.core.atomic_write import write_private
from moorage.core.certificates import general_name, self_signed
from moorage.core.errors import StoreError
from moorage.gateways.listener import Tls

_ALWAYS = ("localhost", "127.0.0.1", "::1")
_LIFETIME = timedelta(days=820)  # Apple's systems refuse more than 825.

_log = logging.getLogger(__name__)


def own_certificate(folder: Path, hosts: Iterable[str] = ()) -> Tls:
    """Devices trust this very certificate, so it is kept for as long as it serves."""
    tls = Tls(folder / "certificate.pem", folder / "certificate.key")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(folder / "certificate.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            names = [general_name(host) for host in (*_ALWAYS, *hosts)]
            if tls.certificate.exists() and tls.key.exists():
                old = x509.load_pem_x509_certificate(tls.certificate.read_bytes())
                known = old.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
                if set(names) <= set(known) and old.not_valid_after_utc > datetime.now(UTC):
                    return tls
                _log.warning("RipDock has a new certificate, which Devices must be told to trust.")
                names += known
            _issue(tls, list(dict.fromkeys(names)))
    except (OSError, ValueError, x509.ExtensionNotFound) as error:
        raise StoreError(
            f"Cannot use {tls.certificate}: {error}.", "Remove it to get a new one."
        ) from error
    return tls


def fingerprint_of(certificate: Path) -> str:
    return x509.load_pem_x509_certificate(certificate.read_bytes()).fingerprint(SHA256()).hex()


def _issue(tls: Tls, names: list[x509.GeneralName]) -> None:
    certificate, key = self_signed(names, _LIFETIME)
    tls.certificate.unlink(missing_ok=True)  # After a crash, none is better than another key's.
    write_private(tls.key, key)
    write_private(tls.certificate, certificate)
