"""A session's log, read as RipDock messages. The stream and `sync` share this, so they agree."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from moorage.core import events
from moorage.core.effects import FOLDER, Change
from moorage.core.events import Event
from moorage.core.text import inert_line
from moorage.gateways import wording
from moorage.gateways.ripdock.questions import question
from moorage.protocols.ripdock.messages import Activity, Role
from moorage.runtime.workspace import Workspace

OUTBOX = "outbox/"
_SUMMARY = 200
_ENDINGS = (events.TurnCompleted, events.TurnFailed, events.TurnCancelled, events.TurnWaiting)


class Text(Struct, frozen=True):
    message: str
    text: str


class Card(Struct, frozen=True):
    message: str
    activity: Activity


class Artifact(Struct, frozen=True):
    id: str
    message: str
    path: str
    size: int
    digest: str
    at: str


class Whole(Struct, frozen=True):
    """A message that is complete. `approval` is the request that it puts to the user."""

    id: str
    role: Role
    content: str
    at: str
    ending: str = ""
    approval: str | None = None


Piece = Text | Card | Artifact | Whole


@dataclass
class _Open:
    id: str
    texts: list[str] = field(default_factory=list)
    needs_break: bool = False


def message_id(session: str, seq: int) -> str:
    return f"{session}.{seq}"


class Transcript:
    """An assistant's message runs from where a turn starts or goes on to where it next rests."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._turn: str | None = None
        self._open: _Open | None = None
        self._pending: list[Change] = []
        self._questions: dict[str, str] = {}  # Those that are still open.
        self._running: dict[str, Card] = {}

    async def read(self, event: Event) -> AsyncIterator[Piece]:
        data = event.data
        if isinstance(data, events.TurnStarted) and data.kind == "agent":
            self._turn, self._open = event.turn, _Open(message_id(event.session, event.seq))
            self._questions.clear()
            yield Whole(f"{self._open.id}u", "user", data.input, event.at)
        elif isinstance(data, events.EffectsUndone | events.EffectsRedone):
            id, text = message_id(event.session, event.seq), wording.notice(data) or ""
            yield Text(id, text)
            yield Whole(id, "assistant", text, event.at)
        elif event.turn is not None and event.turn == self._turn:
            if isinstance(data, events.ApprovalRequested):
                changes = self._pending if data.kind == "files" else []
                self._questions[data.id] = await question(self._workspace, data, changes)
                yield self._aside(event, self._questions[data.id])
                yield self._close(event, data.id)
            else:
                for piece in self._pieces(event):
                    yield piece

    def _pieces(self, event: Event) -> list[Piece]:
        data, pieces = event.data, list[Piece]()
        if isinstance(data, events.TextDelta):
            return [self._say(event, data.text)] if data.channel == "reply" else []
        if text := wording.notice(data):
            pieces.append(self._aside(event, text))
        match data:
            case events.TextCompleted() | events.TurnInterrupted() if self._open:
                self._open.needs_break = True
            case events.MessageQueued():
                id = message_id(event.session, event.seq)
                pieces.append(Whole(f"{id}u", "user", data.text, event.at))
            case events.MessageDelivered() if self._open and self._open.texts:
                pieces.append(self._close(event))
                self._message(event)
            case events.CommandStarted():
                summary = inert_line(data.command[:_SUMMARY]) or "bash"
                activity = Activity("command", "running", summary, "bash", data.execution)
                self._running[data.execution] = Card(self._message(event).id, activity)
                pieces.append(self._running[data.execution])
            case events.CommandFinished() if data.execution in self._running:
                pieces.append(_finished(self._running.pop(data.execution), data))
            case events.EffectsReported():
                self._pending = data.changes
                pieces += self._artifacts(event, data)
            # The question has closed the message, so the wait that follows it adds nothing.
            case events.TurnWaiting() if self._open is None:
                pass
            case events.TurnWaiting() if self._questions:  # One of several has been answered.
                id, question = next(iter(self._questions.items()))
                pieces += [self._aside(event, question), self._close(event, id)]
            case events.ApprovalDecided():
                self._questions.pop(data.id, None)
            case _ if isinstance(data, _ENDINGS):
                pieces.append(self._close(event))
        return pieces

    def _message(self, event: Event) -> _Open:
        self._open = self._open or _Open(message_id(event.session, event.seq))
        return self._open

    def _say(self, event: Event, text: str) -> Text:
        message = self._message(event)
        if message.needs_break and message.texts:
            text = f"\n\n{text}"
        message.texts.append(text)
        message.needs_break = False
        return Text(message.id, text)

    def _aside(self, event: Event, text: str) -> Text:
        """A paragraph of our own. A fence that the model left open must not swallow it."""
        message = self._message(event)
        message.needs_break = True
        is_in_fence = "".join(message.texts).count("```") % 2
        piece = self._say(event, f"```\n\n{text}" if is_in_fence else text)
        message.needs_break = True
        return piece

    def _close(self, event: Event, approval: str | None = None) -> Whole:
        message, self._open = self._message(event), None
        return Whole(
            message.id, "assistant", "".join(message.texts), event.at, event.type, approval
        )

    def _artifacts(self, event: Event, report: events.EffectsReported) -> list[Artifact]:
        """Only what a command wrote is offered, so nothing gets out that the agent cannot read."""
        id = message_id(event.session, event.seq)
        return [
            Artifact(f"{id}.{n}", self._message(event).id, c.path, new.size, new.digest, event.at)
            for n, c in enumerate(report.changes if report.outcome == "applied" else ())
            if c.root == FOLDER and c.path.startswith(OUTBOX)
            if (new := c.after) and new.type == "file" and new.size and new.digest
        ]


def _finished(card: Card, end: events.CommandFinished) -> Card:
    status = "completed" if end.exit_code == 0 else "failed"
    details = {"exit_code": end.exit_code, "outcome": end.outcome}
    return Card(card.message, replace(card.activity, status=status, args=details))
