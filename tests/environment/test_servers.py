"""Development servers: reaching them from the host, and reading what they write."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import urllib.request
from functools import partial

import pytest
import websockets

import moorage
from tests.support.command_line import MOORAGE
from tests.support.command_line import moorage as run
from tests.support.network import free_port
from tests.support.sandbox import write
from tests.support.scripted import ScriptedModel, bash, calls, say

SERVE = f"{sys.base_prefix}/bin/python3 -m http.server -b {{}} {{}}"
UP = "until curl -so /dev/null localhost:{}; do sleep .05; done"
WAIT = "until test -e ~/up; do sleep .01; done; "
ECHO = """
import websockets.sync.server as s
s.serve(lambda peer: [peer.send(each) for each in peer], "127.0.0.1", 3000).serve_forever()
"""


def get(port):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/page") as answer:
        return answer.read()


def publishing(folder, *ports, **more):
    settings = moorage.Settings(
        sandbox=os.environ.get("MOORAGE_SANDBOX"),
        environment=moorage.Environment(publish=ports, **more),
    )
    return moorage.open(folder, settings=settings)


async def test_a_published_job_is_reached_until_the_workspace_closes(sandbox, folder):
    write(folder, {"page": "served"})
    async with publishing(folder, port := free_port()) as workspace:
        session = await workspace.new_session()
        await session.bash(SERVE.format("127.0.0.1", port), background=True)
        await session.bash(UP.format(port))
        assert await asyncio.to_thread(get, port) == b"served"
    with pytest.raises(OSError, match="refused"):
        get(port)


async def test_websockets_pass_to_another_port(folder):
    write(folder, {"echo.py": ECHO})
    outer, shown = free_port(), (sys.prefix, sys.base_prefix)
    async with publishing(folder, f"{outer}:3000", paths=shown) as workspace:
        session = await workspace.new_session()
        await session.bash(f"{sys.executable} echo.py", background=True)
        await session.bash("until : 3<> /dev/tcp/127.0.0.1/3000; do sleep .05; done")
        async with websockets.connect(f"ws://127.0.0.1:{outer}", proxy=None) as peer:
            await peer.send("hello")
            assert await peer.recv() == "hello"


def test_a_port_that_is_taken_is_reported(folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = run("exec", "-C", folder, "--publish", taken.getsockname()[1], "true")
    assert "could not be published: Address already in use" in done.stderr


def test_the_address_is_printed_while_the_command_runs(folder):
    command = [*MOORAGE, "exec", "-C", folder, "--publish", str(port := free_port()), "sleep 600"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any(f"http://localhost:{port}" in line for line in server.stderr)
            assert server.poll() is None
        finally:
            server.terminate()


@pytest.mark.slow
async def test_a_connection_past_the_limit_is_dropped_and_the_others_go_on(folder):
    write(folder, {"echo.py": ECHO})
    outer, shown = free_port(), (sys.prefix, sys.base_prefix)
    connect = partial(websockets.connect, f"ws://127.0.0.1:{outer}", proxy=None)
    async with publishing(folder, f"{outer}:3000", paths=shown) as workspace:
        session = await workspace.new_session()
        await session.bash(f"{sys.executable} echo.py", background=True)
        await session.bash("until : 3<> /dev/tcp/127.0.0.1/3000; do sleep .05; done")
        peers = [await connect() for _ in range(256)]
        with pytest.raises((OSError, websockets.InvalidMessage)):
            await connect()
        await peers[-1].send("hello")
        assert await peers[-1].recv() == "hello"
        await asyncio.gather(*(peer.close() for peer in peers))


async def test_a_port_past_the_limit_is_refused(folder):
    ports = set()
    while len(ports) < 33:
        ports.add(free_port())
    async with publishing(folder, *ports) as workspace:
        result = await (await workspace.new_session()).bash("true")
    assert "32 ports are published already" in result.notes[0]


async def test_the_agent_asks_to_publish(folder):
    write(folder, {"page": "served"})
    port = free_port()
    start = calls(f'{{"command": "{SERVE.format("127.0.0.1", port)}", "background": true}}')
    model = ScriptedModel(start, bash(f"{UP.format(port)}; publish {port}"), say("Done"))
    async with moorage.open(folder, model=model) as workspace:
        await (await (await workspace.new_session()).start("Go")).wait()
        approval = await workspace.approval()
        assert (approval.kind, approval.subject) == ("port", f"port {port}")
        with pytest.raises(OSError, match="refused"):
            get(port)
        await workspace.approve()
        assert await asyncio.to_thread(get, port) == b"served"


@pytest.mark.slow
def test_publishing_is_approved_from_the_command_line(folder):
    script = f"publish {free_port()}"
    asked = run("exec", "-C", folder, script)
    assert (asked.returncode, "at your localhost" in asked.stderr) == (75, True)
    assert "Allowed port" in run("approve", "-C", folder).stderr
    assert "http://localhost" in run("exec", "-C", folder, "--continue", script).stdout


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("vite"), reason="vite is not installed")
def test_a_browser_sees_an_edit_by_hot_reload(folder):
    from playwright.sync_api import expect

    from tests.support.browser import chromium

    module = "document.querySelector('h1').textContent = '{}'; import.meta.hot.accept()"
    page_text = '<h1></h1><script type="module" src="/main.js"></script>'
    write(folder, {"index.html": page_text, "main.js": module.format("one")})
    modules = os.path.realpath(shutil.which("vite")).rpartition("/vite/")[0]
    port = free_port()
    flags = ["-C", folder, "--publish", str(port), "--show", modules]
    command = [*MOORAGE, "exec", *flags, f"vite --port {port}"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        chromium() as browser,
    ):
        try:
            assert any("Local" in line for line in server.stdout)
            page = browser.new_page()
            with page.expect_console_message(lambda said: "[vite] connected" in said.text):
                page.goto(f"http://localhost:{port}")
            expect(page.locator("h1")).to_have_text("one")
            page.evaluate("window.kept = true")
            write(folder, {"saved": module.format("two, longer")})
            (folder / "saved").replace(folder / "main.js")
            expect(page.locator("h1")).to_have_text("two, longer", timeout=60_000)
            assert page.evaluate("window.kept")
        finally:
            server.terminate()


async def test_later_commands_read_what_a_job_writes(sandbox, folder):
    write(folder, {"old.log": "before\n", "logs/kept": ""})
    script = "mkdir new; for f in server.log old.log logs/a new/b; do echo job >> $f; done"
    async with moorage.open(folder) as workspace:
        session, other = await workspace.new_session(), await workspace.new_session()
        await session.bash(f"{script}; touch ~/up; sleep 600", background=True)
        await session.bash(WAIT)
        read = await session.bash(
            "cat server.log old.log logs/a new/b; : >> server.log; : >> new/b"
        )
        assert (read.stdout.split(), read.outcome) == (
            ["job", "before", "job", "job", "job"],
            "unchanged",
        )
        assert (await other.bash("cat server.log")).exit_code == 1
        made = await session.bash("echo own > new/c; echo own > logs/d")
        assert [change.path for change in made.changes] == ["logs/d", "new", "new/c"]
        assert (made.outcome, (await session.stop_job(1)).outcome) == ("applied", "applied")
    assert sorted(os.listdir(folder / "new")) == ["b", "c"]


async def test_a_jobs_conflict_with_a_command_is_named(sandbox, folder):
    write(folder, {"dev.db": "start\n"})
    start = calls('{"command": "echo job >> dev.db; touch ~/up; sleep 600", "background": true}')
    steps = [bash(WAIT), bash("echo migrated >> dev.db"), bash("cat dev.db; job stop 1")]
    model = ScriptedModel(start, *steps, say("Done"))
    async with moorage.open(folder, model=model) as workspace:
        await (await (await workspace.new_session()).start("Go")).wait()
    migrated, stopped = (request.messages[-1].content for request in model.requests[3:])
    assert "Job 1 has also written dev.db" in migrated
    assert "dev.db was changed by a later command" in stopped and "user" not in stopped
    assert (folder / "dev.db").read_text() == "start\njob\nmigrated\n"


@pytest.mark.slow
async def test_ports_past_the_limit_are_not_published(folder):
    ports = [*{free_port() for _ in range(50)}][:33]
    async with publishing(folder, *ports) as workspace:
        result = await (await workspace.new_session()).bash("true")
    assert sum("32 ports are published already" in note for note in result.notes) == 1
