"""The routes behind the page's review, and repeating a request safely."""

import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.server import Server
from tests.support.trees import write


@pytest.fixture
def server(folder):
    with Server(folder) as running:
        yield running


def test_a_review_is_paged_and_accepts_only_what_was_seen_and_chosen(folder, server):
    def accept(version, **fields):
        return server.http.post(f"{review}/accept", json=subject | {"version": version} | fields)

    review, subject = f"{server.workspace}/review", {"kind": "branch", "id": "b"}
    write(folder, {"long": "".join(f"{n}\n" for n in range(40)), "gone/a": "a", "gone/b": "b"})
    session = server.new_session(branch="b")
    server.run(
        session,
        r"sed -i '2s/$/!/;30s/$/!/' long; rm -r gone; mkdir -p new/deep dist .git/hooks; "
        r"touch new/deep/{a,b} $'caf\xe8' $'caf\xe9' dist/a .git/HEAD .git/hooks/pre-push",
    )
    listing = server.get(review, **subject)
    paths = [file["path"] for file in listing["files"]]
    assert paths[:3] == [".git/hooks/pre-push", r"caf\xe8", r"caf\xe9"] and len(paths) == 8
    assert (listing["folded"], listing["folds"]) == (2, [".git", "dist"])
    assert server.get(review, **subject, offset=6, limit=1)["files"] == listing["files"][6:7]

    file = subject | {"version": listing["version"], "path": "long"}
    whole = server.get(f"{review}/diff", **file)
    pages = [server.get(f"{review}/diff", **file, offset=n, limit=9)["text"] for n in (0, 9)]
    assert "".join(pages) == whole["text"] and whole["total"] == whole["text"].count("\n")
    assert server.get(f"{review}/context", **file, offset=38) == ["38", "39"]

    server.run(session, "touch late")
    assert accept(listing["version"]).json()["error"]["code"] == "stale"
    version = server.get(review, **subject)["version"]
    for bad, status in [
        ({"paths": {"": False}}, 400),
        ({"hunks": {"long": []}}, 400),
        ({"hunks": {"long": [3]}}, 400),
        ({"hunks": {"absent": [1]}}, 404),
        ({"kind": "event"}, 400),
    ]:
        assert accept(version, **bad).status_code == status, bad
    chosen = {"": False, "long": True, r"caf\xe9": True, "new": True, "new/deep/b": False}
    accepted = accept(version, paths=chosen | {"gone": True, "gone/b": False}, hunks={"long": [2]})
    assert accepted.json()["waiting"]
    [approval] = server.get(f"{server.workspace}/approvals", changes=False, paths=False)
    assert approval["concerns"][0]["paths"] == []
    server.post(f"{server.workspace}/approvals/{approval['id']}/decision", approved=True)
    found = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    assert found == {"long", os.fsdecode(b"caf\xe9"), "new/deep/a", "gone/b"}
    assert [line for line in (folder / "long").read_text().split() if "!" in line] == ["29!"]


def test_a_request_with_a_key_is_carried_out_once(folder, server):
    def post(route, key, **body):
        headers = {"Idempotency-Key": key}
        return server.http.post(f"{server.workspace}/{route}", json=body, headers=headers)

    assert post("undo", "1").status_code == 409  # A failure is not remembered.
    session = server.new_session()
    for name in "ab":
        server.run(session, f"touch {name}")
    with ThreadPoolExecutor(4) as pool:
        replies = {reply.text for reply in pool.map(lambda _: post("undo", "1"), range(4))}
    assert len(replies) == 1 and os.listdir(folder) == ["a"]
    assert post("undo", "1", only=["a"]).json()["error"]["code"] == "key_reused"
    assert (
        post("sessions", "1").json() == post("sessions", "1").json() != post("sessions", "2").json()
    )


def test_a_client_that_leaves_cancels_its_import(tmp_path, server):
    """The archive is sent whole, so it is the import itself that has to stop."""
    archive = server.http.get(f"{server.workspace}/export").content
    url = server.http.base_url
    head = (
        f"POST /v1/imports?folder={tmp_path}/copy HTTP/1.1\r\nHost: {url.host}\r\n"
        f"Authorization: Bearer {server.endpoints['token']}\r\n"
        f"Content-Length: {len(archive)}\r\n\r\n"
    )
    with socket.create_connection((url.host, url.port)) as connection:
        server.process.send_signal(signal.SIGSTOP)
        connection.sendall(head.encode() + archive)
        connection.shutdown(socket.SHUT_WR)
        server.process.send_signal(signal.SIGCONT)
        assert connection.recv(100) == b""
    server.stop()
    assert not (tmp_path / "copy").exists()
