"""Headers, effort, images, reasoning and prices, across the hosted APIs."""

import json

import pytest

from moorage.core.errors import ContextTooLongError, ModelError, UsageError
from moorage.core.model import (
    AssistantMessage,
    Image,
    Reasoning,
    Retrying,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)
from moorage.models import open_model
from tests.models.test_anthropic import stream
from tests.support.images import PNG, PNG_BASE64
from tests.support.model_server import (
    Reply,
    Request,
    delta,
    http_error,
    output_text,
    responses,
    say,
    sse,
)
from tests.support.sdk_types import check_request

REPLIES = {
    "openai": say("ok"),
    "openai-responses": responses(output_text("ok")),
    "anthropic": Reply(stream("end_turn")),
    "ollama": Reply(
        ('{"message": {"content": "ok"}, "done": true}\n',), 200, "application/x-ndjson"
    ),
}
IMAGES = (Image("image/png", PNG),)
WITH_IMAGES = (
    UserMessage("Look", IMAGES),
    AssistantMessage("", (ToolCall("a", "bash", "{}"), ToolCall("b", "bash", "{}"))),
    ToolResult("a", "Here", images=IMAGES),
    ToolResult("b", "Nothing"),
)


def test_the_check_against_the_sdks_types_can_fail():
    body = {"model": "m", "stream": True, "input": [{"role": "user", "content": "Go", "x": 1}]}
    with pytest.raises(AssertionError, match=r"\$\.input"):
        check_request(Request("/v1/responses", {}, body))


@pytest.mark.parametrize("provider", REPLIES)
async def test_custom_headers_are_sent_and_never_shown(server, connect, ask, provider):
    server.add(http_error(400, "wrkspc_0123456 is wrong"))
    variable = f"{provider.partition('-')[0].upper()}_CUSTOM_HEADERS"
    with pytest.raises(ModelError, match=r"\[key\] is wrong"):
        await ask(
            connect(provider, **{variable: "Anthropic-Workspace-ID: wrkspc_0123456\r\n\nX-B:c:d"})
        )
    headers = server.requests[0].headers
    assert (headers["anthropic-workspace-id"], headers["x-b"]) == ("wrkspc_0123456", "c:d")
    with pytest.raises(UsageError, match=f"{variable} has a line that is not a header"):
        connect(provider, **{variable: "just words"})


@pytest.mark.parametrize(
    ("provider", "sent"),
    [
        ("openai", {"reasoning_effort": "high"}),
        ("openai-responses", {"reasoning": {"effort": "high", "summary": "auto"}}),
        ("anthropic", {"thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}}),
        ("ollama", {"think": "high"}),
    ],
)
async def test_effort_is_sent_and_its_refusal_is_told(server, connect, ask, provider, sent):
    server.add(http_error(400, "No reasoning_effort: it does not think"), REPLIES[provider])
    notice, *_ = await ask(connect(provider), effort="high")
    first, second = (request.body for request in server.requests)
    assert {name: first[name] for name in sent} == sent
    assert "high" in notice.cause and "high" not in json.dumps(second)


@pytest.mark.parametrize("provider", REPLIES)
async def test_images_are_sent_until_the_model_refuses_them(server, connect, ask, provider):
    server.add(http_error(400, "This model does not support image input"), *[REPLIES[provider]] * 2)
    notice, *_ = await ask(model := connect(provider), *WITH_IMAGES)
    await ask(model, *WITH_IMAGES)
    bodies = [json.dumps(request.body) for request in server.requests]
    assert [body.count(PNG_BASE64) for body in bodies] == [2, 0, 0]
    assert bodies[2].count("this model takes no images") == 2
    assert isinstance(notice, Retrying) and "images are left out" in notice.cause
    if provider in ("openai", "ollama"):
        roles = [message["role"] for message in server.requests[0].body["messages"]]
        assert roles[-3:] == ["tool", "tool", "user"]


TEXT = {"type": "reasoning.text", "index": 0, "format": "anthropic-claude-v1"}
SEALED = {"type": "reasoning.encrypted", "index": 0, "data": "xyz"}
CHUNK = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}


@pytest.mark.parametrize(
    ("deltas", "returned"),
    [
        ([{"reasoning": "H"}, {"reasoning": "m"}], {"reasoning": "Hm"}),
        ([{"content": [CHUNK]}], {"content": [CHUNK]}),
        (
            [
                {"reasoning": "H", "reasoning_details": [TEXT | {"text": "H", "signature": ""}]},
                {"reasoning": "m", "reasoning_details": [TEXT | {"text": "m"}]},
                {"reasoning_details": [TEXT | {"signature": "sig"}, SEALED]},
            ],
            {"reasoning_details": [TEXT | {"text": "Hm", "signature": "sig"}, SEALED]},
        ),
    ],
)
async def test_reasoning_goes_back_in_the_form_that_it_came_in(
    server, connect, ask, deltas, returned
):
    call = {"id": "a", "type": "function", "function": {"name": "bash", "arguments": "{}"}}
    server.add(
        Reply((*(delta(**x) for x in deltas), delta("tool_calls", tool_calls=[call]))), say("ok")
    )
    events = await ask(model := connect())
    calls, kept = (
        tuple(e for e in events if isinstance(e, kind)) for kind in (ToolCall, Reasoning)
    )
    await ask(model, UserMessage("Go"), AssistantMessage("", calls, kept), ToolResult("a", "1"))
    plain = {"role": "assistant", "content": None, "tool_calls": [call]}
    assert server.requests[1].body["messages"][2] == plain | returned


async def test_an_error_from_behind_openrouter_is_shown(server, connect, ask):
    raw = json.dumps({"error": {"message": "A thought signature is wrong"}})
    error = {"error": {"message": "Provider returned error", "metadata": {"raw": raw}}}
    server.add(Reply((json.dumps(error),), 400, "application/json"))
    with pytest.raises(ModelError, match="Provider returned error: A thought signature is wrong"):
        await ask(connect())


async def test_prices_and_windows_come_from_the_table_or_the_server(server, home, connect, ask):
    environ = {"ANTHROPIC_BASE_URL": server.origin}
    listed = open_model("anthropic:claude-haiku-4-5", home=home, environ=environ)
    charged = sse({"usage": {"prompt_tokens": 1, "completion_tokens": 2, "cost": 0.5}})
    server.add(Reply(stream()), say("ok"), Reply((delta("stop"), charged)))
    server.add(http_error(400, "This model's maximum context length is 8192 tokens."))
    # For a million tokens: $1 in, $1.25 into the cache, $0.10 out of it, and $5 out.
    assert (await ask(listed))[-2].cost == pytest.approx((5 + 20 * 1.25 + 100 * 0.1 + 9 * 5) / 1e6)
    await listed.aclose()
    unlisted = connect()
    assert (listed.context_window, unlisted.context_window) == (200_000, None)
    assert [(await ask(unlisted))[-2].cost for _ in range(2)] == [None, 0.5]
    with pytest.raises(ContextTooLongError):
        await ask(unlisted)
    assert unlisted.context_window == 8192


def test_a_total_is_unknown_if_any_part_is():
    known = Usage(1, 1, cost=0.25)
    assert ((Usage() + known + known).cost, (known + Usage(1, 1) + known).cost) == (0.5, None)


async def test_images_are_kept_if_leaving_them_out_does_not_help(server, connect, ask):
    server.add(*[http_error(400, "content must be a string")] * 3, say("ok"))
    model = connect()
    with pytest.raises(ModelError, match="must be a string"):
        await ask(model, *WITH_IMAGES)
    await ask(model, *WITH_IMAGES)
    assert [json.dumps(each.body).count(PNG_BASE64) for each in server.requests] == [2, 0, 2, 0]


def test_a_claude_that_is_newer_than_the_table_has_a_window(home):
    model = open_model("anthropic:claude-next", home=home, environ={"ANTHROPIC_API_KEY": "k"})
    assert model.context_window == 200_000
