"""OpenAI and the many compatible servers: the choice of API, and Chat Completions."""

import re
from collections.abc import Mapping
from functools import partial
from itertools import chain, repeat
from pathlib import Path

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
from moorage.models.history import (
    arguments_text,
    data_url,
    originals,
    portable_messages,
    system_prompt,
)
from moorage.models.hosted.adapter import HostedModel, Route
from moorage.models.hosted.dialect import Concession, Framing, Json, effort_refused, function_tool
from moorage.models.hosted.endpoint import (
    Endpoint,
    join_url,
    read_key,
    read_timeout,
    require_model_name,
)
from moorage.models.hosted.openai_stream import ChunkReader
from moorage.models.hosted.responses import Responses

_OFFICIAL_URL = "https://api.openai.com/v1"
_RESPONSES_PATH = r"/responses/?(?=$|\?)"
_REASONING_MEMBERS = ("reasoning_content", "reasoning", "reasoning_details")
_ACCOUNT_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


def create(
    model: str,
    *,
    home: Path,
    environ: Mapping[str, str],
    on_progress: ProgressSink,
    prefix: str = "openai",
) -> ModelAdapter:
    """The prefixes `openai-chat` and `openai-responses` choose the API. Otherwise the URL does."""
    require_model_name(prefix, model)
    base = environ.get("OPENAI_BASE_URL", "").strip() or _OFFICIAL_URL
    official = re.fullmatch(r"https://(\w+\.)?api\.openai\.com/v1/?", base) is not None
    names_responses = re.search(_RESPONSES_PATH, base) is not None
    base = re.sub(f"{_RESPONSES_PATH}|/chat/completions/?(?=$|\\?)", "", base)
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
    ).with_custom_headers(environ, "OPENAI_CUSTOM_HEADERS")
    chat = Route(endpoint, ChatCompletions(model, official))
    responses = Route(
        endpoint.at(join_url(base, "/responses", "OPENAI_BASE_URL")), Responses(model)
    )
    name = f"{prefix}:{model}"
    if prefix == "openai-chat":
        return HostedModel(name, chat)
    if prefix == "openai-responses" or official or names_responses:
        return HostedModel(name, responses)
    return HostedModel(name, chat, alternative=responses)


create_chat = partial(create, prefix="openai-chat")
create_responses = partial(create, prefix="openai-responses")


class ChatCompletions:
    framing: Framing = "sse"

    def __init__(self, model: str, official: bool) -> None:
        self._model = model
        # Each server has its own reasoning format, so it is sent back to that model alone.
        self._provider = f"openai:{model}"
        self._limit_field = "max_completion_tokens" if official else "max_tokens"
        self._optional = {"stream_options", "reasoning_effort", *_REASONING_MEMBERS}
        self._chosen_effort: str | None = None
        self._demanded: Json = {}

    def body(self, request: ModelRequest) -> Json:
        messages = [*map(self._message, portable_messages(request, images_in_results=False))]
        if system := system_prompt(request.instructions, request.context):
            messages.insert(0, {"role": "system", "content": system})
        body: Json = {"model": self._model, "messages": messages, "stream": True}
        if "stream_options" in self._optional:
            body["stream_options"] = {"include_usage": True}
        if request.tools:
            body["tools"] = [function_tool(tool) for tool in request.tools]
        if request.max_output_tokens:
            body[self._limit_field] = request.max_output_tokens
        self._chosen_effort = request.effort
        if request.effort and "reasoning_effort" in self._optional:
            body["reasoning_effort"] = request.effort
        return body | self._demanded

    def reader(self) -> ChunkReader:
        return ChunkReader(self._provider)

    def concede(self, complaint: str) -> Concession | None:
        if self._limit_field == "max_tokens" and "use 'max_completion_tokens'" in complaint.lower():
            self._limit_field = "max_completion_tokens"
            return Concession()
        # Some models take tools on this API only with their reasoning turned off.
        if "reasoning_effort to 'none'" in complaint and not self._demanded:
            self._demanded = {"reasoning_effort": "none"}
            return Concession(
                "This model takes tools on Chat Completions only with reasoning turned off, so it "
                f"is off. To keep it on, use the model openai-responses:{self._model}."
            )
        if re.search("missing|must be passed", complaint, re.IGNORECASE):
            return None
        # The bare word "reasoning" is in too many complaints, so it counts only as a member's name.
        named = re.findall(r"\w+_\w+|(?<=['\"`.])reasoning(?=['\"`:\\])", complaint)
        if not (refused := self._optional.intersection(named)):
            return None
        self._optional -= refused
        return effort_refused(self._chosen_effort if "reasoning_effort" in refused else None)

    def _message(self, message: Message) -> Json:
        match message:
            case UserMessage() if message.images:
                shown = [
                    {"type": "image_url", "image_url": {"url": data_url(x)}} for x in message.images
                ]
                return {"role": "user", "content": [{"type": "text", "text": message.text}, *shown]}
            case UserMessage():
                return {"role": "user", "content": message.text}
            case ToolResult():
                return {"role": "tool", "tool_call_id": message.call_id, "content": message.content}
            case AssistantMessage():
                return self._reply(message)

    def _reply(self, message: AssistantMessage) -> Json:
        sent: Json = {"role": "assistant", "content": message.text or None}
        own = [
            block
            for block in message.reasoning
            if block.provider == self._provider and not block.original
        ]
        if message.calls:
            signatures = chain((block.signature for block in own if not block.text), repeat(""))
            sent["tool_calls"] = list(map(_past_call, message.calls, signatures))
        thought = "".join(block.text for block in own)
        if thought and "reasoning_content" in self._optional:
            sent["reasoning_content"] = thought
        for original in originals(message, self._provider):
            if original.get("type") == "thinking":  # Mistral's is a part of the content.
                text = [{"type": "text", "text": message.text}] if message.text else []
                sent["content"] = [original, *text]
            else:
                sent |= {name: original[name] for name in self._optional.intersection(original)}
        return sent


def _past_call(call: ToolCall, signature: str) -> Json:
    function = {"name": call.name, "arguments": arguments_text(call)}
    seal = {"extra_content": {"google": {"thought_signature": signature}}} if signature else {}
    return {"id": call.id, "type": "function", "function": function, **seal}
