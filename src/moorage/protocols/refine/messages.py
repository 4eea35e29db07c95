"""Every message of Protocol 1.0, and the codec between them and frames."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from moorage.protocols.refine.errors import ProtocolError
from moorage.protocols.refine.frames import frame
from moorage.protocols.refine.presentation import (
    ActionKey,
    ActionKind,
    Explanation,
    Obstacle,
    Presentation,
)
from moorage.protocols.refine.values import (
    ApplyOutcome,
    ApplyRequest,
    Attention,
    Identifier,
    Intent,
    Snapshot,
    Value,
    distinct,
    require,
)

LAST_SEQUENCE = 2**32 - 1

UInt16 = Annotated[int, Meta(ge=0, le=2**16 - 1)]
SequenceNumber = Annotated[int, Meta(ge=1, le=LAST_SEQUENCE)]
Token = Annotated[str, Meta(pattern=r"\A[0-9A-F]{64}\Z")]
Capabilities = Annotated[tuple[Identifier, ...], Meta(max_length=64)]
ResyncReason = Literal[
    "documentNotOpen", "conflictingRevision", "reusedRevision", "invalidDocument"
]
Refusal = Literal["stale", "unsupportedAction", Obstacle]
Recovery = Literal["none", "retry", "newRun"]
RejectionReason = Literal[
    "incompatibleProtocol", "invalidClient", "runUnavailable", "serverBusy", "engineUnavailable"
]
FaultCode = Literal[
    "invalidSequence", "malformedMessage", "resourceLimit", "internalError", "invalidDocument",
    "unsupportedSource", "engineUnavailable",
]  # fmt: skip

_RECOVERIES = {
    "incompatibleProtocol": ("none",),
    "invalidClient": ("none",),
    "runUnavailable": ("newRun", "retry"),
    "serverBusy": ("retry",),
    "engineUnavailable": ("retry",),
}
_FIXED_SEVERITY = {
    "invalidSequence": True,
    "invalidDocument": False,
    "unsupportedSource": False,
    "engineUnavailable": False,
}


class Version(Value, frozen=True):
    major: UInt16
    minor: UInt16


VERSION = Version(1, 0)


class Typed(Value, frozen=True, tag_field="type", tag=lambda name: name[0].lower() + name[1:]):
    """Its `type` is its name."""


class Identity(Value, frozen=True):
    """Use a reverse-domain `id`. Those that start with `refine-` are the makers'."""

    id: Identifier
    version: Identifier
    host: Identifier


class Frontend(Value, frozen=True):
    id: Identifier


class HostCapabilities(Value, frozen=True):
    interceptable_suggestion_action_keys: tuple[ActionKey, ...]

    def __post_init__(self) -> None:
        require(distinct(self.interceptable_suggestion_action_keys), "a key is listed twice")


class Hello(Typed, frozen=True):
    protocol: Version
    client: Identity
    host_capabilities: HostCapabilities
    run_id: Identifier
    launch_token: Token
    capabilities: Capabilities
    frontend: Frontend | None = None

    def __post_init__(self) -> None:
        require(self.protocol == VERSION, "the protocol is not 1.0")
        require(distinct(self.capabilities), "a capability is offered twice")

    def __repr__(self) -> str:
        return f"Hello(client={self.client!r}, run_id={self.run_id!r})"


class Limits(Value, frozen=True):
    max_frame_bytes: Literal[8_388_608]
    max_sources: Literal[2]
    max_source_bytes: Literal[1_048_576]


LIMITS = Limits(8_388_608, 2, 1_048_576)


class Welcome(Typed, frozen=True):
    protocol: Version
    server_epoch: Identifier
    run_resumed: bool
    limits: Limits
    capabilities: Capabilities

    def __post_init__(self) -> None:
        require(self.protocol == VERSION, "the protocol is not 1.0")
        require(distinct(self.capabilities), "a capability is activated twice")
        # Section 9: only a registered capability may be activated, and the registry is empty.
        require(not self.capabilities, "an unknown capability is active", "unpublished-capability")


class Rejected(Typed, frozen=True):
    reason: RejectionReason
    recovery: Recovery
    protocol: Version
    received_protocol: Version | None = None

    def __post_init__(self) -> None:
        require(self.protocol == VERSION, "the protocol is not 1.0")
        require(self.recovery in _RECOVERIES[self.reason], "a rejection has a wrong recovery")
        fits = (self.received_protocol is not None) == (self.reason == "incompatibleProtocol")
        require(fits, "receivedProtocol does not fit the reason")


class OpenDocument(Typed, frozen=True):
    snapshot: Snapshot


class ReplaceDocument(Typed, frozen=True):
    snapshot: Snapshot


class UpdateAttention(Typed, frozen=True):
    revision: Identifier
    attention: Attention


class RequestCheck(Typed, frozen=True):
    revision: Identifier
    intent: Intent | None = None


class SuggestionReference(Value, frozen=True):
    id: Identifier
    document_revision: Identifier


class PerformAction(Typed, frozen=True):
    action_id: Identifier
    kind: ActionKind
    suggestion: SuggestionReference


class CompleteApply(Typed, frozen=True):
    transaction_id: Identifier
    outcome: ApplyOutcome


class CloseDocument(Typed, frozen=True):
    pass


class DocumentAccepted(Typed, frozen=True):
    revision: Identifier


class ResyncRequired(Typed, frozen=True):
    reason: ResyncReason


class PresentationContentReplaced(Typed, frozen=True):
    check_id: Identifier
    content: Presentation


class ApplyRequested(Typed, frozen=True):
    action_id: Identifier
    transaction_id: Identifier
    request: ApplyRequest


class ExplanationReplaced(Typed, frozen=True):
    action_id: Identifier
    update: Explanation


class ActionCompleted(Typed, frozen=True):
    action_id: Identifier


class ActionRejected(Typed, frozen=True):
    action_id: Identifier
    reason: Refusal


class Fault(Typed, frozen=True):
    code: FaultCode
    fatal: bool

    def __post_init__(self) -> None:
        fits = _FIXED_SEVERITY.get(self.code, self.fatal) == self.fatal
        require(fits, "a fault has a severity that its code forbids")


CommandBody = (
    OpenDocument
    | ReplaceDocument
    | UpdateAttention
    | RequestCheck
    | PerformAction
    | CompleteApply
    | CloseDocument
)
EventBody = (
    DocumentAccepted
    | ResyncRequired
    | PresentationContentReplaced
    | ApplyRequested
    | ExplanationReplaced
    | ActionCompleted
    | ActionRejected
    | Fault
)


class Command(Typed, frozen=True):
    sequence: SequenceNumber
    id: Identifier
    command: CommandBody


class Event(Typed, frozen=True):
    sequence: SequenceNumber
    epoch: Identifier
    event: EventBody
    cause_command_id: Identifier | None = None


Message = Hello | Welcome | Rejected | Command | Event


def convert(value: object, shape: Any) -> Any:
    """A value that has passed the portable profile, as `shape`."""
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        # msgspec quotes a wrong enum value, which is the peer's text. Keep only the place.
        what, _, place = str(error).rpartition(" - at ")
        what = what or place
        detail = "an unknown value" if what.startswith("Invalid") else what[0].lower() + what[1:]
        raise ProtocolError("schema", f"{detail} at {place}" if what != place else detail) from None


def decode(value: object) -> Message:
    message: Message = convert(value, Message)
    return message


def encode(message: Message) -> bytes:
    try:
        return frame(msgspec.json.encode(message))
    except UnicodeEncodeError:
        raise ProtocolError("unpaired-surrogate", "a string has half a surrogate pair") from None


def encode_checked(message: Message) -> bytes:
    """For a message with a caller's values, since making a struct checks no pattern or bound."""
    decode(msgspec.to_builtins(message))
    return encode(message)
