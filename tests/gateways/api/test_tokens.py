"""Named tokens, probes and logs, on one machine and in a cluster."""

import json
import re
import threading
from contextlib import ExitStack

import pytest

from moorage.gateways.api.application import OPERATIONS
from tests.support.cluster import Fleet, eventually, new_workspace
from tests.support.command_line import moorage
from tests.support.server import Server


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def server(request, folder, tmp_path):
    with ExitStack() as stack:
        if request.param == "sqlite":
            yield stack.enter_context(Server(folder, "--log", "json", "--drain", 1))
        else:
            fleet = stack.enter_context(Fleet(tmp_path, request.getfixturevalue("cluster")))
            fleet.worker()
            yield fleet.node("--drain", 1)


def holder(server, name, *rights):
    """A client with a new token for the server's first workspace."""
    allowed = [word for right in rights for word in ("--allow", right)]
    made = moorage("token", "create", name, "--workspace", server.endpoints["workspace"], *allowed)
    return server.client(headers={"Authorization": f"Bearer {made.stdout.strip()}"})


@pytest.mark.slow
def test_a_token_for_one_workspace_learns_nothing_of_another(server, tmp_path, home):
    other = new_workspace(server)
    session = server.new_session(other, mode="ask", title="CLASSIFIED")
    events = server.run(session, "echo CLASSIFIED >CLASSIFIED", until="turn.waiting")
    [approval] = server.get(f"{other}/approvals")
    parts = {
        "session": events[0]["session"],
        "turn": events[0]["turn"],
        "approval": approval["id"],
        "digest": approval["changes"][0]["after"]["digest"],
        "seq": events[-3]["seq"],
        "job": 1,
        "execution": approval["id"],
    }
    ids = other.rpartition("/")[2], "w_000000000000", server.endpoints["workspace"]
    with holder(server, "one", "run", "approve", "monitor") as http:
        for operation in (each for each in OPERATIONS if "{workspace}" in each.path):
            theirs, nobodys, ours = (
                http.request(operation.method, operation.path.format(workspace=id, **parts))
                for id in ids
            )
            assert (theirs.status_code, theirs.text) == (404, nobodys.text), operation.path
            assert "CLASSIFIED" not in ours.text
        assert [info["id"] for info in http.get("/v1/workspaces").json()] == [ids[2]]
        assert ids[0] not in http.get("/metrics").raise_for_status().text
        own = http.post(f"{server.workspace}/sessions", json={}).json()["id"]
        places = f"{tmp_path} {home} /mnt /home /tmp"
        search = f"grep -rs CLASSIFIED {places}; find {places} 2>&-; env"
        searched = server.run(f"{server.workspace}/sessions/{own}", search)
        [result] = [event["data"] for event in searched if event["type"] == "command.finished"]
        private = f"CLASSIFIED|{ids[0]}|postgresql:|AWS_(?!CA_BUNDLE)|MOORAGE_KEY"
        assert not re.search(private, result["stdout"])
        for method, path in (
            ("POST", "/v1/workspaces"),
            ("POST", "/v1/imports"),
            ("POST", f"{server.workspace}/fork"),
            ("GET", "/v1/devices"),
        ):
            assert http.request(method, path).status_code == 403
    assert server.get(f"{other}/approvals") == [approval]


@pytest.mark.slow
def test_each_right_allows_only_its_own_work(server):
    session, workspace = server.new_session(mode="ask"), server.workspace
    with (
        holder(server, "reader") as reader,
        holder(server, "runner", "run") as runner,
        holder(server, "approver", "approve") as approver,
    ):
        for operation in OPERATIONS:
            path = re.sub(
                "{.*?}", "x", operation.path.replace("/v1/workspaces/{workspace}", workspace)
            )
            # The right that accepting a review needs depends on what the body names.
            body = {"kind": "branch", "id": "b", "version": "v"} if "/accept" in path else None
            is_refused = reader.request(operation.method, path, json=body).status_code == 403
            assert is_refused == (operation.method != "GET"), operation.path
        turn = {"json": {"kind": "exec", "input": "touch a"}}
        assert approver.post(f"{session}/turns", **turn).status_code == 403
        assert runner.post(f"{session}/turns", **turn).status_code == 202
        server.until(session, "turn.waiting")
        [approval] = reader.get(f"{workspace}/approvals").json()
        decision = f"{workspace}/approvals/{approval['id']}/decision"
        for refused in (
            runner.post(decision, json={"approved": True}),
            runner.patch(session, json={"mode": "auto"}),
            runner.patch(session, json={"model": "local:/etc/passwd"}),
            runner.post(f"{workspace}/sessions", json={"mode": "trust"}),
            runner.put(f"{session}/file?path=.envrc", content=b"x"),
            runner.get("/metrics"),
        ):
            assert refused.json()["error"]["code"] == "forbidden"
        assert runner.patch(session, json={"mode": "read-only"}).status_code == 200
        assert approver.post(decision, json={"approved": True}).status_code == 200


@pytest.mark.slow
def test_a_revoked_token_loses_its_browser_and_its_stream(server):
    session = server.new_session()
    with holder(server, "guest") as http, server.client(headers={}) as browser:
        signed = http.post("/v1/sign-in")
        browser.cookies, browser.headers["Moorage-Key"] = signed.cookies, signed.json()["key"]
        assert browser.get(session).status_code == browser.get("/").status_code == 200
        assert browser.post(f"{session}/cancel").status_code == 403
        [(name, value)] = signed.cookies.items()
        as_operator = {"Cookie": f"{name}={value.partition('.')[2]}"}
        assert browser.get(session, headers=as_operator).status_code == 401
        with http.stream(
            "GET", f"{session}/events", headers={"Accept": "text/event-stream"}
        ) as sse:
            lines = sse.iter_lines()
            assert any("session.started" in line for line in lines)
            assert "guest" in moorage("token", "list").stdout
            assert moorage("token", "revoke", "guest").returncode == 0
            server.http.patch(session, json={"title": "Later"})
            assert not any("Later" in line for line in lines)
        holder(server, "guest").close()
        assert http.get(session).status_code == browser.get(session).status_code == 401


@pytest.mark.slow
def test_probes_metrics_and_logs(server):
    with server.client(headers={"Host": "10.0.0.1"}) as probe:
        statuses = [probe.get(path).status_code for path in ("/healthz", "/readyz", "/metrics")]
        assert statuses == [200, 200, 401]
        server.http.get(f"{server.workspace}/file", params={"path": "PRIVATE"})
        route = "/v1/workspaces/{workspace}/file"
        counted = f'moorage_requests_total{{method="GET",route="{route}",status="404"}} 1.0'
        assert counted in server.http.get("/metrics").text
        [line] = map(json.loads, server.errors.splitlines())
        assert (line["route"], line["status"], line["token"]) == (route, 404, "(operator)")
        assert "PRIVATE" not in server.errors and server.endpoints["token"] not in server.errors
        (stopping := threading.Thread(target=server.stop)).start()
        eventually(lambda: probe.get("/readyz").json() == {"status": "draining"})
        stopping.join()


@pytest.mark.parametrize(
    ("arguments", "environment", "words"),
    [
        ("token create a", {}, "--all-workspaces"),
        ("token create a --workspace w_0", {}, "no workspace w_0"),
        ("token create a.b --all-workspaces", {}, "letters"),
        ("worker", {}, "MOORAGE_STORE is not set"),
        ("workspaces", {"MOORAGE_STORE": "mysql://x"}, "not a Postgres URL"),
        ("workspaces", {"MOORAGE_STORE": "postgres://x"}, "MOORAGE_BLOBS is not"),
        ("workspaces", {"MOORAGE_BLOBS": "s3://x"}, "MOORAGE_STORE is not"),
        ("workspaces", {"MOORAGE_STORE": "postgres://x", "MOORAGE_BLOBS": "x"}, "absolute path"),
    ],
)
def test_a_mistake_names_its_remedy(arguments, environment, words):
    done = moorage(*arguments.split(), environ=environment)
    assert done.returncode in (1, 2) and words in done.stderr and "Traceback" not in done.stderr
