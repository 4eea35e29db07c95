"""RipDock's error codes (§11), and the exception that carries one."""

from typing import Literal

from moorage.core.errors import MoorageError

UploadCode = Literal[
    "transfer.invalid_request",
    "transfer.unsupported_mime_type",
    "transfer.file_too_large",
    "transfer.invalid_chunk",
    "transfer.chunk_too_large",
    "transfer.invalid_completion",
    "transfer.byte_count_mismatch",
    "transfer.missing_completion",
    "transfer.failed",
]
ArtifactCode = Literal[
    "runtime.transfer.unknown",
    "runtime.transfer.wrong_mode",
    "runtime.transfer.missing_file",
    "runtime.transfer.invalid_chunk",
    "runtime.transfer.file_too_large",
    "runtime.transfer.size_mismatch",
    "runtime.transfer.timeout",
    "runtime.transfer.failed",
]
ErrorCode = Literal[
    "transport.invalid_json",
    "transport.invalid_message",
    "transport.missing_type",
    "message.too_large",
    "message.runtime_mismatch",
    "agent.unavailable",
    "conversation.not_found",
    "pairing.invalid",
    "pairing.rate_limited",
    "authorization.denied",
    "protocol.invalid_payload",
    "session.resume_required",
    "session.expired",
    "session.invalid",
    "session.revoked",
    "session.signature_invalid",
    "runtime.rate_limited",
    "runtime.unavailable",
    UploadCode,
    ArtifactCode,
]
SecurityCode = Literal[
    "insecureTransport",
    "runtimeIdentityMismatch",
    "runtimeKeyChanged",
    "deviceNotTrusted",
    "pairingExpired",
    "runtimeRevokedDevice",
    "invalidSignature",
    "staleResumeTimestamp",
    "reusedResumeNonce",
    "routeMismatch",
    "sessionExpired",
    "unsupportedProtocolVersion",
]

# WebSocket close codes.
NORMAL = 1000
UNSUPPORTED_DATA = 1003
POLICY_VIOLATION = 1008
TOO_BIG = 1009
REPLACED = "Replaced by a new App connection."  # §9 fixes this reason.


class RipDockError(MoorageError):
    """`reason` and `security` are the protocol's codes. The text is ours, and holds no secret.

    With `close`, the socket on which it arose must be closed with that code.
    """

    code = "ripdock"

    def __init__(
        self,
        reason: ErrorCode,
        cause: str,
        remedy: str = "",
        *,
        security: SecurityCode | None = None,
        close: int | None = None,
    ) -> None:
        super().__init__(cause, remedy)
        self.reason = reason
        self.security = security
        self.close = close


def invalid(cause: str) -> RipDockError:
    return RipDockError("protocol.invalid_payload", cause)
