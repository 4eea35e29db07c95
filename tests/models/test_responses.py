import pytest

from moorage.core.errors import ContextTooLongError, ModelError
from moorage.core.model import (
    AssistantMessage,
    Finish,
    Reasoning,
    Retrying,
    TextPiece,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)
from moorage.models import open_model
from tests.support.model_server import Reply, http_error, output_text, responses, sse

THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
CALL = {
    "type": "function_call",
    "call_id": "call_a",
    "name": "bash",
    "arguments": '{"command":"ls"}',
}
OK = responses(output_text("ok"))


async def history_after(ask, model):
    events = await ask(model)
    text = "".join(event.text for event in events if isinstance(event, TextPiece))
    calls, kept = (
        tuple(e for e in events if isinstance(e, kind)) for kind in (ToolCall, Reasoning)
    )
    return UserMessage("Go"), AssistantMessage(text, calls, kept), ToolResult("call_a", "a.txt")


async def test_reasoning_is_carried_between_calls_and_nothing_is_stored(server, connect, ask):
    server.add(
        responses(THOUGHT, output_text("Look", phase="commentary"), CALL | {"id": "fc_1"}), OK
    )
    model = connect("openai-responses")
    assert await ask(model, *await history_after(ask, model)) == [
        TextPiece("ok"),
        Usage(100, 10),
        Finish("stop"),
    ]
    request = server.requests[1]
    assert (request.path, request.body["store"]) == ("/v1/responses", False)
    assert request.body["reasoning"] == {"effort": "medium", "summary": "auto"}
    assert request.body["include"] == ["reasoning.encrypted_content"]
    assert request.body["input"] == [
        {"role": "user", "content": "Go"},
        THOUGHT,
        {"type": "message", "role": "assistant", "content": "Look", "phase": "commentary"},
        CALL,
        {"type": "function_call_output", "call_id": "call_a", "output": "a.txt"},
    ]


@pytest.mark.parametrize(
    ("name", "base", "url"),
    [
        ("openai", "", "https://api.openai.com/v1/responses"),
        ("openai", "https://eu.api.openai.com/v1/", "https://eu.api.openai.com/v1/responses"),
        ("openai-chat", "", "https://api.openai.com/v1/chat/completions"),
        ("openai", "http://h.test/v1", "http://h.test/v1/chat/completions"),
        ("openai", "http://h.test/v1/responses?v=1", "http://h.test/v1/responses?v=1"),
        ("openai-responses", "http://h.test/v1/chat/completions", "http://h.test/v1/responses"),
    ],
)
def test_which_api_is_used(home, name, base, url):
    environ = {"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": base}
    assert open_model(f"{name}:m", home=home, environ=environ)._route.endpoint.url == url


async def test_a_model_that_reasons_only_on_responses_is_moved_there(server, connect, ask):
    refusal = "Function tools with reasoning need /v1/responses, or set reasoning_effort to 'none'."
    server.add(http_error(400, refusal), OK, OK)
    await ask(model := connect())
    await ask(model)
    assert [each.path for each in server.requests] == [
        "/v1/chat/completions",
        *["/v1/responses"] * 2,
    ]
    assert server.requests[2].body["reasoning"]["effort"] == "medium"


async def test_what_a_model_or_an_account_lacks_is_dropped(server, connect, ask):
    server.add(
        responses(THOUGHT, CALL),
        http_error(400, "The encrypted content for item rs_1 could not be verified."),
        http_error(400, "Your organization must be verified to generate reasoning summaries."),
        http_error(400, "Unsupported parameter: 'reasoning.effort'."),
        http_error(400, "Encrypted content is not supported with this model."),
        OK,
    )
    model = connect("openai-responses")
    notice, *_ = await ask(model, *await history_after(ask, model), effort="high")
    assert isinstance(notice, Retrying) and "refused reasoning_effort 'high'" in notice.cause
    body = server.requests[-1].body
    assert not {"reasoning", "include"} & body.keys() and THOUGHT not in body["input"]


async def test_an_incomplete_or_failed_reply_yields_no_call(server, connect, ask):
    cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    too_long = {"code": "context_length_exceeded", "message": "Too long"}
    server.add(responses(CALL, **cut), responses(status="failed", error=too_long))
    server.add(
        Reply(responses(CALL).chunks[:-1]), Reply((sse({"type": "error", "message": "Odd"}),))
    )
    model = connect("openai-responses")
    assert await ask(model) == [Usage(100, 10), Finish("length")]
    for kind, words in (
        (ContextTooLongError, "Too long"),
        (ModelError, "cut short"),
        (ModelError, "Odd"),
    ):
        with pytest.raises(kind, match=words):
            await ask(model)
