"""The events of a connection: pairing, resume, errors and the heartbeat (§11, §14)."""

from typing import Annotated, Literal

from msgspec import Meta

from moorage.protocols.ripdock.errors import ErrorCode, SecurityCode
from moorage.protocols.ripdock.messages.catalog import Selection
from moorage.protocols.ripdock.messages.fields import (
    MAX_MESSAGE_BYTES,
    Cursor,
    Message,
    Model,
    Sha256,
    Text,
    Timestamp,
    require_distinct,
)
from moorage.protocols.ripdock.messages.identity import (
    DeviceIdentity,
    PairingCode,
    PublicKey,
    RuntimeIdentity,
    RuntimeMetadata,
    TrustState,
)


class Ping(Message, frozen=True):
    type = "ping"


class Pong(Message, frozen=True):
    type = "pong"


class Error(Message, frozen=True):
    type = "error"
    code: ErrorCode
    message: Text
    conversation_id: Text | None = None
    connection_security_error: SecurityCode | None = None


class MessageLimit(Model, frozen=True):
    max_message_bytes: Annotated[int, Meta(ge=4096, le=MAX_MESSAGE_BYTES)]


class EndpointPolicy(Message, frozen=True):
    type = "endpoint.policy"
    payload: MessageLimit


class PairingCreated(Message, frozen=True):
    type = "pairing.created"
    pairing_code: PairingCode
    session_id: Text
    runtime_id: Text | None = None
    runtime_public_key: PublicKey | None = None
    runtime_public_key_fingerprint: Sha256 | None = None
    runtime_identity: RuntimeIdentity | None = None


class PairingConnected(Message, frozen=True):
    type = "pairing.connected"
    session_id: Text
    trust_id: Text | None = None
    trust_state: TrustState | None = None
    app_device_id: Text | None = None
    app_public_key: PublicKey | None = None
    app_public_key_fingerprint: Sha256 | None = None
    app_display_name: Text | None = None
    device_identity: DeviceIdentity | None = None
    runtime_id: Text | None = None
    runtime_public_key: PublicKey | None = None
    runtime_public_key_fingerprint: Sha256 | None = None
    runtime_identity: RuntimeIdentity | None = None
    runtime_metadata: RuntimeMetadata | None = None
    selected_runtime_type: Text | None = None
    app_metadata: Selection | None = None
    session_metadata: Selection | None = None


class AppIntroduction(Message, frozen=True):
    type = "app.identity"
    app_device_id: Text
    app_public_key: PublicKey | None = None
    app_public_key_fingerprint: Sha256 | None = None
    app_display_name: Text | None = None
    device_identity: DeviceIdentity | None = None


class RuntimeIntroduction(Message, frozen=True):
    type = "runtime.identity"
    runtime_id: Text
    display_name: Text
    runtime_public_key: PublicKey
    runtime_public_key_fingerprint: Sha256
    runtime_identity_created_at: Timestamp
    runtime_identity: RuntimeIdentity
    runtime_metadata: RuntimeMetadata | None = None
    runtime_type: Text | None = None
    runtime_version: str | None = None
    icon: str | None = None
    accent_color: str | None = None
    background_color: Text | None = None


class ResumeSignature(Model, frozen=True):
    alg: Literal["ES256"]
    key_id: Text
    nonce: Annotated[str, Meta(min_length=16)]
    timestamp: Cursor
    route: Text
    signature: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{86,}\Z")]


class SessionResume(Message, frozen=True):
    type = "session.resume"
    session_id: Text
    runtime_id: Text
    app_device_id: Text
    resume_signature: ResumeSignature
    last_event_id: Text | None = None
    conversation_id: Text | None = None


class Authorization(Model, frozen=True):
    authorization_scopes: tuple[Text, ...] | None = None

    def __post_init__(self) -> None:
        require_distinct(self.authorization_scopes)


class SessionResumed(Message, frozen=True):
    type = "session.resumed"
    session_id: Text
    app_device_id: Text | None = None
    runtime_id: Text | None = None
    conversation_ids: tuple[Text, ...] | None = None
    resumed_at: Timestamp | None = None
    payload: Authorization | None = None

    def __post_init__(self) -> None:
        require_distinct(self.conversation_ids)


class SessionExpired(Message, frozen=True):
    type = "session.expired"
    session_id: Text
    code: Literal["session.expired"]
    reason: str | None = None
    connection_security_error: SecurityCode | None = None
    expired_at: Timestamp | None = None


class SessionDisconnected(Message, frozen=True):
    type = "session.disconnected"
    session_id: Text
    role: Literal["app", "runtime"] | None = None
    reason: str | None = None
    disconnected_at: Timestamp | None = None
    recoverable: bool | None = None
