"""Ollama's own chat API. Its OpenAI-compatible one cannot set the size of the context."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from moorage.core.errors import UsageError
from moorage.core.model import (
    AssistantMessage,
    Finish,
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
from moorage.models.hosted.dialect import (
    Concession,
    Framing,
    Json,
    ReportedError,
    effort_refused,
    function_tool,
)
from moorage.models.hosted.endpoint import (
    Endpoint,
    join_url,
    read_key,
    read_timeout,
    require_model_name,
)

_PROVIDER = "ollama"
_DEFAULT_PORT = 11434
_DEFAULT_CONTEXT = 32_768
_THINKING = {"none": False, "minimal": "low", "xhigh": "high", "max": "high"}


def create(
    model: str, *, home: Path, environ: Mapping[str, str], on_progress: ProgressSink
) -> ModelAdapter:
    require_model_name(_PROVIDER, model)
    key = read_key(environ, "OLLAMA_API_KEY", required=False)
    endpoint = Endpoint(
        url=join_url(base_url(environ.get("OLLAMA_HOST", "")), "/api/chat", "OLLAMA_HOST"),
        url_variable="OLLAMA_HOST",
        key=key,
        key_variable="OLLAMA_API_KEY",
        headers={"authorization": f"Bearer {key}"} if key else {},
        timeout=read_timeout(environ),
        unknown_model_remedy=f"Check the name, or fetch it with: ollama pull {model}",
    ).with_custom_headers(environ, "OLLAMA_CUSTOM_HEADERS")
    window = _context_window(environ)
    return HostedModel(f"ollama:{model}", Route(endpoint, Chat(model, window)), window)


def base_url(setting: str) -> str:
    """OLLAMA_HOST is also the server's listening address, so scheme, host and port are optional."""
    setting = setting.strip().strip("\"'").rstrip("/").removesuffix("/v1")
    if setting == "ollama.com":  # As Ollama reads it, and so that the key is not sent in the clear.
        return "https://ollama.com"
    if "://" in setting:
        return setting
    address, slash, path = setting.partition("/")
    if address.count(":") > 1 and not address.startswith("["):
        address = f"[{address}]"
    if ":" not in address.rpartition("]")[2]:
        address = f"{address}:{_DEFAULT_PORT}"
    host, _, port = address.rpartition(":")
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(host, host)
    return f"http://{host}:{port}{slash}{path}"


def _context_window(environ: Mapping[str, str]) -> int:
    setting = environ.get("OLLAMA_CONTEXT_LENGTH", "").strip() or "0"
    if not (setting.isascii() and setting.isdigit() and len(setting) < 10):
        raise UsageError("OLLAMA_CONTEXT_LENGTH is not a number.", "Set it to, say, 32768.")
    return int(setting) or _DEFAULT_CONTEXT


class Chat:
    framing: Framing = "lines"

    def __init__(self, model: str, window: int) -> None:
        self._model = model
        self._window = window
        self._sent_effort: str | None = None
        self._takes_effort = True

    def body(self, request: ModelRequest) -> Json:
        options = {"num_ctx": self._window}
        if request.max_output_tokens:
            options["num_predict"] = request.max_output_tokens
        self._sent_effort = effort = request.effort if self._takes_effort else None
        return {
            **({"think": _THINKING.get(effort, effort)} if effort else {}),
            "model": self._model,
            "messages": list(_messages(request)),
            "tools": [function_tool(tool) for tool in request.tools],
            "stream": True,
            "options": options,
            # Otherwise Ollama silently drops the oldest messages, the task among them.
            "truncate": False,
            "shift": False,
        }

    def reader(self) -> "LineReader":
        return LineReader()

    def concede(self, complaint: str) -> Concession | None:
        if self._sent_effort and "think" in complaint:
            self._takes_effort = False
            return effort_refused(self._sent_effort)
        return None


def _messages(request: ModelRequest) -> Iterator[Json]:
    if system := system_prompt(request.instructions, request.context):
        yield {"role": "system", "content": system}
    tool_names: dict[str, str] = {}
    for message in portable_messages(request, images_in_results=False):
        match message:
            case UserMessage():
                images = {"images": [*map(base64_of, message.images)]} if message.images else {}
                yield {"role": "user", "content": message.text, **images}
            case AssistantMessage():
                tool_names = {call.id: call.name for call in message.calls}
                calls = [
                    {
                        "id": call.id,
                        "function": {"name": call.name, "arguments": arguments_object(call)},
                    }
                    for call in message.calls
                ]
                said = {"role": "assistant", "content": message.text, "tool_calls": calls}
                own = [block.text for block in message.reasoning if block.provider == _PROVIDER]
                yield said | {"thinking": "".join(own)} if own else said
            case ToolResult():
                yield {
                    "role": "tool",
                    "content": message.content,
                    "tool_name": tool_names.get(message.call_id, ""),
                    "tool_call_id": message.call_id,
                }


class _Function(Struct):
    name: str = ""
    arguments: Any = None


class _Call(Struct):
    function: _Function
    id: str | None = None


class _Message(Struct):
    content: str | None = None
    thinking: str | None = None
    tool_calls: list[_Call] | None = None


class _Line(Struct):
    message: _Message | None = None
    done: bool = False
    done_reason: str | None = None
    prompt_eval_count: int = 0
    eval_count: int = 0
    error: Any = None


class LineReader:
    def __init__(self) -> None:
        self.complete = self.closed = self.began_call = False
        self.cache_writes = 0
        self._calls: list[ToolCall] = []
        self._thinking: list[str] = []
        self._last = _Line()

    def feed(self, message: str) -> Iterator[ModelEvent]:
        self._last = line = msgspec.json.decode(message, type=_Line)
        if line.error:
            raise ReportedError(message)
        self.complete = self.closed = line.done
        said = line.message or _Message()
        if said.thinking:
            self._thinking.append(said.thinking)
            yield ReasoningPiece(said.thinking)
        if said.content:
            yield TextPiece(said.content)
        for call in said.tool_calls or ():
            self.began_call, arguments = True, call.function.arguments
            if not isinstance(arguments, str):
                arguments = msgspec.json.encode(arguments or {}).decode()
            self._calls.append(ToolCall(call.id or new_call_id(), call.function.name, arguments))

    def conclude(self) -> Iterator[ModelEvent]:
        if self._thinking:
            yield Reasoning(_PROVIDER, "".join(self._thinking))
        cut = self._last.done_reason == "length"
        if not cut:
            yield from self._calls
        yield Usage(self._last.prompt_eval_count, self._last.eval_count)
        yield Finish("length" if cut else "tool_calls" if self._calls else "stop")
