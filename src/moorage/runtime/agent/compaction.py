"""Making a conversation fit its model again, without parting a call from its result.

Every size here is in estimated tokens.
"""

from contextlib import aclosing

import msgspec

from moorage.core.errors import ModelError
from moorage.core.events import CompactionApplied
from moorage.core.model import (
    Message,
    ModelAdapter,
    ModelRequest,
    Retrying,
    TextPiece,
    ToolResult,
    Usage,
    UserMessage,
)
from moorage.core.text import valid_text
from moorage.runtime.log.conversation import Conversation, Line, shortened, trimmed
from moorage.runtime.log.token_estimate import text_tokens

_FULL = 0.8
_SHORTEST_SUMMARY = 130
_OUTPUT_LIMITS = (None, 8000, 2000, 500, 120)
_REQUEST_HEADING = "The user's latest request: "
_SUMMARY_INSTRUCTIONS = (
    "Summarise this part of a conversation between a user and an agent that runs shell commands, "
    "so that the agent can go on without it. Keep what was decided, what was changed, what was "
    "learned, and what remains. Be brief."
)


def prompt_size(request: ModelRequest) -> int:
    """Of all but the messages."""
    tools = msgspec.json.encode(request.tools).decode()
    return sum(map(text_tokens, (request.instructions, request.context, tools)))


def conversation_size(conversation: Conversation) -> int:
    return text_tokens(conversation.summary) + sum(line.tokens for line in conversation.lines)


def room_for(conversation: Conversation, request: ModelRequest, window: int | None) -> int | None:
    """How large the conversation may grow and still leave space for a reply."""
    if window is None:
        return None
    usable = int(window * _FULL / conversation.token_scale)
    # If the prompt alone fills the window, compacting before every step would not help.
    return max(usable - prompt_size(request), usable // 8)


async def compact(
    conversation: Conversation, model: ModelAdapter, room: int | None
) -> tuple[CompactionApplied | None, Usage]:
    """A way to halve the conversation, or as near as can be had; `None` if nothing would shrink."""
    size = conversation_size(conversation)
    target = min(size, room or size) // 2
    return await _compact(
        conversation, model, target, _cut_point(conversation.lines, target * 2 // 3)
    )


async def compact_all(
    conversation: Conversation, model: ModelAdapter, room: int | None, focus: str
) -> tuple[CompactionApplied | None, Usage]:
    """A summary in place of all but the last reply. `focus` is what the user wants kept."""
    size = conversation_size(conversation)
    target = min(size, room or size) // 2
    return await _compact(conversation, model, target, _cut_point(conversation.lines, 0), focus)


async def _compact(
    conversation: Conversation, model: ModelAdapter, target: int, cut: int, focus: str = ""
) -> tuple[CompactionApplied | None, Usage]:
    lines, summary, usage = conversation.lines, conversation.summary, Usage()
    if cut:
        budget = max(target // 3, _SHORTEST_SUMMARY)
        summary, usage = await _summarise(summary, lines[:cut], model, budget, focus)
    for limit in _OUTPUT_LIMITS:
        new_size = text_tokens(summary) + sum(trimmed(line, limit).tokens for line in lines[cut:])
        if new_size <= target:
            break
    if new_size >= conversation_size(conversation):
        return None, usage
    return CompactionApplied(summary, lines[cut].seq, limit), usage


def _cut_point(lines: list[Line], budget: int) -> int:
    """Where the kept part begins: as early as the budget allows, and never at a result."""
    cut, size = None, 0
    for index in reversed(range(len(lines))):
        size += lines[index].tokens
        begins_event = index == 0 or lines[index - 1].seq != lines[index].seq
        if begins_event and not isinstance(lines[index].message, ToolResult):
            if cut is not None and size > budget:
                break
            cut = index
    return cut or 0


async def _summarise(
    earlier: str, lines: list[Line], model: ModelAdapter, budget: int, focus: str
) -> tuple[str, Usage]:
    transcript = "\n".join([earlier, *(_transcribe(line.message) for line in lines)])
    request = ModelRequest(
        f"{_SUMMARY_INSTRUCTIONS} The user adds: {focus}" if focus else _SUMMARY_INSTRUCTIONS,
        (UserMessage(_cut_to(transcript, budget * 4)),),
        max_output_tokens=min(8000, budget),
        can_restart=True,
    )
    pieces, usage = [], Usage()
    try:
        async with aclosing(model.decide(request)) as stream:
            async for event in stream:
                if isinstance(event, TextPiece):
                    pieces.append(event.text)
                elif isinstance(event, Retrying):
                    pieces = []
                elif isinstance(event, Usage):
                    usage += event
    except ModelError:
        pieces = []
    body = valid_text("".join(pieces)).strip() or transcript.strip()
    latest = _cut_to(_latest_request(earlier, lines), budget // 2)
    parts = [_cut_to(body, budget // 2), latest and _REQUEST_HEADING + latest]
    return "\n".join(filter(None, parts)), usage


def _latest_request(earlier: str, lines: list[Line]) -> str:
    """In the user's own words, through any number of summaries, whatever the model writes."""
    parts = [earlier.rpartition(_REQUEST_HEADING)[2]] if _REQUEST_HEADING in earlier else []
    for line in lines:
        if isinstance(line.message, UserMessage) and line.purpose != "other":
            parts = [*([] if line.purpose == "task" else parts), line.message.text]
    return "\n".join(parts)


def _cut_to(text: str, size: int) -> str:
    length = len(text)
    while (found := text_tokens(shortened(text, length))) > size and length:
        length = length * size // found
    return shortened(text, length)


def _transcribe(message: Message) -> str:
    if isinstance(message, UserMessage):
        return f"User: {message.text}"
    if isinstance(message, ToolResult):
        return f"Result: {shortened(message.content, 300)}"
    calls = "".join(f"\nCall: {shortened(call.arguments, 300)}" for call in message.calls)
    return f"Agent: {message.text}{calls}"
