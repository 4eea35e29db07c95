"""Two nodes and three workers under load, while each part of the cluster fails in turn."""

import itertools
import json
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import pytest

from moorage.core.events import Event, decode_payload
from scripts.cluster_servers import Postgres, SeaweedFS
from tests.support import web
from tests.support.cluster import Fleet, cluster_environ, eventually, new_workspace, sql
from tests.support.command_line import moorage
from tests.support.connectors import TOOLS
from tests.support.logs import TERMINAL, assert_whole
from tests.support.model_server import ModelServer, bash, say

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

LEASE = 3
WORKSPACES = 6
RESTING = (*TERMINAL, "turn.interrupted", "turn.waiting")
_marks = itertools.count()


def think(request):
    """One command that leaves a mark in a file, a large blob and an outside service."""
    time.sleep(0.2)
    if request.body["messages"][-1]["role"] == "tool":
        return say("Done.")
    mark = f"m{next(_marks)}"
    note = f"connector svc add_note --text {mark} >/dev/null"
    return bash(
        f"echo {mark} | tee -a log; {note}; sleep 0.2; (echo {mark}; seq 20000) >big", text="Hm"
    )


class Client:
    """It sends turn after turn in one session, and goes to the other node at any trouble."""

    def __init__(self, nodes, session):
        self.session = session
        self.seen, self.accepted = [], []
        self._nodes = itertools.cycle([node.client(timeout=20) for node in nodes])
        self._http = next(self._nodes)

    def work(self, stopping):
        for number in itertools.takewhile(lambda _: not stopping.is_set(), itertools.count()):
            self.accepted.append(turn := self._persistently(self._send, number))
            self._persistently(self._follow, turn)

    def _send(self, number):
        request = {"json": {"input": "Go"}, "headers": {"Idempotency-Key": str(number)}}
        response = self._http.post(f"{self.session}/turns", **request)
        assert response.status_code in (202, 503), response.text
        return response.json().get("id")

    def _follow(self, turn):
        headers = {"Accept": "text/event-stream", "Last-Event-ID": str(len(self.seen))}
        with self._http.stream("GET", f"{self.session}/events", headers=headers) as response:
            assert response.status_code in (200, 503)
            for line in response.iter_lines():
                if line.startswith("data: "):
                    self.seen.append(event := json.loads(line.removeprefix("data: ")))
                    if event["turn"] == turn and event["type"] in TERMINAL:
                        return True
        return False

    def _persistently(self, attempt, argument):
        deadline = time.monotonic() + 180
        while time.monotonic() < deadline:
            with suppress(httpx2.TransportError):
                if result := attempt(argument):
                    return result
            self._http = next(self._nodes)
            time.sleep(0.1)
        raise AssertionError(f"{self.session} got no further than {self.seen[-3:]}")


def test_every_turn_ends_once_whatever_fails(tmp_path, folder):
    with (
        Postgres(tmp_path / "postgres") as postgres,
        SeaweedFS(tmp_path / "seaweedfs") as storage,
        ModelServer(then=think) as model,
        web.serving(folder) as service,
        Fleet(tmp_path, cluster_environ(postgres, storage, LEASE) | model.environ) as fleet,
        ThreadPoolExecutor(WORKSPACES * 2) as threads,
    ):
        nodes = [fleet.node(), fleet.node()]
        workers = [fleet.worker("--concurrency", 3) for _ in range(3)]
        workspaces = [new_workspace(nodes[0]) for _ in range(WORKSPACES)]
        _attach_connector(fleet.environ, tmp_path, service, workspaces)
        clients = [
            Client(order, nodes[0].new_session(workspace, mode="trust"))
            for workspace in workspaces
            for order in (nodes, nodes[::-1])
        ]
        stopping = threading.Event()
        working = [threads.submit(client.work, stopping) for client in clients]

        def everyone_goes_on():
            counts = [len(client.accepted) for client in clients]
            eventually(
                lambda: (
                    any(each.done() and each.result() for each in working)
                    or all(len(c.accepted) > n + 1 for c, n in zip(clients, counts, strict=True))
                ),
                240,
            )

        def busiest():
            return max(workers, key=lambda w: w.metric(nodes[1], "moorage_workspaces_held"))

        try:
            everyone_goes_on()
            workers.remove(victim := busiest())
            victim.kill()
            workers.append(fleet.worker("--concurrency", 3, home=victim.home))
            everyone_goes_on()

            (paused := busiest()).process.send_signal(signal.SIGSTOP)
            everyone_goes_on()
            paused.process.send_signal(signal.SIGCONT)
            eventually(lambda: [line for line in paused.log if line.get("code") == "lease"])
            everyone_goes_on()

            nodes[0].kill()
            everyone_goes_on()
            nodes[0].start()

            for pause, how in ((0, signal.SIGINT), (LEASE * 2, signal.SIGQUIT)):
                postgres.stop(how)
                time.sleep(pause)
                postgres.start()
                everyone_goes_on()

            storage.stop()
            eventually(lambda: nodes[1].http.get("/readyz").status_code == 503)
            time.sleep(LEASE * 2)
            storage.start()
            everyone_goes_on()
        finally:
            stopping.set()
        for each in working:
            each.result()

        assert nodes[1].http.get("/readyz").status_code == 200
        for worker in workers:
            assert worker.process.poll() is None
        logs = [_check_session(nodes[1], client) for client in clients]
        for workspace in workspaces:
            _check_workspace(fleet.environ, nodes[1], workspace)
        kinds = Counter(event["type"] for log in logs for event in log)
        assert kinds["turn.interrupted"] >= 3 and kinds["turn.failed"] == 0, kinds
        sent = [event["data"] for log in logs for event in log if event["type"] == "connector.sent"]
        assert len({json.dumps(each["request"]["arguments"]) for each in sent}) == len(sent)
        assert 0 < len(service.seen) <= len(sent)


def _attach_connector(environ, top, service, workspaces):
    declaration = {"name": "svc", "base_url": f"http://127.0.0.1:{service.server_port}"}
    (path := top / "svc.json").write_text(json.dumps(declaration | {"tools": TOOLS}))
    assert moorage("connector", "add", path, "--allow-private", environ=environ).returncode == 0
    for workspace in workspaces:
        attach = ("connector", "attach", "svc", "--workspace", workspace.rpartition("/")[2])
        assert moorage(*attach, environ=environ).returncode == 0


def _check_session(node, client):
    """The client saw just what is stored, and each turn that it was promised ended once."""
    stored = node.get(f"{client.session}/events", limit=5000)
    assert client.seen == stored
    assert [e["turn"] for e in stored if e["type"] in TERMINAL] == client.accepted
    assert_whole(
        [
            Event(**e | {"data": decode_payload(e["type"], json.dumps(e["data"]).encode())})
            for e in stored
        ]
    )
    return stored


def _check_workspace(environ, node, workspace):
    """Each session had one turn at work at a time, and the files are the sum of what applied."""
    id, at_work, marks = workspace.rpartition("/")[2], {}, []
    query = "SELECT session, turn, type, data FROM events WHERE workspace = %s ORDER BY number"
    for session, turn, kind, data in sql(environ, query, id):
        if turn and kind != "turn.started":
            assert at_work.get(session) in (None, turn)
            at_work[session] = None if kind in RESTING else turn
        if kind == "command.finished" and (result := json.loads(data))["outcome"] == "applied":
            marks.append(result["stdout"])
    assert node.http.get(f"{workspace}/file", params={"path": "log"}).text == "".join(marks)
    assert node.http.get(f"{workspace}/file", params={"path": "big"}).text.startswith(marks[-1])
    checked = moorage("fsck", "--workspace", id, environ=environ)
    assert checked.returncode == 0, checked.stdout
