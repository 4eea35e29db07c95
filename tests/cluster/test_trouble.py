"""Nothing that a workspace holds, and no outage, may leave a turn or a process stuck."""

import asyncio
import os
import resource
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg
import pytest

from moorage.app.assembly import Assembly
from moorage.app.cluster import configured, joined
from moorage.core.errors import OutageError
from moorage.core.progress import ignore_progress
from moorage.core.settings import Settings
from moorage.store.postgres import database, schema
from moorage.store.postgres.bucket import open_bucket
from scripts.cluster_servers import Postgres
from tests.cluster.test_nodes import held, output_of
from tests.cluster.test_store import bash, machine, run
from tests.support.cluster import Fleet, cluster_environ, eventually, sql
from tests.support.command_line import moorage
from tests.support.model_server import say, stall

pytestmark = pytest.mark.slow


def upload(node, session, path, content):
    query = {"path": path, "replace": True}
    node.http.put(f"{session}/file", params=query, content=content).raise_for_status()


def failure_of(node, session, text, kind="exec"):
    return node.run(session, text, kind, until="turn.failed")[-1]["data"]["message"]


def test_a_bad_settings_file_fails_turns_and_can_be_undone(fleet):
    node = fleet.node()
    upload(node, session := node.new_session(), ".moorage.toml", b"mode = [")
    later, _ = fleet.node(), fleet.worker()
    for kind in ("exec", "agent"):
        assert "/mnt/workspace/.moorage.toml is not valid" in failure_of(later, session, "x", kind)
    place = ("--workspace", node.endpoints["workspace"])
    assert "is not valid" in moorage("exec", *place, "true").stderr
    run("undo", *place)
    assert output_of(later.run(session, "echo mended")) == "mended\n"


def test_a_changed_settings_file_holds_on_machines_that_have_the_workspace_open(fleet):
    node, other, _ = fleet.node(), fleet.node(), fleet.worker()
    node.run(session := node.new_session(), "echo 1 >private")
    upload(other, session, ".moorage.toml", b'mode = "ask"\n[scope]\nhidden = ["private"]')
    assert output_of(node.run(session, "cat private")) == ""
    assert node.get(node.new_session())["mode"] == "ask"


def test_a_turn_that_cannot_be_taken_up_fails_and_holds_up_no_other(fleet, model):
    node, worker = fleet.node(), fleet.worker("--drain", 0)
    model.add(stall("Hm"))
    node.run(cut_off := node.new_session(), "Go", "agent", until="text.delta")
    assert worker.process.terminate() or worker.process.wait(30) == 0
    upload(node, session := node.new_session(), "big", os.urandom(99_999))
    sql(fleet.environ, "UPDATE blobs SET object = object || '.lost'")
    fleet.worker()
    assert "is gone" in failure_of(node, session, "true")
    eventually(lambda: node.get(f"{cut_off}/events")[-1]["type"] == "turn.failed")
    upload(node, session, "big", b"new")
    assert output_of(node.run(session, "cat big")) == "new"


def test_a_job_that_was_swept_away_ends_quietly(fleet, model):
    node, worker = fleet.node(), fleet.worker()
    model.add(stall("Hm"))
    node.run(session := node.new_session(), "Go", "agent", until="text.delta")
    assert sql(fleet.environ, "DELETE FROM procrastinate_jobs RETURNING id")
    node.post(f"{session}/cancel")
    worker.process.terminate()
    assert worker.process.wait(30) == 0
    assert [line for line in worker.log if line["level"] != "info"] == []


def test_a_worker_refuses_an_unknown_sandbox_at_once(cluster):
    refused = moorage("worker", "--sandbox", "nonesuch")
    assert refused.returncode == 2 and "no sandbox named" in refused.stderr


def test_the_command_line_does_not_wait_for_a_worker_to_undo(fleet, model):
    node, _ = fleet.node(), fleet.worker()
    node.run(node.new_session(), "touch a")
    model.add(stall("Hm"), say("Done."))
    node.run(node.new_session(), "Go", "agent", until="text.delta")
    run("undo", "--workspace", node.endpoints["workspace"])
    assert node.get(f"{node.workspace}/files") == [] and held(fleet)


async def test_a_request_is_not_sent_again_when_an_answer_of_postgres_is_lost(
    cluster, tmp_path, monkeypatch
):
    execute, seen = database._execute, set()

    def losing(connection, query, values):
        found = execute(connection, query, values)
        if "requests" in query and query not in seen:
            seen.add(query)
            raise psycopg.OperationalError("the connection was lost")
        return found

    async with machine(tmp_path / "a") as front:
        assembly = Assembly(tmp_path / "b", Settings(), ignore_progress, front.cluster, "worker")
        worker = await assembly.catalog.open(front.id)
        assert await worker.try_lease()
        monkeypatch.setattr(database, "_execute", losing)
        asking = asyncio.create_task(front.store.mailbox.ask(b"undo"))
        while not (taken := await worker.mailbox.take()):
            await asyncio.sleep(0.01)
        await worker.mailbox.reply(taken[0][0], b"done")
        assert await asking == b"done"
        await worker.close()
    assert sql(cluster, "SELECT 1 FROM requests") == []


def test_a_first_key_seals_what_came_before_it_and_a_lost_key_stops_no_worker(fleet):
    def documents():
        return dict(sql(fleet.environ, "SELECT name, content FROM documents"))

    with Fleet(fleet.top, fleet.environ | {"MOORAGE_KEY": ""}) as keyless:
        token = keyless.node().endpoints["token"]
    assert token.encode() in documents()["api-token"]
    sql(fleet.environ, "INSERT INTO documents VALUES ('w', 'stray', %s)", b"\1" + os.urandom(40))
    assert "opens w stray" in str(fleet.worker().log)
    assert token.encode() not in (sealed := documents())["api-token"]
    fleet.worker()
    assert documents() == sealed and fleet.node().endpoints["token"] == token


async def test_an_outage_refuses_many_requests_in_the_time_of_one(tmp_path, storage, monkeypatch):
    with Postgres(tmp_path / "postgres") as postgres:
        async with joined(configured(cluster_environ(postgres, storage, 1))) as joint:
            ask = partial(joint.database.run, partial(joint.database.rows, "SELECT 1"))
            postgres.stop()
            # One after another, these would take many minutes.
            asking = asyncio.gather(*(ask() for _ in range(5000)), return_exceptions=True)
            assert {type(each) for each in await asyncio.wait_for(asking, 30)} == {OutageError}
            postgres.start()
            joint.database.rows("SELECT 1", patience=30)
            assert await ask() == [(1,)]


def test_sigterm_ends_a_node_and_a_worker_while_postgres_is_down(tmp_path, storage, model):
    with (
        Postgres(tmp_path / "postgres") as postgres,
        Fleet(tmp_path, cluster_environ(postgres, storage, 3600) | model.environ) as fleet,
        ThreadPoolExecutor() as threads,
    ):
        node, worker = fleet.node(), fleet.worker("--drain", 1)
        model.add(stall("Hm"))
        node.run(session := node.new_session(), "Go", "agent", until="text.delta")
        postgres.stop()
        asking = threads.submit(node.client().get, session)
        eventually(lambda: node.http.get("/readyz").status_code == 503)
        worker.process.terminate()
        assert node.stop() == 0 and worker.process.wait(30) == 0
        assert asking.result().status_code == 503


async def test_many_large_files_are_fetched_with_few_descriptors(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("MOORAGE_BLOBS", str(tmp_path / "blobs"))
    async with machine(tmp_path / "a") as writer, machine(tmp_path / "b", writer.id) as reader:
        await bash(writer, "head -c 14000000 /dev/urandom | split -b 70000")
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 100, limits[1]))
        try:
            assert (await bash(reader, "ls | wc -l")).stdout == "200\n"
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)


async def test_no_command_sees_a_shared_folder_of_blobs(cluster, tmp_path, monkeypatch):
    (tools := tmp_path / "tools").mkdir()
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{tools}")  # It is shown, as /opt would be.
    monkeypatch.setenv("MOORAGE_BLOBS", str(tools / "blobs"))
    async with machine(tmp_path / "a") as first:
        await bash(first, "seq 99999 >big")
    async with machine(tmp_path / "a") as second:
        assert (await bash(second, f"find {tools} -type f; echo end")).stdout == "end\n"


class _Trickle(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(206)
        self.send_header("Content-Range", "bytes 0-31/32")
        self.send_header("Content-Length", "32")
        self.send_header("Last-Modified", self.date_time_string())
        self.end_headers()
        for _ in range(32):
            time.sleep(1)
            self.wfile.write(b"x")


def test_an_object_may_take_longer_than_obstore_would_wait():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Trickle) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        bucket = open_bucket(f"http://key:secret@127.0.0.1:{server.server_port}/b", {}, 1)
        assert bucket.read("w/slow", 0, 32) == b"x" * 32


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("MOORAGE_STORE", "postgresql://127.0.0.1:hunter/2@127.0.0.1/db"),
        ("MOORAGE_STORE", "postgresql://me:2@hunter@127.0.0.1/db?hostaddr=127.0.0.1&port=x"),
        ("MOORAGE_BLOBS", "s3://key:hunter/2@bucket"),
        ("MOORAGE_BLOBS", "s3://key:[hunter@bucket"),
    ],
)
def test_a_password_that_breaks_its_url_is_not_shown(cluster, name, url):
    refused = moorage("workspaces", environ={name: url})
    assert refused.returncode == 2 and name in refused.stderr and "hunter" not in refused.stderr


def test_an_id_that_is_not_text_is_just_not_found(cluster):
    assert "There is no workspace" in moorage("log", "--workspace", os.fsdecode(b"\xff")).stderr


async def test_the_queue_keeps_what_its_last_release_needs(cluster, tmp_path, monkeypatch):
    scripts = schema._queue_migrations()
    monkeypatch.setattr(schema, "_queue_migrations", lambda: scripts)

    async def tables_after(*names):
        for name in names:
            scripts[f"queue/{name}"] = tmp_path / name
            (tmp_path / name).write_text(f"CREATE TABLE {name} ()")
        async with joined(configured()):
            found = sql(cluster, "SELECT tablename FROM pg_tables WHERE tablename ~ '^v[0-9]'")
        return sorted(name for (name,) in found)

    assert await tables_after() == []
    assert await tables_after("v1_pre_a", "v1_post_a") == ["v1_pre_a"]
    assert await tables_after("v2_pre_a", "v2_post_a") == ["v1_post_a", "v1_pre_a", "v2_pre_a"]
