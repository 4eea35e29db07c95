"""The messages that the model is sent, derived from a session's events."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from moorage.core import events
from moorage.core.errors import NotFoundError
from moorage.core.events import Event, StoredImage
from moorage.core.images import without_images
from moorage.core.model import AssistantMessage, Image, Message, ToolResult, UserMessage
from moorage.core.store import WorkspaceStore
from moorage.core.text import listed
from moorage.runtime.log.token_estimate import message_tokens
from moorage.runtime.log.tool_results import describe_changes

_TYPES = frozenset(
    kind.type
    for kind in (
        events.TurnStarted,
        events.TurnCancelled,
        events.MessageQueued,
        events.MessageDelivered,
        events.TextCompleted,
        events.CallAnswered,
        events.EffectsUndone,
        events.EffectsRedone,
        events.NoteAdded,
        events.CompactionApplied,
        events.ErrorReported,
    )
)
_NOTE_LENGTH = 300
_CHANGES_LENGTH = 3000
_KEPT_NOTES = 20
_CANCELLED = "[The user cancelled that request. Do not go on with it, unless they ask again.]"

Purpose = Literal["task", "amendment", "other"]


class Line(Struct, frozen=True):
    """A message, the event at which it joined the conversation, and its estimated tokens.

    A `task` began a turn, and an `amendment` steered or cancelled one.
    """

    seq: int
    message: Message
    tokens: int
    purpose: Purpose


def _line(seq: int, message: Message, purpose: Purpose = "other") -> Line:
    return Line(seq, message, message_tokens(message), purpose)


class Conversation:
    """Reads only the events that are new to it, so its cost does not grow with the log."""

    def __init__(self, session: str, context_from: int) -> None:
        self.lines: list[Line] = []
        self.summary = ""
        self.token_scale = 1.0
        """How far the model's own count of the last request was above the estimate."""
        self._session = session
        self._seen = context_from - 1
        self._agent_turn: str | None = None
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
            await self._add(store, event)
            self._seen = event.seq

    async def _add(self, store: WorkspaceStore, event: Event) -> None:
        seq = event.seq
        match data := event.data:
            case events.TurnStarted(kind="agent"):
                self._agent_turn = event.turn
                task = await _with_images(store, UserMessage(data.input), data.images)
                self._deliver(seq, len(self._queued))
                self.lines.append(_line(seq, task, "task"))
            case events.TurnStarted(kind="upload"):
                self._note(seq, f"The user added the file {data.input}")
            case events.TurnStarted(kind="restore" | "apply"):
                pass  # Each comes with a note.
            case events.NoteAdded():
                self._note(seq, data.text, _CHANGES_LENGTH)
            case events.TurnStarted() if data.input.startswith("[job "):
                self._note(seq, f"A background job ended: {data.input}")
            case events.TurnStarted():
                self._note(seq, f"The user ran this command: {data.input}")
            case events.TurnCancelled() if event.turn == self._agent_turn:
                self._deliver(seq, len(self._queued))
                self.lines.append(_line(seq, UserMessage(_CANCELLED), "amendment"))
            case events.EffectsUndone():
                self._note_changes(seq, "undid part of" if data.partial else "undid", data)
                if data.outside:
                    self._note(seq, f"These remain: {'; '.join(data.outside)}")
            case events.EffectsRedone():
                self._note_changes(seq, "redid", data)
            case events.MessageQueued():
                message = await _with_images(store, UserMessage(data.text), data.images)
                self._queued.append(_line(seq, message, "amendment"))
            case events.MessageDelivered():
                if data.count > len(self._queued):
                    await self._requeue(store, event, data.count)
                self._deliver(seq, data.count)
            case events.TextCompleted():
                self._agent_turn = event.turn
                self.lines.append(
                    _line(seq, AssistantMessage(data.text, data.calls, data.reasoning))
                )
            case events.CallAnswered():
                result = ToolResult(data.call, data.content, data.failed)
                self.lines.append(_line(seq, await _with_images(store, result, data.images)))
            case events.ErrorReported(code=events.INVALID_REPLY):
                note = f"[Your last reply was dropped. {data.message}]"
                self.lines.append(_line(seq, UserMessage(note)))
            case events.CompactionApplied():
                self.summary = data.summary
                kept = [line for line in self.lines if line.seq >= data.keep_from]
                self.lines = [trimmed(line, data.output_limit) for line in kept]

    async def _requeue(self, store: WorkspaceStore, delivery: Event, count: int) -> None:
        """Fetch messages that were queued before the point from which a compacted log is read."""
        types = [events.MessageQueued.type]
        queued = await store.read_events(self._session, 0, turn=delivery.turn, types=types)
        self._queued = []
        for event in [each for each in queued if each.seq < delivery.seq][-count:]:
            await self._add(store, event)

    def _note_changes(self, seq: int, verb: str, reversal: events.Reversal) -> None:
        left = f". Left as they were: {listed([*reversal.left])}" if reversal.left else ""
        text = f"The user {verb} a turn: {describe_changes(reversal.changes)}{left}"
        self._note(seq, text, _CHANGES_LENGTH)

    def _note(self, seq: int, text: str, length: int = _NOTE_LENGTH) -> None:
        note = _line(seq, UserMessage(f"[{shortened(text, length)}]"))
        self._notes = [*self._notes[1 - _KEPT_NOTES :], note]

    def _deliver(self, seq: int, count: int) -> None:
        self.lines += [replace(line, seq=seq) for line in self._notes + self._queued[:count]]
        self._notes, self._queued = [], self._queued[count:]


async def _with_images(
    store: WorkspaceStore, message: UserMessage | ToolResult, stored: Sequence[StoredImage]
) -> Message:
    if not stored:
        return message
    images = []
    for each in stored:
        data = b""
        with suppress(NotFoundError):  # `gc` has removed it.
            data = await store.read_blob(each.digest)
        images.append(Image(each.media_type, data))
    message = replace(message, images=tuple(images))
    return without_images(message, "it is no longer stored", lambda image: not image.data)


def trimmed(line: Line, output_limit: int | None) -> Line:
    if output_limit is None or not isinstance(line.message, ToolResult):
        return line
    result = replace(line.message, content=shortened(line.message.content, output_limit))
    return _line(line.seq, without_images(result, "there was no room for it"))


def shortened(text: str, limit: int) -> str:
    """The start and end of `text`. A text that was shortened to `limit` stays as it is."""
    gap = "\n[…]\n"
    if len(text) <= limit + len(gap):
        return text
    return text[: limit // 2] + gap + text[len(text) - limit // 2 :]
