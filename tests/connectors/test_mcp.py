import json
import os
import signal
import sys
from urllib.parse import urlsplit

import pytest

from moorage.conformance.harness.connector.service import Answer, mcp_route, never
from moorage.connectors.library import Library
from moorage.core.connector import ConnectorError, NotSentError, RefusedError
from tests.support import mcp_server
from tests.support.connectors import BEARER, SECRET, add


@pytest.mark.slow
async def test_a_timeout_and_a_restart_cost_one_call(library):
    notes = []
    async with mcp_server.serving(notes) as url:
        add({"mcp_url": url, "limits": {"timeout": 2}}, trust_read_only=True)
        connector = await library.open("svc")
        tools = await connector.tools()
        with pytest.raises(ConnectorError, match="within 2 s"):
            await connector.call("hang", {})
    with pytest.raises(NotSentError):
        await connector.call("add_note", {"text": "lost"})
    assert await connector.tools() == tools
    for text in ("a", "b"):
        async with mcp_server.serving(notes, urlsplit(url).port):
            assert (await connector.call("add_note", {"text": text})).ok
    assert [note["text"] for note in notes] == ["a", "b"]


@pytest.mark.slow
async def test_a_local_server_that_died_is_started_again_and_ends_with_us(library):
    add({"mcp_command": [sys.executable, mcp_server.__file__]})
    connector = await library.open("svc")
    first = json.loads((await connector.call("pid", {})).body)["result"]
    os.kill(first, signal.SIGKILL)
    second = json.loads((await connector.call("pid", {})).body)["result"]
    await library.aclose()
    assert first != second and not os.path.exists(f"/proc/{second}")


@pytest.mark.parametrize("trusted", [False, True])
async def test_a_hint_counts_only_if_trusted(library, service, trusted):
    service.routes["/"] = mcp_route(lambda: True)
    add({"mcp_url": service.url}, trust_read_only=trusted)
    assert [tool.writes for tool in await (await library.open("svc")).tools()] == [not trusted]


async def test_a_forgotten_session_is_replaced_before_a_write(library, service):
    sessions, sound = ["one"], mcp_route(lambda: True)

    def route(request):
        if request.headers.get("mcp-session-id", sessions[-1]) != sessions[-1]:
            return Answer(b"No valid session", 400)
        answer = sound(request)
        return Answer(answer.body, answer.status, {"mcp-session-id": sessions[-1]})

    service.routes["/"] = route
    add({"mcp_url": service.url})
    connector = await library.open("svc")
    await connector.tools()
    sessions.append("two")
    assert (await connector.call("look", {})).ok
    assert sum(b"tools/call" in request.body for request in service.seen) == 1


async def test_failures_to_connect_say_why(library, service):
    service.in_turn("/", Answer(status=401))
    service.routes["/slow"] = never
    failing = {"mcp_command": ["sh", "-c", 'echo "bad $KEY" >&2'], "secrets": ["KEY"]}
    for declaration, secret, words in (
        ({"mcp_url": service.url, "auth": BEARER}, None, "KEY is not set"),
        ({"mcp_url": service.url, "auth": BEARER}, SECRET, "HTTP 401"),
        ({"mcp_url": f"{service.url}/slow", "limits": {"timeout": 0.1}}, None, "within 0.1 s"),
        ({"mcp_command": "/no/such/program"}, None, "No such file"),
        (failing, SECRET, r"last words: bad \[secret\]"),
    ):
        add(declaration, secret=secret)
        with pytest.raises(NotSentError, match=words):
            await (await library.open("svc")).verify()


async def test_a_server_that_commands_could_edit_is_not_run(home, folder):
    (folder / "server.py").write_text("")
    (folder / "python").symlink_to(sys.executable)
    for command in ([sys.executable, str(folder / "server.py")], [str(folder / "python")]):
        add({"mcp_command": command})
        with pytest.raises(RefusedError, match="outside the sandbox"):
            await Library(home, {}, [str(folder)]).open("svc")


def answering(service, results):
    """An MCP server whose result for each method is a function of its parameters."""
    sound = mcp_route(lambda: True)

    def route(request):
        message = json.loads(request.body or b"{}")
        if message.get("method") not in results:
            return sound(request)
        result = results[message["method"]](message.get("params", {}))
        fixed = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        return Answer({"jsonrpc": "2.0", "id": message["id"], "result": fixed | result})

    service.routes["/"] = route
    add({"mcp_url": service.url})


@pytest.mark.parametrize(("is_modern", "names"), [(True, ["a", "b"]), (False, ["a"])])
async def test_an_empty_cursor_ends_only_an_older_servers_list(library, service, is_modern, names):
    def page(params):
        name, more = ("b", {}) if "cursor" in params else ("a", {"nextCursor": ""})
        return {"tools": [{"name": name, "inputSchema": {"type": "object"}}], **more}

    found = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
    discovery = {"server/discover": lambda _: found} if is_modern else {}
    answering(service, {"tools/list": page, **discovery})
    assert [tool.name for tool in await (await library.open("svc")).tools()] == names


@pytest.mark.parametrize(
    ("block", "failed"),
    [
        ({"type": "image", "data": "AAAA", "mimeType": "image/png"}, False),
        ({"type": "text", "text": "No such note"}, True),
    ],
)
async def test_structured_content_hides_no_image_or_complaint(library, service, block, failed):
    said = {"content": [block], "structuredContent": {"count": 0}}
    answering(service, {"tools/call": lambda _: said | {"isError": failed}})
    reply = await (await library.open("svc")).call("look", {})
    assert (json.loads(reply.body), reply.ok) == (said, not failed)
