"""The messages that the model is sent, derived from a session's events."""

from msgspec import Struct
from msgspec.structs import replace

from moorage.core import events
from moorage.core.events import Event
from moorage.core.model import AssistantMessage, Message, ToolResult, UserMessage
from moorage.core.store import WorkspaceStore
from moorage.core.text import listed
from moorage.runtime.log.tool_results import describe_changes

_TYPES = frozenset(
    kind.type
    for kind in (
        events.TurnStarted,
        events.MessageQueued,
        events.MessageDelivered,
        events.TextCompleted,
        events.CallAnswered,
        events.EffectsUndone,
        events.EffectsRedone,
        events.NoteAdded,
        events.CompactionApplied,
    )
)
_NOTE_LENGTH = 300
_CHANGES_LENGTH = 3000
_KEPT_NOTES = 20


class Line(Struct, frozen=True):
    """A message, and the first event that it comes from."""

    seq: int
    message: Message


class Conversation:
    """Reads only the events that are new to it, so its cost does not grow with the log."""

    def __init__(self, session: str, context_from: int) -> None:
        self.lines: list[Line] = []
        self.summary = ""
        self._session = session
        self._seen = context_from - 1
        # These wait, since nothing may come between a call and its result.
        self._queued: list[Line] = []
        self._notes: list[Line] = []

    @property
    def messages(self) -> tuple[Message, ...]:
        opening = f"[A summary of the conversation so far]\n{self.summary}"
        summary = [UserMessage(opening)] if self.summary else []
        return (*summary, *(line.message for line in self.lines))

    @property
    def call_ids(self) -> set[str]:
        replies = (line.message for line in self.lines)
        return {c.id for m in replies if isinstance(m, AssistantMessage) for c in m.calls}

    async def catch_up(self, store: WorkspaceStore) -> None:
        for event in await store.read_events(self._session, self._seen, types=_TYPES):
            self._add(event)
            self._seen = event.seq

    def _add(self, event: Event) -> None:
        match data := event.data:
            case events.TurnStarted(kind="agent"):
                self._deliver(event.seq, len(self._queued))
                self.lines.append(Line(event.seq, UserMessage(data.input)))
            case events.TurnStarted(kind="upload"):
                self._note(event.seq, f"The user added the file {data.input}")
            case events.TurnStarted(kind="restore" | "apply"):
                pass  # Each comes with a note.
            case events.NoteAdded():
                self._note(event.seq, data.text, _CHANGES_LENGTH)
            case events.TurnStarted() if data.input.startswith("[job "):
                self._note(event.seq, f"A background job ended: {data.input}")
            case events.TurnStarted():
                self._note(event.seq, f"The user ran this command: {data.input}")
            case events.EffectsUndone():
                self._note_changes(event.seq, "undid part of" if data.partial else "undid", data)
                if data.outside:
                    self._note(event.seq, f"These remain: {'; '.join(data.outside)}")
            case events.EffectsRedone():
                self._note_changes(event.seq, "redid", data)
            case events.MessageQueued():
                self._queued.append(Line(event.seq, UserMessage(data.text)))
            case events.MessageDelivered():
                self._deliver(event.seq, data.count)
            case events.TextCompleted():
                reply = AssistantMessage(data.text, data.calls, data.reasoning)
                self.lines.append(Line(event.seq, reply))
            case events.CallAnswered():
                self.lines.append(Line(event.seq, ToolResult(data.call, data.content, data.failed)))
            case events.CompactionApplied():
                self.summary = data.summary
                kept = [line for line in self.lines if line.seq >= data.keep_from]
                self.lines = [trimmed(line, data.output_limit) for line in kept]

    def _note_changes(self, seq: int, verb: str, reversal: events.Reversal) -> None:
        left = f". Left as they were: {listed([*reversal.left])}" if reversal.left else ""
        text = f"The user {verb} a turn: {describe_changes(reversal.changes)}{left}"
        self._note(seq, text, _CHANGES_LENGTH)

    def _note(self, seq: int, text: str, length: int = _NOTE_LENGTH) -> None:
        note = Line(seq, UserMessage(f"[{shortened(text, length)}]"))
        self._notes = [*self._notes[1 - _KEPT_NOTES :], note]

    def _deliver(self, seq: int, count: int) -> None:
        self.lines += [replace(line, seq=seq) for line in self._notes + self._queued[:count]]
        self._notes, self._queued = [], self._queued[count:]


def trimmed(line: Line, output_limit: int | None) -> Line:
    if output_limit is None or not isinstance(line.message, ToolResult):
        return line
    content = shortened(line.message.content, output_limit)
    return Line(line.seq, replace(line.message, content=content))


def shortened(text: str, limit: int) -> str:
    """The start and end of `text`. A text that was shortened to `limit` stays as it is."""
    gap = "\n[…]\n"
    if len(text) <= limit + len(gap):
        return text
    return text[: limit // 2] + gap + text[len(text) - limit // 2 :]
