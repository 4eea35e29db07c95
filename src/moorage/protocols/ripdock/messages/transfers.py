"""Files: uploads from the App (`transfer.*`), and artifacts from the Runtime (§11, §14, §18)."""

from typing import Annotated, Literal

from msgspec import Meta

from moorage.protocols.ripdock.errors import ArtifactCode, UploadCode
from moorage.protocols.ripdock.messages.fields import (
    MAX_FILE_BYTES,
    Message,
    Model,
    Sha256,
    Text,
    Timestamp,
)

UploadType = Literal["image/jpeg", "image/png", "application/pdf"]
_Size = Annotated[int, Meta(ge=1, le=MAX_FILE_BYTES)]
_SizeOrZero = Annotated[int, Meta(ge=0, le=MAX_FILE_BYTES)]
_HttpsUrl = Annotated[str, Meta(pattern=r"^https://.")]


class UploadWish(Model, frozen=True):
    mime_type: UploadType
    size_bytes: _Size
    filename: Text | None = None
    direction: Literal["app_to_runtime", "runtime_to_app"] | None = None


class TransferRequest(Message, frozen=True):
    type = "transfer.request"
    conversation_id: Text
    payload: UploadWish


class UploadSlot(Model, frozen=True):
    transfer_id: Text
    transfer_url: Annotated[str, Meta(pattern=r"^wss://.")]
    max_file_bytes: Literal[10485760]
    max_chunk_bytes: Literal[1048576]
    expires_at: Timestamp | None = None


class TransferReady(Message, frozen=True):
    type = "transfer.ready"
    conversation_id: Text
    payload: UploadSlot


class Received(Model, frozen=True):
    transfer_id: Text
    received_bytes: _SizeOrZero


class ChunkAck(Message, frozen=True):
    type = "transfer.chunk.ack"
    conversation_id: Text
    payload: Received


class Sent(Model, frozen=True):
    transfer_id: Text
    size_bytes: _Size


class TransferComplete(Message, frozen=True):
    type = "transfer.complete"
    conversation_id: Text
    payload: Sent


class Stored(Sent, frozen=True):
    mime_type: UploadType | None = None


class TransferCompleted(Message, frozen=True):
    type = "transfer.completed"
    conversation_id: Text
    payload: Stored


class UploadFailure(Model, frozen=True):
    code: UploadCode
    message: Text
    transfer_id: Text | None = None


class TransferFailed(Message, frozen=True):
    type = "transfer.failed"
    conversation_id: Text
    payload: UploadFailure


class ArtifactCreated(Message, frozen=True):
    type = "runtime.artifact.created"
    artifact_id: Text
    filename: Text
    mime_type: Text
    size_bytes: _SizeOrZero
    conversation_id: Text | None = None
    message_id: Text | None = None
    transfer_id: Text | None = None
    sha256: Sha256 | None = None
    download_url: _HttpsUrl | None = None
    created_at: Timestamp | None = None
    expires_at: Timestamp | None = None
    description: str | None = None
    source_runtime_id: Text | None = None
    source_message_id: Text | None = None


class Download(Model, frozen=True):
    transfer_id: Text
    artifact_id: Text
    filename: Text
    mime_type: Text
    size_bytes: _Size
    sha256: Sha256
    download_url: _HttpsUrl
    expires_at: Timestamp | None = None
    description: str | None = None
    direction: Literal["runtime_to_app"] | None = None
    source_runtime_id: Text | None = None
    source_message_id: Text | None = None


class ArtifactOffered(Message, frozen=True):
    type = "runtime.transfer.request"
    payload: Download
    conversation_id: Text | None = None
    message_id: Text | None = None


class Receipt(Model, frozen=True):
    transfer_id: Text
    artifact_id: Text
    size_bytes: _Size
    sha256: Sha256
    filename: Text | None = None
    mime_type: Text | None = None
    source_runtime_id: Text | None = None
    source_message_id: Text | None = None


class ArtifactReceived(Message, frozen=True):
    type = "runtime.transfer.completed"
    payload: Receipt
    conversation_id: Text | None = None
    message_id: Text | None = None


class ArtifactFailure(Model, frozen=True):
    transfer_id: Text
    artifact_id: Text
    code: ArtifactCode
    message: Text


class ArtifactFailed(Message, frozen=True):
    type = "runtime.transfer.failed"
    payload: ArtifactFailure
    conversation_id: Text | None = None
    message_id: Text | None = None
