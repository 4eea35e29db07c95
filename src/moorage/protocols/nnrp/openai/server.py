"""Answering chat completions, streamed or not, from a backend that only ever streams."""

import asyncio
import secrets
import time
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing
from typing import Any

import msgspec
from msgspec import Struct

from moorage.protocols.nnrp.errors import MalformedError
from moorage.protocols.nnrp.openai import messages
from moorage.protocols.nnrp.openai.documents import parse, unwrap, wrap
from moorage.protocols.nnrp.openai.messages import ChatError, ChatRequest
from moorage.protocols.nnrp.payload import Payload
from moorage.protocols.nnrp.server.request import Handler, Request


class Ending(Struct, frozen=True):
    """A backend's last word: what the completion says beyond its events."""

    finish_reason: str | None = None
    model: str | None = None
    context_window: int | None = None
    extra: dict[str, Any] | None = None


Backend = Callable[[ChatRequest], AsyncGenerator[messages.StreamEvent | Ending, None]]


class _Hints(Struct, frozen=True):
    timeout_ms: int | None = None


class _Envelope(Struct, frozen=True):
    schema_version: str
    operation: str
    body: msgspec.Raw
    nnrp: _Hints | None = None


_ENVELOPES = msgspec.json.Decoder(_Envelope)
_REQUESTS = msgspec.json.Decoder(ChatRequest)


def chat_handler(backend: Backend) -> Handler:
    async def handle(request: Request) -> Payload:
        try:
            chat, timeout = _read(request.payload)
            async with asyncio.timeout(timeout):
                return wrap(messages.Completed(await _answer(request, chat, backend)))
        except ChatError as error:
            return wrap(messages.Failed(error.body))
        except TimeoutError:
            return wrap(messages.Cancelled("timeout"))
        except asyncio.CancelledError:
            return wrap(messages.Cancelled("client_cancelled"))

    return handle


def capability_document(models: Iterable[str]) -> dict[str, Any]:
    chat = {"name": messages.CHAT, "streaming": True, "non_streaming": True, "tool_calls": True}
    return {
        "profile": "openai-compatible",
        "schema_version": messages.SCHEMA_VERSION,
        "compatibility_levels": [1],
        "operations": [chat],
        "models": [{"id": model, "owned_by": "adapter"} for model in models],
    }


def _read(payload: Payload) -> tuple[ChatRequest, float | None]:
    try:
        envelope = parse(_ENVELOPES, unwrap(payload))
        if envelope.schema_version != messages.SCHEMA_VERSION:
            raise ChatError("unsupported_schema_version", f"Use {messages.SCHEMA_VERSION}.")
        if envelope.operation != messages.CHAT:
            raise ChatError("unsupported_operation", f"Only {messages.CHAT} is served.")
        chat = parse(_REQUESTS, memoryview(envelope.body))
    except MalformedError as error:
        raise ChatError("invalid_request", error.cause) from None
    if not chat.messages:
        raise ChatError("missing_messages", "The request has no messages.")
    timeout_ms = envelope.nnrp and envelope.nnrp.timeout_ms
    return chat, min(max(timeout_ms, 0), 2**32) / 1000 if timeout_ms else None


async def _answer(request: Request, chat: ChatRequest, backend: Backend) -> messages.Completion:
    text, calls, usage, ending = [], [], None, Ending()
    async with aclosing(backend(chat)) as stream:
        async for event in stream:
            match event:
                case Ending():
                    ending = event
                    continue
                case messages.TextDelta():
                    text.append(event.delta)
                case messages.ToolCallCompleted():
                    function = messages.Function(event.name, event.arguments)
                    calls.append(messages.FunctionCall(event.call_id, function))
                case messages.UsageReported(usage=used):
                    counts = used.input_tokens, used.output_tokens, used.total_tokens
                    usage = messages.CompletionUsage(
                        *counts, messages.TokenDetails(used.cached_tokens)
                    )
            if chat.stream:
                await request.partial(msgspec.json.encode(event))
    message = messages.ChatMessage(
        "assistant", "".join(text), tool_calls=tuple(calls) or None, extra=ending.extra
    )
    reason = ending.finish_reason or ("tool_calls" if calls else "stop")
    return messages.Completion(
        id=f"chatcmpl_{secrets.token_hex(12)}",
        model=ending.model or chat.model,
        created=int(time.time()),
        choices=(messages.Choice(message, reason),),
        usage=usage,
        context_window=ending.context_window,
    )
