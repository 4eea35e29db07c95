"""Each branch has a lease of its own, so branches run on different machines."""

import asyncio
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from moorage.core import events
from moorage.core.errors import StateError
from moorage.core.store import Commit
from tests.cluster.test_store import bash, expire_leases, machine
from tests.support import model_server
from tests.support.cluster import Fleet, eventually, sql
from tests.support.command_line import MOORAGE, moorage

pytestmark = pytest.mark.slow


def types_of(node, session):
    return [each["type"] for each in node.get(f"{session}/events")]


def content(node, path):
    return node.http.get(f"{node.workspace}/file", params={"path": path}).text


@pytest.mark.parametrize("is_attached", [False, True])
def test_branches_run_on_different_workers_and_one_death_stops_one(
    cluster, model, tmp_path, folder, is_attached
):
    released = threading.Event()

    def think(request):
        if any(message["role"] == "tool" for message in request.body["messages"]):
            return model_server.say("Done.")
        name = "left" if "Write left" in json.dumps(request.body) else "right"
        return released.wait(60) and model_server.bash(f"cp base {name}")

    model.add(*[think] * 5)
    with Fleet(tmp_path, cluster | model.environ | {"MOORAGE_LEASE": "3"}) as fleet:
        node, workers, sessions = fleet.node(folder=folder if is_attached else None), [], []
        for count, name in enumerate(("left", "right"), 1):
            workers.append(fleet.worker("--concurrency", 1))
            sessions.append(node.new_session(branch=name))
            node.post(f"{sessions[-1]}/turns", input=f"Write {name}")
            model.wait_for_requests(count)
        assert [each.metric(node, "moorage_workspaces_held") for each in workers] == [1, 1]

        fleet.worker()
        node.run(node.new_session(), "echo shared >base")
        merge = f"{node.workspace}/branches/merge"
        node.post(f"{sessions[1]}/messages", text="And hurry")
        workers[0].kill()
        model.wait_for_requests(3)
        released.set()
        for session in sessions:
            node.until(session, "turn.completed")
        assert "message.delivered" in types_of(node, sessions[1])
        assert [line["state"] for line in workers[1].log if "turn" in line] == ["completed"]
        assert [each["path"] for each in node.get(f"{node.workspace}/files")] == ["base"]
        for name in ("left", "right"):
            assert node.post(merge, name=name)["outcome"] == "applied"
            assert content(node, name) == "shared\n"


def test_commits_of_many_leases_have_one_order(fleet, tmp_path):
    nodes = [fleet.node(), fleet.node()]
    fleet.worker(), fleet.worker()

    def client(name):
        node = nodes[len(name or "") % 2]
        session = node.new_session(mode="trust", branch=name)
        for step in range(8):
            node.run(session, f"echo {step} >>{name or 'own'}")
        if name:
            node.post(f"{node.workspace}/branches/merge", name=name)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(client, [None, "a", "bb", "ccc"]))
    for name in ("own", "a", "bb", "ccc"):
        assert content(nodes[0], name).split() == [*"01234567"]
    numbers = [n for (n,) in sql(fleet.environ, "SELECT number FROM events ORDER BY number")]
    assert numbers == list(range(1, len(numbers) + 1))
    place = ("--workspace", nodes[0].endpoints["workspace"])
    assert moorage("fsck", *place).returncode == 0
    assert moorage("export", *place, tmp_path / "all.tar").returncode == 0
    assert moorage("import", tmp_path / "all.tar").returncode == 0


async def test_a_branch_follows_a_folder_that_another_machine_changes(cluster, tmp_path):
    async with machine(tmp_path / "one") as one, machine(tmp_path / "two", one.id) as two:
        await bash(one, "echo 1 >g")
        session, other = [await two.new_session(branch="b") for _ in range(2)]
        await other.bash("touch kept")
        running = await session.start_bash("sleep 600")
        for workspace in (one, two):
            with pytest.raises(StateError, match="while something is running on it"):
                await workspace.branch("b").merge()
        await bash(one, "echo 2 >g")
        assert (await other.bash("cat g")).stdout == "2\n"
        running.cancel()
        await running.wait()
        await bash(one, "touch -d 2001-02-03 g")
        assert (await other.bash("date -r g +%Y")).stdout == "2001\n"
        assert (await one.branch("b").merge()).outcome == "applied"


@pytest.mark.parametrize("branch", [None, "b"])
async def test_a_job_does_not_overwrite_what_another_machine_saved(cluster, tmp_path, branch):
    async with machine(tmp_path / "one") as one, machine(tmp_path / "two", one.id) as two:
        await bash(one, "echo 1 >f")
        session = await two.new_session(branch=branch)
        await session.bash("echo mine >>f; echo written; sleep 600", background=True)
        while "written" not in (await session.bash("job log 1")).stdout:
            await asyncio.sleep(0.02)
        if branch:
            with pytest.raises(StateError, match="while something is running on it"):
                await two.branch(branch).merge()
        await (await one.new_session()).bash("echo 2 >f")
        assert (await session.stop_job(1)).outcome == "conflict"
        assert (await session.bash("cat f")).stdout == "2\n"


async def test_a_lease_covers_only_its_own_sessions(cluster, tmp_path):
    async with machine(tmp_path) as workspace:
        session = await workspace.new_session(branch="b")
        assert await workspace.store.try_lease()
        with pytest.raises(StateError, match="does not cover"):
            await workspace.store.commit(Commit(session.id, None, [events.NoteAdded("x")]))


async def test_the_next_process_ends_a_turn_that_died_on_a_branch(cluster, tmp_path):
    async with machine(tmp_path) as workspace:
        id = workspace.id
    command = [*MOORAGE, "exec", "--workspace", id, "--branch", "b", "sleep 600"]
    with subprocess.Popen(command) as process:
        eventually(lambda: sql(cluster, "SELECT 1 FROM turns WHERE state = 'running'"))
        process.kill()
    expire_leases(cluster)
    async with machine(tmp_path, id):
        assert sql(cluster, "SELECT branch, state FROM turns") == [("b", "failed")]


async def test_idle_branches_keep_few_copies_of_the_files(cluster, tmp_path):
    async with machine(tmp_path) as workspace:
        sessions = [await workspace.new_session(branch=f"b{n}") for n in range(14)]
        for number, session in enumerate(sessions):
            await session.bash(f"echo {number} >f")
        assert (await sessions[0].bash("cat f")).stdout == "0\n"
        assert len([*(tmp_path / "cache").iterdir()]) <= 11
