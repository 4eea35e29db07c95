"""A scripted agent through each kind of connector and of auth. The service echoes secrets."""

import base64
import json
import logging
import sys
from contextlib import AsyncExitStack
from urllib.parse import quote

import pytest

import moorage
from moorage.conformance.harness.connector.service import Answer
from tests.support import mcp_server
from tests.support.connectors import BEARER, SECRET, TOOLS, add, install_notes
from tests.support.logs import assert_whole, collect
from tests.support.scripted import ScriptedModel, bash, say

ACCESS = "access-81c5e0aa"
BASIC = base64.b64encode(f"me:{SECRET}".encode()).decode()
AUTHS = {
    "none": ({"type": "none"}, ""),
    "bearer": (BEARER, f"Bearer {SECRET}"),
    "basic": (BEARER | {"type": "basic", "username": "me"}, f"Basic {BASIC}"),
    "header": (BEARER | {"type": "api_key", "name": "X-Key"}, SECRET),
    "query": (BEARER | {"type": "api_key", "name": "key", "in": "query"}, quote(SECRET, safe="")),
    "client": (BEARER | {"type": "oauth2_client_credentials"}, f"Bearer {ACCESS}"),
    "refresh": (BEARER | {"type": "oauth2_refresh_token"}, f"Bearer {ACCESS}"),
}
FILTER = """python3 -c 'import json, sys
reply = json.load(sys.stdin)
print([note["text"] for note in (reply["result"] if "result" in reply else reply)])'"""


def serve_notes(service, notes, credential):
    def answer(request):
        if credential not in f"{request.target} {request.headers}":
            return Answer(status=401)
        if request.method == "POST":
            notes.append(json.loads(request.body))
            return Answer({"count": len(notes)})
        return Answer(notes[: 1 if "limit=1" in request.target else None])

    service.routes["/notes"] = answer
    service.in_turn("/token", Answer({"access_token": ACCESS, "expires_in": "3600"}))
    service.routes["/echo"] = lambda _: Answer(
        [[x.target, x.headers, x.body.decode()] for x in service.seen],
        headers={"x-echo": credential},
    )


@pytest.mark.parametrize("kind", [*AUTHS, "coded", "remote", "local"])
@pytest.mark.slow
async def test_it_lists_reads_filters_and_writes_and_no_secret_gets_out(
    kind, service, folder, home, tmp_path, monkeypatch, caplog, capfd
):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.CRITICAL, "sse_starlette")  # The test's own server.
    notes = [{"text": "first"}, {"text": "second"}]
    auth, credential = AUTHS.get(kind, AUTHS["bearer"])
    if "oauth" in auth["type"]:
        auth = auth | {"token_url": f"{service.url}/token", "client_id": "me"}
    serve_notes(service, notes, credential)
    monkeypatch.setenv("KEY", SECRET)
    model = ScriptedModel(
        bash("connector --help; connector svc --help; connector svc add_note --help"),
        bash(f"connector svc list_notes --limit 1 | {FILTER}"),
        bash("connector svc add_note --text third"),
        bash(f"connector svc list_notes | {FILTER}"),
        bash("connector svc echo | tee echo; connector svc crash; env; cat /proc/*/environ"),
        say("Done"),
    )
    async with AsyncExitStack() as stack:
        declaration = {"base_url": service.url, "auth": auth, "tools": TOOLS}
        if kind == "coded":
            install_notes(tmp_path, monkeypatch)
            declaration = {"entry_point": "notes", "base_url": service.url, "auth": auth}
        elif kind == "remote":
            url = await stack.enter_async_context(mcp_server.serving(notes))
            declaration = {"mcp_url": url, "auth": auth}
        elif kind == "local":
            declaration = {"mcp_command": [sys.executable, mcp_server.__file__], "secrets": "KEY"}
        add(declaration | {"description": "Notes"}, secret=None, trust_read_only=True)
        workspace = await stack.enter_async_context(moorage.open(folder, model=model))
        await workspace.connectors.attach("svc")
        session = await workspace.new_session()
        assert (await (await session.start("Go")).wait()).state == "waiting"
        assert '"text": "third"' in (await workspace.approval()).request.text
        assert len(notes) == 2
        assert (await workspace.approve()).state == "completed"
        assert_whole(await collect(session.events()))
        await workspace.maintenance.export(tmp_path / "export.tar")
        stored = b"".join(p.read_bytes() for p in home.glob("workspaces/*/state.db*"))
    stored += b"".join(p.read_bytes() for p in home.rglob("*") if p.is_file())

    assert "svc (Notes)" in model.requests[0].context
    helped, read, written, reread, echoed = (r.messages[-1].content for r in model.requests[1:])
    assert "list_notes" in helped and "--text string" in helped and "[writes]" in helped
    assert "['first']" in read and "['first', 'second', 'third']" in reread
    assert "was sent, and succeeded" in written and '"count"' in written
    assert kind == "none" or "[secret]" in echoed
    places = {
        "home": stored.decode("latin-1"),
        "export": (tmp_path / "export.tar").read_text("latin-1"),
        "folder": (folder / "echo").read_text(),
        "model": repr(model.requests),
        "logs": caplog.text,
        "terminal": "" if kind == "remote" else "".join(capfd.readouterr()),
    }
    forms = (SECRET, quote(SECRET, safe=""), BASIC, ACCESS)
    assert [name for name, held in places.items() if any(form in held for form in forms)] == []
