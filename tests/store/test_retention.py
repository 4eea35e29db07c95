"""Old content going by itself, and format 1 becoming format 2."""

import asyncio
import itertools
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

import moorage
from moorage.core.blobs import digest_of
from moorage.core.errors import NotFoundError, StateError
from moorage.store import layout
from moorage.store.sqlite.catalog import SqliteCatalog
from tests.support.command_line import moorage as run_moorage
from tests.support.history import turn_of
from tests.support.trees import snapshot, stored_size, write

FORMAT_1 = Path(__file__).parent.parent / "released" / "format-1"
LARGE = b"y\n" * 35_000


def make(path, size=400_000):
    return f"mkdir -p $(dirname {path}); head -c {size} /dev/urandom >{path}"


def opened(folder, **settings):
    return moorage.open(folder, mode="trust", settings=moorage.Settings(**settings))


async def is_stored(workspace, path):
    try:
        await workspace.read_blob(digest_of((workspace.folder / path).read_bytes()), 0, 0)
    except NotFoundError:
        return False
    return True


async def test_build_output_goes_first_and_then_the_oldest(folder, home):
    paths = [
        "first",
        "bin/second",
        "target/app",
        "generated/code",
        "third",
        "fourth",
        "fifth",
        "sixth",
    ]
    async with opened(folder, retention_bytes=1_700_000, build_output=("generated",)) as workspace:
        session, turns, kept = await workspace.new_session(), [], []
        for path in paths:
            turns.append(await turn_of(session, make(path)))
            kept.append([each for each in paths[: len(turns)] if await is_stored(workspace, each)])
        assert kept[3] == paths[:4]
        assert kept[4] == ["first", "bin/second", "third"]
        assert kept[7] == ["third", "fourth", "fifth", "sixth"]
        assert (await workspace.maintenance.fsck()).problems == []
        with pytest.raises(StateError, match="no longer stored"):
            await workspace.undo(turns[0])
        await workspace.undo(turns[4])
    assert stored_size(home) < 2_000_000


async def test_an_open_turn_and_the_newest_keep_their_content_whatever_its_size(folder):
    write(folder, {"film": (film := os.urandom(2_000_000))})
    async with opened(folder, retention_bytes=1_000_000) as workspace:
        await (await workspace.new_session(mode="ask")).bash(make("pending"))
        session = await workspace.new_session()
        await session.bash("echo work >notes")
        await session.bash("rm film")
        await workspace.undo()
        assert (folder / "film").read_bytes() == film and await is_stored(workspace, "notes")
        for number in range(3):
            await session.bash(make(f"file{number}"))
        assert not await is_stored(workspace, "film")
        await workspace.approve()
        assert (await workspace.maintenance.fsck()).problems == []
    assert (folder / "pending").stat().st_size == 400_000


async def test_dropped_build_output_blocks_no_undo_export_or_fork(folder, tmp_path):
    async with opened(folder, retention_bytes=100_000) as workspace:
        session = await workspace.new_session()
        built = await turn_of(session, f"echo 1 >source; {make('node_modules/a')}")
        await session.bash(f"echo 2 >source; {make('node_modules/a')}")
        assert not await is_stored(workspace, "node_modules/a")
        notes = (await workspace.maintenance.fork(tmp_path / "fork", built)).notes
        assert "node_modules/a" in " ".join(notes)
        await workspace.maintenance.export(tmp_path / "a.tar")
        await workspace.undo()
    await moorage.import_workspace(tmp_path / "a.tar", tmp_path / "copy")
    assert (folder / "source").read_text() == (tmp_path / "fork/source").read_text() == "1\n"


async def test_a_chunk_stays_while_any_version_needs_it(folder, home):
    write(folder, {"data": os.urandom(1_000_000)})
    async with opened(folder, retention_days=0) as workspace:
        session = await workspace.new_session()
        await session.bash("truncate -s 500000 data")
        half = (folder / "data").read_bytes()
        await session.bash("echo x >>data")
        await workspace.undo()
        assert (await workspace.maintenance.fsck()).problems == []
    assert (folder / "data").read_bytes() == half
    assert stored_size(home) < 800_000


def test_status_shows_the_size(folder):
    assert run_moorage("exec", make("a", 2_000_000), "-C", folder).returncode == 0
    history = json.loads(run_moorage("status", "--json", "-C", folder).stdout)["history"]
    assert 2_000_000 < history["size"] < 2_300_000 and history["retention_bytes"] == 5 * 10**9
    assert "The history takes 2." in run_moorage("status", "-C", folder).stdout


@pytest.fixture
def old(tmp_path, monkeypatch):
    """The directory of a workspace of format 1, which is attached to `notes` and not opened."""
    subprocess.run(["tar", "-xpzf", FORMAT_1 / "state.tar.gz", "-C", tmp_path], check=True)
    monkeypatch.setenv("MOORAGE_HOME", str(tmp_path / "home"))
    [directory] = (tmp_path / "home/workspaces").iterdir()
    return directory.rename(layout.directory_for(tmp_path / "notes", tmp_path / "home"))


async def test_migrated_content_goes_only_when_asked(old, tmp_path):
    async with opened(tmp_path / "notes", retention_days=0, retention_bytes=1000) as workspace:
        session = await workspace.new_session()
        for name in "abc":
            await session.bash(make(name))
        assert not await is_stored(workspace, "a") and await is_stored(workspace, "large")
        await workspace.maintenance.export(tmp_path / "a.tar")
        await workspace.maintenance.gc(10_000)
        assert await workspace.read_blob(digest_of(LARGE)) == LARGE
        assert not [*old.glob("blobs/??/*")], "gc has cut it into chunks"
        await workspace.maintenance.gc(0)
        assert not await is_stored(workspace, "large")
    await moorage.import_workspace(tmp_path / "a.tar", tmp_path / "copy")
    async with opened(tmp_path / "copy", retention_days=0, retention_bytes=1000) as workspace:
        await (await workspace.new_session()).bash(make("d"))
        assert not await is_stored(workspace, "c") and await is_stored(workspace, "large")


async def migrate(home, folder):
    await (await SqliteCatalog(home).attach(folder)).close()


async def compact(home, folder):
    store = await SqliteCatalog(home).attach(folder)
    await store.try_lease()
    await store.collect_garbage("")


def killed_at(step, work):
    """Whether a child that does the work was killed at that call to SQLite or to the disk."""
    if (pid := os.fork()) == 0:
        calls = itertools.count()

        def count(frame, event, function):
            if event == "c_call" and function.__name__ in STORING and next(calls) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            threading.setprofile(count)
            sys.setprofile(count)
            thread = threading.Thread(target=lambda: asyncio.run(work()))
            thread.start()
            thread.join()
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(pid, 0)[1])


STORING = {"execute", "executemany", "executescript", "fsync", "replace", "unlink", "write"}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("work", [migrate, compact])
async def test_a_kill_at_each_step_loses_nothing(old, tmp_path, work):
    home, folder = tmp_path / "home", tmp_path / "notes"
    with closing(sqlite3.connect(old / "state.db")) as database:
        [(events, last_at)] = database.execute("SELECT count(*), max(at) FROM events").fetchall()
    shutil.copytree(old, tmp_path / "original")
    files = snapshot(folder)
    for step in itertools.count():
        was_killed = killed_at(step, lambda: work(home, folder))
        store = await SqliteCatalog(home).attach(folder)
        report = await store.verify(lambda progress: None)
        assert (report.problems, report.events) == ([], events)
        assert await store.read_blob(digest_of(LARGE)) == LARGE
        await store.close()
        manifest = json.loads((old / "manifest.json").read_text())
        assert (manifest["version"]["major"], manifest["migrated_through"]) == (2, last_at)
        if not was_killed:
            break
        shutil.rmtree(old)
        shutil.copytree(tmp_path / "original", old)
    assert step > 15 and snapshot(folder) == files
