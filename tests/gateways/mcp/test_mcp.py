"""`moorage mcp` and the route under `serve`, driven by the SDK's client."""

import asyncio
import json
import os
import subprocess
from contextlib import asynccontextmanager

import httpx2
import mcp_types as types
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError

import moorage
from tests.support import command_line
from tests.support.command_line import MOORAGE
from tests.support.server import Server

ERAS = ["legacy", "auto"]


def over_stdio(folder, *arguments, **options):
    words = [*MOORAGE[1:], "mcp", "-C", str(folder), *arguments]
    server = StdioServerParameters(command=MOORAGE[0], args=words, env=dict(os.environ))
    return Client(server, **options)


@asynccontextmanager
async def over_http(server, token, query="", **options):
    headers = {"Authorization": f"Bearer {token}"}
    url = f"{server.endpoints['api']}{server.workspace}/mcp{query}"
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http), **options) as client,
    ):
        yield client


class Person:
    def __init__(self, *answers):
        self.answers, self.asked = list(answers), []

    async def __call__(self, context, params):
        self.asked.append(params.message)
        if isinstance(answer := self.answers.pop(0), str):
            return types.ElicitResult(action=answer)
        return types.ElicitResult(action="accept", content=answer)


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    return result.is_error, result.content[0].text


@pytest.mark.slow
async def test_a_model_works_looks_back_and_undoes_only_its_own_turns(folder):
    async with moorage.open(folder) as workspace:
        await (await workspace.new_session()).bash("echo mine > users")
        [users] = await workspace.turns()
    async with over_stdio(folder) as client:
        listed = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert [*listed] == ["bash", "diff", "history", "undo"]
        assert listed["bash"].input_schema["required"] == ["command"]
        assert await call(client, "undo") == (True, "None of your commands has changes to undo.")

        said = await call(client, "bash", command="mkdir d; cd d; echo one > a; echo hi")
        assert said == (False, "exit code 0\nhi\nApplied: created d/, created d/a")
        await call(client, "bash", command="echo two >> a")
        assert "+one\n+two" in (await call(client, "diff"))[1]
        assert (await call(client, "history", path="d/a"))[1].count("(completed)") == 2

        assert "modified d/a" in (await call(client, "undo"))[1]
        assert (folder / "d/a").read_text() == "one\n"
        assert "(undone) echo two" in (await call(client, "history", limit=1))[1]
        is_error, text = await call(client, "undo", turn=users.id)
        assert is_error and f"`moorage undo {users.id}`" in text and (folder / "users").exists()

        assert await call(client, "bash", command="exit 3") == (True, "exit code 3")
        assert "`command`" in (await call(client, "bash"))[1]
        assert "`approve`" in (await call(client, "bash", command="true", approve=True))[1]
        with pytest.raises(MCPError, match="There is no tool approve"):
            await client.call_tool("approve", {})

        running = asyncio.create_task(call(client, "bash", command="touch late; sleep 600"))
        while "(running)" not in (await call(client, "history"))[1]:
            await asyncio.sleep(0.05)
        running.cancel()
        while "(cancelled)" not in (await call(client, "history"))[1]:
            await asyncio.sleep(0.05)
        assert not (folder / "d/late").exists()


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.slow
async def test_only_the_persons_explicit_choice_decides(folder, era):
    person = Person({"decision": "approve"}, {"decision": "deny", "reason": "Not b"}, "decline", {})
    async with over_stdio(folder, "--mode", "ask", mode=era, elicitation_callback=person) as client:
        assert await call(client, "bash", command="echo 1 > a") == (
            False,
            "exit code 0\nApplied: created a",
        )
        assert "+1" in person.asked[0]
        is_error, text = await call(client, "bash", command="echo 2 > b")
        assert is_error and "Their reason: Not b" in text
        for name in "cd":
            is_error, text = await call(client, "bash", command=f"echo 3 > {name}")
            assert is_error and "moorage approve" in text
    assert os.listdir(folder) == ["a"]
    async with moorage.open(folder) as workspace:
        assert len(await workspace.approvals()) == 2


@pytest.mark.slow
async def test_over_http_a_token_that_may_only_run_is_never_asked(folder):
    tokens = {
        right: json.loads(
            command_line.moorage(
                "token", "create", right, "--allow", right, "--all-workspaces", "--json"
            ).stdout
        )["token"]
        for right in ("run", "read")
    }
    with Server(folder, "--mode", "ask") as server:
        for token, status in (("wrong", 401), (tokens["read"], 403)):
            headers = {"Authorization": f"Bearer {token}"}
            assert (
                server.http.post(f"{server.workspace}/mcp", headers=headers).status_code == status
            )
        for era in ERAS:
            options = {"mode": era, "elicitation_callback": Person({"decision": "approve"})}
            async with over_http(server, tokens["run"], **options) as client:
                assert "moorage approve" in (await call(client, "bash", command="touch no"))[1]
            async with over_http(server, server.endpoints["token"], **options) as client:
                await call(client, "bash", command=f"touch {era}")
            async with over_http(server, tokens["run"], f"?branch={era}", mode=era) as client:
                await call(client, "bash", command="touch private")
                assert "created private" in (await call(client, "diff"))[1]
        assert sorted(os.listdir(folder)) == sorted(ERAS)
        assert server.stop() == 0


@pytest.mark.slow
def test_a_malformed_line_gets_an_error_and_the_server_goes_on(folder):
    lines = ["{not json", "42", '{"jsonrpc": "2.0", "id": 7, "method": 3}']
    lines.append('{"jsonrpc": "2.0", "id": 8, "method": "ping"}')
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*MOORAGE, "mcp", "-C", folder], text=True, **pipes) as process:
        replies = []
        for line in lines:
            print(line, file=process.stdin, flush=True)
            replies.append(json.loads(process.stdout.readline()))
        assert [reply.get("error", {}).get("code") for reply in replies[:3]] == [
            -32700,
            -32600,
            -32600,
        ]
        assert replies[3]["id"] == 8
        process.terminate()
        assert process.wait(60) == 130 and "Traceback" not in process.stderr.read()
