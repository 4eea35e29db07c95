"""The forms in which a model with no tool calling of its own is asked, and answers."""

from collections.abc import Callable, Iterator
from typing import Protocol

import msgspec
from msgspec import Struct

from moorage.core.errors import ModelError
from moorage.core.model import (
    AssistantMessage,
    ModelRequest,
    TextPiece,
    ToolCall,
    ToolResult,
    UserMessage,
)
from moorage.core.text import valid_text
from moorage.models.history import arguments_object, new_call_id, portable_messages, system_prompt
from moorage.models.hosted.dialect import Json

_RESULT_LIMIT = 3000


class Form(Protocol):
    """One prompt, what its reply must look like, and how that reply is read."""

    messages: list[Json]
    constraint: Json

    def feed(self, text: str) -> str:
        """Take more of the reply, and return the part that may be shown now."""

    def conclude(self) -> Iterator[TextPiece | ToolCall]:
        """Yield what was held back, once the reply is whole."""

    def second_try(self) -> "Form | None":
        """The form in which to ask again, if the reply was of no use."""


def chat_message(role: str, text: str) -> Json:
    # Left as it is, a file that holds "<|im_end|>" would end its turn and speak as the user.
    return {"role": role, "content": valid_text(text).replace("<|", "<\u200b|")}


def shortened(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[...]\n{text[-limit // 2 :]}"


def transcript(request: ModelRequest, spoken: Callable[[AssistantMessage], str]) -> list[Json]:
    """The conversation in two alternating roles, which every chat template accepts."""
    turns: list[Json] = []
    for message in portable_messages(request):
        match message:
            case UserMessage():
                turn = chat_message("user", message.text)
            case ToolResult():
                turn = chat_message("user", f"Result:\n{shortened(message.content, _RESULT_LIMIT)}")
            case AssistantMessage():
                turn = chat_message("assistant", spoken(message))
        if turns and turns[-1]["role"] == turn["role"]:
            turns[-1]["content"] += f"\n\n{turn['content']}"
        else:
            turns.append(turn)
    return turns


def _as_json(message: AssistantMessage) -> str:
    replies: list[Json] = [
        {"tool": call.name, "arguments": arguments_object(call)} for call in message.calls
    ]
    return "\n".join(_encode(reply) for reply in replies or [{"answer": message.text}])


def _encode(value: object) -> str:
    return msgspec.json.encode(value).decode()


class PlainForm:
    """With no tools, the model just writes."""

    def __init__(self, request: ModelRequest) -> None:
        system = system_prompt(request.instructions, request.context)
        turns = transcript(request, lambda said: _as_json(said) if said.calls else said.text)
        self.messages = [chat_message("system", system), *turns] if system else turns
        self.constraint: Json = {}

    def feed(self, text: str) -> str:
        return text

    def conclude(self) -> Iterator[TextPiece | ToolCall]:
        return iter(())

    def second_try(self) -> None:
        return None


class _JsonReply(Struct):
    tool: str | None = None
    arguments: msgspec.Raw = msgspec.Raw(b"{}")
    answer: str = ""


class JsonForm:
    """With any tools, the reply is one JSON object: a call that fits its schema, or an answer."""

    def __init__(self, request: ModelRequest) -> None:
        lines = [
            'Reply with one JSON object: {"tool": NAME, "arguments": {...}} to use a tool,',
            'or {"answer": TEXT} once you are done. The tools:',
            *(f"- {t.name}: {t.description} {_encode(t.parameters)}" for t in request.tools),
        ]
        system = system_prompt(request.instructions, request.context)
        self.messages = [
            chat_message("system", system_prompt(system, "\n".join(lines))),
            *transcript(request, _as_json),
        ]
        choices = [
            _object(
                tool={"const": tool.name},
                arguments=_moved(tool.parameters, f"#/anyOf/{index}/properties/arguments"),
            )
            for index, tool in enumerate(request.tools)
        ]
        schema = {"anyOf": [*choices, _object(answer={"type": "string"})]}
        self.constraint: Json = {
            "response_format": {"type": "json_schema", "json_schema": {"schema": schema}}
        }
        self._reply = ""

    def feed(self, text: str) -> str:
        self._reply += text
        return ""

    def conclude(self) -> Iterator[TextPiece | ToolCall]:
        try:
            reply = msgspec.json.decode(self._reply, type=_JsonReply)
        except msgspec.DecodeError:
            raise ModelError("The embedded model's reply is malformed.", "Try again.") from None
        if reply.tool is None:
            yield TextPiece(reply.answer)
        else:
            yield ToolCall(new_call_id(), reply.tool, bytes(reply.arguments).decode())

    def second_try(self) -> None:
        return None


def _object(**members: object) -> Json:
    closed = {"required": list(members), "additionalProperties": False}
    return {"type": "object", "properties": members, **closed}


def _moved(schema: object, root: str) -> object:
    """`schema`, with its references to itself still right once it sits at `root`."""
    if isinstance(schema, list):
        return [_moved(item, root) for item in schema]
    if not isinstance(schema, dict):
        return schema
    moved = {key: _moved(value, root) for key, value in schema.items()}
    if isinstance(target := schema.get("$ref"), str) and target.startswith("#"):
        moved["$ref"] = root + target[1:]
    return moved
