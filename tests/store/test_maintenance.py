import asyncio
import json
import os
import sqlite3
from contextlib import closing

import pytest

import moorage
from moorage.core.errors import StateError, StoreError
from tests.support.command_line import moorage as run_moorage
from tests.support.trees import snapshot, write


def directory_in(home):
    [directory] = (home / "workspaces").iterdir()
    return directory


def size_of(home):
    return sum(path.stat().st_size for path in home.rglob("*") if path.is_file())


@pytest.fixture
async def used(folder):
    write(folder, {"big": os.urandom(1_000_000), "small": "mine"})
    async with moorage.open(folder) as workspace:
        session = await workspace.new_session()
        await session.bash("echo x >>big")
        await session.bash("rm small; echo pending >new")
    return folder


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        ("DELETE FROM events WHERE seq = 3", "does not follow"),
        ("UPDATE events SET data = x'7b' WHERE seq = 3", "event 3"),
        ("UPDATE events SET type = 'later.type' WHERE seq = 4", "no result"),
        ("DELETE FROM approvals", "pending approvals"),
        ("DELETE FROM turns WHERE number = 1", "record of turn"),
        ("UPDATE journal SET turn = 'other'", "journal"),
        ("DELETE FROM blobs", "is missing"),
        ("UPDATE blobs SET data = x'00'", "is damaged"),
    ],
)
async def test_fsck_finds(used, home, damage, problem):
    with closing(sqlite3.connect(directory_in(home) / "state.db")) as database, database:
        database.execute(damage)
    async with moorage.open(used) as workspace:
        report = await workspace.maintenance.fsck()
    assert not report.ok
    assert problem in report.problems[0]


async def test_a_damaged_blob_is_never_written_into_the_folder(used, home):
    for path in (directory_in(home) / "blobs").glob("*/*"):
        path.write_bytes(b"rot")
    before = snapshot(used)
    async with moorage.open(used) as workspace:
        with pytest.raises(StateError, match="no longer"):
            await workspace.undo()
    assert snapshot(used) == before
    assert run_moorage("fsck", "-C", used).returncode == 1


async def test_gc_keeps_what_is_retained_or_pending_and_undo_then_refuses_whole(
    used, home, tmp_path
):
    async with moorage.open(used) as workspace:
        assert (await workspace.maintenance.gc()).blobs == 0
        assert (await workspace.maintenance.gc(0)).size > 1_000_000
        assert (await workspace.maintenance.fsck()).ok
        await workspace.approve()
        await workspace.undo()
        before = snapshot(used)
        with pytest.raises(StateError, match="gc"):
            await workspace.undo()
        assert "gc" in (await workspace.maintenance.export(tmp_path / "a.tar")).not_carried[0]
    assert (snapshot(used), (used / "small").read_text()) == (before, "mine")
    assert size_of(home) < 500_000
    await moorage.import_workspace(tmp_path / "a.tar", tmp_path / "copy")


async def test_storage_follows_the_edits(folder, home):
    write(folder, {"untouched": os.urandom(5_000_000)})
    async with moorage.open(folder) as workspace:
        session = await workspace.new_session()
        for number in range(50):
            await session.bash(f"echo {number} >note")
    assert size_of(home) < 500_000


async def test_a_newer_major_version_is_left_untouched(used, home):
    manifest = directory_in(home) / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"major": 2', '"major": 3'))
    before = snapshot(home)
    with pytest.raises(StoreError, match="Upgrade"):
        async with moorage.open(used):
            pass
    assert snapshot(home) == before


@pytest.mark.slow
def test_a_moved_folder_is_attached_again_and_the_commands_work_on_it(used, tmp_path):
    moved = used.rename(tmp_path / "moved")
    assert json.loads(run_moorage("workspaces", "--json").stdout)[0]["detached"]
    assert "Nothing has been run" in run_moorage("log", "-C", moved).stdout
    for arguments in (
        ("reattach", used, "-C", moved),
        ("approve", "-C", moved),
        ("export", tmp_path / "a.tar", "-C", moved),
        ("import", tmp_path / "a.tar", tmp_path / "copy"),
        ("fork", tmp_path / "fork", "-C", tmp_path / "copy"),
        ("undo", "-C", tmp_path / "fork"),
        ("gc", "-C", tmp_path / "fork"),
        ("fsck", "-C", tmp_path / "fork"),
    ):
        done = run_moorage(*arguments)
        assert done.returncode == 0, done.stderr
    assert sorted(os.listdir(tmp_path / "fork")) == ["big", "small"]


async def test_reattach_refuses_while_a_command_runs(folder, tmp_path):
    (other := tmp_path / "other").mkdir()
    async with moorage.open(folder) as workspace:
        await (await workspace.new_session()).start_bash("sleep 600")
        refused = run_moorage("reattach", workspace.id, "-C", other)
    assert "Another Moorage process is using that workspace" in refused.stderr


async def test_a_workspace_left_open_through_a_reattach_changes_neither_folder(folder, tmp_path):
    async with moorage.open(folder) as workspace:
        session = await workspace.new_session()
        await session.bash("echo 1 >a")
        moved = folder.rename(tmp_path / "moved")
        folder.mkdir()
        assert run_moorage("reattach", workspace.id, "-C", moved).returncode == 0
        assert run_moorage("exec", "true", "-C", folder).returncode == 0
        with pytest.raises(StateError, match="Open it again"):
            await session.bash("echo 2 >b")
    assert (os.listdir(folder), os.listdir(moved)) == ([], ["a"])


async def test_undo_does_not_delete_the_last_copy_of_what_gc_dropped(folder, tmp_path):
    async with moorage.open(folder) as workspace:
        await (await workspace.new_session()).bash("echo work >made")
        await asyncio.sleep(0.01)  # Times in the log are whole milliseconds.
        assert (await workspace.maintenance.gc(0)).blobs == 1
        with pytest.raises(StateError, match="gc"):
            await workspace.undo()
        assert (await workspace.maintenance.fsck()).ok
        await workspace.maintenance.export(tmp_path / "a.tar")
    assert (folder / "made").read_text() == "work\n"
