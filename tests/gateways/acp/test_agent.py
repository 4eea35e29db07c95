"""`moorage acp`, driven by the protocol's official Python client."""

import asyncio
import base64
import json
import os
import subprocess

import pytest
from acp import RequestError, schema

import moorage
from tests.support.command_line import MOORAGE
from tests.support.editor import editor
from tests.support.model_server import ModelServer, bash, http_error, say


@pytest.fixture
def model(monkeypatch):
    with ModelServer() as server:
        for name, value in server.environ.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.mark.slow
async def test_an_editor_approves_denies_undoes_and_loads(folder, model):
    (folder / "notes").write_text("old\n")
    model.add(bash("echo new > notes; echo wrote"), bash("rm notes"), say("All done."))
    async with editor("--model", "openai:m", answers=["allow", "deny"]) as client:
        session = await client.start(folder)
        await client.agent.set_session_mode(session_id=session, mode_id="ask")
        link = schema.ResourceContentBlock(name="n", uri=(folder / "my notes").as_uri())
        assert await client.prompt("Update", link) == "end_turn"
        assert f"Update {folder}/my notes" in json.dumps(model.requests[0].body)
        assert (folder / "notes").read_text() == "new\n"

        [diff] = [each for each in client.asked[0].content if each.type == "diff"]
        assert (diff.path, diff.old_text, diff.new_text) == (f"{folder}/notes", "old\n", "new\n")
        assert [*client.statuses.values()] == ["completed", "failed"]
        assert client.asked[0].tool_call_id in client.statuses
        assert client.said == "All done."

        await client.prompt("/diff")
        assert "-old\n+new" in client.said
        await client.prompt("/undo")
        assert "Undone" in client.said and (folder / "notes").read_text() == "old\n"
        await client.prompt("/undo t_nothing")
        assert "t_nothing" in client.said
        assert "undo" in await client.commands

        model.add(http_error(400, "No such model"))
        with pytest.raises(RequestError, match="No such model"):
            await client.prompt("Again")
        with pytest.raises(RequestError, match="There is no mode 'wild'"):
            await client.agent.set_session_mode(session_id=session, mode_id="wild")
        with pytest.raises(RequestError, match="not an absolute path"):
            await client.agent.new_session(cwd="here")
        with pytest.raises(RequestError, match="PNG"):
            data = base64.b64encode(b"no image").decode()
            await client.prompt("See", schema.ImageContentBlock(data=data, mime_type="image/png"))

        model.add(bash("touch later"))
        client.answers.append(None)
        assert await client.prompt("One more") == "end_turn" and "still waiting" in client.said

    model.add(say("Finished."))
    async with editor(answers=["allow"]) as client:
        [listed] = (await client.agent.list_sessions(cwd=str(folder))).sessions
        loaded = await client.agent.load_session(cwd=str(folder), session_id=listed.session_id)
        client.session = listed.session_id
        assert loaded.modes.current_mode_id == "ask"
        assert "All done." in client.said and "One more" in client.heard
        assert await client.prompt("Go on") == "end_turn"
        assert (folder / "later").exists() and "Go on" in json.dumps(model.requests[-1].body)


@pytest.mark.slow
async def test_a_cancel_ends_a_command_or_a_question_and_applies_nothing(folder, model):
    model.add(bash("touch a; echo started; sleep 600"), bash("touch b"), say("Here."))
    async with editor("--model", "openai:m", "--mode", "ask") as client:
        session = await client.start(folder)
        for is_ready in (lambda: "started" in client.output, lambda: client.asked):
            prompt = asyncio.create_task(client.prompt("Work"))
            while not is_ready():
                await asyncio.sleep(0.02)
            with pytest.raises(RequestError, match="already running"):
                await client.agent.prompt(
                    session_id=session, prompt=[schema.TextContentBlock(text="More")]
                )
            await client.agent.cancel(session_id=session)
            assert await prompt == "cancelled"
        assert [*client.statuses.values()] == ["failed", "failed"]
        assert await client.prompt("Still there?") == "end_turn"
    assert os.listdir(folder) == []
    async with moorage.open(folder) as workspace:
        assert not await workspace.approvals()


@pytest.mark.slow
def test_a_malformed_message_gets_an_error_and_the_agent_goes_on(folder):
    requests = [
        {"id": 1, "method": "session/prompt", "params": {}},
        {"id": 2, "method": "session/prompt", "params": {"sessionId": "s", "prompt": []}},
        {"id": 3, "method": "no/such"},
    ]
    unreadable = ["{not json", '{"a":' * 100_000, f'{{"id": {"9" * 5000}}}']
    lines = [*unreadable, *(json.dumps({"jsonrpc": "2.0"} | each) for each in requests)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*MOORAGE, "acp"], text=True, cwd=folder, **pipes) as process:
        codes = []
        for line in lines:
            print(line, file=process.stdin, flush=True)
            codes.append(json.loads(process.stdout.readline())["error"]["code"])
        assert codes == [-32700, -32700, -32600, -32602, -32002, -32601]
        _, errors = process.communicate()
        assert process.returncode == 0 and "Traceback" not in errors
