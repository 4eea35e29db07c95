"""Chat Completions, as OpenAI and the many compatible servers speak it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from moorage.core.model import (
    AssistantMessage,
    Finish,
    Message,
    ModelAdapter,
    ModelEvent,
    ModelRequest,
    Reasoning,
    ReasoningPiece,
    TextPiece,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
    UserMessage,
)
from moorage.core.progress import ProgressSink
from moorage.models.history import arguments_object, new_call_id, portable_messages, system_prompt
from moorage.models.hosted.dialect import Framing, HostedModel, Json, ReportedError
from moorage.models.hosted.endpoint import (
    Endpoint,
    join_url,
    read_key,
    read_timeout,
    require_model_name,
)

_OFFICIAL_URL = "https://api.openai.com/v1"


def create(
    model: str, *, home: Path, environ: Mapping[str, str], on_progress: ProgressSink
) -> ModelAdapter:
    require_model_name("openai", model)
    base = environ.get("OPENAI_BASE_URL", "").strip() or _OFFICIAL_URL
    official = base.rstrip("/") == _OFFICIAL_URL
    key = read_key(environ, "OPENAI_API_KEY", required=official)
    endpoint = Endpoint(
        url=join_url(base, "/chat/completions", "OPENAI_BASE_URL"),
        url_variable="OPENAI_BASE_URL",
        key=key,
        key_variable="OPENAI_API_KEY",
        headers={"authorization": f"Bearer {key}"} if key else {},
        timeout=read_timeout(environ),
    )
    return HostedModel(f"openai:{model}", endpoint, ChatCompletions(model, official))


def function_tool(tool: ToolSpec) -> Json:
    return {"type": "function", "function": msgspec.structs.asdict(tool)}


class ChatCompletions:
    framing: Framing = "sse"

    def __init__(self, model: str, official: bool) -> None:
        self._model = model
        # Each server has its own reasoning format, so it is sent back to that model alone.
        self._provider = f"openai:{model}"
        self._limit_field = "max_completion_tokens" if official else "max_tokens"
        self._optional = {"stream_options", "reasoning_content"}
        self._demanded: Json = {}

    def body(self, request: ModelRequest) -> Json:
        messages = [self._message(message) for message in portable_messages(request)]
        if system := system_prompt(request.instructions, request.context):
            messages.insert(0, {"role": "system", "content": system})
        body: Json = {"model": self._model, "messages": messages, "stream": True}
        if "stream_options" in self._optional:
            body["stream_options"] = {"include_usage": True}
        if request.tools:
            body["tools"] = [function_tool(tool) for tool in request.tools]
        if request.max_output_tokens:
            body[self._limit_field] = request.max_output_tokens
        return body | self._demanded

    def reader(self) -> "ChunkReader":
        return ChunkReader(self._provider)

    def concede(self, complaint: str) -> bool:
        if self._limit_field == "max_tokens" and "use 'max_completion_tokens'" in complaint.lower():
            self._limit_field = "max_completion_tokens"
            return True
        # Some models take tools on this API only with their reasoning turned off.
        if "reasoning_effort to 'none'" in complaint and not self._demanded:
            self._demanded = {"reasoning_effort": "none"}
            return True
        refused = {name for name in self._optional if name in complaint}
        self._optional -= refused
        return bool(refused)

    def _message(self, message: Message) -> Json:
        match message:
            case UserMessage():
                return {"role": "user", "content": message.text}
            case ToolResult():
                return {"role": "tool", "tool_call_id": message.call_id, "content": message.content}
            case AssistantMessage():
                sent: Json = {"role": "assistant", "content": message.text or None}
                if message.calls:
                    sent["tool_calls"] = [_past_call(call) for call in message.calls]
                own = [
                    block.text for block in message.reasoning if block.provider == self._provider
                ]
                if own and "reasoning_content" in self._optional:
                    sent["reasoning_content"] = "".join(own)
                return sent


def _past_call(call: ToolCall) -> Json:
    arguments = msgspec.json.encode(arguments_object(call)).decode()
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


# Servers send null for nearly any member, so every one is optional.
class _Function(Struct):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _CallDelta(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _ContentPart(Struct):
    text: str = ""


class _Delta(Struct):
    content: str | list[_ContentPart] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[_CallDelta] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _PromptDetails(Struct):
    cached_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


@dataclass
class _OpenCall:
    id: str | None
    index: int | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class ChunkReader:
    def __init__(self, provider: str) -> None:
        self.closed = False
        self._provider = provider
        self._calls: list[_OpenCall] = []
        self._reasoning: list[str] = []
        self._usage: Usage | None = None
        self._finish_reason: str | None = None
        self._refused = False

    @property
    def complete(self) -> bool:
        return self._finish_reason is not None or (self.closed and self._calls_are_whole())

    def feed(self, message: str) -> Iterator[ModelEvent]:
        if message.strip() == "[DONE]":
            self.closed = True
            return
        chunk = msgspec.json.decode(message, type=_Chunk)
        choice = chunk.choices[0] if chunk.choices else _Choice()
        if chunk.error or choice.finish_reason == "error":
            raise ReportedError(message)
        if usage := chunk.usage:
            cached = (usage.prompt_tokens_details or _PromptDetails()).cached_tokens
            self._usage = Usage(usage.prompt_tokens or 0, usage.completion_tokens or 0, cached or 0)
        self._finish_reason = choice.finish_reason or self._finish_reason
        if choice.delta is not None:
            yield from self._read(choice.delta)

    def conclude(self) -> Iterator[ModelEvent]:
        if self._reasoning:
            yield Reasoning(self._provider, "".join(self._reasoning))
        reason: Literal["stop", "tool_calls", "length", "refusal"]
        if self._finish_reason == "length":
            reason = "length"
        elif self._refused or self._finish_reason == "content_filter":
            reason = "refusal"
        else:
            reason = "tool_calls" if self._calls else "stop"
        if reason == "tool_calls":
            for call in self._calls:
                yield ToolCall(call.id or new_call_id(), call.name, "".join(call.arguments))
        if self._usage is not None:
            yield self._usage
        yield Finish(reason)

    def _read(self, delta: _Delta) -> Iterator[ModelEvent]:
        if delta.reasoning_content:
            self._reasoning.append(delta.reasoning_content)
        if thought := delta.reasoning_content or delta.reasoning:
            yield ReasoningPiece(thought)
        self._refused = self._refused or bool(delta.refusal)
        content = delta.content or delta.refusal or ""
        if text := content if isinstance(content, str) else "".join(p.text for p in content):
            yield TextPiece(text)
        for piece in delta.tool_calls or ():
            function = piece.function or _Function()
            call = self._call_for(piece, function)
            call.name = call.name or function.name or ""
            if isinstance(function.arguments, dict):
                call.arguments.append(msgspec.json.encode(function.arguments).decode())
            elif function.arguments:
                call.arguments.append(function.arguments)

    def _call_for(self, piece: _CallDelta, function: _Function) -> _OpenCall:
        """A new id is a new call whatever its index: some servers number every call 0, or none."""
        for call in reversed(self._calls):
            if piece.index is not None and call.index not in (None, piece.index):
                continue
            if piece.id and call.id not in (None, piece.id):
                continue
            if not piece.id and function.name and function.arguments and _is_json(call):
                break  # Servers that send no ids send each call whole.
            call.id = call.id or piece.id
            return call
        self._calls.append(_OpenCall(piece.id or None, piece.index))
        return self._calls[-1]

    def _calls_are_whole(self) -> bool:
        """A proxy may close a broken stream with [DONE]; a lax server may give no other sign."""
        return all(_is_json(call) for call in self._calls)


def _is_json(call: _OpenCall) -> bool:
    try:
        msgspec.json.decode("".join(call.arguments))
    except (msgspec.DecodeError, RecursionError):
        return False
    return True
