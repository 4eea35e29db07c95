"""The Postgres store, with its blobs in a real S3 server."""

import asyncio
import io
import json
import os
import random
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import moorage
from moorage.app.assembly import Assembly
from moorage.app.cluster import configured, joined, shared_cabinet
from moorage.connectors.declaration import audience_of
from moorage.connectors.documents import Document
from moorage.connectors.reading import read_declaration
from moorage.connectors.registry import Registry
from moorage.core import events
from moorage.core.errors import ConflictError, LeaseError, MoorageError, OutageError, StoreError
from moorage.core.progress import Meter, ignore_progress
from moorage.core.store import Commit
from moorage.store.postgres import database
from moorage.store.postgres.documents import reseal
from moorage.store.transfer.archive import ArchiveReader, write_archive
from moorage.store.transfer.members import Member
from scripts.cluster_servers import free_ports
from tests.runtime.transaction.test_equivalence import START, commands, plain_bash
from tests.support import command_line, web
from tests.support.cluster import sql
from tests.support.connectors import BEARER, SECRET, TOOLS
from tests.support.trees import snapshot, write

pytestmark = pytest.mark.slow

GIT = "git -c user.name=T -c user.email=t@example.invalid"
LAPTOP = {"MOORAGE_STORE": "", "MOORAGE_BLOBS": ""}


def run(*arguments, environ=None):
    done = command_line.moorage(*arguments, environ=environ)
    assert done.returncode == 0, done.stderr
    return done.stdout


@asynccontextmanager
async def machine(home, id=None, **settings):
    """A workspace that owns its files, as one machine has it open. Without `id`, a new one."""
    async with joined(configured()) as joint:
        assembly = Assembly(
            home, moorage.Settings(mode="trust", **settings), ignore_progress, joint
        )
        store = await (assembly.catalog.open(id) if id else assembly.catalog.create("test"))
        workspace = await assembly.workspace(store)
        workspace.store, workspace.cluster = store, joint
        workspace.cache = home / "cache" / f"{store.id}-0" / "files"
        try:
            yield workspace
        finally:
            await workspace.close()


async def bash(workspace, command, **options):
    sessions = await workspace.sessions(1)
    session = await (workspace.session() if sessions else workspace.new_session())
    return await session.bash(command, **options)


def expire_leases(cluster):
    sql(cluster, "UPDATE leases SET until = '-infinity'")


@pytest.mark.timeout(600)
def test_the_harness_suite_passes_and_names_postgres(cluster):
    report = json.loads(run("conform", "harness", "--json"))
    assert report["counts"]["pass"] > 100
    assert json.dumps(report).count('"store": "postgres"') >= 2 and "sqlite" not in str(report)
    assert sql(cluster, "SELECT 1 FROM pg_namespace WHERE nspname LIKE 'moorage%'") == []


@pytest.mark.parametrize("command", ["conform harness", "exec true", "serve", "worker", "doctor"])
def test_an_unreachable_database_is_a_failure(cluster, home, folder, command, monkeypatch):
    monkeypatch.chdir(folder)
    url = f"postgresql://me:hunter2@127.0.0.1:{free_ports(1)[0]}/db"
    done = command_line.moorage(*command.split(), environ={"MOORAGE_STORE": url})
    assert done.returncode in (1, 125) and "Could not reach Postgres" in done.stderr + done.stdout
    assert "hunter2" not in done.stderr and not list(home.rglob("*.db"))


@pytest.mark.parametrize("target", ["store", "folder"])
def test_a_workspace_goes_to_the_cluster_and_back_unchanged(cluster, folder, tmp_path, target):
    plain_bash(f"{START} mkfifo pipe; head -c 40M /dev/urandom >huge; git init -q", folder)
    for command in ("seq 99999 >d/big", f"git add f; {GIT} commit -qm one"):
        run(
            "exec",
            "-C",
            folder,
            "--continue" if "git" in command else "--json",
            command,
            environ=LAPTOP,
        )
    assert command_line.moorage("exec", "-C", folder, "rm d/f", environ=LAPTOP).returncode == 75
    run("export", "-C", folder, first := tmp_path / "1.tar", environ=LAPTOP)

    place = [tmp_path / "there"] if target == "folder" else []
    there = ("--workspace", json.loads(run("import", first, *place, "--json"))["workspace"]["id"])
    run("export", *there, second := tmp_path / "2.tar")
    assert second.read_bytes() == first.read_bytes()
    run("fsck", *there)

    for side, environment in ((there, None), (("-C", folder), LAPTOP)):
        for step in ("approve", "undo", "undo", "undo", "redo"):
            run(step, *side, environ=environment)
    run("export", *there, third := tmp_path / "3.tar")
    run("import", third, back := tmp_path / "back", environ=LAPTOP)
    assert snapshot(back) == snapshot(folder)
    run("redo", "-C", back, environ=LAPTOP)
    run("fsck", "-C", back, environ=LAPTOP)


async def _compare(top, sequence):
    (theirs := top / "plain").mkdir()
    async with machine(top / "a") as first, machine(top / "b", first.id) as second:
        states = []
        for number, command in enumerate([START, *sequence]):
            workspace, before = (first, second)[number % 2], snapshot(theirs)
            result = await bash(workspace, command)
            assert result.exit_code == plain_bash(command, theirs).returncode
            assert snapshot(workspace.cache) == snapshot(theirs)
            states += [before] * (result.outcome == "applied")
        for number, state in enumerate(reversed(states)):
            await (first, second)[number % 2].undo()
            await bash(first, "true")
            assert snapshot(first.cache) == state
        assert (await second.maintenance.fsck()).problems == []


@settings(max_examples=15)
@given(st.lists(commands, min_size=2, max_size=5))
def test_two_machines_that_take_turns_match_plain_bash(cluster, tmp_path_factory, sequence):
    asyncio.run(_compare(tmp_path_factory.mktemp("case"), sequence))


async def test_a_machine_fetches_only_what_is_in_scope_and_what_has_changed(cluster, tmp_path):
    async with machine(tmp_path / "a") as writer:
        await bash(writer, "mkdir src doc; seq 50000 | tee src/a src/b >doc/c; ln -s doc/c link")
        async with machine(tmp_path / "b", writer.id) as reader:
            await bash(reader, "true", scope=moorage.Scope(only=("src",)))
            assert not (reader.cache / "doc/c").exists()
            hidden = await bash(reader, "cat doc/c", scope=moorage.Scope(hidden=("link",)))
            assert hidden.exit_code == 1
            fetched = {
                name: (reader.cache / name).stat().st_ctime_ns for name in ("src/a", "src/b")
            }
        await bash(writer, "echo new >src/b")
        async with machine(tmp_path / "b", writer.id) as reader:
            assert (await bash(reader, "cat src/b; pwd")).stdout == "new\n/mnt/workspace\n"
            assert [n for n in fetched if (reader.cache / n).stat().st_ctime_ns == fetched[n]] == [
                "src/a"
            ]


async def test_what_is_hidden_from_a_command_is_not_removed_with_its_folder(cluster, tmp_path):
    async with machine(tmp_path / "a") as writer, machine(tmp_path / "b", writer.id) as other:
        await bash(writer, "mkdir d; echo 1 >d/secret")
        result = await bash(other, "rm -r d", scope=moorage.Scope(hidden=("d/secret",)))
        assert result.outcome != "applied"
        assert (await bash(writer, "cat d/secret")).stdout == "1\n"


async def test_a_copy_from_before_a_restore_is_not_believed(cluster, postgres, tmp_path):
    dump = [postgres.programs / "pg_dump", "--clean", "--schema=moorage", cluster["MOORAGE_STORE"]]
    async with machine(tmp_path / "a") as workspace:
        await bash(workspace, "seq 50000 >kept")
        backup = subprocess.run(dump, check=True, capture_output=True).stdout
        await bash(workspace, "touch lost")
    restore = [postgres.programs / "psql", "-qv", "ON_ERROR_STOP=1", cluster["MOORAGE_STORE"]]
    subprocess.run(restore, input=backup, check=True, capture_output=True)
    async with machine(tmp_path / "b", workspace.id) as other:
        await bash(other, "touch later")
    async with machine(tmp_path / "a", workspace.id) as workspace:
        assert (await bash(workspace, "ls")).stdout == "kept\nlater\n"


async def test_a_python_environment_and_git_work_on_any_machine(cluster, tmp_path):
    async with machine(tmp_path / "a") as first, machine(tmp_path / "b", first.id) as second:
        await bash(first, "python3 -m venv --without-pip v; echo v >.gitignore; git init -q")
        await bash(first, f"git add .; {GIT} commit -qm one")
        used = await bash(
            second, ". v/bin/activate; command -v python; git status -s; git log --format=%s"
        )
        assert used.stdout == "/mnt/workspace/v/bin/python\none\n"
        await second.undo()
        assert (await bash(first, "git log")).exit_code == 128


async def test_a_pending_change_conflicts_with_a_later_one(cluster, tmp_path):
    async with machine(tmp_path / "a") as first, machine(tmp_path / "b", first.id) as second:
        await bash(first, "echo 1 >f")
        await (await first.new_session(mode="ask")).bash("echo 2 >f")
        await (await second.new_session()).bash("echo 3 >f")
        await first.approve()
        assert (await bash(first, "cat f")).stdout == "3\n"
        with pytest.raises(ConflictError), open(__file__, "rb") as content:
            await first.files.upload((await first.session()).id, "f/below", content)


async def test_a_replaced_holder_writes_nothing_and_calls_no_service(cluster, tmp_path, folder):
    with web.serving(folder) as service:
        async with machine(tmp_path / "a") as stale, machine(tmp_path / "b", stale.id) as new:
            url = f"http://127.0.0.1:{service.server_port}"
            _add_connector(stale, {"base_url": url, "auth": BEARER, "tools": TOOLS})
            await stale.connectors.attach("svc")
            await bash(stale, "connector svc add_note --text first")
            assert len(service.seen) == 1
            for call in ("list_notes", "add_note --text second"):
                output = asyncio.Event()
                turn = await (await stale.session()).start_bash(
                    f"echo; sleep 1; connector svc {call}; touch late",
                    on_output=lambda *_, output=output: output.set(),
                )
                await output.wait()
                await asyncio.sleep(0.2)
                expire_leases(cluster)
                await bash(new, "true")
                with pytest.raises(LeaseError):
                    await turn.result()
                assert (await new.turn(turn.id)).state == "failed"
            assert len(service.seen) == 1
            assert (await bash(stale, "ls")).stdout == ""


async def test_a_commit_whose_answer_is_lost_is_stored_once(cluster, tmp_path, monkeypatch):
    execute, losses = database._execute, random.Random(1)

    def losing(connection, query, values):
        found = execute(connection, query, values)
        if connection.autocommit and losses.random() < 0.3:
            raise psycopg.OperationalError("the connection was lost")
        return found

    async with machine(tmp_path / "a") as workspace:
        monkeypatch.setattr(database, "_execute", losing)
        for number in range(8):
            await bash(workspace, f"echo {number} >>log")
        assert (await bash(workspace, "cat log")).stdout.split() == list("01234567")
        assert (await workspace.maintenance.fsck()).problems == []


async def test_a_reader_that_gets_no_notice_misses_nothing(cluster, tmp_path, monkeypatch):
    async with machine(tmp_path / "a") as writer, machine(tmp_path / "b", writer.id) as reader:
        monkeypatch.setattr(reader.cluster.notices, "_ring", lambda topic: None)
        session = await writer.new_session()
        reading = asyncio.create_task((await reader.session()).read_events(1, wait=True))
        await asyncio.sleep(0.2)
        await session.configure(title="Seen")
        assert (await reading)[0].data.title == "Seen"


async def test_nothing_is_committed_whose_blobs_could_not_be_stored(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("MOORAGE_LEASE", "1")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_ports(1)[0]}")
    async with machine(tmp_path / "a") as workspace:
        with pytest.raises(OutageError, match="Could not reach the bucket"):
            await bash(workspace, "echo small >a; seq 99999 >b")
        assert await workspace.files.directory() == []
        assert (await workspace.maintenance.fsck()).problems == []


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("MOORAGE_BLOBS", "s3://moorage/elsewhere", "does not name the place"),
        ("AWS_SECRET_ACCESS_KEY", "wrong", "was refused"),
        ("AWS_ACCESS_KEY_ID", "", "was refused"),
    ],
)
async def test_a_node_with_another_bucket_is_told(
    cluster, tmp_path, monkeypatch, name, value, words
):
    async with machine(tmp_path / "a") as first:
        await bash(first, "seq 99999 >big")
    monkeypatch.setenv(name, value)
    async with machine(tmp_path / "b", first.id) as second:
        with pytest.raises(StoreError, match=words):
            await bash(second, "true")


@pytest.mark.parametrize("in_folder", [False, True])
async def test_gc_beside_running_turns_takes_only_garbage(
    cluster, tmp_path, monkeypatch, in_folder
):
    if in_folder:
        monkeypatch.setenv("MOORAGE_BLOBS", str(tmp_path / "blobs"))
    async with machine(tmp_path / "a") as writer, machine(tmp_path / "b", writer.id) as janitor:

        async def work():
            for number in range(30):  # The same few contents, so that each is dropped and returns.
                await bash(writer, f"seq {20000 + number % 3} >big; echo {number % 3} >small")

        working, dropped = asyncio.create_task(work()), 0
        while not working.done():
            dropped += (await janitor.maintenance.gc(0)).blobs
        await working
        assert dropped and (await janitor.maintenance.fsck()).problems == []
        sql(cluster, "UPDATE blobs SET kept_until = now()")
        await janitor.maintenance.gc(0)
        assert len(janitor.cluster.bucket().listing(writer.id)) == 1
        assert (await bash(janitor, "tail -n1 big; cat small")).stdout == "20002\n2\n"


async def test_work_on_many_files_takes_few_queries(cluster, tmp_path, monkeypatch):
    execute, queries = database._execute, []

    def counting(connection, query, values):
        queries.append(query)
        return execute(connection, query, values)

    async with machine(tmp_path / "a") as workspace:
        await bash(workspace, "seq 300 | split -l1")
        await bash(workspace, "rm x*")
        monkeypatch.setattr(database, "_execute", counting)
        await workspace.undo()
        await workspace.maintenance.export(tmp_path / "all.tar")
        await workspace.maintenance.fork(None)
        assert (await workspace.maintenance.fsck()).problems == []
    assert len(queries) < 150


async def test_fsck_finds_a_damaged_object(cluster, tmp_path):
    async with machine(tmp_path / "a") as workspace:
        await bash(workspace, "seq 99999 >big")
        [key] = (bucket := workspace.cluster.bucket()).listing(workspace.id)
        bucket.put(key, io.BytesIO(b"other"))
        [problem] = (await workspace.maintenance.fsck()).problems
        assert "is damaged" in problem


@pytest.mark.parametrize("is_attached", [False, True])
async def test_small_edits_and_renames_store_little(cluster, folder, tmp_path, is_attached):
    write(folder, {"data": (data := os.urandom(2_000_000)), "film": os.urandom(3_000_000)})
    run("export", "-C", folder, tmp_path / "a.tar", environ=LAPTOP)
    arrival = await moorage.import_workspace(
        tmp_path / "a.tar", tmp_path / "copy" if is_attached else None
    )
    async with machine(tmp_path / "a", arrival.workspace.id) as workspace:
        for command in ["echo line >>data"] * 5 + ["mv film moved"]:
            await bash(workspace, command)
        size = (await workspace.maintenance.size()).size
        assert 0 < size - (2_000_000 if is_attached else 5_000_000) < 500_000
        for _ in range(6):
            await workspace.undo()
        assert b"".join([chunk async for chunk in workspace.files.read("data")]) == data
        assert (await workspace.maintenance.fsck()).problems == []


async def test_the_budget_takes_old_versions_and_never_the_files(cluster, tmp_path):
    async with machine(tmp_path / "a", retention_bytes=1_500_000) as workspace:
        await bash(workspace, "head -c 3M /dev/urandom >stays; md5sum stays >sum")
        for _ in range(8):
            sql(cluster, "UPDATE blobs SET kept_until = now()")
            await bash(workspace, "head -c 400K /dev/urandom >changes")
        assert (await workspace.maintenance.size()).size < 5_500_000
        assert (await workspace.maintenance.fsck()).problems == []
        await workspace.undo()
        with pytest.raises(MoorageError, match="no longer stored"):
            await workspace.restore((await workspace.turns())[-2].id)
    async with machine(tmp_path / "b", workspace.id) as other:
        assert (await bash(other, "md5sum -c sum")).exit_code == 0


async def test_a_fork_has_the_files_of_its_turn(cluster, tmp_path):
    async with machine(tmp_path / "a") as source:
        await bash(source, "seq 99999 >big; mkdir d; echo 1 >d/f")
        [turn] = await source.turns()
        await bash(source, "rm -r big; echo 2 >d/f")
        fork = (await source.maintenance.fork(None, turn.id)).workspace
    async with machine(tmp_path / "a", fork.id) as copy:
        assert (await bash(copy, "tail -n1 big; cat d/f")).stdout == "99999\n1\n"


@pytest.mark.parametrize(
    "member",
    [
        Member(b"files/big"),
        Member(b"files/big/below"),
        Member(b"files/missing/below"),
        Member(b"files/" + b"n" * 256),
        Member(b"files/link", "symlink"),
    ],
)
async def test_an_archive_that_no_folder_could_hold_leaves_nothing(
    cluster, folder, tmp_path, member
):
    write(folder, {"big": os.urandom(5 << 20)})
    run("export", "-C", folder, good := tmp_path / "good.tar", environ=LAPTOP)
    meter = Meter("", 1, ignore_progress)
    with good.open("rb") as source, (bad := tmp_path / "bad.tar").open("wb") as target:
        members = (m for part in (ArchiveReader(source, meter), [member]) for m in part)
        write_archive(members, target, meter)
    assert tarfile.is_tarfile(bad)
    with pytest.raises(MoorageError, match="Cannot import"):
        await moorage.import_workspace(bad, None)
    assert sql(cluster, "SELECT 1 FROM workspaces UNION SELECT 1 FROM blobs") == []
    async with joined(configured()) as joint:
        assert [key for key in joint.bucket().listing("") if key.startswith("w_")] == []


def test_nodes_that_start_at_once_migrate_once_and_a_newer_format_is_refused(cluster):
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(lambda _: run("workspaces", "--json").strip(), range(4))) == {"[]"}
    sql(cluster, "UPDATE cluster SET major = 3")
    assert "has format 3" in command_line.moorage("workspaces").stderr


def test_a_moved_folder_is_attached_again(cluster, folder, tmp_path):
    run("exec", "-C", folder, "touch a")
    folder.rename(moved := tmp_path / "moved")
    run("reattach", folder, "-C", moved)
    run("undo", "-C", moved)
    assert os.listdir(moved) == []


def _add_connector(workspace, declaration):
    shared = shared_cabinet(workspace.cluster, must_seal=True)
    registry = Registry(workspace.cache, shared=shared)
    read = read_declaration(Document("test", {"name": "svc"} | declaration))
    registry.add(read, allow_private=True)
    registry.set_secret("KEY", SECRET, audience_of(read))


async def test_secrets_are_sealed_and_their_key_can_be_changed(cluster, postgres, monkeypatch):
    def listing(key):
        return command_line.moorage("secret", "list", environ={"MOORAGE_KEY": key})

    refused = command_line.moorage(
        "secret", "set", "KEY", stdin=SECRET, environ={"MOORAGE_KEY": ""}
    )
    assert refused.returncode == 2 and "MOORAGE_KEY" in refused.stderr
    assert command_line.moorage("secret", "set", "KEY", stdin=SECRET).returncode == 0
    dump = subprocess.run(
        [postgres.programs / "pg_dump", cluster["MOORAGE_STORE"]],
        check=True,
        capture_output=True,
        text=True,
    ).stdout
    assert "vault.json" in dump and SECRET not in dump and SECRET.encode().hex() not in dump
    old, new = cluster["MOORAGE_KEY"], "n" * 32
    assert "same MOORAGE_KEY" in listing(new).stderr
    monkeypatch.setenv("MOORAGE_KEY", f"{new},{old}")
    async with joined(configured()) as joint:
        reseal(joint.database)
    assert "KEY" in listing(new).stdout and listing(old).returncode == 1


async def test_a_name_with_nul_is_just_not_found(cluster, tmp_path):
    async with machine(tmp_path / "a") as workspace:
        with pytest.raises(MoorageError, match="no session"):
            await workspace.session("s\0")
        await workspace.store.try_lease()
        await workspace.store.commit(Commit("s", None, [events.SessionStarted("auto", title="\0")]))
        assert (await workspace.sessions())[0].title == "\0"
