"""Bedrock, Vertex, Azure, Gemini and pydantic-ai's other providers, which need an extra."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import AsyncExitStack

import msgspec
from pydantic_ai import exceptions
from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import ModelRequestParameters, infer_model
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from moorage.core import model
from moorage.core.errors import InvalidReplyError, ModelError, UsageError
from moorage.core.text import inert_line
from moorage.models.history import arguments_object, originals, portable_messages, system_prompt
from moorage.models.hosted.endpoint import Endpoint
from moorage.models.hosted.failures import Refusal, TransientError, cut_at_limit, cut_short
from moorage.models.hosted.retries import Retrier
from moorage.models.prices import PriceEntry

# What a provider signs or numbers in the parts of a reply, and wants back with them.
_PROVIDER_FIELDS = ("id", "signature", "provider_name", "provider_details")


class ProviderModel:
    """`endpoint` only words the errors. The provider's SDK finds its own address and keys."""

    takes_images = True

    def __init__(self, name: str, their_name: str, endpoint: Endpoint) -> None:
        self.name = name
        try:
            self._model = infer_model(their_name)
        except (exceptions.UserError, ImportError, ValueError) as error:
            cause = inert_line(endpoint.redact(str(error)))
            raise UsageError(f"{name} cannot be used: {cause}") from None
        self._endpoint = endpoint.at(self._model.base_url or endpoint.url)
        self._prices = PriceEntry(self._model.model_name, self._endpoint.url, self._model.system)
        self._retrier = Retrier(self._attempt)
        self._closing: AsyncExitStack | None = None

    @property
    def context_window(self) -> int | None:
        return self._model.context_window

    def decide(self, request: model.ModelRequest) -> AsyncGenerator[model.ModelEvent, None]:
        return self._retrier.decide(request)

    async def aclose(self) -> None:
        closing, self._closing = self._closing, None
        if closing:
            await closing.aclose()

    async def _attempt(self, request: model.ModelRequest) -> AsyncGenerator[model.ModelEvent, None]:
        tools = [
            ToolDefinition(
                name=x.name, description=x.description, parameters_json_schema=x.parameters
            )
            for x in request.tools
        ]
        try:
            if self._closing is None:
                self._closing = AsyncExitStack()
                await self._closing.enter_async_context(self._model)
            async with model_request_stream(
                self._model,
                list(self._messages(request)),
                model_settings=self._settings(request),
                model_request_parameters=ModelRequestParameters(function_tools=tools),
            ) as stream:
                async for event in stream:
                    if piece := _piece(event):
                        yield piece
                response = stream.get()
        except Exception as error:  # Each provider's SDK has errors of its own.
            raise self._explained(error) from None
        for last in self._conclusion(request, response):
            yield last

    def _settings(self, request: model.ModelRequest) -> ModelSettings:
        settings = ModelSettings(max_retries=0, timeout=self._endpoint.timeout, cache=True)
        if request.max_output_tokens:
            settings["max_tokens"] = request.max_output_tokens
        if request.effort:
            settings["thinking"] = False if request.effort == "none" else request.effort
        if self._endpoint.headers:
            settings["extra_headers"] = dict(self._endpoint.headers)
        for name in settings.keys() & self._model.unsupported_settings - {"thinking"}:
            del settings[name]  # type: ignore[misc]
        return settings

    def _messages(self, request: model.ModelRequest) -> Iterator[ai.ModelMessage]:
        parts: list[ai.ModelRequestPart] = []
        if system := system_prompt(request.instructions, request.context):
            parts.append(ai.SystemPromptPart(system))
        tools: dict[str, str] = {}
        for message in portable_messages(request, images_in_results=False):
            match message:
                case model.UserMessage():
                    images = [
                        ai.BinaryContent(x.data, media_type=x.media_type) for x in message.images
                    ]
                    parts.append(
                        ai.UserPromptPart([message.text, *images] if images else message.text)
                    )
                case model.ToolResult(call_id=call):
                    parts.append(ai.ToolReturnPart(tools.get(call, ""), message.content, call))
                case model.AssistantMessage():
                    yield ai.ModelRequest(parts)
                    yield self._past_reply(message)
                    parts, tools = [], {call.id: call.name for call in message.calls}
        yield ai.ModelRequest(parts)

    def _past_reply(self, message: model.AssistantMessage) -> ai.ModelResponse:
        calls = ((x.name, arguments_object(x), x.id) for x in message.calls)
        own = originals(message, self.name)
        parts: list[ai.ModelResponsePart] = (
            [] if own or not message.text else [ai.TextPart(message.text)]
        )
        for kept in own:
            fields = {name: kept[name] for name in _PROVIDER_FIELDS if name in kept}
            if kept.get("part_kind") == "thinking":
                parts.append(ai.ThinkingPart(kept.get("content", ""), **fields))
            elif kept.get("part_kind") == "text":
                parts.append(ai.TextPart(kept.get("content", ""), **fields))
            elif call := next(calls, None):
                parts.append(ai.ToolCallPart(*call, **fields))
        parts += [ai.ToolCallPart(*call) for call in calls]
        if not own:
            return ai.ModelResponse(parts)
        return ai.ModelResponse(
            parts, provider_name=self._model.system, model_name=self._model.model_name
        )

    def _conclusion(
        self, request: model.ModelRequest, response: ai.ModelResponse
    ) -> Iterator[model.ModelEvent]:
        used, calls = response.usage, response.tool_calls
        usage = model.Usage(used.input_tokens, used.output_tokens, used.cache_read_tokens)
        yield self._prices.priced(usage, used.cache_write_tokens)
        match response.finish_reason:
            case None:
                raise cut_short(self._endpoint)
            case "error":
                raise InvalidReplyError(f"{self.name} could not form a valid reply.", "Try again.")
            case "length" if request.can_restart and (calls or not response.text):
                raise cut_at_limit()
            case "length":
                yield model.Finish("length")
            case "content_filter":
                yield model.Finish("refusal")
            case _:
                for part in response.parts:
                    if isinstance(part, ai.ThinkingPart | ai.TextPart | ai.ToolCallPart):
                        names = ("part_kind", "content", *_PROVIDER_FIELDS)
                        kept = {
                            name: value for name in names if (value := getattr(part, name, None))
                        }
                        yield model.Reasoning(
                            self.name, original=msgspec.json.encode(kept).decode()
                        )
                for call in calls:
                    text = call.args if isinstance(call.args, str) else call.args_as_json_str()
                    yield model.ToolCall(call.tool_call_id, call.tool_name, text)
                yield model.Finish("tool_calls" if calls else "stop")

    def _explained(self, error: Exception) -> ModelError:
        endpoint = self._endpoint
        if isinstance(error, exceptions.ModelConnectionError):
            cause = f"The connection to {endpoint.origin} failed."
            return TransientError(cause, "Check your network.", retries=2)
        if isinstance(error, exceptions.ModelAPIError):
            body = msgspec.json.encode(error.body or str(error), enc_hook=str).decode()
            is_too_long = isinstance(error, exceptions.ModelContextWindowExceededError)
            status = 413 if is_too_long else getattr(error, "status_code", 200)
            headers = getattr(error, "headers", None) or {}
            return Refusal(status, body, headers).explain(self.name, endpoint)
        cause = inert_line(endpoint.redact(str(error)))[:300].rstrip(".")
        return ModelError(f"{self.name} failed: {cause}.", "Check the provider's settings.")


def _piece(event: ai.ModelResponseStreamEvent) -> model.TextPiece | model.ReasoningPiece | None:
    match event:
        case ai.PartStartEvent(part=ai.TextPart(content=text)) if text:
            return model.TextPiece(text)
        case ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text)) if text:
            return model.TextPiece(text)
        case ai.PartStartEvent(part=ai.ThinkingPart(content=thought)) if thought:
            return model.ReasoningPiece(thought)
        case ai.PartDeltaEvent(delta=ai.ThinkingPartDelta(content_delta=str(thought))) if thought:
            return model.ReasoningPiece(thought)
    return None
