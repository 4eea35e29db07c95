"""Making a self-signed certificate for a server. Import it late, since `cryptography` is slow."""

import ipaddress
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from moorage.core.errors import UsageError

_PEM = serialization.Encoding.PEM


def general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        try:
            return x509.DNSName(host.lower().encode("idna").decode())
        except UnicodeError:
            raise UsageError(f"{host!r} is not a host name.") from None


def self_signed(names: Iterable[x509.GeneralName], lifetime: timedelta) -> tuple[bytes, bytes]:
    """A certificate and its new key, both as PEM."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    serial, public = x509.random_serial_number(), key.public_key()
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"Moorage {serial:x}"[:20])])
    certificate = (
        x509.CertificateBuilder(subject, subject, public, serial)
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + lifetime)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        # Not a CA, so that trusting this certificate gives it no power over other sites.
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(public), critical=False)
        .sign(key, SHA256())
    )
    form = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return certificate.public_bytes(_PEM), key.private_bytes(_PEM, *form)
