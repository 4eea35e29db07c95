"""OpenAI's Responses API. Nothing is stored at the provider, so each request has the reasoning."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from moorage.core.model import (
    AssistantMessage,
    Finish,
    Image,
    Message,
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
from moorage.models.history import (
    arguments_text,
    data_url,
    new_call_id,
    originals,
    portable_messages,
    system_prompt,
)
from moorage.models.hosted.dialect import (
    Concession,
    Framing,
    Json,
    ReportedError,
    effort_refused,
)

# Several models that can reason do not, unless they are given an effort.
_DEFAULT_EFFORT = "medium"
_SMALLEST_OUTPUT_LIMIT = 16
_CALL_PLACE = {"type": "function_call"}


class Responses:
    framing: Framing = "sse"

    def __init__(self, model: str) -> None:
        self._model = model
        self._provider = f"openai-responses:{model}"
        self._optional = {"summary", "effort", "include"}
        self._chosen_effort: str | None = None
        self._sent_reasoning: set[str] = set()
        self._refused_reasoning: set[str] = set()

    def body(self, request: ModelRequest) -> Json:
        self._sent_reasoning, self._chosen_effort = set(), request.effort
        items = [item for message in portable_messages(request) for item in self._items(message)]
        body: Json = {"model": self._model, "input": items, "stream": True, "store": False}
        if system := system_prompt(request.instructions, request.context):
            body["instructions"] = system
        if request.tools:
            # Strict mode, the default here, would make every optional argument required.
            body["tools"] = [
                {"type": "function", **msgspec.structs.asdict(tool), "strict": False}
                for tool in request.tools
            ]
        if request.max_output_tokens:
            body["max_output_tokens"] = max(request.max_output_tokens, _SMALLEST_OUTPUT_LIMIT)
        wishes = {"effort": request.effort or _DEFAULT_EFFORT, "summary": "auto"}
        if reasoning := {name: value for name, value in wishes.items() if name in self._optional}:
            body["reasoning"] = reasoning
        if "include" in self._optional:
            body["include"] = ["reasoning.encrypted_content"]
        return body

    def reader(self) -> "ResponseReader":
        return ResponseReader(self._provider)

    def concede(self, complaint: str) -> Concession | None:
        # Reasoning that another account encrypted, or that has lost the item after it.
        if self._sent_reasoning and re.search(r"encrypted.content|\brs_\w", complaint, re.I):
            self._refused_reasoning |= self._sent_reasoning
            return Concession()
        signs = {
            "summary": r"reasoning.summar",
            "effort": r"reasoning.effort|['\"]reasoning['\"]",
            "include": r"encrypted.content|['\"]include['\"]",
        }
        for name, sign in signs.items():
            if name in self._optional and re.search(sign, complaint, re.IGNORECASE):
                self._optional.remove(name)
                return effort_refused(self._chosen_effort) if name == "effort" else Concession()
        return None

    def _items(self, message: Message) -> Iterator[Json]:
        match message:
            case UserMessage():
                yield {"role": "user", "content": _content(message.text, message.images)}
            case ToolResult():
                output = _content(message.content, message.images)
                yield {"type": "function_call_output", "call_id": message.call_id, "output": output}
            case AssistantMessage():
                yield from self._reply(message)

    def _reply(self, message: AssistantMessage) -> Iterator[Json]:
        """The items of a past reply, in the order in which the model gave them."""
        calls = map(_past_call, message.calls)
        own = originals(message, self._provider)
        if message.text and not any(item.get("type") == "message" for item in own):
            own.append(_said(message.text))
        for item in own:
            if item == _CALL_PLACE:
                yield from filter(None, [next(calls, None)])
            elif item.get("type") != "reasoning":
                yield item
            elif (name := str(item.get("id"))) not in self._refused_reasoning:
                self._sent_reasoning.add(name)
                yield item
        yield from calls


def _content(text: str, images: tuple[Image, ...]) -> str | list[Json]:
    shown = [{"type": "input_image", "image_url": data_url(x), "detail": "auto"} for x in images]
    return [{"type": "input_text", "text": text}, *shown] if shown else text


def _said(text: str) -> Json:
    return {"type": "message", "role": "assistant", "content": text}


def _past_call(call: ToolCall) -> Json:
    arguments = arguments_text(call)
    return {**_CALL_PLACE, "call_id": call.id, "name": call.name, "arguments": arguments}


class _Part(Struct):
    text: str | None = None
    refusal: str | None = None


class _Item(Struct):
    type: str = ""
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    phase: str | None = None
    content: Any = None
    summary: Any = None
    encrypted_content: str | None = None

    @property
    def parts(self) -> list[_Part]:
        return msgspec.convert(self.content or [], list[_Part])

    @property
    def text(self) -> str:
        return "".join(part.text or part.refusal or "" for part in self.parts)


class _InputDetails(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _InputDetails | None = None
    cost: Any = None


class _Incomplete(Struct):
    reason: str | None = None


class _Response(Struct):
    output: list[_Item] | None = None
    usage: _Usage | None = None
    error: Any = None
    incomplete_details: _Incomplete | None = None


class _Event(Struct):
    type: str = ""
    delta: Any = None
    item: _Item | None = None
    response: _Response | None = None
    error: Any = None


class ResponseReader:
    def __init__(self, provider: str) -> None:
        self.complete = self.closed = self.began_call = False
        self.cache_writes = 0
        self._provider = provider
        self._items: list[_Item] = []
        self._response = _Response()
        self._is_cut = False
        self._has_streamed_text = False

    def feed(self, message: str) -> Iterator[ModelEvent]:
        if message.strip() == "[DONE]":
            self.closed = True
            return
        event = msgspec.json.decode(message, type=_Event)
        kind, response = event.type.removeprefix("response."), event.response or _Response()
        if kind == "failed" or response.error:
            raise ReportedError(msgspec.json.encode({"error": response.error}).decode())
        if kind == "error" or event.error:
            raise ReportedError(message)
        text = event.delta if isinstance(event.delta, str) else ""
        match kind:
            case "output_text.delta" | "refusal.delta" if text:
                self._has_streamed_text = True
                yield TextPiece(text)
            case "reasoning_summary_text.delta" | "reasoning_text.delta" if text:
                yield ReasoningPiece(text)
            case "reasoning_summary_part.done":
                yield ReasoningPiece("\n")
            case "output_item.added" if event.item:
                self.began_call |= event.item.type == "function_call"
            case "output_item.done" if event.item:
                self._items.append(event.item)
            case "completed" | "incomplete":
                self.complete = self.closed = True
                self._response, self._is_cut = response, kind == "incomplete"

    def conclude(self) -> Iterator[ModelEvent]:
        items = self._items or self._response.output or []
        messages = [item for item in items if item.type == "message"]
        if not self._has_streamed_text:
            yield from (TextPiece(item.text) for item in messages if item.text)
        cause = (self._response.incomplete_details or _Incomplete()).reason
        calls = [item for item in items if item.type == "function_call"]
        if cause == "content_filter" or any(p.refusal for item in messages for p in item.parts):
            finish = Finish("refusal")
        elif self._is_cut or cause:
            finish = Finish("length")
        else:
            finish = Finish("tool_calls" if calls else "stop")
            if any(item.type == "reasoning" or item.phase for item in items):
                yield from self._kept(items)
            for call in calls:
                given = call.arguments or ""
                text = given if isinstance(given, str) else msgspec.json.encode(given).decode()
                yield ToolCall(call.call_id or new_call_id(), call.name or "", text)
        if usage := self._response.usage:
            details = usage.input_tokens_details or _InputDetails()
            self.cache_writes = details.cache_write_tokens or 0
            cost = usage.cost if isinstance(usage.cost, int | float) else None
            counts = usage.input_tokens, usage.output_tokens, details.cached_tokens
            yield Usage(counts[0] or 0, counts[1] or 0, counts[2] or 0, cost)
        yield finish

    def _kept(self, items: list[_Item]) -> Iterator[Reasoning]:
        for item in items:
            original: Json
            if item.type == "function_call":
                original = _CALL_PLACE
            elif item.type == "message" and item.text:
                original = _said(item.text) | ({"phase": item.phase} if item.phase else {})
            elif item.type == "reasoning" and (item.encrypted_content or item.content):
                # With neither, the item would only name something that the provider has not kept.
                names = ("type", "id", "content", "encrypted_content")
                original = {name: value for name in names if (value := getattr(item, name))}
                original["summary"] = item.summary or []
            else:
                continue
            yield Reasoning(self._provider, original=msgspec.json.encode(original).decode())
