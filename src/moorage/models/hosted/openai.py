"""Chat Completions, as OpenAI and the many compatible servers speak it."""

from collections.abc import Mapping
from itertools import chain, repeat
from pathlib import Path

import msgspec

from moorage.core.model import (
    AssistantMessage,
    Message,
    ModelAdapter,
    ModelRequest,
    ToolCall,
    ToolResult,
    UserMessage,
)
from moorage.core.progress import ProgressSink
from moorage.models.history import arguments_object, portable_messages, system_prompt
from moorage.models.hosted.adapter import HostedModel
from moorage.models.hosted.dialect import Framing, Json, function_tool
from moorage.models.hosted.endpoint import (
    Endpoint,
    join_url,
    read_key,
    read_timeout,
    require_model_name,
)
from moorage.models.hosted.openai_stream import ChunkReader

_OFFICIAL_URL = "https://api.openai.com/v1"
_ACCOUNT_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


def create(
    model: str, *, home: Path, environ: Mapping[str, str], on_progress: ProgressSink
) -> ModelAdapter:
    require_model_name("openai", model)
    base = environ.get("OPENAI_BASE_URL", "").strip() or _OFFICIAL_URL
    official = base.rstrip("/") == _OFFICIAL_URL
    key = read_key(environ, "OPENAI_API_KEY", required=official)
    headers = {
        header: value
        for header, variable in _ACCOUNT_HEADERS.items()
        if (value := read_key(environ, variable, required=False))
    }
    endpoint = Endpoint(
        url=join_url(base, "/chat/completions", "OPENAI_BASE_URL"),
        url_variable="OPENAI_BASE_URL",
        key=key,
        key_variable="OPENAI_API_KEY",
        headers=headers | ({"authorization": f"Bearer {key}"} if key else {}),
        timeout=read_timeout(environ),
    )
    return HostedModel(f"openai:{model}", endpoint, ChatCompletions(model, official))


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

    def reader(self) -> ChunkReader:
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
                return self._reply(message)

    def _reply(self, message: AssistantMessage) -> Json:
        sent: Json = {"role": "assistant", "content": message.text or None}
        own = [block for block in message.reasoning if block.provider == self._provider]
        if message.calls:
            signatures = chain((block.signature for block in own if not block.text), repeat(""))
            sent["tool_calls"] = list(map(_past_call, message.calls, signatures))
        thought = "".join(block.text for block in own)
        if thought and "reasoning_content" in self._optional:
            sent["reasoning_content"] = thought
        return sent


def _past_call(call: ToolCall, signature: str) -> Json:
    arguments = msgspec.json.encode(arguments_object(call)).decode()
    function = {"name": call.name, "arguments": arguments}
    seal = {"extra_content": {"google": {"thought_signature": signature}}} if signature else {}
    return {"id": call.id, "type": "function", "function": function, **seal}
