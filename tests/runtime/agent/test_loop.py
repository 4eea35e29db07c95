import asyncio
import os
from contextlib import aclosing, asynccontextmanager

import pytest

import moorage
from moorage.core.errors import ContextTooLongError, ModelError, StateError
from moorage.core.model import Finish, TextPiece, ToolCall, ToolResult, UserMessage
from moorage.runtime.log.token_estimate import message_tokens
from tests.support.logs import assert_paired, assert_whole, collect, of_type
from tests.support.scripted import ScriptedModel, bash, calls, say
from tests.support.trees import write


@asynccontextmanager
async def agent(folder, model, **limits):
    settings = moorage.Settings(limits=moorage.Limits(**limits))
    async with moorage.open(folder, model=model, settings=settings) as workspace:
        session = await workspace.new_session()
        yield workspace, session
        assert_whole(await collect(session.events()))
    for request in model.requests:
        assert_paired(request.messages)


def last_result(model):
    return [m for m in model.requests[-1].messages if isinstance(m, ToolResult)][-1]


async def test_a_turn_runs_commands_and_tells_the_model_their_effects(folder):
    write(folder, {"a.log": "x"})
    model = ScriptedModel(bash("mkdir logs; mv *.log logs; echo ok"), say("Mo", "ved."))
    async with agent(folder, model) as (_, session):
        events = await collect(session.run("Move the logs"))
        assert (await session.info()).usage.input_tokens == 200
    assert (events[0].seq, events[-1].type) == (1, "turn.completed")
    assert "".join(data.text for data in of_type(events, "text.delta")) == "Moved."
    assert last_result(model).content == (
        "exit code 0\nok\nApplied: created logs/, renamed a.log -> logs/a.log"
    )


async def test_text_is_streamed_before_the_reply_ends(folder):
    seen = asyncio.Event()
    model = ScriptedModel([TextPiece("Thinking"), seen, *say(".")])
    async with agent(folder, model) as (_, session):
        async for event in session.run("Go"):
            if event.type == "text.delta":
                seen.set()
        assert event.type == "turn.completed"


@pytest.mark.parametrize("content", [b"Use tabs.\n", b"\xef\xbb\xbfUse tabs.\r\n"])
async def test_agents_md_reaches_the_model(folder, content):
    write(folder, {"AGENTS.md": content})
    async with agent(folder, model := ScriptedModel(say("Yes"))) as (_, session):
        await collect(session.run("Go"))
    assert model.requests[0].context.endswith("AGENTS.md:\nUse tabs.")


async def test_agents_md_in_another_encoding_is_named(folder):
    write(folder, {"AGENTS.md": "Use tabs.".encode("utf-16")})
    async with agent(folder, ScriptedModel(say("Yes"))) as (_, session):
        *_, last = [event async for event in session.run("Go")]
    assert last.data.message == "AGENTS.md is not UTF-8 text. Save it as UTF-8."


async def test_agents_md_is_not_read_through_a_link_out_of_the_folder(folder):
    write(folder.parent, {"private": "the key"})
    (folder / "AGENTS.md").symlink_to(folder.parent / "private")
    async with agent(folder, model := ScriptedModel(say("Yes"))) as (_, session):
        await collect(session.run("Go"))
    assert "the key" not in model.requests[0].context


async def test_a_denial_reaches_the_model_with_its_reason(folder):
    write(folder, {"a": "x"})
    async with agent(folder, model := ScriptedModel(bash("rm a"), say("Kept"))) as (
        workspace,
        session,
    ):
        assert (await collect(session.run("Go")))[-1].type == "turn.waiting"
        with pytest.raises(StateError, match="waiting for approval"):
            await session.start("Another")
        assert (await workspace.deny(reason="I need it")).state == "completed"
    assert "denied" in last_result(model).content
    assert "I need it" in last_result(model).content


async def test_resuming_after_a_restart_repeats_nothing(folder):
    write(folder, {"mine": "x"})
    model = ScriptedModel(
        bash("echo A >>log", "echo B >>log; rm mine", "echo C >>log"), say("Done")
    )
    async with moorage.open(folder, model=model) as workspace:
        await collect((await workspace.new_session()).run("Go"))
    async with moorage.open(folder, model=model) as workspace:
        await workspace.approve()
        assert_whole(await collect((await workspace.session()).events()))
    assert (folder / "log").read_text() == "A\nB\nC\n"


@pytest.mark.parametrize(
    "arguments",
    [
        '{"command": "touch a"}{"command": "touch b"}',
        '{"command": "touch a',
        "{}",
        "[]",
        "[" * 10**5,
    ],
    ids=["joined", "truncated", "empty", "array", "deep"],
)
async def test_malformed_arguments_run_nothing_and_retries_are_bounded(folder, arguments):
    model = ScriptedModel(then=lambda _: calls(arguments))
    async with agent(folder, model) as (_, session):
        events = await collect(session.run("Go"))
        assert "malformed" in events[-1].data.message
        assert (len(model.requests), os.listdir(folder)) == (4, [])
        assert last_result(model).failed
        model.replies.append(say("Fine"))
        assert (await collect(session.run("Again")))[-1].type == "turn.completed"


@pytest.mark.parametrize("ending", [[], [ModelError("The stream was cut.")]])
async def test_a_reply_cut_short_is_neither_run_nor_sent_back(folder, ending):
    model = ScriptedModel([TextPiece("Half"), *bash("touch a")[:1], *ending], say("Fine"))
    async with agent(folder, model) as (_, session):
        assert (await collect(session.run("Go")))[-1].type == "turn.failed"
        await collect(session.run("Again"))
    assert model.requests[1].messages == (UserMessage("Go"), UserMessage("Again"))
    assert not os.listdir(folder)


async def test_reused_call_ids_are_told_apart(folder):
    reply = [*[ToolCall("0", "bash", '{"command": "echo x >>a"}')] * 2, Finish("tool_calls")]
    async with agent(folder, ScriptedModel(reply, reply, say("Done"))) as (_, session):
        await collect(session.run("Go"))
    assert (folder / "a").read_text() == "x\n" * 4


@pytest.mark.parametrize(("limits", "word"), [({"steps": 3}, "steps"), ({"tokens": 300}, "tokens")])
async def test_limits_end_a_turn(folder, limits, word):
    async with agent(folder, model := ScriptedModel(then=lambda _: bash("true")), **limits) as (
        _,
        session,
    ):
        events = await collect(session.run("Go"))
    assert (len(model.requests), events[-1].data.code) == (3, "limit")
    assert word in events[-1].data.message


@pytest.mark.parametrize(
    ("reply", "moment"),
    [
        (lambda _: [TextPiece("Hm"), asyncio.Event()], "text.delta"),
        (lambda _: bash("touch a; echo now; sleep 600", "touch b"), "output.delta"),
    ],
)
async def test_leaving_a_turn_cancels_it_and_the_session_goes_on(folder, reply, moment):
    async with agent(folder, ScriptedModel(reply, say("Fine"))) as (_, session):
        async with aclosing(session.run("Go")) as events:
            async for event in events:
                if event.type == moment:
                    break
        assert (await collect(session.run("Again")))[-1].type == "turn.completed"
        assert len(of_type(await collect(session.events()), "turn.cancelled")) == 1
    assert not os.listdir(folder)


async def test_a_message_sent_during_the_last_reply_is_answered(folder):
    sent = asyncio.Event()
    model = ScriptedModel([TextPiece("One"), sent, *say(".")], say("Two."))
    async with agent(folder, model) as (_, session):
        async for event in session.run("First"):
            if event.type == "text.delta" and not sent.is_set():
                assert await session.steer("Second") == event.turn
                sent.set()
        assert await session.steer("Too late") is None
    assert [message.text for message in model.requests[1].messages] == ["First", "One.", "Second"]


async def test_a_turn_interrupted_by_shutdown_resumes_without_rerunning(folder):
    model = ScriptedModel(bash("echo now; sleep 600"), say("Done"))
    async with moorage.open(folder, model=model) as workspace:
        turn = await (await workspace.new_session()).start("Go")
        async for event in turn.events():
            if event.type == "output.delta":
                break
    async with moorage.open(folder, model=model) as workspace:
        session = await workspace.session()
        assert (await (await session.resume()).wait()).state == "completed"
        assert_whole(await collect(session.events()))
    assert "interrupted" in last_result(model).content


def within(window, reply):
    """A server that refuses long requests, and every request for a summary."""

    def answer(request):
        is_too_long = sum(map(message_tokens, request.messages)) > window
        return [ContextTooLongError("Too long.")] if is_too_long or not request.tools else reply()

    return answer


async def test_output_past_the_window_is_dropped_even_when_summarising_fails(folder):
    replies = iter([*(bash("seq 5000") for _ in range(4)), say("Done")])
    model = ScriptedModel(then=within(1500, lambda: next(replies)))
    async with agent(folder, model) as (_, session):
        events = await collect(session.run("Count for me"))
    assert events[-1].type == "turn.completed"
    assert of_type(events, "compaction.applied")
    assert "Count for me" in model.requests[-1].messages[0].text


async def test_a_long_conversation_is_summarised_and_reloads_the_same(folder):
    def reply(request):
        return say("word " * 100) if request.tools else say("The gist.")

    model = ScriptedModel(then=reply, context_window=2000)
    async with agent(folder, model) as (_, session):
        for number in range(12):
            await collect(session.run(f"Message {number}"))
    before = [request for request in model.requests if request.tools][-1].messages
    assert "The gist." in before[0].text
    model.context_window = None
    async with moorage.open(folder, model=model) as workspace:
        await collect((await workspace.session()).run("Last"))
    assert model.requests[-1].messages[: len(before)] == before


async def test_a_message_that_can_never_fit_fails_clearly(folder):
    async with agent(folder, ScriptedModel(then=within(20, lambda: say("Hi")))) as (_, session):
        assert (await collect(session.run("x" * 100)))[-1].data.code == "context_too_long"
