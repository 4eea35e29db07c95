"""Who is who: identities, and the bodies of the HTTP routes and of a QR code (§9, §10, §15)."""

from typing import Annotated, Literal

from msgspec import Meta, field

from moorage.protocols.ripdock.messages.catalog import Agent
from moorage.protocols.ripdock.messages.fields import Model, Sha256, Text, Timestamp, Uuid

TrustState = Literal[
    "unpaired",
    "pendingApproval",
    "trusted",
    "rejected",
    "expired",
    "notFound",
    "identityMismatch",
    "revoked",
    "disabled",
]
PairingCode = Annotated[str, Meta(pattern=r"^[0-9]{6}\Z")]
_Coordinate = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{43}\Z")]


class PublicKey(Model, frozen=True):
    kty: Literal["EC"]
    crv: Literal["P-256"]
    x: _Coordinate
    y: _Coordinate
    key_id: Sha256


class RuntimeIdentity(Model, frozen=True, rename="camel"):
    runtime_id: Uuid
    display_name: Text
    public_key: PublicKey
    public_key_fingerprint: Sha256
    created_at: Timestamp
    protocol_version: Literal["1"]


class DeviceIdentity(Model, frozen=True, rename="camel"):
    device_id: Uuid
    device_name: Text
    public_key: PublicKey
    public_key_fingerprint: Sha256
    created_at: Timestamp


class RuntimeMetadata(Model, frozen=True, rename="camel"):
    nullable = ("icon", "accentColor")
    display_name: Text
    background_color: Text
    icon: str | None = None
    accent_color: str | None = None


class MetadataResponse(Model, frozen=True, rename="camel"):
    runtime_metadata: RuntimeMetadata
    runtime_agents: tuple[Agent, ...] | None = None


class PairingResult(Model, frozen=True, rename="camel"):
    runtime_id: Text
    device_id: Text
    trust_state: TrustState
    message: Text
    session_id: Text | None = field(default=None, name="session_id")
    runtime_metadata: RuntimeMetadata | None = None
    runtime_agents: tuple[Agent, ...] | None = None


class QrPayload(Model, frozen=True):
    runtime_url: Annotated[str, Meta(pattern=r"^wss://\S+/ripdock/app/pair/[0-9]{6}\Z")]
    pairing_code: PairingCode
    runtime_id: Text | None = None
    runtime_public_key: PublicKey | None = None
    runtime_public_key_fingerprint: Sha256 | None = None
    runtime_identity: RuntimeIdentity | None = None
