"""From the OpenAI-compatible profile to a `ModelAdapter`, and back."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing

import msgspec

from moorage.core import model
from moorage.core.errors import ContextTooLongError, MoorageError
from moorage.core.text import valid_text
from moorage.protocols.nnrp import Handler, Payload, Request, openai


class _Extra(msgspec.Struct, frozen=True):
    failed: bool = False
    reasoning: tuple[model.Reasoning, ...] = ()


async def echo(request: Request) -> Payload:
    return request.payload


def model_handler(adapter: model.ModelAdapter) -> Handler:
    """`adapter` answers whatever model a request names, and the completion says so."""

    async def backend(
        chat: openai.ChatRequest,
    ) -> AsyncGenerator[openai.StreamEvent | openai.Ending, None]:
        request, reasoning, calls, used = _model_request(chat), [], 0, model.Usage()
        try:
            async with aclosing(adapter.decide(request)) as decision:
                async for event in decision:
                    match event:
                        case model.TextPiece():
                            yield openai.TextDelta(valid_text(event.text))
                        case model.Reasoning():
                            reasoning.append(event)
                        case model.ToolCall():
                            for step in _call_events(calls, event):
                                yield step
                            calls += 1
                        case model.Usage():
                            used += event
                        case model.Finish():
                            yield _usage_event(used)
                            reason = "content_filter" if event.reason == "refusal" else event.reason
                            extra = {"reasoning": reasoning} if reasoning else None
                            yield openai.Ending(reason, adapter.name, adapter.context_window, extra)
        except ContextTooLongError as error:
            raise openai.ChatError("context_length_exceeded", valid_text(str(error))) from None
        except MoorageError as error:
            raise openai.ChatError(
                "backend_error", valid_text(str(error)), "server_error"
            ) from None

    return openai.chat_handler(backend)


def _call_events(index: int, call: model.ToolCall) -> Iterator[openai.StreamEvent]:
    identity = index, f"item_{index}", call.id
    yield openai.ToolCallStarted(*identity, call.name)
    yield openai.ToolCallDelta(*identity, valid_text(call.arguments))
    yield openai.ToolCallCompleted(*identity, call.name, valid_text(call.arguments))


def _usage_event(used: model.Usage) -> openai.UsageReported:
    total = used.input_tokens + used.output_tokens
    return openai.UsageReported(
        openai.TokenUsage(used.input_tokens, used.output_tokens, total, used.cached_tokens)
    )


def _model_request(chat: openai.ChatRequest) -> model.ModelRequest:
    system = [each for each in chat.messages if each.role in ("system", "developer")]
    functions = [] if chat.tool_choice == "none" else [tool.function for tool in chat.tools or ()]
    limit = chat.max_completion_tokens or chat.max_tokens
    if limit is not None and limit < 1:
        raise openai.ChatError("invalid_request", "The limit of tokens must be positive.")
    return model.ModelRequest(
        instructions="\n\n".join(each.text for each in system if each.name != "context"),
        context="\n\n".join(each.text for each in system if each.name == "context"),
        messages=tuple(_message(each) for each in chat.messages if each not in system),
        tools=tuple(model.ToolSpec(f.name, f.description, f.parameters) for f in functions),
        max_output_tokens=limit,
    )


def _message(message: openai.ChatMessage) -> model.Message:
    if isinstance(message.content, tuple) and any(p.type != "text" for p in message.content):
        raise openai.ChatError("unsupported_content", "This server takes text only.")
    try:
        extra = msgspec.convert(message.extra or {}, _Extra)
    except msgspec.ValidationError as error:
        raise openai.ChatError("invalid_request", f"A message's extra is wrong: {error}.") from None
    if message.role == "user":
        return model.UserMessage(message.text)
    if message.role == "tool":
        return model.ToolResult(message.tool_call_id or "", message.text, extra.failed)
    calls = tuple(
        model.ToolCall(call.id, call.function.name, call.function.arguments)
        for call in message.tool_calls or ()
    )
    return model.AssistantMessage(message.text, calls, extra.reasoning)
