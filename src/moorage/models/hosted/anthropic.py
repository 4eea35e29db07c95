"""Anthropic's Messages API."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from moorage.core.model import (
    AssistantMessage,
    Finish,
    Image,
    Message,
    ModelAdapter,
    ModelEvent,
    ModelRequest,
    Reasoning,
    ReasoningPiece,
    TextPiece,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)
from moorage.core.progress import ProgressSink
from moorage.models.history import (
    arguments_object,
    base64_of,
    new_call_id,
    portable_messages,
    system_prompt,
)
from moorage.models.hosted.adapter import HostedModel, Route
from moorage.models.hosted.dialect import Concession, Framing, Json, ReportedError, effort_refused
from moorage.models.hosted.endpoint import (
    Endpoint,
    join_url,
    read_key,
    read_timeout,
    require_model_name,
)

_PROVIDER = "anthropic"
_OFFICIAL_URL = "https://api.anthropic.com"
_API_KEY, _BEARER_TOKEN = "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"
_DEFAULT_OUTPUT_TOKENS = 32_000
_SMALLEST_CLAUDE_WINDOW = 200_000
_CACHE = {"type": "ephemeral"}
_FAILURES = {
    "model_context_window_exceeded": "The reply filled the model's context window",
    "schema_enforcement_failed": "The model's output did not fit its tool's schema",
}


def create(
    model: str, *, home: Path, environ: Mapping[str, str], on_progress: ProgressSink
) -> ModelAdapter:
    require_model_name(_PROVIDER, model)
    base = environ.get("ANTHROPIC_BASE_URL", "").strip() or _OFFICIAL_URL
    base = base.rstrip("/").removesuffix("/v1")
    variable = _key_variable(environ)
    key = read_key(environ, variable, required=base == _OFFICIAL_URL)
    proof = {"x-api-key": key} if variable == _API_KEY else {"authorization": f"Bearer {key}"}
    endpoint = Endpoint(
        url=join_url(base, "/v1/messages", "ANTHROPIC_BASE_URL"),
        url_variable="ANTHROPIC_BASE_URL",
        key=key,
        key_variable=variable,
        headers={"anthropic-version": "2023-06-01", **(proof if key else {})},
        timeout=read_timeout(environ),
    ).with_custom_headers(environ, "ANTHROPIC_CUSTOM_HEADERS")
    window = _SMALLEST_CLAUDE_WINDOW if model.startswith("claude-") else None
    route = Route(endpoint, Messages(model))
    return HostedModel(f"{_PROVIDER}:{model}", route, assumed_window=window)


def _key_variable(environ: Mapping[str, str]) -> str:
    given = (name for name in (_API_KEY, _BEARER_TOKEN) if environ.get(name, "").strip())
    return next(given, _API_KEY)


class Messages:
    framing: Framing = "sse"

    def __init__(self, model: str) -> None:
        self._model = model
        self._output_ceiling: int | None = None
        self._sent_effort: str | None = None
        self._takes_effort = True
        self._sent_signatures: set[str] = set()
        self._refused_signatures: set[str] = set()

    def body(self, request: ModelRequest) -> Json:
        self._sent_signatures = set()
        turns: list[Json] = []
        for message in portable_messages(request):
            role = "assistant" if isinstance(message, AssistantMessage) else "user"
            if not turns or turns[-1]["role"] != role:
                turns.append({"role": role, "content": []})
            turns[-1]["content"] += self._blocks(message, with_tools=bool(request.tools))
        # The newest mark writes the cache, and the one before it reads what the last step wrote.
        for turn in turns[::-2][:2]:
            turn["content"][-1]["cache_control"] = _CACHE
        limit = request.max_output_tokens or _DEFAULT_OUTPUT_TOKENS
        limit = min(limit, self._output_ceiling or limit)
        body: Json = {"model": self._model, "max_tokens": limit, "messages": turns, "stream": True}
        if system := system_prompt(request.instructions, request.context):
            body["system"] = [{"type": "text", "text": system, "cache_control": _CACHE}]
        if request.tools:
            body["tools"] = [
                {
                    "name": tool.name,
                    "description": tool.description,
                    "input_schema": tool.parameters,
                }
                for tool in request.tools
            ]
        self._sent_effort = effort = request.effort if self._takes_effort else None
        if effort == "none":
            body["thinking"] = {"type": "disabled"}
        elif effort:
            body["thinking"] = {"type": "adaptive"}
            body["output_config"] = {"effort": "low" if effort == "minimal" else effort}
        return body

    def reader(self) -> "EventReader":
        return EventReader()

    def concede(self, complaint: str) -> Concession | None:
        stated = re.search(r"max_tokens: \d+ (?:>|\\u003e) ([1-9]\d*)", complaint)
        if stated and self._output_ceiling is None:
            self._output_ceiling = int(stated[1])
            return Concession()
        if self._sent_effort and re.search(r"effort|adaptive|thinking\.type", complaint):
            self._takes_effort = False
            return effort_refused(self._sent_effort)
        # Thinking that another model or account signed, or whose history was compacted since.
        if "thinking" in complaint and self._sent_signatures:
            self._refused_signatures |= self._sent_signatures
            return Concession()
        return None

    def _blocks(self, message: Message, *, with_tools: bool) -> list[Json]:
        """A request that defines no tools may hold no tool blocks, so there they become text."""
        match message:
            case UserMessage():
                return [*map(_image, message.images), _text(message.text)]
            case ToolResult() if with_tools:
                blocks = [_text(message.content), *map(_image, message.images)]
                content = blocks if message.images else message.content
                result = {"content": content, "is_error": message.failed}
                return [{"type": "tool_result", "tool_use_id": message.call_id, **result}]
            case ToolResult():
                return [_text(f"Result:\n{message.content}"), *map(_image, message.images)]
        blocks = list(self._thinking(message)) if with_tools else []
        if message.text:
            blocks.append(_text(message.text))
        for call in message.calls:
            arguments = arguments_object(call)
            use = {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}
            told = f"Called {call.name}: {msgspec.json.encode(arguments).decode()}"
            blocks.append(use if with_tools else _text(told))
        return blocks

    def _thinking(self, message: AssistantMessage) -> Iterator[Json]:
        for block in message.reasoning:
            seal = block.redacted or block.signature
            if block.provider != _PROVIDER or not seal or seal in self._refused_signatures:
                continue
            self._sent_signatures.add(seal)
            if block.redacted:
                yield {"type": "redacted_thinking", "data": block.redacted}
            else:
                yield {"type": "thinking", "thinking": block.text, "signature": block.signature}


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _image(image: Image) -> Json:
    source = {"type": "base64", "media_type": image.media_type, "data": base64_of(image)}
    return {"type": "image", "source": source}


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None


class _Start(Struct):
    usage: _Usage | None = None


class _Block(Struct):
    """A content block, or a delta of one: they share their members' names."""

    type: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    text: str = ""
    thinking: str = ""
    signature: str = ""
    data: str = ""
    partial_json: str = ""
    stop_reason: str | None = None


class _Event(Struct):
    type: str
    index: int = 0
    message: _Start | None = None
    content_block: _Block | None = None
    delta: _Block | None = None
    usage: _Usage | None = None


class EventReader:
    def __init__(self) -> None:
        self.closed = self.began_call = False
        self.cache_writes = 0
        self._blocks: dict[int, list[_Block]] = {}
        self._counts: dict[str, int] = {}
        self._stop_reason: str | None = None

    @property
    def complete(self) -> bool:
        return self._stop_reason is not None

    def feed(self, message: str) -> Iterator[ModelEvent]:
        event = msgspec.json.decode(message, type=_Event)
        if event.type == "error":
            raise ReportedError(message)
        self.closed = event.type == "message_stop"
        if usage := event.message.usage if event.message else event.usage:
            # Counts are running totals, and a later event may leave some out.
            self._counts |= {k: n for k, n in msgspec.structs.asdict(usage).items() if n}
        piece = event.content_block or event.delta
        if piece is None:
            return
        self.began_call |= piece.type == "tool_use"
        if event.type == "message_delta":
            self._stop_reason = piece.stop_reason or self._stop_reason
            return
        self._blocks.setdefault(event.index, []).append(piece)
        if piece.thinking:
            yield ReasoningPiece(piece.thinking)
        if piece.text:
            yield TextPiece(piece.text)

    def conclude(self) -> Iterator[ModelEvent]:
        if self._stop_reason in _FAILURES:  # Its calls must not be run.
            yield self._usage()
            error = {"type": self._stop_reason, "message": _FAILURES[self._stop_reason]}
            raise ReportedError(msgspec.json.encode(error).decode())
        calls = []
        for pieces in self._blocks.values():
            start = pieces[0]
            if start.type == "thinking":
                thought = "".join(piece.thinking for piece in pieces)
                # A signature comes whole, and a later one replaces an earlier.
                signatures = (piece.signature for piece in reversed(pieces) if piece.signature)
                yield Reasoning(_PROVIDER, thought, next(signatures, ""))
            elif start.type == "redacted_thinking":
                yield Reasoning(_PROVIDER, redacted=start.data)
            elif start.type == "tool_use":
                arguments = "".join(piece.partial_json for piece in pieces)
                arguments = arguments or msgspec.json.encode(start.input or {}).decode()
                calls.append(ToolCall(start.id or new_call_id(), start.name, arguments))
        if self._stop_reason == "max_tokens":
            finish = Finish("length")
        elif self._stop_reason == "refusal":
            finish = Finish("refusal")
        else:
            finish = Finish("tool_calls" if calls else "stop")
            yield from calls
        yield self._usage()
        yield finish

    def _usage(self) -> Usage:
        output = self._counts.pop("output_tokens", 0)
        self.cache_writes = self._counts.get("cache_creation_input_tokens", 0)
        cached = self._counts.get("cache_read_input_tokens", 0)
        return Usage(sum(self._counts.values()), output, cached)
