"""Conversations and their messages (§11)."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from moorage.protocols.ripdock.messages.fields import (
    NOT_BLANK,
    Count,
    Cursor,
    Message,
    Model,
    Role,
    Text,
    require_distinct,
)

BlockKind = Literal[
    "text",
    "markdown",
    "code",
    "log",
    "data",
    "activity.status",
    "activity.plan",
    "activity.notice",
    "activity.tool.call",
    "activity.tool.progress",
    "activity.tool.result",
    "activity.tool.error",
    "activity.tool.retry",
    "activity.file.search",
    "activity.file.resolve",
    "activity.artifact.register",
    "activity.code.run",
    "activity.model.info",
    "artifact.reference",
]
BlockType = Literal[
    "text/plain",
    "text/markdown",
    "text/code",
    "text/log",
    "application/json",
    "application/yaml",
    "application/vnd.ripdock.activity+json",
    "application/vnd.ripdock.artifact+json",
]
ACTIVITY: BlockType = "application/vnd.ripdock.activity+json"

_Namespace = Annotated[str, Meta(pattern=r"^[a-z][a-z0-9_]{0,63}\Z")]
Extensions = dict[_Namespace, dict[str, Any]]


class Activity(Model, frozen=True):
    """The content of an activity block. Read it tolerantly, as it has no schema."""

    category: Literal[
        "command",
        "file",
        "search",
        "browser",
        "media",
        "memory",
        "skill",
        "delegation",
        "background_job",
        "message_delivery",
        "runtime",
    ]
    status: Literal["pending", "running", "completed", "failed", "retrying"]
    summary: Text
    tool: str | None = None
    detail_id: str | None = None
    args: Any = None


class Block(Model, frozen=True):
    kind: BlockKind
    mime_type: BlockType
    content: str
    language: Text | None = None
    title: Text | None = None
    copyable: bool | None = None
    wrap: bool | None = None
    collapsed: bool | None = None


class Routed(Message, frozen=True):
    """An event for, or from, one agent."""

    runtime_id: Text
    agent_id: Text


class ConversationCreate(Routed, frozen=True):
    type = "conversation.create"
    client_message_id: Text


class ConversationCreated(Routed, frozen=True):
    type = "conversation.created"
    conversation_id: Text
    client_message_id: Text
    created_at: Cursor
    title: Text | None = None


class ConversationList(Routed, frozen=True):
    type = "conversation.list"


class Summary(Model, frozen=True):
    conversation_id: Text
    title: Text | None = None
    created_at: Cursor | None = None
    updated_at: Cursor | None = None
    message_count: Count | None = None
    preview: str | None = None


class ConversationListed(Routed, frozen=True):
    type = "conversation.listed"
    conversations: tuple[Summary, ...]


class ConversationSync(Routed, frozen=True):
    type = "conversation.sync"
    conversation_id: Text
    after: Cursor


class SyncedMessage(Model, frozen=True):
    message_id: Text
    role: Role
    content: str
    created_at: Cursor
    completed_at: Cursor | None = None


class ConversationSynced(Routed, frozen=True):
    type = "conversation.synced"
    conversation_id: Text
    after: Cursor
    cursor: Cursor
    messages: tuple[SyncedMessage, ...]


class TitleSource(Model, frozen=True):
    role: Role
    content: Annotated[str, Meta(max_length=4000, pattern=NOT_BLANK)]


class TitleGenerate(Routed, frozen=True):
    type = "conversation.title.generate"
    conversation_id: Text
    messages: Annotated[tuple[TitleSource, ...], Meta(min_length=1, max_length=12)]


class TitleGenerated(Routed, frozen=True):
    type = "conversation.title.generated"
    conversation_id: Text
    title: Annotated[str, Meta(max_length=80, pattern=NOT_BLANK)]


class ConversationDelete(Routed, frozen=True):
    type = "conversation.delete"
    conversation_id: Text
    runtime_options: Extensions | None = None


class ConversationDeleted(Routed, frozen=True):
    type = "conversation.deleted"
    conversation_id: Text
    runtime_result: Extensions | None = None


class DeleteBlocked(Routed, frozen=True):
    type = "conversation.delete_blocked"
    conversation_id: Text
    runtime_namespace: _Namespace
    reason: Text
    message: Text


class MessageCreate(Routed, frozen=True):
    type = "message.create"
    conversation_id: Text
    client_message_id: Text
    content: Annotated[str, Meta(pattern=NOT_BLANK)]
    transfer_ids: Annotated[tuple[Text, ...], Meta(max_length=1)] | None = None


class MessageDelta(Message, frozen=True):
    type = "message.delta"
    delta: str
    conversation_id: Text | None = None
    message_id: Text | None = None


class MessageBlock(Message, frozen=True):
    type = "message.block"
    block: Block
    conversation_id: Text | None = None
    message_id: Text | None = None


class MessageCompleted(Message, frozen=True):
    type = "message.completed"
    conversation_id: Text | None = None
    message_id: Text | None = None
    artifact_ids: tuple[Text, ...] | None = None

    def __post_init__(self) -> None:
        require_distinct(self.artifact_ids)


class MessageCancel(Message, frozen=True):
    type = "message.cancel"
    conversation_id: Text
    message_id: Text
