"""Certificates and keys, as PEM or DER."""

import contextlib
import datetime
import ipaddress
import ssl
import tempfile
from pathlib import Path
from typing import Self

from msgspec import Struct

from moorage.core.errors import UsageError


class ClientTls(Struct, frozen=True):
    """Trust `certificate` alone or, without one, the system's authorities."""

    certificate: bytes | None = None
    server_name: str | None = None
    """The name that the server must prove, if that is not the address's host."""

    def trusted_pem(self) -> bytes | None:
        return None if self.certificate is None else _certificates_pem(self.certificate)

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if trusted := self.trusted_pem():
            context.load_verify_locations(cadata=trusted.decode())
        else:
            context.load_default_certs()
        return context


class ServerTls(Struct, frozen=True):
    certificate: bytes
    key: bytes

    def __repr__(self) -> str:
        return "ServerTls(…)"

    @classmethod
    def self_signed(cls, *names: str) -> Self:
        """A new key, and a certificate for these hosts that lasts ten years. Both are PEM."""
        from cryptography import x509
        from cryptography.hazmat.primitives import hashes, serialization
        from cryptography.hazmat.primitives.asymmetric import ec

        def general_name(name: str) -> x509.GeneralName:
            with contextlib.suppress(ValueError):
                return x509.IPAddress(ipaddress.ip_address(name))
            return x509.DNSName(name.encode("idna").decode())

        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Moorage NNRP")])
        certificate = (
            x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - datetime.timedelta(days=1))
            .not_valid_after(now + datetime.timedelta(days=3650))
            .add_extension(x509.SubjectAlternativeName(map(general_name, names)), critical=False)
            .sign(key, hashes.SHA256())
        )
        pem = serialization.Encoding.PEM
        secret = key.private_bytes(
            pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        return cls(certificate.public_bytes(pem), secret)

    def pem(self) -> tuple[bytes, bytes]:
        """The chain and its key, checked to belong together."""
        from cryptography import x509
        from cryptography.hazmat.primitives import serialization

        chain = _certificates_pem(self.certificate)
        try:
            if b"-----BEGIN" in self.key:
                key = serialization.load_pem_private_key(self.key, None)
            else:
                key = serialization.load_der_private_key(self.key, None)
        except (ValueError, TypeError):
            raise UsageError(
                "The private key cannot be read.", "Give PEM or DER with no password."
            ) from None
        if key.public_key() != x509.load_pem_x509_certificate(chain).public_key():
            raise UsageError("The private key does not belong to the certificate.")
        form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        return chain, key.private_bytes(*form, serialization.NoEncryption())

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.TemporaryDirectory() as private:  # The ssl module reads keys from files only.
            path = Path(private, "identity.pem")
            path.write_bytes(b"".join(self.pem()))
            context.load_cert_chain(path)
        return context


def _certificates_pem(data: bytes) -> bytes:
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import Encoding

    try:
        if b"-----BEGIN" in data:
            certificates = x509.load_pem_x509_certificates(data)
        else:
            certificates = [x509.load_der_x509_certificate(data)]
    except ValueError:
        raise UsageError("The certificate cannot be read.", "Give it as PEM or DER.") from None
    return b"".join(certificate.public_bytes(Encoding.PEM) for certificate in certificates)
