"""The real hub, converter and engine, with the smallest model of the default's family."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import aclosing

import httpx2
import pytest
import xllamacpp

from moorage.core.errors import ContextTooLongError, ModelError
from moorage.core.model import (
    AssistantMessage,
    Finish,
    ModelRequest,
    TextPiece,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserMessage,
)
from moorage.core.progress import ignore_progress
from moorage.models import open_model
from moorage.models.local.cache import fetch
from moorage.models.local.source import Repository

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

QUESTION = UserMessage("What is the capital of France?")


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    repository = Repository("HuggingFaceTB/SmolLM2-135M-Instruct")
    models = tmp_path_factory.mktemp("models")
    return asyncio.run(fetch(repository, models, os.environ, ignore_progress))


@pytest.fixture
def load(weights, home):
    environ = {"MOORAGE_LOCAL_CONTEXT": "2560"}
    return lambda: aclosing(open_model(f"local:{weights}", home=home, environ=environ))


def text_of(events):
    return "".join(event.text for event in events if isinstance(event, TextPiece))


async def test_the_converted_model_knows_things_and_is_quiet(load, ask, capfd):
    async with load() as model:
        assert "Paris" in text_of(await ask(model, QUESTION, tools=(), limit=20))
        assert (await ask(model, QUESTION, tools=(), limit=1))[-1] == Finish("length")
        with pytest.raises(ContextTooLongError):
            await ask(model, UserMessage("word " * 3000), tools=())
    assert capfd.readouterr() == ("", "")


async def test_the_prompt_is_read_once_across_steps_and_runs(load, ask, home):
    task = UserMessage("Create an empty file named a.txt")
    async with load() as model:
        call, first, finish = await ask(model, task, limit=100)
        assert finish == Finish("tool_calls")
        assert json.loads(call.arguments)["command"]
        done = (AssistantMessage("", (call,)), ToolResult(call.id, "exit code 0"))
        *events, second, _ = await ask(model, task, *done, limit=50)
        assert second.cached_tokens >= first.input_tokens
        assert all(e.arguments != call.arguments for e in events if isinstance(e, ToolCall))
    [state] = (home / "models/prompts").iterdir()
    saved = state.stat().st_mtime_ns
    async with load() as model:
        assert (await ask(model, task, limit=1))[-2].cached_tokens == first.cached_tokens > 200
    assert state.stat().st_mtime_ns == saved

    os.truncate(state, state.stat().st_size // 2)
    async with load() as model:
        assert (await ask(model, task, limit=100))[0].arguments == call.arguments


async def test_other_tools_are_held_to_their_schemas(load, ask):
    schema = {
        "type": "object",
        "properties": {"city": {"$ref": "#/$defs/city"}},
        "required": ["city"],
        "additionalProperties": False,
        "$defs": {"city": {"enum": ["Oslo", "Lima"]}},
    }
    earlier = AssistantMessage("", (ToolCall("1", "weather", '{"city": "Oslo"}'),))
    history = (UserMessage("Weather in Oslo"), earlier, ToolResult("1", "Weather in Lima"))
    async with load() as model:
        call, *_ = await ask(model, *history, tools=(ToolSpec("weather", "Look up", schema),))
    assert call.name == "weather"
    assert json.loads(call.arguments) in ({"city": "Oslo"}, {"city": "Lima"})


async def test_an_abandoned_reply_stops(load, ask):
    async with load() as model:
        story = ModelRequest("", (UserMessage("Write a very long story."),))
        async with aclosing(model.decide(story)) as events:
            assert isinstance(await anext(events), TextPiece)
        assert "Paris" in text_of(await ask(model, QUESTION, tools=(), limit=20))


async def test_the_context_grows_when_a_prompt_needs_it(load, ask):
    async with load() as model:
        *_, usage, _ = await ask(model, UserMessage("7" * 2100), tools=(), limit=1)
    assert usage.input_tokens > 2048


async def test_its_server_is_private(load, ask):
    async with load() as model:
        await ask(model, tools=(), limit=1)
        socket_path = model._engine.socket_path
        assert os.stat(os.path.dirname(socket_path)).st_mode & 0o077 == 0
        transport = httpx2.AsyncHTTPTransport(uds=socket_path)
        async with httpx2.AsyncClient(transport=transport) as stranger:
            reply = await stranger.post("http://localhost/v1/chat/completions", json={})
        assert reply.status_code == 401
    assert not os.path.exists(socket_path)


def test_a_program_that_never_closes_it_still_exits_cleanly(weights, home):
    program = """
import asyncio, pathlib, sys
from moorage.core.model import ModelRequest, UserMessage
from moorage.models import open_model
model = open_model(f"local:{sys.argv[1]}", home=pathlib.Path(sys.argv[2]), environ={})
async def main():
    async for _ in model.decide(ModelRequest("", (UserMessage("Hi"),), max_output_tokens=2)):
        pass
asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", program, weights, home], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_hosted_adapters_against_llama_cpps_own_server(weights, connect, ask, key, provider):
    parameters = xllamacpp.CommonParams()
    parameters.model.path = str(weights)
    parameters.hostnames, parameters.port, parameters.api_keys = ["127.0.0.1"], 0, [key]
    parameters.n_ctx, parameters.verbosity, parameters.cpuparams.n_threads = 512, -1, 1
    peer = xllamacpp.Server(parameters)
    address = {f"{provider.upper()}_BASE_URL": f"{peer.listening_address}/v1"}
    model = connect(provider, **address)

    malformed = AssistantMessage("", (ToolCall("a:0", "bash", '{"command": "l'),))
    history = (UserMessage("Hi"), malformed, ToolResult("a:0", "Not JSON", True), QUESTION)
    *_, usage, finish = await ask(model, *history, limit=8)
    assert usage.input_tokens > 20 > usage.output_tokens > 0
    assert isinstance(finish, Finish)
    with pytest.raises(ContextTooLongError):
        await ask(model, UserMessage("word " * 1000))
    with pytest.raises(ModelError, match="rejected the API key"):
        await ask(connect(provider, **address, **{f"{provider.upper()}_API_KEY": "wrong"}))
