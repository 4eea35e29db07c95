"""Reading a streamed chat completion."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
from msgspec import Struct

from moorage.core.model import (
    Finish,
    ModelEvent,
    Reasoning,
    ReasoningPiece,
    TextPiece,
    ToolCall,
    Usage,
)
from moorage.models.history import new_call_id
from moorage.models.hosted.dialect import Json, ReportedError

_FAILED_ENDINGS = ("error", "model_context_window_exceeded", "malformed_function_call")


# Servers send null for nearly any member, so every one is optional.
class _Function(Struct):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _Seal(Struct):
    thought_signature: str | None = None


class _Extra(Struct):
    """Gemini signs its calls, and refuses a history in which they have lost the signature."""

    google: _Seal | None = None


class _CallDelta(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: _Extra | None = None


class _ContentPart(Struct):
    text: str = ""
    thinking: "list[_ContentPart] | None" = None


class _Delta(Struct):
    content: str | list[_ContentPart] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    tool_calls: list[_CallDelta] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _PromptDetails(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None
    cost: Any = None
    """What OpenRouter charged, in dollars."""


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
    signature: str = ""


class ChunkReader:
    def __init__(self, provider: str) -> None:
        self.closed = False
        self._provider = provider
        self._calls: list[_OpenCall] = []
        self.cache_writes = 0
        self._thoughts: defaultdict[str, list[str]] = defaultdict(list)
        self._details: list[Json] = []
        self._usage: Usage | None = None
        self._finish_reason: str | None = None
        self._refused = False

    @property
    def complete(self) -> bool:
        return self._finish_reason is not None or (self.closed and self._calls_are_whole())

    @property
    def began_call(self) -> bool:
        return bool(self._calls)

    def feed(self, message: str) -> Iterator[ModelEvent]:
        if message.strip() == "[DONE]":
            self.closed = True
            return
        chunk = msgspec.json.decode(message, type=_Chunk)
        choice = chunk.choices[0] if chunk.choices else _Choice()
        if chunk.error or (choice.finish_reason or "").lower() in _FAILED_ENDINGS:
            raise ReportedError(message)
        if usage := chunk.usage:
            details = usage.prompt_tokens_details or _PromptDetails()
            self.cache_writes = details.cache_write_tokens or 0
            cost = usage.cost if isinstance(usage.cost, int | float) else None
            self._usage = Usage(
                usage.prompt_tokens or 0,
                usage.completion_tokens or 0,
                details.cached_tokens or 0,
                cost,
            )
        self._finish_reason = choice.finish_reason or self._finish_reason
        if choice.delta is not None:
            yield from self._read(choice.delta)

    def conclude(self) -> Iterator[ModelEvent]:
        if reasoning := self._reasoning():
            yield reasoning
        reason: Literal["stop", "tool_calls", "length", "refusal"]
        if self._finish_reason == "length":
            reason = "length"
        elif self._refused or self._finish_reason == "content_filter":
            reason = "refusal"
        else:
            reason = "tool_calls" if self._calls else "stop"
        if reason == "tool_calls":
            if any(call.signature for call in self._calls):  # One block for each call, in order.
                yield from (Reasoning(self._provider, "", call.signature) for call in self._calls)
            for call in self._calls:
                yield ToolCall(call.id or new_call_id(), call.name, "".join(call.arguments))
        if self._usage is not None:
            yield self._usage
        yield Finish(reason)

    def _reasoning(self) -> Reasoning | None:
        """In the form in which it came. Where a server sends two, the richer one is kept."""
        thoughts = {member: "".join(pieces) for member, pieces in self._thoughts.items()}
        original: Json
        if self._details:
            original = {"reasoning_details": self._details}
        elif thought := thoughts.get("reasoning_content"):
            return Reasoning(self._provider, thought)
        elif thought := thoughts.get("reasoning"):
            original = {"reasoning": thought}
        elif thought := thoughts.get("content"):
            original = {"type": "thinking", "thinking": [{"type": "text", "text": thought}]}
        else:
            return None
        return Reasoning(self._provider, original=msgspec.json.encode(original).decode())

    def _add_detail(self, piece: Json) -> None:
        """Text and summaries come in fragments, with a signature last. Encrypted ones are whole."""
        last = self._details[-1] if self._details else {}
        member = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(
            str(piece.get("type"))
        )
        is_same = all(last.get(name) == piece.get(name) for name in ("type", "index"))
        if member and is_same and not last.get("signature"):
            joined = f"{last.get(member) or ''}{piece.get(member) or ''}"
            last |= {name: value for name, value in piece.items() if value} | {member: joined}
        else:
            self._details.append(piece)

    def _read(self, delta: _Delta) -> Iterator[ModelEvent]:
        parts = delta.content if isinstance(delta.content, list) else []
        thoughts = {
            "reasoning_content": delta.reasoning_content,
            "reasoning": delta.reasoning,
            "content": "".join(inner.text for part in parts for inner in part.thinking or ()),
        }
        for member, thought in thoughts.items():
            if thought:
                self._thoughts[member].append(thought)
        if thought := next(filter(None, thoughts.values()), None):
            yield ReasoningPiece(thought)
        for detail in delta.reasoning_details or ():
            self._add_detail(detail)
        self._refused = self._refused or bool(delta.refusal)
        content = delta.content or delta.refusal or ""
        if text := content if isinstance(content, str) else "".join(p.text for p in content):
            yield TextPiece(text)
        for piece in delta.tool_calls or ():
            function = piece.function or _Function()
            call = self._call_for(piece, function)
            call.name = call.name or function.name or ""
            if piece.extra_content and (seal := piece.extra_content.google):
                call.signature = seal.thought_signature or call.signature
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
