"""A model behind NNRP, through the profile and through the `nnrp:` adapter."""

import asyncio
from contextlib import aclosing, asynccontextmanager

import pytest

import moorage
from moorage.core import model
from moorage.core.errors import ContextTooLongError, ModelError, UsageError
from moorage.gateways.nnrp import model_handler
from moorage.models.registry import open_model
from moorage.protocols import nnrp
from moorage.protocols.nnrp import openai
from tests.support.nnrp import free_url, serving, session_with
from tests.support.scripted import ScriptedModel, bash, say

ASK = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
HELLO = model.ModelRequest("", (model.UserMessage("Hi"),))


class Endless(ScriptedModel):
    def __init__(self):
        super().__init__()
        self.stopped = asyncio.Event()

    async def decide(self, request):
        try:
            yield model.TextPiece("and")
            await asyncio.Event().wait()
        finally:
            self.stopped.set()


async def events_of(session, body, **options):
    return [event async for event in openai.events(await openai.submit(session, body, **options))]


@asynccontextmanager
async def remote(served, home):
    async with (
        serving(model_handler(served)) as server,
        aclosing(open_model(f"nnrp:m@{server.urls[0]}", home=home, environ={})) as adapter,
    ):
        yield adapter


async def test_streamed_and_whole_replies_agree():
    reply = [model.TextPiece("Let me."), *bash("ls")]
    async with session_with(model_handler(ScriptedModel(then=reply))) as session:
        *streamed, last = await events_of(session, ASK | {"stream": True})
        (whole,) = await events_of(session, ASK)
    assert [type(event).__name__ for event in streamed] == [
        "TextDelta",
        "ToolCallStarted",
        "ToolCallDelta",
        "ToolCallCompleted",
        "UsageReported",
    ]
    (choice,) = whole.body.choices
    assert last.body.choices == whole.body.choices
    assert (choice.message.text, choice.finish_reason) == ("Let me.", "tool_calls")
    assert choice.message.tool_calls[0].function.arguments == '{"command": "ls"}'
    assert whole.body.usage.total_tokens == 110


@pytest.mark.parametrize(
    ("body", "options", "code"),
    [
        (ASK, {"operation": "responses.create"}, "unsupported_operation"),
        ({"model": "m"}, {}, "missing_messages"),
        (ASK | {"messages": 3}, {}, "invalid_request"),
        (
            ASK | {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]},
            {},
            "unsupported_content",
        ),
        (ASK, {}, "backend_error"),
    ],
)
async def test_errors_are_profile_events(body, options, code):
    async with session_with(model_handler(ScriptedModel([ModelError("Down.")]))) as session:
        (event,) = await events_of(session, body, **options)
    assert event.error.code == code


async def test_a_cancelled_reply_says_so():
    async with session_with(model_handler(Endless())) as session:
        operation = await openai.submit(session, ASK | {"stream": True})
        events = openai.events(operation)
        await anext(events)
        operation.cancel()
        assert [event async for event in events] == [openai.Cancelled("client_cancelled")]


@pytest.mark.parametrize(
    "event",
    [
        b"\xff",
        b'{"type":"other"}',
        b'{"type":"response.tool_call.delta","index":0,"item_id":"i","call_id":"c","arguments_delta":""}',
    ],
)
async def test_a_stream_outside_the_profile_is_refused(event):
    async def handler(request):
        await request.partial(event)
        await asyncio.Event().wait()

    async with session_with(handler) as session:
        with pytest.raises(nnrp.MalformedError):
            await openai.complete(session, ASK)


async def test_a_request_and_its_reply_cross_unchanged(home):
    thought, call = model.Reasoning("p", "Hmm", "signed"), model.ToolCall("c1", "bash", "{broken")
    history = (
        model.UserMessage("Hé"),
        model.AssistantMessage("On it.", (call,), (thought,)),
        model.ToolResult("c1", "No.", failed=True),
    )
    tools = (model.ToolSpec("bash", "Run", {"type": "object"}),)
    request = model.ModelRequest("Behave.", history, tools, "A folder.", 99)
    reply = [model.TextPiece("So"), thought, call, model.Usage(5, 4, 3), model.Finish("length")]
    served = ScriptedModel(reply, context_window=4096)
    async with remote(served, home) as adapter:
        assert [event async for event in adapter.decide(request)] == reply
        assert (served.requests, adapter.context_window) == ([request], 4096)


async def test_a_full_context_keeps_its_type_and_a_cut_reply_yields_no_call(home):
    served = ScriptedModel([ContextTooLongError("Full.")], [bash("ls")[0], ModelError("Cut.")])
    async with remote(served, home) as adapter:
        with pytest.raises(ContextTooLongError):
            await anext(adapter.decide(HELLO))
        with pytest.raises(ModelError, match="Cut"):
            await anext(adapter.decide(HELLO))


async def test_cancelling_a_turn_stops_the_remote_generation(folder):
    served = Endless()
    async with (
        serving(model_handler(served)) as server,
        moorage.open(folder, model=f"nnrp:{server.urls[0]}") as workspace,
    ):
        session, has_begun = await workspace.new_session(), asyncio.Event()

        async def turn():
            async for event in session.run("Talk"):
                if "and" in repr(event.data):
                    has_begun.set()

        running = asyncio.create_task(turn())
        await has_begun.wait()
        await session.cancel()
        await served.stopped.wait()
        await running


async def test_the_adapter_outlives_a_restart_of_its_server(home):
    with free_url("unix") as url:
        async with aclosing(
            open_model("nnrp:m", home=home, environ={"MOORAGE_NNRP_URL": url})
        ) as adapter:
            for word in ("one", "two"):
                async with await nnrp.serve(model_handler(ScriptedModel(say(word))), url):
                    assert model.TextPiece(word) in [e async for e in adapter.decide(HELLO)]


def test_the_adapter_needs_an_address(home):
    with pytest.raises(UsageError, match="MOORAGE_NNRP_URL"):
        open_model("nnrp:m", home=home, environ={})
