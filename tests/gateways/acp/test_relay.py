"""`moorage acp -- PROGRAM`."""

import json
import os
import shutil
from pathlib import Path

import pytest
from acp import RequestError, schema

from tests.support.command_line import moorage
from tests.support.editor import editor

AGENT = Path(__file__).parents[2] / "support/acp_agent.py"


@pytest.mark.slow
async def test_each_prompt_is_a_turn_and_the_editor_is_no_way_out(folder, tmp_path):
    shutil.copy(AGENT, folder)
    (folder / "precious").write_text("mine")
    arguments = ("-C", folder, "--", "python3", AGENT.name)
    async with editor(*arguments, answers=["deny", "allow"]) as client:
        assert client.greeting.auth_methods == []
        with pytest.raises(RequestError, match="can reach only"):
            await client.start(tmp_path)
        secret = schema.EnvVariable(name="TOKEN", value="hush")
        server = schema.McpServerStdio(name="n", command="c", args=[], env=[secret])
        started = await client.agent.new_session(cwd=str(folder), mcp_servers=[server])
        client.session = started.session_id
        assert "undo" in await client.commands

        await client.prompt("heard")
        assert json.loads(client.said)[0]["params"]["clientCapabilities"] == {}
        assert "hush" not in client.said and "-32601" in client.said and not client.written

        await client.prompt("echo 1 > a")
        await client.prompt("echo 2 > a; touch b")
        assert (folder / "a").read_text() == "2\n"
        await client.prompt("/undo")
        await client.prompt("cat a; ls b")
        assert client.said.startswith("1\nls: cannot access")

        for is_left in (True, False):
            await client.prompt("rm precious")
            assert (folder / "precious").exists() is is_left
        with pytest.raises(RequestError, match="The agent has ended"):
            await client.prompt("exit")
    assert sorted(os.listdir(folder)) == ["a", AGENT.name]


@pytest.mark.slow
def test_bad_input_gets_an_error(folder):
    missing = moorage("acp", "-C", folder, "--", "no-such-agent")
    assert missing.returncode == 127 and "There is no program no-such-agent" in missing.stderr
    lines = '{not json\n\n[1]\n{"id": 1, "method": 2}\n'
    done = moorage("acp", "-C", folder, "--", "cat", stdin=lines)
    codes = [json.loads(line)["error"]["code"] for line in done.stdout.splitlines()]
    assert (codes, done.returncode, done.stderr) == ([-32700, -32600, -32600], 0, "")
