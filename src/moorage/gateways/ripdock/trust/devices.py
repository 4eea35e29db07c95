"""A Device's record, and the rules by which it changes. No I/O, no clock."""

import math
import secrets
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from moorage.core.results import Mode
from moorage.gateways.ripdock.trust.limits import Limits
from moorage.protocols.ripdock.admission import SCOPES, Scope, not_resumed
from moorage.protocols.ripdock.messages import DeviceIdentity, TrustState

# What a Device may do beyond RipDock's scopes.
Grant = Literal["approve", "undo", "loosen"]
Standing = Literal["pendingApproval", "trusted", "rejected", "revoked"]


class Device(Struct, frozen=True):
    identity: DeviceIdentity
    standing: Standing
    since: float
    session_id: str
    seen_at: float = 0
    invitation: str = ""
    """The pairing code's ID, if the Device came with one."""
    attachment: str = ""
    """Names the newest socket. Any other one closes itself, in whichever process it is."""
    scopes: tuple[Scope, ...] = SCOPES
    grants: tuple[Grant, ...] = ("approve", "undo")
    mode: Mode | None = None
    shows_commands: bool = True
    conversations: tuple[str, ...] = ()
    """Where it spoke last."""
    shown: tuple[tuple[str, str], ...] = ()
    """The conversations and IDs of the approvals that it was shown and has not answered."""

    @property
    def id(self) -> str:
        return self.identity.device_id.lower()

    def deadline(self, limits: Limits) -> float:
        return {
            "pendingApproval": self.since + limits.pending,
            "rejected": self.since + limits.rejection,
            "trusted": min(self.seen_at + limits.idle, self.since + limits.session),
            "revoked": math.inf,
        }[self.standing]

    def state(self, limits: Limits, now: float) -> TrustState:
        return self.standing if now < self.deadline(limits) else "expired"

    def check_trust(self, limits: Limits, now: float) -> None:
        if self.standing == "revoked":
            raise not_resumed("runtimeRevokedDevice")
        if self.standing != "trusted":
            raise not_resumed("deviceNotTrusted")
        if now >= self.deadline(limits):
            raise not_resumed("sessionExpired")


def new_session_id() -> str:
    return secrets.token_urlsafe(24)


def state_of(
    device: Device | None, claim: DeviceIdentity, limits: Limits, now: float
) -> TrustState:
    if device is None:
        return "notFound"
    if device.identity.public_key != claim.public_key:
        return "identityMismatch"
    return device.state(limits, now)


def requested(device: Device | None, claim: DeviceIdentity, limits: Limits, now: float) -> Device:
    """The first key and name stay, so that a stranger cannot change what the operator approves."""
    if device is None:
        return Device(claim, "pendingApproval", now, new_session_id())
    match state_of(device, claim, limits, now):
        case "pendingApproval":
            return replace(device, since=now)
        case "expired":
            return withdrawn(device, "pendingApproval", now)
    return device


def approved(device: Device, limits: Limits, now: float) -> Device:
    if device.state(limits, now) == "trusted":
        return device
    if device.standing != "pendingApproval":
        device = withdrawn(device, "pendingApproval", now)
    return replace(device, standing="trusted", since=now, seen_at=now)


def withdrawn(device: Device, standing: Standing, now: float) -> Device:
    """With its session ended, and its socket with it."""
    return replace(
        device, standing=standing, since=now, session_id=new_session_id(), attachment="", shown=()
    )


def resumed(device: Device, session_id: str, attachment: str, limits: Limits, now: float) -> Device:
    """For a resume whose proof holds. Rotation leaves the absolute lifetime as it is."""
    device.check_trust(limits, now)
    if not secrets.compare_digest(session_id.encode(), device.session_id.encode()):
        raise not_resumed("deviceNotTrusted")
    return replace(device, session_id=new_session_id(), attachment=attachment, seen_at=now)
