"""What an App knows, and how each event changes it. No I/O, no clock."""

from dataclasses import dataclass, field
from typing import get_args

from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock.app.explanations import explained
from moorage.protocols.ripdock.app.updates import BlockAdded, Completed, Failed, TextAdded, Update
from moorage.protocols.ripdock.codec import envelope, event_from
from moorage.protocols.ripdock.errors import ErrorCode, RipDockError
from moorage.protocols.ripdock.times import EPOCH


def read(frame: str | bytes, limit: int, tolerant: bool) -> m.Message | RipDockError:
    """An event, or the error to answer with. Bad news counts even if it is malformed."""
    members = {}
    try:
        members = envelope(frame, limit)
        return event_from(members, tolerant=tolerant)
    except RipDockError as error:
        if members.get("type") == m.SessionExpired.type:
            return m.SessionExpired("?", "session.expired")
        if members.get("type") != m.Error.type:
            return error
    code, about = members.get("code"), members.get("conversation_id")
    known: ErrorCode = next((c for c in get_args(ErrorCode) if c == code), "runtime.unavailable")
    return m.Error(known, "?", about if isinstance(about, str) and about else None)


@dataclass
class Entry:
    """One message of a conversation."""

    id: str
    role: m.Role
    text: str = ""
    blocks: list[m.Block] = field(default_factory=list)
    is_complete: bool = False
    is_synced: bool = False
    held: str = ""  # Text that came after a gap, and so may not follow on from `text`.
    has_ended: bool = False


@dataclass
class Conversation:
    id: str
    agent: str
    entries: list[Entry] = field(default_factory=list)
    cursor: str = EPOCH
    is_waiting: bool = False
    has_gap: bool = False

    @property
    def unfinished(self) -> Entry | None:
        return next((entry for entry in reversed(self.entries) if not entry.is_complete), None)

    def entry(self, id: str | None) -> Entry:
        found = next((e for e in reversed(self.entries) if e.id == id), None)
        if not (found := found if id else self.unfinished):
            self.entries.append(found := Entry(id or f"unnamed-{len(self.entries)}", "assistant"))
        return found

    def finish(self, entry: Entry, rest: str) -> list[Update]:
        entry.text, entry.held, entry.is_complete = entry.text + rest, "", True
        self.is_waiting, self.has_gap = False, self.has_gap and self.unfinished is not None
        added: list[Update] = [TextAdded(self.id, entry.id, rest)] if rest else []
        return [*added, Completed(self.id, entry.id)]

    def merge(self, synced: m.ConversationSynced) -> list[Update]:
        """The first sync only loads the past. Later ones report what was missed."""
        updates, is_news = list[Update](), self.cursor != EPOCH or self.has_gap
        for message in synced.messages:
            if (entry := self._counterpart(message)) is None:
                entry = Entry(message.message_id, message.role, is_complete=not is_news)
                marks = [n for n, each in enumerate(self.entries, 1) if each.is_synced]
                self.entries.insert(max(marks, default=0), entry)
            if entry.role == "assistant" and not entry.is_complete:
                follows_on = message.content.startswith(entry.text)
                updates += self.finish(entry, message.content[len(entry.text) * follows_on :])
            entry.id, entry.text = message.message_id, message.content
            entry.is_complete = entry.is_synced = True
        self.cursor = synced.cursor
        return updates

    def settle(self, *, was_synced: bool) -> list[Update]:
        """After the sync that a gap calls for: deal with what it did not account for."""
        updates = list[Update]()
        for entry in self.entries:
            if entry.has_ended and not entry.is_complete:
                updates += self.finish(entry, entry.held)
        last = self.entries[-1] if self.entries else None
        if was_synced and self.has_gap and last and last.role == "user" and not last.is_synced:
            self.is_waiting = self.has_gap = False
            cause = "The connection broke, and the last message may not have arrived."
            updates.append(Failed(self.id, RipDockError("runtime.unavailable", cause)))
        return updates

    def _counterpart(self, message: m.SyncedMessage) -> Entry | None:
        """A user's message has no ID until now, and some Runtimes use other IDs in a sync."""
        alike = (
            entry
            for entry in self.entries
            if not entry.is_synced and entry.role == message.role
            if (entry.text or not entry.is_complete) and message.content.startswith(entry.text)
        )
        return next((e for e in self.entries if e.id == message.message_id), next(alike, None))


@dataclass
class AppState:
    runtime_id: str
    limit: int = m.MAX_MESSAGE_BYTES
    capabilities: m.RuntimeCapabilities | None = None
    agents: tuple[m.Agent, ...] | None = None
    commands: tuple[m.SlashCommand, ...] = ()
    settings: tuple[m.RuntimeSetting, ...] = ()
    conversations: dict[str, Conversation] = field(default_factory=dict)
    deleted: set[str] = field(default_factory=set)
    cancelled: str | None = None
    latest: str | None = None  # Where an event that names no conversation belongs.

    def conversation(self, id: str, agent: str = "") -> Conversation:
        conversation = self.conversations.setdefault(id, Conversation(id, agent))
        conversation.agent = conversation.agent or agent
        return conversation

    def sent(self, message: m.MessageCreate) -> None:
        conversation = self.conversation(message.conversation_id, message.agent_id)
        entry = Entry(message.client_message_id, "user", message.content, is_complete=True)
        conversation.entries.append(entry)
        conversation.is_waiting, self.latest, self.cancelled = True, conversation.id, None

    def disconnected(self) -> None:
        for conversation in self.conversations.values():
            conversation.has_gap = conversation.is_waiting or bool(conversation.unfinished)

    def receive(self, message: m.Message) -> list[Update]:
        if getattr(message, "runtime_id", None) not in (None, self.runtime_id):
            return []
        if getattr(message, "conversation_id", None) in self.deleted:
            return []
        match message:
            case m.EndpointPolicy():
                self.limit = message.payload.max_message_bytes
            case m.RuntimeCapabilities():
                self.capabilities = message
            case m.RuntimeAgents():
                self.agents = message.agents
            case m.RuntimeSlashCommands():
                self.commands = message.commands
            case m.RuntimeSettings():
                self.settings = message.settings
            case m.ConversationCreated():
                self.conversation(message.conversation_id, message.agent_id)
            case m.ConversationSynced():
                return self.conversation(message.conversation_id, message.agent_id).merge(message)
            case m.ConversationDeleted():
                self.conversations.pop(message.conversation_id, None)
                self.deleted.add(message.conversation_id)
            case m.MessageDelta() | m.MessageBlock() | m.MessageCompleted():
                if (id := message.conversation_id or self.latest) and id not in self.deleted:
                    return _streamed(self.conversation(id), message)
            # Some Runtimes confirm a cancellation only like this, with no IDs.
            case m.RuntimeStatus(status="interrupted"):
                stopped, self.cancelled = self.conversations.get(self.cancelled or ""), None
                if stopped and stopped.is_waiting:
                    return stopped.finish(stopped.entry(None), "")
            case m.Error():
                return self.failed(message)
        return []

    def failed(self, error: m.Error) -> list[Update]:
        if conversation := self.conversations.get(error.conversation_id or self.latest or ""):
            conversation.is_waiting = False
            if error.code == "runtime.unavailable" and (entry := conversation.unfinished):
                entry.is_complete = not conversation.has_gap
        return [
            Failed(error.conversation_id, explained(error.code, error.connection_security_error))
        ]


def _streamed(
    conversation: Conversation, event: m.MessageDelta | m.MessageBlock | m.MessageCompleted
) -> list[Update]:
    entry = conversation.entry(event.message_id)
    if isinstance(event, m.MessageBlock):
        entry.blocks.append(event.block)
        return [BlockAdded(conversation.id, entry.id, event.block)]
    if entry.is_synced:  # A sync has overtaken the stream.
        return []
    if isinstance(event, m.MessageCompleted):
        entry.has_ended = True
        return [] if conversation.has_gap else conversation.finish(entry, entry.held)
    if conversation.has_gap:
        entry.held += event.delta
        return []
    entry.text += event.delta
    return [TextAdded(conversation.id, entry.id, event.delta)]
