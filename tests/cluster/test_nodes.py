"""`serve` nodes and workers, as processes that share nothing but the database and the bucket."""

import asyncio
import json
import os
import shlex
import shutil
import signal
import socket
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from websockets.asyncio.client import connect

from moorage.conformance.ripdock.frames import Party, event, unique
from moorage.gateways.ripdock.certificate import own_certificate
from moorage.protocols.ripdock import App, Profiles, RipDockError, Vault, pair, routes
from moorage.protocols.ripdock.times import stamp
from scripts.cluster_servers import PgBouncer, free_ports
from tests.gateways.ripdock.test_trust import ending_of
from tests.support import web
from tests.support.cluster import Fleet, eventually, new_workspace, sql
from tests.support.command_line import MOORAGE, moorage
from tests.support.connectors import BEARER, SECRET, TOOLS
from tests.support.model_server import bash, call, say, stall
from tests.support.ripdock import answer

pytestmark = pytest.mark.slow


def output_of(events):
    return next(e["data"]["stdout"] for e in events if e["type"] == "command.finished")


def types_of(node, session):
    return [each["type"] for each in node.get(f"{session}/events")]


def held(fleet):
    return sql(fleet.environ, "SELECT workspace FROM leases WHERE until > now()")


def test_a_turn_is_accepted_with_no_worker_and_any_node_answers_for_it(fleet, model):
    first, second = fleet.node(), fleet.node()
    assert first.workspace == second.workspace
    model.add(bash("echo hi >a"), say("Done."))
    session = first.new_session()
    turn = second.post(f"{session}/turns", input="Go")
    assert first.http.post(f"{session}/turns", json={"input": "Again"}).status_code == 409
    dropped = first.new_session()
    first.post(f"{dropped}/turns", kind="exec", input="touch never")
    second.post(f"{dropped}/cancel")
    assert "moorage_turns_due 1.0" in first.http.get("/metrics").text
    worker = fleet.worker()
    first.until(session, "turn.completed")
    assert "turn.interrupted" not in types_of(second, session)
    assert [f["path"] for f in second.get(f"{first.workspace}/files")] == ["a"]
    assert second.http.get(f"{first.workspace}/file", params={"path": "a"}).text == "hi\n"
    assert eventually(lambda: [line for line in worker.log if line.get("turn") == turn["id"]])
    assert worker.metric(first, "moorage_turns_total") == 1
    assert {json.loads(line)["status"] for line in second.errors.splitlines()} == {200, 202}


def test_a_turn_that_waits_for_approval_holds_no_worker(fleet, model):
    node, other, worker = fleet.node(), fleet.node(), fleet.worker("--concurrency", 1)
    model.add(bash("echo 1 >a.txt"), bash("echo 2 >a.txt"), say("Done."))
    session = node.new_session(mode="ask")
    node.run(session, "Go", "agent", until="turn.waiting")
    eventually(lambda: not held(fleet))
    assert output_of(node.run(node.new_session(new_workspace(node)), "echo free")) == "free\n"
    worker.kill()
    [approval] = other.get(f"{node.workspace}/approvals")
    decision = f"{node.workspace}/approvals/{approval['id']}/decision"
    other.post(decision, approved=True, always=True)
    assert node.http.post(decision, json={"approved": False}).status_code == 404
    fleet.worker()
    node.until(session, "turn.completed")
    assert node.http.get(f"{node.workspace}/file", params={"path": "a.txt"}).text == "2\n"
    place = ("--workspace", node.endpoints["workspace"])
    assert "a.txt" in moorage("rules", *place).stdout
    assert "No rule" in moorage("rules", "--forget", *place).stdout
    node.run(session, "echo 3 >a.txt", until="turn.waiting")


def test_everything_can_be_done_while_a_worker_has_the_workspace(fleet, model):
    node, other, _ = fleet.node(), fleet.node(), fleet.worker()
    side = node.new_session()
    node.run(side, "echo 1 >f")
    released = threading.Event()
    model.add(lambda _: released.wait(60) and bash("cat f up"), stall("Hm"))
    busy = node.new_session()
    node.post(f"{busy}/turns", input="Go")
    model.wait_for_requests(1)

    assert other.http.patch(side, json={"title": "Side"}).json()["title"] == "Side"
    other.post(f"{busy}/messages", text="And hurry")
    assert other.post(f"{node.workspace}/undo")["changes"][0]["kind"] == "deleted"
    assert other.http.post(f"{node.workspace}/undo", json={}).status_code == 409
    other.post(f"{node.workspace}/redo")
    large = b"x" * 100_000 + b"\n"
    other.http.put(f"{side}/file", params={"path": "up"}, content=large).raise_for_status()
    assert other.http.put(f"{side}/file", params={"path": "up"}, content=b"").status_code == 409
    assert other.http.get(f"{node.workspace}/export").status_code == 200
    queued = other.post(f"{side}/turns", kind="exec", input="sleep 9", timeout=0.1)
    # It runs to its end on the same worker, while the other session's model still thinks.
    finished = node.until(side, "command.finished", queued["first_seq"])[-1]
    assert finished["data"]["status"] == "timed_out"
    released.set()
    assert output_of(node.until(busy, "command.finished")).startswith("1\nxxx")
    model.wait_for_requests(2)
    assert "And hurry" in json.dumps(model.requests[1].body)

    other.post(f"{busy}/cancel")
    assert types_of(node, busy)[-1] == "turn.cancelled"


def test_a_request_is_never_lost_as_workers_come_and_go(fleet):
    nodes = [fleet.node(), fleet.node()]
    fleet.worker(), fleet.worker()

    def client(number):
        node = nodes[number % 2]
        session = node.new_session(mode="trust")
        for step in range(15):
            node.run(session, f"echo {number}.{step} >>log")

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(client, range(3)))
    lines = nodes[0].http.get(f"{nodes[0].workspace}/file", params={"path": "log"}).text.split()
    assert sorted(lines) == sorted(f"{n}.{step}" for n in range(3) for step in range(15))


def test_a_background_job_keeps_its_worker_and_sees_later_changes(fleet, model):
    node, other = fleet.node(), fleet.node()
    fleet.worker(), fleet.worker()
    server = {"command": "python3 -m http.server 8123", "background": True}
    model.add(call(server), say("Serving."))
    session = node.new_session()
    node.run(session, "Serve", "agent")
    other.http.put(f"{session}/file", params={"path": "page"}, content=b"new").raise_for_status()
    fetch = "curl -s --retry 30 --retry-connrefused --retry-delay 1 localhost:8123/page"
    assert output_of(other.run(session, fetch)) == "new"
    [job] = other.get(f"{session}/jobs")
    assert job["running"] and "GET /page" in job["log"]
    assert other.post(f"{session}/jobs/{job['number']}/stop")["outcome"] == "unchanged"
    eventually(lambda: not held(fleet))


def test_a_connector_is_used_and_approved_from_other_machines(fleet, folder, tmp_path):
    node, other, worker = fleet.node(), fleet.node(), fleet.worker()
    with web.serving(folder) as service:
        url = f"http://127.0.0.1:{service.server_port}"
        declaration = {"name": "svc", "base_url": url, "auth": BEARER, "tools": TOOLS}
        (path := tmp_path / "svc.json").write_text(json.dumps(declaration))
        assert moorage("connector", "add", path, "--allow-private").returncode == 0
        assert moorage("secret", "set", "KEY", stdin=SECRET).returncode == 0
        moorage("connector", "attach", "svc", "--workspace", node.endpoints["workspace"])
        session, write = node.new_session(), "connector svc add_note --text hi"

        def approve():
            [approval] = eventually(lambda: other.get(f"{node.workspace}/approvals"))
            other.post(f"{node.workspace}/approvals/{approval['id']}/decision", approved=True)

        node.run(session, write, until="turn.waiting")
        approve()
        seen = len(node.until(session, "turn.completed"))
        watching = {"headers": {"Accept": "text/event-stream"}, "params": {"attend": True}}
        with node.http.stream("GET", f"{session}/events", **watching):
            eventually(lambda: sql(fleet.environ, "SELECT 1 FROM attendants"))
            node.post(f"{session}/turns", kind="exec", input=write)
            approve()
            assert json.loads(output_of(node.until(session, "turn.completed", seen))) == {
                "text": "hi"
            }
        assert [headers["authorization"] for _, headers in service.seen] == [f"Bearer {SECRET}"] * 2
    assert SECRET not in str(worker.log) + node.errors + other.errors


def test_a_variable_that_looks_secret_follows_the_session_sealed(fleet):
    node, worker = fleet.node(), fleet.worker()
    session = node.new_session()
    node.run(session, "mkdir d; cd d; export API_KEY=$((6 * 7))042")
    eventually(lambda: not held(fleet))
    worker.kill()
    fleet.worker()
    assert output_of(node.run(session, "echo $PWD $API_KEY")) == "/mnt/workspace/d 42042\n"
    assert b"42042" not in b"".join(
        c for (c,) in sql(fleet.environ, "SELECT content FROM documents")
    )


def test_history_and_branches_work_through_a_node_and_its_workers(fleet):
    fleet.worker()
    fleet.worker()
    node = fleet.node()
    options = ["--url", node.endpoints["api"], "--contract-version", 2, "--json"]
    options += ["--case", "protocol.history.*", "--case", "protocol.branch.*"]
    done = moorage(
        "conform", "harness", *options, environ={"MOORAGE_TOKEN": node.endpoints["token"]}
    )
    cases = json.loads(done.stdout)["cases"]
    assert [(case["failure"], case["trace"][-4:]) for case in cases] == [(None, [])] * 11


def test_an_attached_folder_is_changed_in_place(fleet, folder):
    node, _ = fleet.node(folder=folder), fleet.worker()
    node.run(node.new_session(), "seq 99999 >big")
    assert os.listdir(folder) == ["big"]
    node.post(f"{node.workspace}/undo")
    assert os.listdir(folder) == []


def test_a_turn_that_an_archive_calls_running_is_not_run(fleet):
    node = fleet.node()
    node.post(f"{node.new_session()}/turns", kind="exec", input="touch planted")
    archive = node.http.get(f"{node.workspace}/export").content
    imported = (
        f"/v1/workspaces/{node.http.post('/v1/imports', content=archive).json()['workspace']['id']}"
    )
    fleet.worker()
    assert output_of(node.run(node.new_session(imported), "ls")) == ""
    assert [turn["state"] for turn in node.get(f"{imported}/turns")] == ["completed", "failed"]


def test_a_worker_drains(fleet, model):
    node, worker = fleet.node(), fleet.worker("--drain", 4)
    model.add(stall("Thinking"), say("Done."))
    short, endless = node.new_session(), node.new_session(new_workspace(node))
    node.run(endless, "Go", "agent", until="text.delta")
    node.run(short, "echo; sleep 1; touch made", until="output.delta")
    worker.process.terminate()
    eventually(lambda: node.http.get(f"{worker.monitor}/readyz").status_code == 503)
    assert worker.process.wait(30) == 0
    assert types_of(node, short)[-2:] == ["effects.reported", "turn.completed"]
    assert types_of(node, endless)[-1] == "turn.interrupted" and not held(fleet)
    fleet.worker()
    node.until(endless, "turn.completed")


class Balancer:
    """Passes each connection to the next of its ports."""

    def __init__(self, port, behind):
        self._port, self._behind, self._count = port, behind, 0

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._join, "127.0.0.1", self._port)
        return self

    async def __aexit__(self, *exception):
        self._server.close()

    async def _join(self, reader, writer):
        self._count += 1
        port = self._behind[self._count % len(self._behind)]
        back, onward = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(_pump(reader, onward), _pump(back, writer), return_exceptions=True)


async def _pump(reader, writer):
    try:
        while data := await reader.read(65536):
            writer.write(data)
    finally:
        writer.close()


async def test_ripdock_holds_across_nodes(fleet, model, tmp_path):
    tls, (front, *ports) = own_certificate(tmp_path), free_ports(3)
    url = f"https://127.0.0.1:{front}"
    shared = ("--ripdock-url", url, "--ripdock-cert", tls.certificate, "--ripdock-key", tls.key)
    nodes = [fleet.node(*shared, "--ripdock-port", port) for port in ports]
    fleet.worker()
    model.add(bash("mkdir outbox; cat uploads/*/* uploads/* >outbox/copy.png"), say("Copied."))
    profiles = Profiles(Vault(tmp_path / "phone"))

    def approve(profile):
        assert moorage("device", "approve", profile.device.device_id).returncode == 0

    async with Balancer(front, ports):
        paired = await pair(
            profiles, url, certificate=tls.certificate.read_text(), on_waiting=approve
        )
        (picture := tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + os.urandom(99_999))
        async with App(profiles, downloads=tmp_path / "in") as first:
            assert "Copied." in await answer(first, await first.create(), "Copy", picture)
            async with App(profiles) as second:
                assert "elsewhere" in str(await ending_of(first))
                for node in nodes:
                    assert [d["state"] for d in node.get("/v1/devices")] == ["trusted"]
                moorage("device", "revoke", paired.device.device_id)
                assert (await ending_of(second)).security == "runtimeRevokedDevice"
        for _ in nodes:
            with pytest.raises(RipDockError, match="revoked"):
                async with App(profiles):
                    pass


async def test_an_upload_to_one_node_is_told_to_the_socket_on_the_other(fleet, tmp_path):
    tls, (front, *ports) = own_certificate(tmp_path), free_ports(3)
    url = f"https://127.0.0.1:{front}"
    shared = ("--ripdock-url", url, "--ripdock-cert", tls.certificate, "--ripdock-key", tls.key)
    for port in ports:
        fleet.node(*shared, "--ripdock-port", port)
    hook = f"approve={shlex.join(MOORAGE)} device approve {{device}}"
    judge = ("conform", "ripdock", "runtime", url, "--certificate", tls.certificate, "--hook", hook)
    async with Balancer(front, ports):  # The case's two uploads go one to each node.
        judged = await asyncio.to_thread(moorage, *judge, "--case", "upload.citing")
    assert "1 passed" in judged.stdout, judged.stdout


async def test_a_nonce_that_one_node_has_seen_is_refused_on_the_other(fleet):
    first, second = fleet.node(), fleet.node()
    device = Party()

    def trusting(node):
        return ssl.create_default_context(cafile=node.endpoints["certificate"])

    with httpx2.Client(verify=trusting(first), trust_env=False) as http:
        url = first.endpoints["ripdock"]
        runtime = http.get(url + routes.IDENTITY).json()["runtimeId"]
        http.post(url + routes.REQUEST, json=device.as_device)
        assert moorage("device", "approve", device.id).returncode == 0
        session = http.post(url + routes.STATUS, json=device.as_device).json()["session_id"]

    async def resume(node, nonce):
        nonlocal session
        proof = {"alg": "ES256", "key_id": device.key.public.key_id, "route": routes.APP}
        proof |= {"nonce": nonce, "timestamp": stamp(time.time())}
        names = {"session_id": session, "runtime_id": runtime, "app_device_id": device.id}
        frame = device.sign(event("session.resume", **names, resume_signature=proof))
        url = routes.socket_url(node.endpoints["ripdock"], routes.APP)
        async with connect(url, ssl=trusting(node), proxy=None) as link:
            await link.send(json.dumps(frame))
            async for text in link:
                if (reply := json.loads(text))["type"] in ("session.resumed", "error"):
                    session = reply.get("session_id", session)
                    return reply["type"]
        return "closed"

    assert await resume(first, used := unique()) == "session.resumed"
    assert await resume(second, used) == "error"
    assert await resume(second, unique()) == "session.resumed"


@pytest.mark.timeout(300)
def test_the_script_starts_a_cluster_to_try(tmp_path):
    script = Path(__file__).parents[2] / "scripts/cluster"
    command = [script, "--folder", tmp_path, "--nodes", "1", "--workers", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("Ctrl-C" in line for line in process.stdout)
            use = ["bash", "-c", '. "$0"/env && "$1" workspaces', tmp_path, script.with_name("run")]
            assert "default" in subprocess.run(use, capture_output=True, text=True).stdout
            # Content this large goes to the bucket, which must be ready too.
            use[2] = '. "$0"/env && mkdir "$0"/f && "$1" exec -C "$0"/f "seq 999999 >big"'
            assert subprocess.run(use).returncode == 0
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    for port in json.loads((tmp_path / "postgres/server.json").read_text())[1]:
        socket.create_server(("127.0.0.1", port)).close()


def test_behind_pgbouncer_in_session_mode(cluster, postgres, model, tmp_path):
    if not shutil.which("pgbouncer"):
        pytest.skip("pgbouncer is not installed")
    with PgBouncer(tmp_path / "pgbouncer", postgres) as bouncer:
        store = {"MOORAGE_STORE": bouncer.url_for(cluster["MOORAGE_STORE"])}
        with Fleet(tmp_path, cluster | model.environ | store) as fleet:
            node, _ = fleet.node(), fleet.worker()
            assert output_of(node.run(node.new_session(), "echo hi | tee a")) == "hi\n"
            assert node.http.get(f"{node.workspace}/export").status_code == 200
    query = "SELECT DISTINCT schemaname FROM pg_stat_user_tables"
    assert sql(cluster, query) == [("moorage",)]


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_nodes_and_workers_follow_a_reattached_folder(fleet, folder, tmp_path, move):
    node, _ = fleet.node(folder=folder), fleet.worker()
    sessions = node.new_session(), node.new_session(branch="b")
    for session in sessions:
        node.run(session, "touch before")
    eventually(lambda: not held(fleet))
    move(folder, moved := tmp_path / "moved")
    assert moorage("reattach", node.endpoints["workspace"], "-C", moved).returncode == 0
    node.run(sessions[0], "touch after")
    assert output_of(node.run(sessions[1], "pwd; ls")).split() == [str(moved), "after", "before"]
    assert sorted(os.listdir(moved)) == ["after", "before"]
    assert not (folder / "after").exists()
