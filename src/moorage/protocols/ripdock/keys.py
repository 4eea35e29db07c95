"""P-256 keys, and the signature that proves a resume (§9, §14)."""

import base64
import hashlib
import secrets
from functools import lru_cache

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ec, utils
from cryptography.hazmat.primitives.hashes import SHA256
from msgspec.structs import replace

from moorage.protocols.ripdock.errors import invalid
from moorage.protocols.ripdock.messages import (
    DeviceIdentity,
    PublicKey,
    ResumeSignature,
    RuntimeIdentity,
    SessionResume,
)
from moorage.protocols.ripdock.times import stamp

_ES256 = ec.ECDSA(SHA256())
_WIDTH = 32


class PrivateKey:
    """A new key, or the one whose `secret` is given."""

    def __init__(self, secret: str | None = None) -> None:
        curve = ec.SECP256R1()
        self._key = (
            ec.derive_private_key(int(secret, 16), curve)
            if secret
            else ec.generate_private_key(curve)
        )
        point = self._key.public_key().public_numbers()
        x, y = point.x.to_bytes(_WIDTH), point.y.to_bytes(_WIDTH)
        self.public = PublicKey("EC", "P-256", to_text(x), to_text(y), _key_id(x, y))

    @property
    def secret(self) -> str:
        return f"{self._key.private_numbers().private_value:064x}"

    def sign(self, data: bytes) -> bytes:
        """r and then s."""
        r, s = utils.decode_dss_signature(self._key.sign(data, _ES256))
        return r.to_bytes(_WIDTH) + s.to_bytes(_WIDTH)

    def resume(
        self, session_id: str, runtime_id: str, device_id: str, route: str, now: float
    ) -> SessionResume:
        nonce = secrets.token_urlsafe(24)
        proof = ResumeSignature("ES256", self.public.key_id, nonce, stamp(now), route, "")
        return self.signed(SessionResume(session_id, runtime_id, device_id, proof))

    def signed(self, resume: SessionResume) -> SessionResume:
        signature = to_text(self.sign(signed_bytes(resume)))
        return replace(
            resume, resume_signature=replace(resume.resume_signature, signature=signature)
        )


def signed_bytes(resume: SessionResume) -> bytes:
    """For an object of strings with these names, RFC 8785 is compact JSON in this order."""
    proof = resume.resume_signature
    return msgspec.json.encode(
        {
            "app_device_id": resume.app_device_id,
            "key_id": proof.key_id,
            "nonce": proof.nonce,
            "protocol_version": "1",
            "route": proof.route,
            "runtime_id": resume.runtime_id,
            "session_id": resume.session_id,
            "timestamp": proof.timestamp,
            "type": "session.resume",
        }
    )


def is_signed_by(resume: SessionResume, key: PublicKey) -> bool:
    proof = resume.resume_signature
    try:
        raw = from_text(proof.signature, 2 * _WIDTH)
        pair = utils.encode_dss_signature(
            int.from_bytes(raw[:_WIDTH]), int.from_bytes(raw[_WIDTH:])
        )
        _loaded(key).verify(pair, signed_bytes(resume), _ES256)
    except (ValueError, InvalidSignature):
        return False
    return proof.key_id == key.key_id


def check_identity(identity: DeviceIdentity | RuntimeIdentity) -> None:
    """What a schema cannot see: the key is on the curve, and both of its names are its hash."""
    try:
        _loaded(identity.public_key)
    except ValueError:
        raise invalid("The public key is not a P-256 point with its own key_id.") from None
    if identity.public_key_fingerprint != identity.public_key.key_id:
        raise invalid("The fingerprint is not that of the public key.")


def to_text(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def from_text(text: str, size: int) -> bytes:
    data = base64.urlsafe_b64decode(text + "==")
    if len(data) != size or to_text(data) != text:
        raise ValueError("This is not the one spelling of so many bytes.")
    return data


@lru_cache(1024)
def _loaded(key: PublicKey) -> ec.EllipticCurvePublicKey:
    x, y = from_text(key.x, _WIDTH), from_text(key.y, _WIDTH)
    if key.key_id != _key_id(x, y):
        raise ValueError("The key has another key's ID.")
    return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), b"\x04" + x + y)


def _key_id(x: bytes, y: bytes) -> str:
    return hashlib.sha256(x + y).hexdigest()
