import os
import resource

import pytest

from moorage.sandbox.native import linux
from tests.support.command_line import moorage as run_moorage
from tests.support.server import Server


@pytest.fixture
def server(folder):
    with Server(folder) as running:
        yield running


def new_workspace(server, **body):
    return f"/v1/workspaces/{server.post('/v1/workspaces', **body)['id']}"


@pytest.mark.slow
def test_more_workspaces_than_descriptors_and_none_closed_while_in_use(server):
    limits = linux.pack((8, 256), (8, 256))  # Not every Python has `resource.prlimit`.
    linux.call("prlimit64", server.process.pid, resource.RLIMIT_NOFILE, limits, None)
    idle, watched, working = (server.new_session(new_workspace(server)) for _ in range(3))
    server.run(idle, "export KEPT=yes")
    stream = server.follow(watched)
    assert next(stream)["type"] == "session.started"
    server.post(f"{working}/turns", kind="exec", input="sleep 600")

    for _ in range(70):
        new_workspace(server)

    server.post(f"{watched}/turns", kind="exec", input="true")
    assert next(stream)["type"] == "turn.started"
    stream.close()
    server.post(f"{working}/cancel")
    assert "turn.interrupted" not in [e["type"] for e in server.until(working, "turn.cancelled")]
    [finished] = [e for e in server.run(idle, "echo $KEPT") if e["type"] == "command.finished"]
    assert finished["data"]["stdout"] == "yes\n"


@pytest.mark.slow
def test_a_server_follows_a_folder_that_is_moved_and_attached_again(server, folder, tmp_path):
    session = server.new_session()
    server.run(session, "touch before")
    moved = folder.rename(tmp_path / "moved")
    refusal = server.http.post(f"{session}/turns", json={"kind": "exec", "input": "true"})
    assert "moorage reattach" in refusal.json()["error"]["message"]
    assert run_moorage("reattach", folder, "-C", moved).returncode == 0
    server.run(session, "touch after")
    assert sorted(os.listdir(moved)) == ["after", "before"]
    assert server.stop() == 0
