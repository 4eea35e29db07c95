import json

import pytest

from moorage.core.errors import ModelError
from moorage.core.model import (
    AssistantMessage,
    Finish,
    Reasoning,
    TextPiece,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)
from moorage.models.hosted.ollama import base_url
from tests.support.model_server import Reply

CALLS = [{"function": {"name": "bash", "arguments": {"command": c}}} for c in "ab"]
LINES = (
    {"message": {"content": "a\u2028b"}, "done": False},
    {"message": {"content": "", "tool_calls": CALLS}, "done": False},
    {"done": True, "done_reason": "stop", "prompt_eval_count": 30, "eval_count": 4},
)


def reply(*lines):
    chunks = tuple(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
    return Reply(chunks, content_type="application/x-ndjson")


async def test_a_reply(server, connect, ask):
    server.add(reply(*LINES))
    past = AssistantMessage("", (ToolCall("1", "bash", '{"command": "ls"}'),))
    model = connect("ollama")
    text, first, second, *rest = await ask(model, UserMessage("Go"), past, ToolResult("1", "x"))
    assert [text, *rest] == [TextPiece("a\u2028b"), Usage(30, 4), Finish("tool_calls")]
    assert (first.arguments, second.arguments) == ('{"command":"a"}', '{"command":"b"}')
    assert first.id != second.id
    body = server.requests[0].body
    assert body["options"]["num_ctx"] == model.context_window == 32768
    assert body["messages"][2]["tool_calls"][0]["function"]["arguments"] == {"command": "ls"}
    assert body["messages"][3] == {
        "role": "tool",
        "content": "x",
        "tool_name": "bash",
        "tool_call_id": "1",
    }


@pytest.mark.parametrize(
    ("failure", "expected"),
    [
        (reply(*LINES[:2]), "cut short"),
        (reply(*LINES[:2], {"error": "runner stopped"}), "runner stopped"),
        (Reply(('{"error": "model \'m\' not found"}',), 404, "application/json"), "ollama pull m"),
    ],
)
async def test_failures_yield_no_call(server, connect, ask, failure, expected):
    server.add(failure)
    seen = []
    with pytest.raises(ModelError, match=expected):
        await ask(connect("ollama"), seen=seen)
    assert not any(isinstance(event, ToolCall) for event in seen)


async def test_thinking_goes_back_with_the_calls(server, connect, ask):
    thinking = [{"message": {"thinking": piece}} for piece in ("H", "m")]
    server.add(reply(*thinking, *LINES), reply(*LINES))
    events = await ask(model := connect("ollama"))
    kept = tuple(event for event in events if isinstance(event, Reasoning))
    past = AssistantMessage("", (ToolCall("1", "bash", "{}"),), (*kept, Reasoning("other", "No")))
    await ask(model, UserMessage("Go"), past, ToolResult("1", "x"))
    assert server.requests[1].body["messages"][2]["thinking"] == "Hm"


@pytest.mark.parametrize(
    ("setting", "url"), [("ollama.com", "https://ollama.com"), ('"box:1"', "http://box:1")]
)
def test_the_host_is_read_as_ollama_reads_it(setting, url):
    assert base_url(setting) == url
