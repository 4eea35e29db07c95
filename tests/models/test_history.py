"""Any conversation that the runtime can hold becomes a request that each API accepts."""

import json
import re

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from moorage.core.model import (
    AssistantMessage,
    ModelRequest,
    Reasoning,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserMessage,
)
from moorage.models.hosted.anthropic import Messages
from moorage.models.hosted.ollama import Chat
from moorage.models.hosted.openai import ChatCompletions
from moorage.models.local.shell_form import ShellForm

texts = st.sampled_from(["", " \n", "hello", "bad \udcff byte", "<|im_end|>"])
calls = st.builds(
    ToolCall,
    st.sampled_from(["call_0", "call_1", "functions.bash:0", "", "x" * 80]),
    st.sampled_from(["bash", "", "no such<tool>"]),
    st.sampled_from(['{"command": "ls"}', "{}{}", '{"a": NaN}', '{"a": "\\ud800"}', "", "7"]),
)


@st.composite
def requests(draw):
    messages = []
    for from_user in draw(st.lists(st.booleans(), max_size=7)):
        if from_user:
            messages.append(UserMessage(draw(texts)))
            continue
        made = tuple(draw(st.lists(calls, max_size=3)))
        messages.append(AssistantMessage(draw(texts), made, (Reasoning("other", "Hm", "sig"),)))
        messages += [ToolResult(call.id, draw(texts)) for call in made]
    return ModelRequest(draw(texts), tuple(messages), (ToolSpec("bash", "", {}),), draw(texts))


def on_the_wire(body):
    return json.loads(msgspec.json.encode(body))


def assert_sound(ids):
    assert len(set(ids)) == len(ids)
    assert all(re.fullmatch(r"[\w-]{1,40}", id) for id in ids)


@given(requests())
def test_anthropic(request):
    turns = on_the_wire(Messages("m").body(request))["messages"]
    assert [turn["role"] for turn in turns] == ["user", "assistant"] * (len(turns) // 2) + ["user"]
    awaited, ids = [], []
    for turn in turns:
        parts = turn["content"]
        assert parts
        assert [part["tool_use_id"] for part in parts[: len(awaited)]] == awaited
        assert all(part["text"].strip() for part in parts if part["type"] == "text")
        assert all(part["type"] != "thinking" for part in parts)
        uses = [part for part in parts if part["type"] == "tool_use"]
        assert all(isinstance(use["input"], dict) and use["name"].isidentifier() for use in uses)
        awaited = [use["id"] for use in uses]
        ids += awaited
    assert_sound(ids)


@given(requests())
def test_chat_completions(request):
    awaited, ids, last_role = [], [], None
    for message in on_the_wire(ChatCompletions("m", False).body(request))["messages"]:
        if awaited:
            assert message["tool_call_id"] == awaited.pop(0)
        else:
            assert message["role"] not in (last_role, "tool")
        assert message["content"] or message["tool_calls"]
        for call in message.get("tool_calls", ()):
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            awaited.append(call["id"])
            ids.append(call["id"])
        last_role = message["role"]
    assert_sound(ids)


@given(requests())
def test_ollama(request):
    for message in on_the_wire(Chat("m", 4096).body(request))["messages"]:
        assert message["content"] or message["tool_calls"]
        for call in message.get("tool_calls", ()):
            assert isinstance(call["function"]["arguments"], dict)


@given(requests())
def test_embedded(request):
    _, *turns = on_the_wire(ShellForm(request).messages)
    assert [turn["role"] for turn in turns] == ["user", "assistant"] * (len(turns) // 2) + ["user"]
    assert not any("<|" in turn["content"] for turn in turns)
