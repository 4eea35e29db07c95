"""The event log's vocabulary. Everything that happens in a session is one of these."""

from functools import cache
from typing import Any, ClassVar, Literal, get_args

import msgspec
from msgspec import Struct

from moorage.core.effects import Change, TimeChange
from moorage.core.model import Reasoning, ToolCall, Usage
from moorage.core.results import Mode, Outcome, Spill, Status
from moorage.core.sandbox import Stream
from moorage.core.scope import Scope

PROTOCOL_VERSION = 1

INVALID_REPLY = "invalid_reply"
"""The code of an `error.reported` that the model is told, so that it can do better."""

ApprovalKind = Literal["files", "connector", "host", "port"]
TurnKind = Literal["agent", "exec", "upload", "restore", "apply", "merge", "checkpoint"]
BranchEntryKind = Literal[
    "create", "command", "undo", "redo", "restore", "merge", "drop", "recover"
]
WriteOutcome = Literal["succeeded", "failed", "unknown", "not_sent"]


class Payload(Struct, frozen=True):
    """The `data` of an event. `type` names it in the envelope."""

    type: ClassVar[str]


class StoredImage(Struct, frozen=True):
    """An image for the model. `digest` names the blob that holds it."""

    media_type: str
    digest: str


class SessionStarted(Payload, frozen=True):
    """Its commands run on `branch`. A session that `merges` a branch works in the folder."""

    type = "session.started"
    mode: Mode
    model: str | None = None
    title: str = ""
    branch: str | None = None
    merges: str | None = None


class SessionUpdated(Payload, frozen=True):
    """Each member that is not null replaces the session's own."""

    type = "session.updated"
    mode: Mode | None = None
    model: str | None = None
    title: str | None = None
    archived: bool | None = None


class TurnStarted(Payload, frozen=True):
    """`input` is the user's message, the command of an `exec`, or the path of an `upload`. For a
    `restore`, an `apply` or a `merge`, it is that word and the ID or name that it was given. For a
    `checkpoint` of a wrapped program, it is the program's name and any prompt that it worked on.

    `timeout` is that of an `exec`, in seconds.
    """

    type = "turn.started"
    kind: TurnKind
    input: str
    mode: Mode
    model: str | None = None
    timeout: float | None = None
    images: tuple[StoredImage, ...] = ()
    branch: str | None = None


class TurnWaiting(Payload, frozen=True):
    type = "turn.waiting"
    approval: str


class TurnInterrupted(Payload, frozen=True):
    """The process that ran the turn stopped. The turn can be resumed."""

    type = "turn.interrupted"


class TurnResumed(Payload, frozen=True):
    type = "turn.resumed"


class TurnCompleted(Payload, frozen=True):
    type = "turn.completed"


class TurnFailed(Payload, frozen=True):
    type = "turn.failed"
    code: str
    message: str


class TurnCancelled(Payload, frozen=True):
    type = "turn.cancelled"


class MessageQueued(Payload, frozen=True):
    """A message sent during a turn. The model sees it before its next decision."""

    type = "message.queued"
    text: str
    images: tuple[StoredImage, ...] = ()


class MessageDelivered(Payload, frozen=True):
    """The oldest `count` queued messages have joined the conversation."""

    type = "message.delivered"
    count: int


class TextDelta(Payload, frozen=True):
    type = "text.delta"
    text: str
    channel: Literal["reply", "reasoning"] = "reply"


class TextCompleted(Payload, frozen=True):
    """A whole decision of the model. Deltas with no such event after them were abandoned."""

    type = "text.completed"
    text: str
    calls: tuple[ToolCall, ...] = ()
    reasoning: tuple[Reasoning, ...] = ()


class CallAnswered(Payload, frozen=True):
    """The one result of a tool call, as the model reads it."""

    type = "call.answered"
    call: str
    content: str
    failed: bool = False
    images: tuple[StoredImage, ...] = ()


class CommandStarted(Payload, frozen=True):
    """`call` is the tool call that asked for the command; an `exec` has none.

    With `background`, it only starts a job. The job's end is a second execution, which has `job`.
    """

    type = "command.started"
    execution: str
    command: str
    call: str | None = None
    background: bool = False
    job: int | None = None


class OutputDelta(Payload, frozen=True):
    type = "output.delta"
    execution: str
    stream: Stream
    text: str


class OutputTail(Payload, frozen=True):
    """The newest text of a stream whose deltas have stopped. It replaces the tail before it.

    `left_out` counts the bytes between the last delta and this text.
    """

    type = "output.tail"
    execution: str
    stream: Stream
    text: str
    left_out: int


class CommandFinished(Payload, frozen=True):
    """An `effects.reported` follows in the same commit unless `outcome` is `unchanged`."""

    type = "command.finished"
    execution: str
    status: Status
    exit_code: int | None
    outcome: Outcome
    stdout: str = ""
    stderr: str = ""
    seconds: float = 0.0
    notes: tuple[str, ...] = ()
    stdout_spill: Spill | None = None
    stderr_spill: Spill | None = None
    sandbox: str | None = None
    images: tuple[StoredImage, ...] = ()


class ShellChanged(Payload, frozen=True):
    """Where the session's next command starts, and how its variables differ from a new shell's.

    A null is unset. `withheld` names variables that look secret, whose values are not in the log.
    """

    type = "shell.changed"
    directory: str
    variables: dict[str, str | None]
    withheld: tuple[str, ...] = ()


class ScopeSet(Payload, frozen=True):
    """What the session's commands may reach from now on."""

    type = "scope.set"
    scope: Scope


class EffectsReported(Payload, frozen=True):
    """What became of a command's changes. After `pending`, a second report gives the end.

    `notes` say why a path is among the `conflicts`, or what applying could not keep. A pending
    report has the `times` that approval would also set.

    Changes that are `kept` can still be applied. Another program changed the `raced` paths while
    the command ran, so their `before` is not the version that the command started from. If only a
    part is approved, a report that discards the rest comes just before the one that applies it.
    """

    type = "effects.reported"
    execution: str
    outcome: Outcome
    changes: list[Change]
    conflicts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    times: tuple[TimeChange, ...] = ()
    kept: bool = False
    raced: tuple[str, ...] = ()


class EffectsUndone(Payload, frozen=True):
    """`changes` took `turn` back. `left` names paths that stayed, as the user has used them.

    `outside` tells of the writes that connectors have made since that turn began. They remain.
    `notes` say what could not be restored, such as a file's owner. If it is `partial`, the rest
    of the turn is still in effect.
    """

    type = "effects.undone"
    turn: str
    changes: list[Change]
    left: tuple[str, ...] = ()
    outside: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    partial: bool = False


class EffectsRedone(Payload, frozen=True):
    """`changes` took back the newest undo of `turn`. If it is `partial`, an earlier one remains."""

    type = "effects.redone"
    turn: str
    changes: list[Change]
    left: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    partial: bool = False


Reversal = EffectsUndone | EffectsRedone


class BranchChanged(Payload, frozen=True):
    """An entry of a branch's own journal, whose `number` rises from 1 across all sessions.

    `turn` made the `changes`, or had them undone or redone. Those of a `merge` were offered to the
    folder, and count as merged for as long as that turn is applied and not undone.
    """

    type = "branch.changed"
    branch: str
    number: int
    kind: BranchEntryKind
    turn: str | None = None
    changes: list[Change] = []


class NoteAdded(Payload, frozen=True):
    """Tells the model of something that the user did to the files."""

    type = "note.added"
    text: str


class Concern(Struct, frozen=True):
    """One reason for asking, and the paths that it applies to."""

    rule: str
    description: str
    paths: tuple[str, ...] = ()


class ConnectorRequest(Struct, frozen=True):
    """A call that writes. `text` is exactly what is sent, less the credentials: show all of it.

    Only the `attachment` under which it was made can send it.
    """

    connector: str
    tool: str
    arguments: dict[str, Any]
    text: str
    attachment: str

    @property
    def subject(self) -> str:
        return f"{self.connector} {self.tool}"


class ApprovalRequested(Payload, frozen=True):
    """`subject` is what a request is about if that is not files, such as a host's name.

    One of the kind `connector` has the `request` that approval would send.
    """

    type = "approval.requested"
    id: str
    kind: ApprovalKind
    execution: str
    command: str
    concerns: tuple[Concern, ...]
    subject: str = ""
    request: ConnectorRequest | None = None


class ApprovalDecided(Payload, frozen=True):
    type = "approval.decided"
    id: str
    approved: bool
    reason: str = ""


class ConnectorDeclared(Payload, frozen=True):
    """How a declaration travels with a workspace. It holds no secret and grants nothing."""

    type = "connector.declared"
    name: str
    declaration: dict[str, Any]


class ConnectorSent(Payload, frozen=True):
    """Stored before a write leaves. One `connector.answered` follows, even after a crash."""

    type = "connector.sent"
    id: str
    execution: str
    request: ConnectorRequest
    approval: str | None = None


class ConnectorAnswered(Payload, frozen=True):
    """`reply` is the start and the end of the service's reply, or else says why there is none."""

    type = "connector.answered"
    id: str
    outcome: WriteOutcome
    status: int | None = None
    reply: str = ""


class UsageReported(Payload, frozen=True):
    """The tokens of one decision, and the turn's total so far."""

    type = "usage.reported"
    usage: Usage
    total: Usage


class CompactionApplied(Payload, frozen=True):
    """Shrinks what the model is sent, never the log.

    Messages from before the event `keep_from` give way to `summary`. If there is an
    `output_limit`, the tool results that remain are cut to that many characters.
    """

    type = "compaction.applied"
    summary: str
    keep_from: int
    output_limit: int | None = None


class ErrorReported(Payload, frozen=True):
    """Something went wrong that does not end the turn."""

    type = "error.reported"
    code: str
    message: str


EventData = (
    SessionStarted
    | SessionUpdated
    | TurnStarted
    | TurnWaiting
    | TurnInterrupted
    | TurnResumed
    | TurnCompleted
    | TurnFailed
    | TurnCancelled
    | MessageQueued
    | MessageDelivered
    | TextDelta
    | TextCompleted
    | CallAnswered
    | CommandStarted
    | OutputDelta
    | OutputTail
    | CommandFinished
    | ShellChanged
    | ScopeSet
    | EffectsReported
    | EffectsUndone
    | EffectsRedone
    | BranchChanged
    | NoteAdded
    | ApprovalRequested
    | ApprovalDecided
    | ConnectorDeclared
    | ConnectorSent
    | ConnectorAnswered
    | UsageReported
    | CompactionApplied
    | ErrorReported
)

PAYLOAD_TYPES: dict[str, type[EventData]] = {kind.type: kind for kind in get_args(EventData)}


class Event(Struct, frozen=True):
    """`data` is raw JSON only for a type from a later minor version, which readers skip."""

    v: int
    seq: int
    session: str
    turn: str | None
    type: str
    at: str
    data: EventData | msgspec.Raw

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()


def decode_payload(event_type: str, data: bytes) -> EventData | msgspec.Raw:
    if event_type not in PAYLOAD_TYPES:
        return msgspec.Raw(data)
    return _decoder(event_type).decode(data)


@cache
def _decoder(event_type: str) -> msgspec.json.Decoder[EventData]:
    return msgspec.json.Decoder(PAYLOAD_TYPES[event_type])
