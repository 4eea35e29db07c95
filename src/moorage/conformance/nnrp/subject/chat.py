"""Moorage's adapter for the OpenAI-compatible profile: the real client and server, on a socket."""

import asyncio
from collections.abc import AsyncGenerator

import msgspec
from msgspec.structs import replace

from moorage.conformance.nnrp.documents.base import schema_url
from moorage.conformance.nnrp.documents.profile import (
    ApiCapabilities,
    ApiCase,
    ApiOperation,
    ApiPlan,
    ApiResult,
    ApiResults,
    ApiTerminal,
)
from moorage.conformance.nnrp.profile import PROFILE, SCHEMA_VERSION, check_events, member
from moorage.core.errors import MoorageError
from moorage.protocols import nnrp
from moorage.protocols.nnrp import openai

CAPABILITIES = ApiCapabilities(
    "moorage",
    PROFILE,
    SCHEMA_VERSION,
    [1],
    [ApiOperation("chat.completions.create", True, True, True, cancellation=True)],
    schema=schema_url("api-profile-capabilities"),
)
_CASE_SECONDS = 30
_TERMINALS: dict[type, ApiTerminal] = {openai.Completed: "success", openai.Cancelled: "cancelled"}


async def model(chat: openai.ChatRequest) -> AsyncGenerator[openai.StreamEvent, None]:
    """Stands where a model would, so that a recipe's answer is known."""
    if chat.model == "backend-error":
        raise openai.ChatError("backend_error", "The model failed, as asked.", "server_error")
    for index, tool in enumerate(chat.tools or ()):
        call = (index, f"item_{index}", f"call_{index}")
        yield openai.ToolCallStarted(*call, tool.function.name)
        yield openai.ToolCallDelta(*call, "{}")
        yield openai.ToolCallCompleted(*call, tool.function.name, "{}")
    if not chat.tools:
        yield openai.TextDelta("Hello.")


async def _counting_model(chat: openai.ChatRequest) -> AsyncGenerator[openai.StreamEvent, None]:
    async for event in model(chat):
        yield event
    yield openai.UsageReported(openai.TokenUsage(len(chat.messages), 1, len(chat.messages) + 1))


async def _endless_model(chat: openai.ChatRequest) -> AsyncGenerator[openai.StreamEvent, None]:
    while True:
        yield openai.TextDelta("More. ")
        await asyncio.sleep(0.01)


async def run_recipes(plan: ApiPlan) -> ApiResults:
    results = [await _run(case) for case in plan.cases]
    schema = schema_url("api-profile-case-results")
    return ApiResults(plan.profile, plan.schema_version, plan.adapter, results, schema=schema)


async def _run(case: ApiCase) -> ApiResult:
    result = ApiResult(case.id, "failed", "error")
    try:
        async with asyncio.timeout(_CASE_SECONDS):
            events = await _converse(case)
        terminal = _TERMINALS.get(type(events[-1]), "error")
        result = replace(result, terminal=terminal, events=tuple(msgspec.to_builtins(events)))
        check_events(case.expect, result)
    except (MoorageError, TimeoutError) as error:
        return replace(result, message=str(error) or "It did not end in time.")
    return replace(result, outcome="passed")


async def _converse(case: ApiCase) -> list[openai.ChatEvent]:
    cancel_after, events = member(case.request.nnrp, "cancel_after_events"), []
    handler = openai.chat_handler(_endless_model if cancel_after else _counting_model)
    async with (
        await nnrp.serve(handler, "tcp://127.0.0.1:0") as server,
        await nnrp.connect(*server.urls) as client,
    ):
        session = await client.open_session()
        operation = await openai.submit(session, case.request.body, operation=case.operation)
        async for event in openai.events(operation):
            events.append(event)
            if len(events) == cancel_after:
                operation.cancel()
    return events
