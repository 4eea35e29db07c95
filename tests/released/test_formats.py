"""Each folder `format-N` holds what a release really stored. See `capture`."""

import gzip
import json
import os
import subprocess
from pathlib import Path

import pytest

import moorage
from moorage.app.cluster import configured
from moorage.core.errors import StoreError
from moorage.store.manifest import MAJOR
from moorage.store.postgres import schema
from moorage.store.postgres.cluster import Cluster
from tests.released.capture import answers, run
from tests.released.cluster import restore_cluster
from tests.support.cluster import sql
from tests.support.model_server import ModelServer, say
from tests.support.server import Server

FORMATS = sorted(Path(__file__).parent.glob("format-*"))


@pytest.fixture(params=FORMATS, ids=lambda path: path.name)
def stored(request):
    return request.param


@pytest.fixture
def expected(stored):
    return json.loads((stored / "expected.json").read_text())


@pytest.fixture
def notes(stored, expected, tmp_path, monkeypatch):
    """The folder and its home, in a new place."""
    subprocess.run(["tar", "-xpzf", stored / "state.tar.gz", "-C", tmp_path], check=True)
    monkeypatch.setenv("MOORAGE_HOME", str(tmp_path / "home"))
    run("reattach", expected["folder"], "-C", tmp_path / "notes")
    return tmp_path / "notes"


def only_known(now, then):
    """`now`, less the members that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: only_known(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [only_known(*pair) for pair in zip(now, then, strict=True)]
    return now


async def assert_it_goes_on(folder):
    assert (folder / "large").read_bytes() == b"y\n" * 35_000
    assert (folder / os.fsdecode(b"caf\xe9")).read_text() == "odd\n"
    assert (folder / "link").readlink() == Path("notes.txt")
    assert (folder / "run.sh").stat().st_mode & 0o777 == 0o755
    async with moorage.open(folder) as workspace:
        assert (await workspace.maintenance.fsck()).problems == []
        await workspace.redo()
        assert not (folder / "draft.txt").exists()
        await workspace.undo()
        assert (await workspace.approve()).state == "completed"
        assert not (folder / "old.txt").exists()
        await workspace.undo()
        await workspace.undo()
    names = ["app.log", "draft.txt", "notes.txt", "old.txt", "run.sh"]
    assert {path.name: path.read_text() for path in folder.iterdir()} == {
        n: f"{n}\n" for n in names
    }


@pytest.fixture
def model(monkeypatch):
    with ModelServer(say("Removed.")) as server:
        for name, value in server.environ.items():
            monkeypatch.setenv(name, value)
        yield server


def test_every_format_is_stored():
    assert [path.name for path in FORMATS] == [f"format-{n + 1}" for n in range(MAJOR)]


async def test_a_workspace_opens_whole(notes, expected, model):
    said = answers("-C", notes)
    assert only_known(said, expected) == {key: expected[key] for key in said}
    await assert_it_goes_on(notes)
    assert "Tidied." in json.dumps(model.requests[0].body)


async def test_an_export_opens_whole(stored, expected, model, tmp_path):
    (archive := tmp_path / "export.tar").write_bytes(
        gzip.decompress((stored / "export.tar.gz").read_bytes())
    )
    await moorage.import_workspace(archive, tmp_path / "notes")
    async with moorage.open(tmp_path / "notes") as workspace:
        sessions = [await workspace.session(each["id"]) for each in expected["sessions"]]
        events = [[json.loads(e.to_json()) async for e in each.events()] for each in sessions]
    assert only_known(events, expected["events"]) == expected["events"]
    await assert_it_goes_on(tmp_path / "notes")


@pytest.mark.slow
async def test_a_cluster_opens_whole(stored, expected, model, cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("MOORAGE_BLOBS", str(tmp_path / "bucket"))
    restore_cluster(stored, cluster, tmp_path / "bucket")
    [(id, manifest)] = sql(cluster, "SELECT id, manifest FROM workspaces")

    def die(database):
        """At the migration's last step, the server sees what it would see of a kill."""
        real(database)
        database.rows("SELECT pg_terminate_backend(pg_backend_pid())")

    if stored != FORMATS[-1]:
        with monkeypatch.context() as patch, pytest.raises(StoreError):
            real = schema.migrate_manifests
            patch.setattr(schema, "migrate_manifests", die)
            with Cluster(configured()):
                pass
        assert sql(cluster, "SELECT manifest, major FROM workspaces, cluster") == [(manifest, 1)]
    said = answers("--workspace", id)
    assert only_known(said["events"], expected["events"]) == expected["events"]
    assert sql(cluster, "SELECT major FROM cluster") == [(MAJOR,)]
    run("gc", "--retention-days", 10_000, "--workspace", id)
    run("fsck", "--workspace", id)
    run("fork", tmp_path / "notes", "--workspace", id)
    await assert_it_goes_on(tmp_path / "notes")


def test_connectors_and_secrets_are_kept(notes):
    [connector] = json.loads(run("connector", "list", "--json", "-C", notes))
    assert (connector["name"], connector["added"], connector["attached"]) == ("tracker", True, True)
    [secret] = json.loads(run("secret", "list", "--json"))
    assert (secret["for"], secret["source"]) == ("https://tracker.example", "stored")


def test_a_paired_app_is_still_trusted(notes, expected):
    app = {"MOORAGE_HOME": str(notes.with_name("app"))}
    with Server(notes) as server:
        assert only_known(server.get("/v1/devices"), expected["devices"]) == expected["devices"]
        # This follows the Runtime to its new port. It would wait if either had forgotten the other.
        address = server.endpoints["ripdock"], "--certificate", server.endpoints["certificate"]
        run("ripdock", "pair", *address, "--name", "desk", environ=app)
        assert "Tidy up" in run("ripdock", "conversations", environ=app)
