"""Repairs that let any provider accept a conversation, whichever model began it."""

import base64
import secrets
from collections.abc import Iterable
from itertools import groupby
from typing import Any

import msgspec
from msgspec.structs import replace

from moorage.core.model import (
    AssistantMessage,
    Image,
    Message,
    ModelRequest,
    ToolCall,
    ToolResult,
    UserMessage,
)
from moorage.core.text import valid_text

_MALFORMED_LIMIT = 2000


def system_prompt(instructions: str, context: str) -> str:
    return valid_text("\n\n".join(part for part in (instructions, context) if part.strip()))


def new_call_id() -> str:
    return f"call_{secrets.token_hex(8)}"


def arguments_object(call: ToolCall) -> dict[str, Any]:
    """A past call's arguments as an object. Servers refuse a history that has anything else."""
    text = valid_text(call.arguments)
    try:
        return msgspec.json.decode(text.strip() or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return {"malformed_arguments": text[:_MALFORMED_LIMIT]}


def arguments_text(call: ToolCall) -> str:
    return msgspec.json.encode(arguments_object(call)).decode()


def originals(message: AssistantMessage, provider: str) -> list[dict[str, Any]]:
    """What this provider's adapter kept of a reply. An imported log may hold anything there."""
    own = (x.original for x in message.reasoning if x.provider == provider and x.original)
    try:
        return [msgspec.json.decode(original, type=dict[str, Any]) for original in own]
    except (msgspec.DecodeError, RecursionError):
        return []


def base64_of(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{base64_of(image)}"


def portable_messages(request: ModelRequest, *, images_in_results: bool = True) -> list[Message]:
    """The conversation with no blank message, no two of a role in a row, and sound call ids.

    Without `images_in_results`, the images of tool results follow them in a user's message.
    """
    messages: list[Message] = []
    given = request.messages if images_in_results else _with_images_moved(request.messages)
    for message in _with_sound_ids(given):
        last = messages[-1] if messages else None
        match message:
            case ToolResult():
                content = valid_text(message.content)
                messages.append(replace(message, content=content if content.strip() else "(empty)"))
            case UserMessage() if message.text.strip():
                text, images = valid_text(message.text), message.images
                if isinstance(last, UserMessage):
                    text, images = f"{last.text}\n\n{text}", last.images + images
                    messages.pop()
                messages.append(UserMessage(text, images))
            case AssistantMessage() if message.text.strip() or message.calls:
                text = valid_text(message.text) if message.text.strip() else ""
                if isinstance(last, AssistantMessage) and not last.calls:
                    text = f"{last.text}\n\n{text}".rstrip()
                    messages.pop()
                messages.append(replace(message, text=text))
    # A model answers the user or a tool: it neither opens a conversation nor follows itself.
    if not messages or not isinstance(messages[0], UserMessage):
        messages.insert(0, UserMessage("Continue."))
    if isinstance(messages[-1], AssistantMessage):
        messages.append(UserMessage("Continue."))
    return messages


def _with_images_moved(messages: Iterable[Message]) -> Iterable[Message]:
    for are_results, run in groupby(messages, lambda message: isinstance(message, ToolResult)):
        images: list[Image] = []
        for message in run:
            if isinstance(message, ToolResult):
                images += message.images
            yield replace(message, images=()) if are_results else message
        if images:
            yield UserMessage("[The images that you asked to view]", tuple(images))


def _with_sound_ids(messages: Iterable[Message]) -> Iterable[Message]:
    """Rename ids that repeat (some servers call every one `call_0`) or that others refuse."""
    used: set[str] = set()
    awaited: dict[str, list[str]] = {}
    for message in messages:
        if isinstance(message, AssistantMessage):
            awaited, calls = {}, []
            for call in message.calls:
                sound, number = call.id, len(used)
                while sound in used or not _is_portable(sound):
                    sound, number = f"call_{number}", number + 1
                used.add(sound)
                awaited.setdefault(call.id, []).append(sound)
                name = call.name if _is_portable(call.name, limit=64) else "invalid_tool_name"
                calls.append(replace(call, id=sound, name=name))
            yield replace(message, calls=tuple(calls))
        elif isinstance(message, ToolResult) and awaited.get(message.call_id):
            yield replace(message, call_id=awaited[message.call_id].pop(0))
        else:
            yield message


def _is_portable(name: str, limit: int = 40) -> bool:
    plain = name.replace("_", "a").replace("-", "a")
    return plain.isascii() and plain.isalnum() and len(name) <= limit
