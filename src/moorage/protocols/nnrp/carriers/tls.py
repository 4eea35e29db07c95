"""Certificates and keys, as PEM or DER."""

import datetime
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
        from moorage.core.certificates import general_name, self_signed

        return cls(*self_signed(map(general_name, names), datetime.timedelta(days=3650)))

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
