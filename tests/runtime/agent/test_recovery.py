"""What goes wrong between a model and its server, and does not end the turn."""

import asyncio
import json
import re
import threading
from contextlib import aclosing, asynccontextmanager

import pytest

import moorage
from moorage.models.hosted import retries
from tests.models.test_anthropic import block, event, stream
from tests.support.logs import assert_whole, collect, of_type
from tests.support.model_server import (
    ModelServer,
    Reply,
    bash,
    call,
    context_too_long,
    cut,
    delta,
    http_error,
    say,
    sse,
    stall,
)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_DELAY", 0.001)
    with ModelServer() as running:
        monkeypatch.setenv("OPENAI_BASE_URL", running.base_url)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", running.origin)
        yield running


@asynccontextmanager
async def talking(folder, model="openai:m", **settings):
    async with moorage.open(
        folder, model=model, settings=moorage.Settings(**settings)
    ) as workspace:
        session = await workspace.new_session()
        yield session
        assert_whole(await collect(session.events()))


def claude(text, stop_reason="end_turn"):
    ending = event("message_delta", delta={"stop_reason": stop_reason}, usage={"output_tokens": 9})
    return Reply((*block(0, {"type": "text", "text": text}), ending))


async def test_a_reply_that_fills_the_window_is_asked_for_again_after_compacting(folder, server):
    full = claude("Half", "model_context_window_exceeded")
    server.add(claude("word " * 2000), claude("Fine."), full, claude("The gist."), claude("Whole."))
    async with talking(folder, "anthropic:m") as session:
        for task in ("One", "Two", "Three"):
            events = await collect(session.run(task))
        assert (await session.info()).usage.output_tokens == 5 * 9
    assert events[-1].type == "turn.completed" and of_type(events, "compaction.applied")
    assert [each.text for each in of_type(events, "text.completed")] == ["Whole."]


@pytest.mark.parametrize("chunks", [4, 10], ids=["thinking", "text"])
async def test_an_overload_within_a_reply_drops_it_and_asks_again(folder, server, chunks):
    overloaded = event("error", error={"type": "overloaded_error", "message": "Overloaded"})
    server.add(Reply((*stream()[:chunks], overloaded)), claude("Whole."))
    async with talking(folder, "anthropic:m") as session:
        events = await collect(session.run("Go"))
    [reply] = of_type(events, "text.completed")
    assert (reply.text, reply.reasoning, events[-1].type) == ("Whole.", (), "turn.completed")
    assert server.requests[0].body == server.requests[1].body


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (cut(bash("touch a", text="Now")), "Go"),
        (call('{"command": "touch a', text="Now", finish="length"), "smaller steps"),
        (http_error(400, "Failed to call a function", code="tool_use_failed"), "must be JSON"),
        (Reply((sse({"error": "error parsing tool call: raw='{'"}),)), "error parsing tool call"),
    ],
)
async def test_a_broken_call_is_retried_or_explained_but_not_for_ever(folder, server, reply, told):
    server.add(reply, say("Fine."), *[reply] * 9)
    async with talking(folder) as session:
        assert (await collect(session.run("Go")))[-1].type == "turn.completed"
        assert (await collect(session.run("Again")))[-1].type == "turn.failed"
    assert told in server.requests[1].body["messages"][-1]["content"]
    assert len(server.requests) <= 6 and not any(folder.iterdir())


async def test_the_model_is_told_that_a_request_was_cancelled(folder, server):
    server.add(stall("Hm"), say("Fine."))
    async with talking(folder) as session:
        async with aclosing(session.run("Delete it all")) as events:
            async for each in events:
                if each.type == "text.delta":
                    await session.steer("And the backups")
                    break
        await collect(session.run("Say hello"))
    told = server.requests[1].body["messages"][-1]["content"]
    assert re.fullmatch(
        r"Delete it all\s+And the backups\s+\[The user cancelled.*\]\s+Say hello", told
    )


async def test_a_turn_stops_at_its_cost_or_says_that_it_cannot(folder, server):
    limits = moorage.Limits(cost=0.0005)
    server.add(bash("true"), bash("true"), say("Fine."))
    async with talking(folder, "openai:gpt-4o", limits=limits) as session:
        *_, last = await collect(session.run("Go"))
        assert (await session.info()).usage.cost == pytest.approx(2 * (250 + 100) / 1e6)
        await session.configure(model="openai:unlisted")
        [notice] = of_type(await collect(session.run("Go")), "error.reported")
        assert (await session.info()).usage.cost is None
    assert "limit of $0.0005" in last.data.message and "unknown" in notice.message


async def test_compacting_on_request_keeps_the_task_and_survives_a_restart(folder, server):
    server.add(bash("seq 2000"), say("Counted."), say("The gist."), say("Fine."))
    async with talking(folder) as session:
        assert not await session.compact()
        await collect(session.run("Count"))
        assert await session.compact("Keep the numbers")
    async with moorage.open(folder) as workspace:
        await collect((await workspace.session()).run("More"))
    assert "Keep the numbers" in server.requests[2].body["messages"][0]["content"]
    summary, *rest = (message["content"] for message in server.requests[3].body["messages"][1:])
    assert summary.endswith("The gist.\nThe user's latest request: Count")
    assert rest == ["Counted.", "More"]


@pytest.mark.parametrize("steps", [25, pytest.param(500, marks=pytest.mark.slow)])
async def test_a_long_turn_in_a_small_window_has_no_request_refused(folder, server, steps):
    window, refused, task = 4096, [], "Keep the lighthouse lit"
    outputs = (
        "echo ok",
        "seq 3000",
        "seq 90 | xargs -I{} echo 日本語{}",
        "seq 400 | base64",
        "ls /usr/bin",
    )
    replies = iter([*(bash(outputs[step % 5]) for step in range(steps)), say("Done.")])

    def answer(request):
        # As a small vocabulary counts: three letters, or one digit or other character, a token.
        text = json.dumps([request.body["messages"], request.body.get("tools")], ensure_ascii=False)
        tokens = len(re.findall(r"[a-z]{1,3}|\S", text))
        if tokens + request.body.get("max_tokens", 100) > window:
            refused.append(tokens)
            return context_too_long()
        assert task in text or "tools" not in request.body
        reply = next(replies) if "tools" in request.body else say("Things were printed. " * 20)
        return Reply((*reply.chunks[:-2], sse({"usage": {"prompt_tokens": tokens}}), delta()))

    server.add(*[answer] * (3 * steps))
    async with talking(folder, context_window=window, limits=moorage.Limits(steps=600)) as session:
        events = await collect(session.run(task))
    assert (refused, events[-1].type) == ([], "turn.completed")
    assert len(of_type(events, "command.finished")) == steps


async def test_a_steering_message_outlasts_a_compaction_and_a_restart(folder, server):
    steered = threading.Event()
    server.add(
        lambda _: steered.wait(60) and bash("seq 2000"), http_error(400), say("Gist."), say("Fine.")
    )
    async with talking(folder) as session:
        turn = await session.start("Count")
        await asyncio.to_thread(server.wait_for_requests, 1)
        await session.steer("In French")
        steered.set()
        await turn.wait()
        assert await session.compact()
    async with moorage.open(folder) as workspace:
        await collect((await workspace.session()).run("More"))
    assert server.requests[3].body["messages"][-1]["content"].endswith("In French\n\nMore")
