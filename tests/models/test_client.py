"""Failures and retries, which are the same for every hosted provider."""

import asyncio
import gzip
import socket
from datetime import UTC, datetime

import pytest

from moorage.core.errors import ContextTooLongError, ModelError
from moorage.core.model import Finish, Retrying, TextPiece
from moorage.core.retry_after import retry_after
from moorage.models.hosted import client
from tests.support.model_server import ModelServer, Reply, delta, http_error, say, sse, stall

PROVIDERS = ["openai", "anthropic", "ollama"]


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.slow
async def test_a_wrong_key_is_named_but_not_shown(server, connect, ask, key, provider):
    server.add(http_error(401, f"Bad key {key} (sk-te*****cdef)\x1b[2J"))
    with pytest.raises(ModelError, match=f"rejected.*{provider.upper()}_API_KEY") as caught:
        await ask(connect(provider))
    assert not any(part in str(caught.value) for part in ("sk-te", "cdef", "\x1b"))
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (http_error(404, "No such thing", code="model_not_found"), "has no model 'm'"),
        (http_error(404, "model: m"), "has no model 'm'"),
        (Reply(("<html>Not found</html>",), 404, "text/html"), "no model API.*OPENAI_BASE_URL"),
        (Reply(("<html>Sign in</html>",), 200, "text/html"), "text/html, not a stream"),
        (Reply(('{"choices": []}',), 200, "application/json"), "json, not a stream"),
        (Reply(status=307, headers={"Location": "/elsewhere"}), "no model API"),
        (Reply((sse("{not json"),)), "cannot read"),
        (Reply((sse("[" * 100_000),)), "cannot read"),
        (Reply(), "cut short"),
        (http_error(429, "Pay up", code="insufficient_quota"), "out of credit"),
        (http_error(429, "Capped", code="project_spend_limit_exceeded"), "out of credit"),
        (http_error(429, "Empty", code="credit_balance_exhausted"), "out of credit"),
        (http_error(500, headers={"X-Should-Retry": "false"}), "could not answer"),
        (http_error(429, headers={"Retry-After": "3600"}), "in 60 minutes"),
        (http_error(400, "Tools are off"), "refused the request.*Tools are off"),
        (Reply((delta(content="a"), sse({"error": {"message": "Overloaded"}}))), "Overloaded"),
    ],
)
async def test_one_message_no_retry_and_the_adapter_still_works(
    server, connect, ask, reply, expected
):
    server.add(reply, say("ok"))
    model = connect()
    with pytest.raises(ModelError, match=expected) as caught:
        await ask(model)
    assert "<html" not in str(caught.value)
    assert (await ask(model))[-1] == Finish("stop")


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "This model's maximum context length is 8192 tokens"),
        (400, "Your input exceeds the context window of this model"),
        (400, "prompt is too long: 210000 tokens > 200000 maximum"),
        (400, "request (9000 tokens) exceeds the available context size"),
        (500, "the input length exceeds the context length"),
        (400, "the prompt is longer than the context length currently available to the model"),
        (413, ""),
    ],
)
async def test_too_long(server, connect, ask, status, message):
    server.add(http_error(status, message))
    with pytest.raises(ContextTooLongError):
        await ask(connect())


async def test_retries_wait_as_the_server_asks(server, connect, ask, monkeypatch):
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda delay: waits.append(delay) or sleep(0))
    server.add(
        http_error(429, headers={"Retry-After": "7"}),
        http_error(529, headers={"Retry-After": "Sun, 06 Nov 1994 08:49:37 GMT"}),
        Reply((sse({"error": {"type": "overloaded_error"}}),)),
        say("ok"),
    )
    events = await ask(connect())
    assert [(event.attempt, event.delay) for event in events[:2]] == [(1, 7), (2, 0)]
    assert isinstance(events[2], Retrying)
    assert 7 in waits
    assert events[-1] == Finish("stop")


async def test_retries_are_bounded(server, connect, ask):
    server.add(*[http_error(503)] * 9)
    with pytest.raises(ModelError, match="HTTP 503"):
        await ask(connect())
    assert len(server.requests) == 5


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"retry-after": " 1.5 "}, 1.5),
        ({"retry-after": "9", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "Thu, 01 Jan 2026 00:00:30 GMT"}, 30),
        ({"retry-after": "Thu Jan  1 00:00:30 2026"}, 30),
        *(({"retry-after": junk}, None) for junk in ("", "-1", "nan", "inf", "soon")),
    ],
)
def test_retry_after(headers, expected):
    assert retry_after(headers, datetime(2026, 1, 1, tzinfo=UTC)) == expected


async def test_an_unreachable_server(connect, ask):
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{bound.getsockname()[1]}"
        with pytest.raises(ModelError, match=f"Could not reach http://{address}.*OPENAI_BASE_URL"):
            await ask(connect(OPENAI_BASE_URL=f"http://me:hunter2@{address}"))


async def test_a_stalled_stream_times_out(server, connect, ask):
    server.add(stall("Hm"))
    with pytest.raises(ModelError, match=r"sent nothing for 0\.2 seconds"):
        await ask(connect(MOORAGE_MODEL_TIMEOUT="0.2"))


async def test_text_streams_before_the_end_and_cancelling_stops_it(server, connect, ask):
    server.add(stall("Hm"), say("ok"))
    model, seen = connect(), []
    task = asyncio.create_task(ask(model, seen=seen))
    while not seen and not task.done():
        await asyncio.sleep(0.005)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert seen == [TextPiece("Hm")]
    assert (await ask(model))[-1] == Finish("stop")


async def test_a_server_on_this_machine_is_not_reached_through_a_proxy(
    server, connect, ask, monkeypatch
):
    server.add(say("ok"))
    with ModelServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.origin)
        monkeypatch.setenv("no_proxy", "")
        await ask(connect())
    assert not proxy.requests


async def test_a_placeholder_key_does_not_garble_messages(server, connect, ask):
    server.add(http_error(400, "Unexpected text from x"))
    with pytest.raises(ModelError, match=r"Unexpected text from \[key\]"):
        await ask(connect(OPENAI_API_KEY="x"))


@pytest.mark.parametrize(
    "failure",
    [
        http_error(400, headers={"X-Should-Retry": "true"}),
        Reply((sse({"error": {"type": "timeout_error", "message": "Too slow"}}),)),
    ],
)
async def test_what_the_server_calls_passing_is_tried_again(server, connect, ask, failure):
    server.add(failure, say("ok"))
    first, *_, last = await ask(connect())
    assert isinstance(first, Retrying) and last == Finish("stop")


@pytest.mark.parametrize(
    ("provider", "content_type", "text"),
    [
        ("openai", "text/event-stream", delta(content="a" * 1000) * 100),
        ("ollama", "application/x-ndjson", " " * 100_000),
    ],
    ids=["events", "one line"],
)
async def test_the_size_limit_holds_for_a_compressed_reply(
    server, connect, ask, monkeypatch, provider, content_type, text
):
    monkeypatch.setattr(client, "REPLY_LIMIT", 50_000)
    headers = {"Content-Encoding": "gzip"}
    server.add(Reply((gzip.compress(text.encode()),), 200, content_type, headers))
    with pytest.raises(ModelError, match="reply is over"):
        await ask(connect(provider))
