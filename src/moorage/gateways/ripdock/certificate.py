"""The certificate that a Runtime makes for itself when it is given none."""

import fcntl
import ipaddress
import logging
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from moorage.core.documents import write_private
from moorage.core.errors import StoreError, UsageError
from moorage.gateways.listener import Tls

_ALWAYS = ("localhost", "127.0.0.1", "::1")
_LIFETIME = timedelta(days=820)  # Apple's systems refuse more than 825.
_PEM = serialization.Encoding.PEM

_log = logging.getLogger(__name__)


def own_certificate(folder: Path, hosts: Iterable[str] = ()) -> Tls:
    """Devices trust this very certificate, so it is kept for as long as it serves."""
    tls = Tls(folder / "certificate.pem", folder / "certificate.key")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(folder / "certificate.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            names = [_name(host) for host in (*_ALWAYS, *hosts)]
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


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        try:
            return x509.DNSName(host.lower().encode("idna").decode())
        except UnicodeError:
            raise UsageError(f"{host!r} is not a host name.") from None


def _issue(tls: Tls, names: list[x509.GeneralName]) -> None:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    serial, public = x509.random_serial_number(), key.public_key()
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"Moorage {serial:x}"[:20])])
    certificate = (
        x509.CertificateBuilder(subject, subject, public, serial)
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        # Not an authority: whoever trusts it must not thereby trust it for other sites.
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(public), critical=False)
        .sign(key, SHA256())
    )
    tls.certificate.unlink(missing_ok=True)  # After a crash, none is better than another key's.
    write_private(
        tls.key,
        key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    )
    write_private(tls.certificate, certificate.public_bytes(_PEM))
