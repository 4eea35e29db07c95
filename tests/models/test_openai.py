import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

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
from moorage.models.hosted.openai_stream import ChunkReader
from tests.support.model_server import Reply, bash, call, cut, delta, http_error, say, sse


def calls_in(events):
    return [event for event in events if isinstance(event, ToolCall)]


async def test_a_reply(server, connect, ask, key):
    server.add(say("a\u2028b!"))
    events = await ask(connect())
    assert events == [TextPiece("a\u2028"), TextPiece("b!"), Usage(100, 10), Finish("stop")]
    [request] = server.requests
    assert request.path == "/v1/chat/completions"
    assert request.headers["authorization"] == f"Bearer {key}"
    assert request.body["messages"][0] == {"role": "system", "content": "Rules\n\nFolder"}
    assert request.body["tools"][0]["function"]["name"] == "bash"


async def test_a_custom_server_needs_no_key(server, connect, ask):
    server.add(say("ok"))
    await ask(connect(OPENAI_API_KEY="", OPENAI_BASE_URL=f"{server.base_url}/?version=1"))
    assert "authorization" not in server.requests[0].headers
    assert server.requests[0].path == "/v1/chat/completions?version=1"


@given(
    commands=st.lists(st.text(max_size=8), min_size=1, max_size=4),
    numbering=st.sampled_from(["counted", "zero", "absent"]),
    repeats_id=st.booleans(),
    random=st.randoms(use_true_random=False),
)
def test_calls_stay_apart_however_they_are_numbered(commands, numbering, repeats_id, random):
    expected = [ToolCall(f"id{n}", "bash", json.dumps({"c": c})) for n, c in enumerate(commands)]
    queues = []
    for number, wanted in enumerate(expected):
        place = {"counted": {"index": number}, "zero": {"index": 0}, "absent": {}}[numbering]
        split = random.randint(0, len(wanted.arguments))
        first = {"name": "bash", "arguments": wanted.arguments[:split]}
        rest = {"function": {"arguments": wanted.arguments[split:]}}
        again = {"id": wanted.id if repeats_id else None}
        queues.append([{**place, "id": wanted.id, "function": first}, {**place, **again, **rest}])
    interleaved = (numbering == "counted" or repeats_id) and random.random() < 0.5
    reader = ChunkReader("p")
    for group in zip(*queues, strict=True) if interleaved else queues:
        for piece in group:
            assert not list(reader.feed(delta(tool_calls=[piece]).removeprefix("data: ")))
    assert calls_in(reader.conclude()) == expected


async def test_whole_calls_without_ids(server, connect, ask):
    pieces = [{"function": {"name": "bash", "arguments": {"command": c}}} for c in "ab"]
    server.add(Reply((delta("stop", tool_calls=pieces),)))
    first, second, finish = await ask(connect())
    assert (first.arguments, second.arguments) == ('{"command":"a"}', '{"command":"b"}')
    assert first.id != second.id
    assert finish == Finish("tool_calls")


@pytest.mark.parametrize("ending", ["dropped", "ended", "done"])
async def test_a_cut_stream_yields_no_call(server, connect, ask, ending):
    reply, seen = cut(bash("echo whole", "rm -r build/tmp")), []
    tail = (sse("[DONE]"),) if ending == "done" else ()
    server.add(reply if ending == "dropped" else Reply(reply.chunks + tail))
    with pytest.raises(ModelError, match="cut short"):
        await ask(connect(), seen=seen)
    assert not seen


async def test_the_output_limit_yields_no_call(server, connect, ask):
    server.add(call('{"command": "rm -r bui', finish="length"))
    assert await ask(connect()) == [Usage(100, 10), Finish("length")]


@pytest.mark.parametrize("raw", ['{"command": "a"}{"command": "b"}', '{"command": "a', "[1]", ""])
async def test_malformed_arguments_are_passed_on_raw_and_sent_back_valid(server, connect, ask, raw):
    server.add(call(raw), say("ok"))
    model = connect()
    [made] = calls_in(await ask(model))
    assert made.arguments == raw
    await ask(model, UserMessage("Go"), AssistantMessage("", (made,)), ToolResult(made.id, "No"))
    [sent] = server.requests[1].body["messages"][2]["tool_calls"]
    assert json.loads(sent["function"]["arguments"]) == (
        {"malformed_arguments": raw} if raw else {}
    )


async def test_reasoning_goes_back_to_its_own_model_only(server, connect, ask):
    server.add(Reply((delta(reasoning_content="Hm"), delta("stop", content="ok"))), say("ok"))
    model = connect()
    piece, _, own, _ = await ask(model)
    assert piece == ReasoningPiece("Hm")
    said = AssistantMessage("ok", (), (Reasoning("anthropic", "Foreign", "sig"), own))
    await ask(model, UserMessage("Go"), said, UserMessage("On"))
    assert server.requests[1].body["messages"][2]["reasoning_content"] == "Hm"


async def test_optional_members_that_a_server_refuses_are_dropped(server, connect, ask):
    server.add(
        http_error(422, "Extra inputs are not permitted: stream_options"),
        http_error(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
        http_error(400, "To use function tools, set reasoning_effort to 'none'."),
        say("ok"),
    )
    await ask(connect(), limit=50)
    body = server.requests[3].body
    assert (body["max_completion_tokens"], body["reasoning_effort"]) == (50, "none")
    assert not {"stream_options", "max_tokens"} & body.keys()


async def test_a_call_that_is_sent_twice_is_still_one_call(server, connect, ask):
    piece = {"index": 0, "id": "a", "function": {"name": "bash", "arguments": "{}"}}
    server.add(Reply((delta(tool_calls=[piece]), delta("tool_calls", tool_calls=[piece]))))
    assert len(calls_in(await ask(connect()))) == 1


async def test_the_organization_and_project_are_named(server, connect, ask):
    server.add(say("ok"))
    await ask(connect(OPENAI_ORG_ID="org-1", OPENAI_PROJECT_ID="proj_2"))
    headers = server.requests[0].headers
    assert (headers["openai-organization"], headers["openai-project"]) == ("org-1", "proj_2")


async def test_a_signed_call_goes_back_with_its_signature(server, connect, ask):
    seal = {"google": {"thought_signature": "sig"}}
    function = {"name": "bash", "arguments": "{}"}
    pieces = [
        {"id": "a", "function": function},
        {"id": "b", "function": function, "extra_content": seal},
    ]
    server.add(Reply((delta("stop", reasoning_content="Hm", tool_calls=pieces),)), say("ok"))
    events = await ask(model := connect())
    kept = tuple(event for event in events if isinstance(event, Reasoning))
    past = AssistantMessage("", tuple(calls_in(events)), kept)
    await ask(model, UserMessage("Go"), past, ToolResult("a", "1"), ToolResult("b", "2"))
    sent = server.requests[1].body["messages"][2]
    assert [each.get("extra_content") for each in sent["tool_calls"]] == [None, seal]
    assert sent["reasoning_content"] == "Hm"
