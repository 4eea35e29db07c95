import json

import pytest

from moorage.core.errors import ModelError
from moorage.core.model import (
    AssistantMessage,
    Finish,
    Reasoning,
    ReasoningPiece,
    TextPiece,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)
from tests.support.model_server import Reply, http_error, sse

CALL = ToolCall("toolu_1", "bash", '{"command": "ls"}')
THOUGHTS = (Reasoning("anthropic", "Hm", "sig"), Reasoning("anthropic", redacted="xyz"))
HISTORY = (
    UserMessage("Go"),
    AssistantMessage("Look", (CALL,), THOUGHTS),
    ToolResult("toolu_1", "a"),
)


def event(kind, **members):
    return f"event: {kind}\n{sse({'type': kind, **members})}"


def block(index, start, *deltas):
    yield event("content_block_start", index=index, content_block=start)
    for delta in deltas:
        yield event("content_block_delta", index=index, delta=delta)
    yield event("content_block_stop", index=index)


def stream(stop_reason="tool_use"):
    usage = {"input_tokens": 5, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 100}
    return (
        event("message_start", message={"usage": {**usage, "output_tokens": 1}}),
        event("ping"),
        *block(
            0,
            {"type": "thinking", "thinking": "", "signature": ""},
            {"type": "thinking_delta", "thinking": "Hm"},
            {"type": "signature_delta", "signature": "sig"},
        ),
        *block(1, {"type": "redacted_thinking", "data": "xyz"}),
        *block(2, {"type": "text", "text": ""}, {"type": "text_delta", "text": "Look"}),
        *block(
            3,
            {"type": "tool_use", "id": "toolu_1", "name": "bash", "input": {}},
            {"type": "input_json_delta", "partial_json": '{"comm'},
            {"type": "input_json_delta", "partial_json": 'and": "ls"}'},
        ),
        event("message_delta", delta={"stop_reason": stop_reason}, usage={"output_tokens": 9}),
        event("message_stop"),
    )


async def test_a_reply(server, connect, ask, key):
    server.add(Reply(stream()))
    assert await ask(connect("anthropic")) == [
        ReasoningPiece("Hm"),
        TextPiece("Look"),
        *THOUGHTS,
        CALL,
        Usage(125, 9, 100),
        Finish("tool_calls"),
    ]
    assert server.requests[0].path == "/v1/messages"
    assert server.requests[0].headers["x-api-key"] == key


async def test_thinking_goes_back_and_the_prompt_is_marked_for_caching(server, connect, ask):
    server.add(Reply(stream()))
    await ask(connect("anthropic"), *HISTORY, UserMessage("Quickly"))
    body = server.requests[0].body
    _, said, answered = body["messages"]
    assert said["content"] == [
        {"type": "thinking", "thinking": "Hm", "signature": "sig"},
        {"type": "redacted_thinking", "data": "xyz"},
        {"type": "text", "text": "Look"},
        {"type": "tool_use", "id": "toolu_1", "name": "bash", "input": {"command": "ls"}},
    ]
    assert [part["type"] for part in answered["content"]] == ["tool_result", "text"]
    assert "cache_control" in answered["content"][-1]
    assert "cache_control" in body["system"][0]
    assert json.dumps(body).count("cache_control") <= 4


async def test_refused_signatures_and_output_limits_are_given_up(server, connect, ask):
    server.add(
        http_error(400, "max_tokens: 32000 > 8192, which is the maximum allowed"),
        http_error(400, "messages.1.content.0: Invalid `signature` in `thinking` block"),
        Reply(stream()),
    )
    await ask(connect("anthropic"), *HISTORY)
    assert server.requests[2].body["max_tokens"] == 8192
    assert "thinking" not in json.dumps(server.requests[2].body)


async def test_without_tools_past_calls_become_text(server, connect, ask):
    server.add(Reply(stream()))
    await ask(connect("anthropic"), *HISTORY, tools=())
    turns = server.requests[0].body["messages"]
    assert {part["type"] for turn in turns for part in turn["content"]} == {"text"}


async def test_a_cut_reply_yields_no_call(server, connect, ask):
    server.add(Reply(stream("max_tokens")), Reply(stream()[:-4], then="drop"))
    model, seen = connect("anthropic"), []
    assert (await ask(model, seen=seen))[-1] == Finish("length")
    with pytest.raises(ModelError, match="cut short"):
        await ask(model, seen=seen)
    assert not any(isinstance(event, ToolCall) for event in seen)


async def test_a_reply_that_missed_its_schema_yields_no_call(server, connect, ask):
    server.add(Reply(stream("schema_enforcement_failed")))
    seen = []
    with pytest.raises(ModelError, match="schema"):
        await ask(connect("anthropic"), seen=seen)
    assert CALL not in seen


async def test_a_later_signature_replaces_an_earlier(server, connect, ask):
    start = {"type": "thinking", "thinking": "Hm", "signature": "old"}
    thinking = block(0, start, {"type": "signature_delta", "signature": "sig"})
    server.add(Reply((*thinking, *stream()[-2:])))
    assert THOUGHTS[0] in await ask(connect("anthropic"))


@pytest.mark.parametrize(("api_key", "sent"), [("", [None, "Bearer t"]), ("k", ["k", None])])
async def test_a_bearer_token_serves_when_there_is_no_key(server, connect, ask, api_key, sent):
    server.add(Reply(stream()))
    await ask(connect("anthropic", ANTHROPIC_API_KEY=api_key, ANTHROPIC_AUTH_TOKEN="t"))
    assert list(map(server.requests[0].headers.get, ["x-api-key", "authorization"])) == sent
