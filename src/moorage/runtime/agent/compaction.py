"""Making a conversation fit its model again, without parting a call from its result."""

from contextlib import aclosing

from moorage.core.errors import ModelError
from moorage.core.events import CompactionApplied
from moorage.core.model import (
    AssistantMessage,
    Message,
    ModelAdapter,
    ModelRequest,
    TextPiece,
    ToolResult,
    Usage,
    UserMessage,
)
from moorage.core.text import valid_text
from moorage.runtime.log.conversation import Conversation, Line, shortened, trimmed

_CHARACTERS_PER_TOKEN = 3  # Low on purpose: code and paths take more tokens than prose.
_FULL = 0.8
_OUTPUT_LIMITS = (None, 8000, 2000, 500, 120)
_SUMMARY_INSTRUCTIONS = (
    "Summarise this part of a conversation between a user and an agent that runs shell commands, "
    "so that the agent can go on without it. Keep what was decided, what was changed, what was "
    "learned, and what remains. Be brief."
)


def size_of(message: Message) -> int:
    if isinstance(message, AssistantMessage):
        parts = [call.arguments for call in message.calls] + [r.text for r in message.reasoning]
        return len(message.text) + sum(map(len, parts)) + 40 * len(parts)
    return len(message.content if isinstance(message, ToolResult) else message.text) + 20


def is_nearly_full(request: ModelRequest, model: ModelAdapter) -> bool:
    if model.context_window is None:
        return False
    size = len(request.instructions) + len(request.context) + sum(map(size_of, request.messages))
    return size > model.context_window * _CHARACTERS_PER_TOKEN * _FULL


async def compact(
    conversation: Conversation, model: ModelAdapter
) -> tuple[CompactionApplied | None, Usage]:
    """A way to halve the conversation, or as near as can be had; `None` if nothing would shrink."""
    lines = conversation.lines
    size = sum(map(size_of, conversation.messages))
    target = size // 2
    if model.context_window:
        target = min(target, int(model.context_window * _CHARACTERS_PER_TOKEN * _FULL / 2))
    cut = _cut_point(lines, target * 2 // 3)
    summary, usage = conversation.summary, Usage()
    if cut:
        summary, usage = await _summarise(summary, lines[:cut], model, max(target // 3, 400))
    for limit in _OUTPUT_LIMITS:
        new_size = len(summary) + sum(size_of(trimmed(line, limit).message) for line in lines[cut:])
        if new_size <= target:
            break
    old_size = len(conversation.summary) + sum(size_of(line.message) for line in lines)
    if new_size >= old_size:
        return None, usage
    return CompactionApplied(summary, lines[cut].seq, limit), usage


def _cut_point(lines: list[Line], budget: int) -> int:
    """Where the kept part begins: as early as the budget allows, and never at a result."""
    cut, size = None, 0
    for index in reversed(range(len(lines))):
        size += size_of(lines[index].message)
        begins_event = index == 0 or lines[index - 1].seq != lines[index].seq
        if begins_event and not isinstance(lines[index].message, ToolResult):
            if cut is not None and size > budget:
                break
            cut = index
    return cut or 0


async def _summarise(
    earlier: str, lines: list[Line], model: ModelAdapter, budget: int
) -> tuple[str, Usage]:
    """The user's latest request is kept in their own words, whether or not the model helps."""
    requests = [line.message.text for line in lines if isinstance(line.message, UserMessage)]
    latest = (
        f"The user's latest request: {shortened(requests[-1], budget // 2)}" if requests else ""
    )
    transcript = "\n".join([earlier, *(_transcribe(line.message) for line in lines)])
    request = ModelRequest(
        _SUMMARY_INSTRUCTIONS,
        (UserMessage(shortened(transcript, budget * 4)),),
        max_output_tokens=min(2000, budget // _CHARACTERS_PER_TOKEN),
    )
    pieces, usage = [], Usage()
    try:
        async with aclosing(model.decide(request)) as stream:
            async for event in stream:
                if isinstance(event, TextPiece):
                    pieces.append(event.text)
                elif isinstance(event, Usage):
                    usage += event
    except ModelError:
        pieces = []
    body = valid_text("".join(pieces)).strip() or transcript.strip()
    return "\n".join(filter(None, [shortened(body, budget // 2), latest])), usage


def _transcribe(message: Message) -> str:
    if isinstance(message, UserMessage):
        return f"User: {message.text}"
    if isinstance(message, ToolResult):
        return f"Result: {shortened(message.content, 300)}"
    calls = "".join(f"\nCall: {shortened(call.arguments, 300)}" for call in message.calls)
    return f"Agent: {message.text}{calls}"
