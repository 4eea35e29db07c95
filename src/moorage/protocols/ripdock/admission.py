"""Which frames a Runtime lets in, and the order of its checks (§13, §14). No I/O, no clock."""

from collections.abc import Collection
from typing import Any, Literal, get_args

import msgspec

from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock.codec import EVENTS, event_from
from moorage.protocols.ripdock.errors import (
    POLICY_VIOLATION,
    ErrorCode,
    RipDockError,
    SecurityCode,
    invalid,
)
from moorage.protocols.ripdock.keys import PrivateKey, is_signed_by
from moorage.protocols.ripdock.times import SECOND, nanoseconds

Scope = Literal[
    "message:create",
    "message:cancel",
    "conversation:list",
    "conversation:sync",
    "conversation:delete",
    "conversation:title:generate",
    "agent:settings:update",
    "runtime:settings:update",
    "transfer:app_to_runtime",
    "transfer:runtime_to_app:ack",
]
SCOPES: tuple[Scope, ...] = get_args(Scope)
CLOCK_WINDOW = 300

NEEDED_SCOPE: dict[type[m.Message], Scope] = {
    m.ConversationCreate: "message:create",
    m.MessageCreate: "message:create",
    m.MessageCancel: "message:cancel",
    m.ConversationList: "conversation:list",
    m.ConversationSync: "conversation:sync",
    m.ConversationDelete: "conversation:delete",
    m.TitleGenerate: "conversation:title:generate",
    m.AgentSettingsUpdate: "agent:settings:update",
    m.RuntimeSettingsUpdate: "runtime:settings:update",
    m.TransferRequest: "transfer:app_to_runtime",
    m.TransferFailed: "transfer:app_to_runtime",
    m.ArtifactReceived: "transfer:runtime_to_app:ack",
    m.ArtifactFailed: "transfer:runtime_to_app:ack",
}
_BEFORE_RESUME = {m.Ping, m.Pong, m.AppIntroduction, m.SessionResume}
_AFTER_RESUME = {m.Ping, m.Pong, m.AppIntroduction, m.AppCapabilities, *NEEDED_SCOPE}
_NOBODYS_KEY = PrivateKey().public


def admit(members: dict[str, Any], scopes: Collection[str] | None) -> m.Message | None:
    """The event to act on, if any. `scopes` is `None` until the socket has resumed."""
    kind = EVENTS.get(members["type"])
    if kind is m.Error:
        return None  # To answer one, even a malformed one, could start an endless exchange.
    if kind and scopes is None and kind not in _BEFORE_RESUME:
        raise RipDockError("session.resume_required", "Resume the session first.")
    if kind and scopes is not None:
        if kind not in _AFTER_RESUME:
            raise invalid("An App may not send this event here.")
        if kind in NEEDED_SCOPE and NEEDED_SCOPE[kind] not in scopes:
            raise RipDockError("authorization.denied", f"This needs {NEEDED_SCOPE[kind]}.")
    try:
        return event_from(members)
    except RipDockError as error:
        if kind is m.SessionResume and not error.security and not _has_sound_proof(members):
            raise not_resumed("invalidSignature") from None
        raise


def check_proof(
    resume: m.SessionResume, key: m.PublicKey | None, runtime_id: str, route: str, now: float
) -> None:
    """`key` is that of the named Device, if there is one.

    The signature comes first, so whoever lacks the key gets one answer, after the same work.
    """
    proof = resume.resume_signature
    if not is_signed_by(resume, key or _NOBODYS_KEY):
        raise not_resumed("invalidSignature")
    if resume.runtime_id != runtime_id:
        raise not_resumed("runtimeIdentityMismatch")
    if proof.route != route:
        raise not_resumed("routeMismatch")
    if abs(nanoseconds(proof.timestamp) / SECOND - now) > CLOCK_WINDOW:
        raise not_resumed("staleResumeTimestamp")


def not_resumed(security: SecurityCode) -> RipDockError:
    codes: dict[SecurityCode, ErrorCode] = {
        "invalidSignature": "session.signature_invalid",
        "runtimeRevokedDevice": "session.revoked",
        "sessionExpired": "session.expired",
    }
    reason = codes.get(security, "session.invalid")
    return RipDockError(
        reason, "The session was not resumed.", security=security, close=POLICY_VIOLATION
    )


def _has_sound_proof(members: dict[str, Any]) -> bool:
    try:
        msgspec.convert(members.get("resume_signature"), m.ResumeSignature)
    except msgspec.ValidationError:
        return False
    return True
