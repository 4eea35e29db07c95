"""The interface between the runtime and a language model: one decision, as a stream."""

from collections.abc import AsyncGenerator
from typing import Any, Literal, Protocol

from msgspec import Struct

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema."""


class ToolCall(Struct, frozen=True):
    """A whole call. `arguments` is the model's own text, which may not be valid JSON."""

    id: str
    name: str
    arguments: str


class Reasoning(Struct, frozen=True, omit_defaults=True):
    """A finished block of reasoning, kept because `provider` wants it back with tool results.

    `original` is JSON in the provider's own form, where the other members cannot hold the block.
    """

    provider: str
    text: str = ""
    signature: str = ""
    redacted: str = ""
    original: str = ""


class Image(Struct, frozen=True):
    media_type: str
    data: bytes


class UserMessage(Struct, frozen=True):
    """Only an adapter whose attribute `takes_images` is true is given any images."""

    text: str
    images: tuple[Image, ...] = ()


class AssistantMessage(Struct, frozen=True):
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    reasoning: tuple[Reasoning, ...] = ()


class ToolResult(Struct, frozen=True):
    call_id: str
    content: str
    failed: bool = False
    images: tuple[Image, ...] = ()


Message = UserMessage | AssistantMessage | ToolResult


class ModelRequest(Struct, frozen=True):
    """`instructions` say how to behave; `context` describes this folder.

    Together they are the system prompt. They are apart so that an adapter for a small model can
    put its own instructions in place of ones that were written for a large one.

    With `can_restart`, the caller can drop a reply that has begun: `Retrying` may then follow
    some of its text, and a reply that was cut in the middle of a call is an `InvalidReplyError`.
    """

    instructions: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    context: str = ""
    max_output_tokens: int | None = None
    effort: Effort | None = None
    can_restart: bool = False


class TextPiece(Struct, frozen=True):
    text: str


class ReasoningPiece(Struct, frozen=True):
    text: str


class Usage(Struct, frozen=True):
    """Tokens of one decision. `input_tokens` includes those read from a cache.

    `cost` is in US dollars, or null if the price of any of the tokens is unknown.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float | None = None

    def __add__(self, other: "Usage") -> "Usage":
        if self == Usage() or other == Usage():
            return other if self == Usage() else self
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            None if self.cost is None or other.cost is None else round(self.cost + other.cost, 9),
        )


class Retrying(Struct, frozen=True):
    """The request is sent again after `delay` seconds. What it has streamed so far is void."""

    attempt: int
    delay: float
    cause: str


class Finish(Struct, frozen=True):
    """The last event of a decision. With `length`, the reply was cut at the output limit."""

    reason: Literal["stop", "tool_calls", "length", "refusal"]


ModelEvent = TextPiece | ReasoningPiece | Reasoning | ToolCall | Usage | Retrying | Finish


class ModelAdapter(Protocol):
    @property
    def name(self) -> str:
        """The model as a user names it, such as `openai:NAME`."""

    @property
    def context_window(self) -> int | None:
        """How many tokens a request and its reply may hold, if that is known."""

    def decide(self, request: ModelRequest) -> AsyncGenerator[ModelEvent, None]:
        """Stream one reply, ending with `Finish`, or raise `ModelError`.

        A stream that is cut short raises, and yields no partial call. Closing the generator, or
        cancelling the task that reads it, stops the generation.
        """

    async def aclose(self) -> None: ...
