"""Requests, events and completions. Members that are not listed here are ignored."""

from typing import Any, Literal

from msgspec import Struct, field

from moorage.protocols.nnrp.errors import NnrpError

SCHEMA_VERSION = "openai-compatible/1"
CHAT = "chat.completions.create"


class Function(Struct, frozen=True):
    name: str
    arguments: str = ""


class FunctionCall(Struct, frozen=True):
    id: str
    function: Function
    type: Literal["function"] = "function"


class ContentPart(Struct, frozen=True):
    type: str
    text: str = ""


class ChatMessage(Struct, frozen=True, omit_defaults=True):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | tuple[ContentPart, ...] | None = None
    name: str | None = None
    tool_calls: tuple[FunctionCall, ...] | None = None
    tool_call_id: str | None = None
    extra: dict[str, Any] | None = None
    """Not in the profile: whatever a backend wants handed back with this message."""

    @property
    def text(self) -> str:
        if isinstance(self.content, tuple):
            return "".join(part.text for part in self.content)
        return self.content or ""


class FunctionSpec(Struct, frozen=True):
    name: str
    description: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)


class Tool(Struct, frozen=True):
    function: FunctionSpec
    type: Literal["function"] = "function"


class ChatRequest(Struct, frozen=True, omit_defaults=True):
    model: str
    messages: tuple[ChatMessage, ...] = ()
    stream: bool | None = None
    tools: tuple[Tool, ...] | None = None
    tool_choice: str | dict[str, Any] | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None


class TokenDetails(Struct, frozen=True):
    cached_tokens: int = 0


class CompletionUsage(Struct, frozen=True):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0
    prompt_tokens_details: TokenDetails | None = None


class Choice(Struct, frozen=True):
    message: ChatMessage
    finish_reason: str | None = None
    index: int = 0


class Completion(Struct, frozen=True):
    id: str = ""
    model: str = ""
    created: int = 0
    choices: tuple[Choice, ...] = ()
    usage: CompletionUsage | None = None
    object: str = "chat.completion"
    context_window: int | None = None
    """Not in the profile: how many tokens the model can hold."""


class TokenUsage(Struct, frozen=True):
    input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0
    cached_tokens: int = 0


class ErrorBody(Struct, frozen=True):
    type: str = "server_error"
    code: str | None = None
    message: str = ""


class _Event(Struct, frozen=True, tag_field="type"):
    pass


class TextDelta(_Event, frozen=True, tag="response.output_text.delta"):
    delta: str
    index: int = 0


class _ToolCallEvent(_Event, frozen=True):
    index: int
    item_id: str
    call_id: str


class ToolCallStarted(_ToolCallEvent, frozen=True, tag="response.tool_call.started"):
    name: str


class ToolCallDelta(_ToolCallEvent, frozen=True, tag="response.tool_call.delta"):
    arguments_delta: str


class ToolCallCompleted(_ToolCallEvent, frozen=True, tag="response.tool_call.completed"):
    name: str
    arguments: str


class ToolCallFailed(_ToolCallEvent, frozen=True, tag="response.tool_call.error"):
    error: ErrorBody


class UsageReported(_Event, frozen=True, tag="response.usage"):
    usage: TokenUsage


class Completed(_Event, frozen=True, tag="response.completed"):
    body: Completion


class Failed(_Event, frozen=True, tag="response.error"):
    error: ErrorBody


class Cancelled(_Event, frozen=True, tag="response.cancelled"):
    reason: str


StreamEvent = (
    TextDelta | ToolCallStarted | ToolCallDelta | ToolCallCompleted | ToolCallFailed | UsageReported
)
ChatEvent = StreamEvent | Completed | Failed | Cancelled


class ChatError(NnrpError):
    """A backend raises it to answer with `response.error`, and `complete` on receiving one."""

    code = "nnrp_chat"

    def __init__(self, code: str | None, message: str, type: str = "invalid_request_error") -> None:
        super().__init__(message)
        self.body = ErrorBody(type, code, message)
