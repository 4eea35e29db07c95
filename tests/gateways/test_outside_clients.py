"""Other makers' clients. `PROTOCOL_CLIENTS` names a `node_modules` with `acpx` and MCP's suite."""

import json
import os
import re
import shlex
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.agents import Opencode, Script
from tests.support.command_line import MOORAGE, moorage
from tests.support.model_server import ModelServer, bash, say
from tests.support.server import Server
from tests.support.wrapping import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

# The suite's other scenarios are for capabilities that are not claimed, or call its own tools.
SCENARIOS = ["server-initialize", "ping", "tools-list", "server-sse-multiple-streams"]
TYPESCRIPT_CLIENT = """
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
const [command, ...args] = JSON.parse(process.env.SERVER);
const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: {} } });
const approve = { action: "accept", content: { decision: "approve" } };
client.setRequestHandler(ElicitRequestSchema, async () => approve);
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
await client.listTools();
for (const name of ["a", "b"])
  await client.callTool({ name: "bash", arguments: { command: `touch ${name}` } });
await client.callTool({ name: "undo", arguments: {} });
await client.close();
"""


@pytest.fixture
def modules():
    if "PROTOCOL_CLIENTS" not in os.environ:
        pytest.skip("PROTOCOL_CLIENTS does not name an installation of the clients")
    return Path(os.environ["PROTOCOL_CLIENTS"])


@pytest.fixture
def environ(home, tmp_path):
    return {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "MOORAGE_HOME": str(home)}


def run(command, environ, **options):
    done = subprocess.run(command, env=environ, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def acpx(modules, folder, *arguments):
    agent = shlex.join([*MOORAGE, "acp", *map(str, arguments)])
    return [modules / ".bin/acpx", "--agent", agent, "--cwd", folder, "--approve-all", "--ttl", "5"]


@contextmanager
def adding_the_token(server):
    """The suite can send no header, so this stands in front."""

    class Proxy(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {k: v for k, v in self.headers.items() if k.lower() != "host"}
            path = f"{server.workspace}/mcp"
            with server.http.stream(self.command, path, headers=headers, content=body) as reply:
                self.send_response(reply.status_code)
                for name in {"content-type", "mcp-session-id"} & {*reply.headers}:
                    self.send_header(name, reply.headers[name])
                self.end_headers()
                for chunk in reply.iter_raw():
                    self.wfile.write(chunk)

        do_POST = do_GET = do_DELETE = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        proxy.handle_error = lambda *_: None
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}/"
        proxy.shutdown()


def test_mcps_conformance_scenarios(modules, environ, folder, tmp_path):
    with Server(folder) as server, adding_the_token(server) as url:
        for scenario in SCENARIOS:
            command = [modules / ".bin/conformance", "server", "--url", url, "--scenario", scenario]
            assert re.search(r"Passed: ([1-9])/\1, 0 failed", run(command, environ, cwd=tmp_path))


def test_mcps_typescript_client(modules, environ, folder):
    environ["SERVER"] = json.dumps([*MOORAGE, "mcp", "-C", str(folder), "--mode", "ask"])
    run(["node", "--input-type=module", "-e", TYPESCRIPT_CLIENT], environ, cwd=modules.parent)
    assert os.listdir(folder) == ["a"]


def test_acpx_approves_and_cancels(modules, environ, folder):
    client = acpx(modules, folder, "--mode", "ask")
    with ModelServer(bash("touch a"), say("Made it."), bash("touch b; sleep 600")) as model:
        environ |= model.environ
        run([*client, "sessions", "new"], environ)
        assert "Made it." in run([*client, "prompt", "Make a"], environ)
        command = [*client, "prompt", "Make b"]
        with subprocess.Popen(command, env=environ, stdout=subprocess.PIPE, text=True) as prompt:
            wait_until(lambda: len(model.requests) == 3)
            run([*client, "cancel"], environ)
            assert "cancelled" in prompt.stdout.read()
        run([*client, "sessions", "close"], environ)
    assert os.listdir(folder) == ["a"]


def test_acpx_drives_opencode_through_the_relay(modules, environ, folder):
    if not (programs := os.environ.get("WRAPPED_AGENTS")):
        pytest.skip("WRAPPED_AGENTS does not name a directory with opencode in it")
    agent, edited = Opencode(), folder / "edited.txt"
    edited.write_text("old\n")
    (folder / "opencode.json").write_text(json.dumps({"model": agent.command[-1]}))
    work = agent.shell("touch made"), agent.read(edited), agent.edit(edited, "old", "new"), "Done"
    with ModelServer(then=Script(agent, {"Alpha job": work})) as model:
        environ |= {agent.key: "dummy", agent.url: model.origin + agent.path}
        environ["PATH"] = f"{programs}:{environ['PATH']}"
        client = acpx(modules, folder, "-C", folder, "--", "opencode", "acp")
        assert "Done" in run([*client, "exec", "Alpha job"], environ)
    assert (folder / "made").exists() and edited.read_text() == "new\n"
    assert moorage("undo", "-C", folder).returncode == 0
    assert not (folder / "made").exists() and edited.read_text() == "old\n"
