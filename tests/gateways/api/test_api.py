import asyncio
import itertools
import os
import re
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import openapi_spec_validator
import pytest

import moorage
from tests.support.command_line import moorage as run_moorage
from tests.support.model_server import ModelServer, bash, say, stall
from tests.support.server import Server
from tests.support.trees import snapshot, write


@pytest.fixture
def model():
    with ModelServer() as scripted:
        yield scripted


@pytest.fixture
def server(folder, model):
    with Server(folder, environ=model.environ) as running:
        yield running


@pytest.mark.slow
def test_a_turn_an_approval_undo_and_fork_all_as_the_document_says(folder, model, server):
    document = server.get("/openapi.json")
    openapi_spec_validator.validate(document)

    def checked(method, path, **options):
        response = server.http.request(method, path, **options)
        [item] = [
            v
            for k, v in document["paths"].items()
            if re.fullmatch(re.sub("{.*?}", "[^/]+", k), path)
        ]
        described = item[method.lower()]["responses"][str(response.status_code)]
        schema = described["content"]["application/json"]["schema"]
        jsonschema.validate(response.json(), schema | {"components": document["components"]})
        return response.json()

    write(folder, {"a": "mine\n"})
    model.add(bash("echo new >b", "rm a"), say("Done."))
    workspace, session = server.workspace, server.new_session()
    turn = checked("POST", f"{session}/turns", json={"input": "Tidy"})
    server.until(session, "turn.waiting")
    assert server.http.post(f"{session}/turns", json={"input": "More"}).status_code == 409
    [approval] = checked("GET", f"{workspace}/approvals")
    approval = f"{workspace}/approvals/{approval['id']}"
    assert "-mine" in checked("GET", f"{approval}/diff")["files"][0]["hunks"]
    checked("POST", f"{approval}/decision", json={"approved": True})
    assert server.http.post(f"{approval}/decision", json={"approved": True}).status_code == 404
    assert server.until(session, "turn.completed") == checked("GET", f"{session}/events")
    assert checked("GET", f"{workspace}/turns/{turn['id']}/diff", params={"limit": 1})["total"] == 2
    checked("POST", f"{workspace}/undo")
    assert os.listdir(folder) == ["a"]
    fork = checked("POST", f"{workspace}/fork", json={"turn": turn["id"]})["workspace"]
    assert [file["path"] for file in checked("GET", f"/v1/workspaces/{fork['id']}/files")] == ["b"]
    checked("POST", f"{workspace}/redo")
    write(folder, {"b": "edited"})
    assert server.http.post(f"{workspace}/undo").json()["error"]["paths"] == ["b"]
    assert checked("POST", f"{workspace}/undo", json={"keep": "current"})["left"] == ["b"]
    assert checked("GET", f"{workspace}/changes", params={"since": turn["id"]})
    patch = server.http.get(f"{workspace}/patch", params={"id": turn["id"]})
    assert patch.text.startswith("diff --git a/a b/a\ndeleted file")
    assert server.http.get(f"{workspace}/patch").status_code == 400
    assert len(checked("GET", "/v1/workspaces")) == 2
    assert checked("PATCH", session, json={"mode": "ask"})["mode"] == "ask"


@pytest.mark.slow
def test_every_route_needs_the_token_our_host_and_our_origin(server):
    for path, item in server.get("/openapi.json")["paths"].items():
        for method, (headers, status) in itertools.product(
            item,
            [
                ({"Authorization": ""}, 401),
                ({"Authorization": "Bearer wrong"}, 401),
                ({"Host": "elsewhere.example"}, 403),
                ({"Origin": "http://elsewhere.example"}, 403),
                ({"Origin": "http://127.0.0.1:1"}, 403),
                ({"Origin": "null"}, 403),
            ],
        ):
            assert server.http.request(method, path, headers=headers).status_code == status
    assert server.http.get("/v1/workspaces", headers={"Origin": server.endpoints["api"]}).is_success


@pytest.mark.slow
def test_bad_requests_get_a_reason(server):
    session, workspace = server.new_session(), server.workspace
    for method, path, content, status in [
        ("POST", f"{session}/turns", b"{", 400),
        ("POST", f"{session}/turns", b"[" * 10**5, 400),
        ("POST", f"{session}/turns", b'{"input": "\xff"}', 400),
        ("POST", f"{session}/turns", b'{"input": " "}', 400),
        ("POST", f"{session}/turns", b'{"input": "a", "extra": 1}', 400),
        ("POST", f"{session}/turns", bytes(5 << 20), 413),
        ("POST", f"{session}/turns", iter([bytes(1 << 20)] * 5), 413),
        ("PATCH", session, b'{"model": "nonsense"}', 400),
        ("GET", f"{session}/events?after=-1", b"", 400),
        ("GET", f"{workspace}/sessions/%ff", b"", 404),
        ("GET", "/v1/workspaces/none/sessions", b"", 404),
        ("GET", f"{workspace}/blobs/none", b"", 404),
        ("DELETE", session, b"", 405),
        ("POST", "/v1/workspaces", b'{"folder": "relative"}', 400),
        ("POST", "/v1/imports", b"not an archive", 400),
    ]:
        response = server.http.request(method, path, content=content)
        assert (path, response.status_code) == (path, status)
        assert response.json()["error"]["message"]


@pytest.mark.slow
def test_an_idempotency_key_holds_across_a_race_and_a_restart(folder, server):
    session = server.new_session()

    def send(command="echo x >>a"):
        body = {"kind": "exec", "input": command}
        return server.http.post(f"{session}/turns", json=body, headers={"Idempotency-Key": "k"})

    with ThreadPoolExecutor(4) as pool:
        ids = set(pool.map(lambda _: send().json()["id"], range(4)))
    server.until(session, "turn.completed")
    server.kill()
    server.start()
    assert ids == {send().json()["id"]}
    assert send("another").status_code == 422
    assert (folder / "a").read_text() == "x\n"


@pytest.mark.slow
def test_a_client_that_returns_after_a_restart_gets_each_later_event_once(folder, server):
    session = server.new_session()
    for _ in range(3):
        server.run(session, "true")
    assert [event["seq"] for event in itertools.islice(server.follow(session), 10)][-1] == 10

    async def two_thousand_more():
        async with moorage.open(folder) as workspace:
            opened = await workspace.session()
            await asyncio.gather(*(opened.configure(title=str(n)) for n in range(2000)))

    asyncio.run(two_thousand_more())
    server.kill()
    server.start()
    stream = server.follow(session, after=10)
    seen = [next(stream)]
    last = server.run(session, "echo live")[-1]["seq"]
    seen += itertools.islice(stream, last - 11)
    assert last > 2010
    assert [event["seq"] for event in seen] == list(range(11, last + 1))


@pytest.mark.slow
def test_a_stalled_client_holds_up_nobody_and_not_the_shutdown(server):
    session = server.new_session()
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled.connect(("127.0.0.1", server.http.base_url.port))
        stalled.sendall(
            f"GET {session}/events HTTP/1.1\r\nHost: localhost\r\nAccept: text/event-stream\r\n"
            f"Authorization: Bearer {server.endpoints['token']}\r\n\r\n".encode()
        )
        for _ in range(25):  # Far more than the socket's buffers hold.
            assert server.run(session, "seq 60000; seq 60000 >&2")[-1]["type"] == "turn.completed"
        assert server.stop() == 0


@pytest.mark.parametrize("ending", [Server.stop, Server.kill])
@pytest.mark.slow
def test_a_turn_goes_on_when_the_server_starts_again(folder, model, server, ending):
    model.add(bash("echo A >>log", "echo B >>log; echo now; sleep 600"), say("Done."))
    session = server.new_session()
    server.run(session, "Go", kind="agent", until="output.delta")
    assert ending(server) in (0, None)
    events = server.start().until(session, "turn.completed")
    statuses = [event["data"]["status"] for event in events if event["type"] == "command.finished"]
    assert (statuses, (folder / "log").read_text()) == (["exited", "interrupted"], "A\n")


@pytest.mark.slow
def test_a_message_during_a_turn_and_cancel(model, server):
    model.add(stall("Hm"), say("Fine."))
    session = server.new_session()
    turn = server.post(f"{session}/messages", text="First")
    server.until(session, "text.delta")
    assert server.post(f"{session}/messages", text="Second")["id"] == turn["id"]
    server.post(f"{session}/cancel")
    assert server.get(f"{server.workspace}/turns/{turn['id']}")["state"] == "cancelled"
    server.run(session, "Third", kind="agent")
    assert re.search("First.*Second.*Third", str(model.requests[1].body["messages"]))


@pytest.mark.slow
def test_exec_and_approve_work_beside_the_server(folder, server):
    session = server.new_session(mode="ask")
    server.run(session, "touch a", until="turn.waiting")
    assert run_moorage("exec", "-C", folder, "touch b").returncode == 0
    assert run_moorage("approve", "-C", folder).returncode == 0
    server.until(session, "turn.completed")
    assert sorted(os.listdir(folder)) == ["a", "b"]


@pytest.mark.slow
def test_files_are_read_and_written_only_inside_the_folder(folder, server):
    write(folder.parent, {"outside/private": "private"})
    (folder / "link").symlink_to(folder.parent / "outside")
    before, session = snapshot(folder.parent), server.new_session()
    for path in (
        "../outside/private",
        "link/private",
        "link/new/x",
        "link",
        str(folder / "x"),
        "a\0",
    ):
        query = {"path": path}
        assert server.http.get(f"{server.workspace}/file", params=query).is_client_error
        assert server.http.get(f"{server.workspace}/files", params=query).is_client_error
        put = server.http.put(f"{session}/file", params=query | {"replace": True}, content=b"x")
        assert put.is_client_error
    content = os.urandom(2_500_000)
    for query, status in (({}, 200), ({}, 409), ({"replace": True}, 200)):
        put = server.http.put(
            f"{session}/file", params={"path": "in/a.bin"} | query, content=content
        )
        assert put.status_code == status
    assert server.http.get(f"{server.workspace}/file?path=in/a.bin").content == content
    server.post(f"{server.workspace}/undo")
    assert snapshot(folder.parent) == before


def test_a_workspace_that_owns_its_files_runs_commands_and_travels(server):
    owned = f"/v1/workspaces/{server.post('/v1/workspaces', name='Scratch pad')['id']}"
    events = server.run(server.new_session(owned), "echo made >a; ls -A ..")
    assert "state.db" not in str(events)
    archive = server.http.get(f"{owned}/export").content
    arrival = server.http.post("/v1/imports", content=archive).json()
    copy = f"/v1/workspaces/{arrival['workspace']['id']}"
    assert server.http.get(f"{copy}/file?path=a").content == b"made\n"
    assert server.http.get(f"{copy}/export").content == archive


@pytest.mark.slow
def test_tls(folder, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test"
    request += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    with (
        Server(folder, "--tls-cert", certificate, "--tls-key", key) as server,
        server.client(verify=ssl.create_default_context(cafile=certificate)) as client,
    ):
        assert client.get("/v1/workspaces").url.scheme == "https"
    assert "PEM" in run_moorage("serve", "-C", folder, "--port", 0, "--tls-cert", key).stderr


@pytest.mark.slow
def test_a_port_in_use_and_plain_http_beyond_loopback_are_refused(folder, server):
    taken = run_moorage("serve", "-C", folder, "--port", server.http.base_url.port)
    assert (taken.returncode, "another port" in taken.stderr) == (1, True)
    assert run_moorage("serve", "-C", folder, "--host", "elsewhere.invalid").returncode == 2
