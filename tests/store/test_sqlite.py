import asyncio
import json
import os
import sqlite3
from contextlib import closing

import pytest

from moorage.core import events
from moorage.core.errors import LeaseError, NotFoundError, StateError, StoreError
from moorage.core.store import Commit
from moorage.store.sqlite.catalog import SqliteCatalog
from tests.support.trees import git, repository


@pytest.fixture
async def store(folder, home):
    store = await SqliteCatalog(home).attach(folder)
    assert await store.try_lease()
    await store.commit(Commit("s", None, [events.SessionStarted("auto")]))
    yield store
    await store.close()


def started(turn):
    return Commit("s", turn, [events.TurnStarted("agent", "Go", "auto")])


async def test_opening_writes_nothing_into_the_folder_and_keeps_its_state_private(folder, store):
    assert not os.listdir(folder)
    assert {"manifest.json", "state.db", "blobs"} <= set(os.listdir(store.directory))
    assert store.directory.stat().st_mode & 0o077 == 0


async def test_an_illegal_commit_fails_whole_and_spares_its_neighbours(store):
    ending = Commit("s", "a", [events.TurnCompleted(), events.TurnCancelled()])
    commits = (store.commit(commit) for commit in (started("a"), ending, started("b")))
    _, refused, _ = await asyncio.gather(*commits, return_exceptions=True)
    assert isinstance(refused, StateError)
    assert [(e.seq, e.turn) for e in await store.read_events("s", 1)] == [(2, "a"), (3, "b")]
    assert (await store.turn("a")).state == "running"


async def test_the_lease_keeps_two_writers_apart(folder, home, store):
    other = await SqliteCatalog(home).attach(folder)
    assert not await other.try_lease()
    with pytest.raises(LeaseError):
        await other.commit(started("a"))
    await store.release_lease()
    assert await other.try_lease()
    await other.commit(started("a"))
    await other.close()
    assert await store.try_lease()
    assert (await store.commit(started("b")))[0].seq == 3


async def test_a_stale_epoch_fences_a_writer_that_still_has_the_lock(store):
    with closing(sqlite3.connect(store.directory / "state.db")) as database, database:
        database.execute("UPDATE lease SET epoch = epoch + 1")
    with pytest.raises(LeaseError):
        await store.commit(started("a"))


@pytest.mark.parametrize("size", [0, 65_536, 65_537, 3_000_000])
async def test_blobs_of_any_size(store, tmp_path, size):
    data = os.urandom(size)
    (tmp_path / "data").write_bytes(data)
    batch = store.blob_batch()
    with (tmp_path / "data").open("rb") as file:
        digest, kept = batch.put_file(file.fileno())
    assert (digest, kept) == (batch.put(data), size)
    await store.commit(Commit("s", None, [events.SessionUpdated()], blobs=batch.held))
    assert await store.read_blob(digest) == data
    assert await store.read_blob(digest, 5, 10) == data[5:15]
    with pytest.raises(NotFoundError):
        await store.read_blob("../manifest.json")


async def test_a_newer_major_version_is_refused(folder, home, store):
    manifest = store.directory / "manifest.json"
    manifest.write_text(
        json.dumps({"format": "moorage-workspace", "version": {"major": 3, "minor": 0}})
    )
    with pytest.raises(StoreError, match="Upgrade"):
        await SqliteCatalog(home).attach(folder)


async def test_a_git_file_is_followed_only_if_its_target_points_back(folder, home, tmp_path):
    (other := tmp_path / "other").mkdir()
    repository(other, {"a": "1"})
    git(other, "worktree", "add", "-q", tmp_path / "linked")
    for target in (other / ".git", other / ".git/worktrees/linked"):
        (folder / ".git").write_text(f"gitdir: {target}\n")
        for opened, expected in ((folder, []), (tmp_path / "linked", [str(other / ".git")])):
            store = await SqliteCatalog(home).attach(opened)
            assert [root.path for root in store.roots[1:]] == expected
            await store.close()
