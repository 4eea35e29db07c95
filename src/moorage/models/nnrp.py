"""A model on another machine, reached over NNRP's OpenAI-compatible profile."""

import asyncio
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing
from pathlib import Path
from typing import Literal

import msgspec

from moorage.core import model
from moorage.core.errors import ContextTooLongError, ModelError, UsageError
from moorage.core.progress import ProgressSink
from moorage.core.text import inert_line, valid_text
from moorage.models.history import portable_messages
from moorage.protocols import nnrp
from moorage.protocols.nnrp import openai
from moorage.protocols.nnrp.environment import client_routes, token_from
from moorage.protocols.nnrp.wire import ErrorCode

_REASONS: dict[str | None, Literal["length", "refusal"]] = {
    "length": "length",
    "content_filter": "refusal",
}
_RETRY_DELAYS = (0.5, 2, 5)


def create(
    name: str, *, home: Path, environ: Mapping[str, str], on_progress: ProgressSink
) -> model.ModelAdapter:
    """`name` is NAME, URL or NAME@URL. With no URL, MOORAGE_NNRP_URL gives it."""
    urls = environ.get("MOORAGE_NNRP_URL", "")
    if "://" in name:
        head, _, tail = name.partition("://")
        name, _, scheme = head.rpartition("@")
        urls = f"{scheme}://{tail}"
    if not urls.strip():
        raise UsageError(
            "An nnrp: model needs its server's address.",
            "Use nnrp:NAME@tcp://HOST:PORT, or set MOORAGE_NNRP_URL.",
        )
    routes = client_routes([url for url in urls.split(",") if url.strip()], environ)
    return RemoteModel(name or "default", routes, token_from(environ))


class RemoteModel:
    def __init__(self, name: str, routes: list[nnrp.Route], token: str | None) -> None:
        self.name = f"nnrp:{name}"
        self.context_window: int | None = None  # Our own server tells it with each completion.
        self._model, self._routes, self._token = name, routes, token
        self._open: tuple[nnrp.Client, nnrp.Session] | None = None
        self._connecting = asyncio.Lock()

    async def decide(self, request: model.ModelRequest) -> AsyncGenerator[model.ModelEvent, None]:
        chat, has_streamed = _chat_request(self._model, request), False
        for attempt, delay in enumerate((*_RETRY_DELAYS, None), start=1):
            was_connected = self._open is not None
            try:
                async with aclosing(self._reply(chat)) as reply:
                    async for event in reply:
                        has_streamed = True
                        yield event
                return
            except nnrp.NnrpError as error:
                is_busy = isinstance(error, nnrp.DroppedError) and error.retryable
                is_lost = was_connected and isinstance(error, nnrp.ConnectionClosedError)
                if has_streamed or delay is None or not (is_busy or is_lost):
                    raise ModelError(
                        f"{self.name} failed: {error.cause}", _remedy(error)
                    ) from error
                yield model.Retrying(attempt, delay, error.cause)
                await asyncio.sleep(delay)

    async def aclose(self) -> None:
        if self._open:
            (client, _), self._open = self._open, None
            await client.aclose()

    async def _session(self) -> nnrp.Session:
        async with self._connecting:
            if self._open is None or self._open[0].is_closed:
                client = await nnrp.connect(*self._routes, token=self._token)
                try:
                    self._open = client, await client.open_session()
                except BaseException:
                    client.abort()
                    raise
            return self._open[1]

    async def _reply(self, chat: openai.ChatRequest) -> AsyncGenerator[model.ModelEvent, None]:
        calls, has_text, usage = [], False, None
        operation = await openai.submit(await self._session(), chat)
        async with operation, aclosing(openai.events(operation)) as events:
            async for event in events:
                match event:
                    case openai.TextDelta():
                        has_text = True
                        yield model.TextPiece(event.delta)
                    case openai.ToolCallCompleted():
                        calls.append(model.ToolCall(event.call_id, event.name, event.arguments))
                    case openai.UsageReported(usage=used):
                        usage = model.Usage(
                            used.input_tokens, used.output_tokens, used.cached_tokens
                        )
                    case openai.Failed() | openai.ToolCallFailed():
                        is_long = event.error.code == "context_length_exceeded"
                        cause = f"{self.name} failed: {inert_line(event.error.message[:2000])}"
                        raise (ContextTooLongError if is_long else ModelError)(cause)
                    case openai.Cancelled():
                        raise ModelError(f"The server of {self.name} cancelled the reply.")
                    case openai.Completed(body=completion):
                        self.context_window = completion.context_window
                        for last in _closing_events(completion, calls, has_text, usage):
                            yield last


def _closing_events(
    completion: openai.Completion,
    calls: list[model.ToolCall],
    has_text: bool,
    usage: model.Usage | None,
) -> Iterator[model.ModelEvent]:
    """The calls, held back until now, and whatever the server did not stream."""
    choice = (*completion.choices, openai.Choice(openai.ChatMessage("assistant")))[0]
    message = choice.message
    try:
        kept = (message.extra or {}).get("reasoning", ())
        yield from msgspec.convert(kept, tuple[model.Reasoning, ...])
    except msgspec.ValidationError:
        pass  # Another server's own use of the member.
    if message.text and not has_text:
        yield model.TextPiece(message.text)
    calls = calls or [
        model.ToolCall(call.id, call.function.name, call.function.arguments)
        for call in message.tool_calls or ()
    ]
    yield from calls
    whole = completion.usage or openai.CompletionUsage()
    yield usage or model.Usage(whole.prompt_tokens, whole.completion_tokens)
    yield model.Finish(_REASONS.get(choice.finish_reason) or ("tool_calls" if calls else "stop"))


def _remedy(error: nnrp.NnrpError) -> str:
    if isinstance(error, nnrp.RefusedError) and error.wire_code == ErrorCode.SESSION_AUTH_FAILED:
        return "Set MOORAGE_NNRP_TOKEN to the server's token."
    return error.remedy


def _chat_request(name: str, request: model.ModelRequest) -> openai.ChatRequest:
    # The context is a message of its own, so that a small model's adapter can tell the two apart.
    system = ((request.instructions, None), (request.context, "context"))
    messages = [
        openai.ChatMessage("system", valid_text(text), part) for text, part in system if text
    ]
    messages += map(_chat_message, portable_messages(request))
    tools = tuple(
        openai.Tool(openai.FunctionSpec(tool.name, tool.description, tool.parameters))
        for tool in request.tools
    )
    return openai.ChatRequest(
        name,
        tuple(messages),
        stream=True,
        tools=tools or None,
        max_tokens=request.max_output_tokens,
    )


def _chat_message(message: model.Message) -> openai.ChatMessage:
    if isinstance(message, model.UserMessage):
        return openai.ChatMessage("user", message.text)
    if isinstance(message, model.ToolResult):
        failure = {"failed": True} if message.failed else None
        return openai.ChatMessage(
            "tool", message.content, tool_call_id=message.call_id, extra=failure
        )
    calls = tuple(
        openai.FunctionCall(call.id, openai.Function(call.name, valid_text(call.arguments)))
        for call in message.calls
    )
    extra = {"reasoning": message.reasoning} if message.reasoning else None
    return openai.ChatMessage("assistant", message.text, tool_calls=calls or None, extra=extra)
