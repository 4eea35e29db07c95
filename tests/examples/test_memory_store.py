import time

import pytest

from examples.memory_store import MemoryCatalog
from moorage.conformance.harness import check_store
from moorage.core.effects import FOLDER, Entry, Step, changes_of
from moorage.core.errors import UsageError
from moorage.core.events import SessionStarted, TurnStarted
from moorage.core.store import Commit, FileUpdate
from moorage.runtime.dependencies import Dependencies
from moorage.runtime.workspace import Workspace
from moorage.sandbox.overlay import OverlayProvider
from tests.support.history import LINES, lines, sed


@pytest.fixture
async def store(tmp_path):
    handle = await MemoryCatalog().attach(tmp_path)
    await handle.try_lease()
    await handle.commit(Commit("s", None, [SessionStarted("auto")]))
    yield handle
    await handle.close()


async def take(store, *steps):
    update = FileUpdate("t", "command", changes_of(steps), time.time_ns())
    await store.commit(Commit("s", "t", [TurnStarted("exec", "edit", "auto")], files=update))
    return await store.read_events("s", types=["error.reported"])


def file(store, content):
    return Entry("file", 0o644, len(content), store.blob_batch().put(content))


async def test_conformance():
    await check_store(lambda state_directory: MemoryCatalog(), capabilities=[])


@pytest.mark.parametrize(
    ("call", "capability"),
    [
        (lambda store: store.export(None, print), "portable"),
        (lambda store: store.verify(print), "gc"),
        (lambda store: store.collect_garbage(""), "gc"),
        (lambda store: MemoryCatalog().import_archive(None, None, print), "portable"),
        (lambda store: MemoryCatalog().fork(store.id, None, None, print), "fork"),
    ],
)
async def test_an_optional_operation_names_the_capability_it_lacks(store, call, capability):
    with pytest.raises(UsageError, match=f"lacks the capability `{capability}`"):
        await call(store)


async def test_a_read_only_directory_is_filled(store, tmp_path):
    directory = Step(FOLDER, b"d", None, Entry("directory", 0o555))
    assert not await take(store, directory, Step(FOLDER, b"d/a", None, file(store, b"new")))
    assert (tmp_path / "d/a").read_bytes() == b"new"
    assert (tmp_path / "d").stat().st_mode & 0o777 == 0o555


async def test_a_file_deleted_since_the_check_stays_deleted(store, tmp_path):
    assert await take(store, Step(FOLDER, b"a", file(store, b"old"), file(store, b"new")))
    [beside] = tmp_path.iterdir()
    assert beside.name != "a"
    assert beside.read_bytes() == b"new"


@pytest.mark.parametrize("name", ["HEAD", "index", "packed-refs", "refs/heads/main"])
async def test_the_fingerprint_follows_refs_and_the_index(store, tmp_path, name):
    (tmp_path / ".git/refs/heads").mkdir(parents=True)
    (tmp_path / ".git" / name).write_text("one")
    before = await store.repository_fingerprint(FOLDER, b".git")
    (tmp_path / ".git" / name).write_text("two")
    assert await store.repository_fingerprint(FOLDER, b".git") != before


async def test_a_branch_is_refused_and_an_undo_merges(tmp_path):
    (tmp_path / "a").write_text(LINES)
    store = await MemoryCatalog().attach(tmp_path)
    workspace = Workspace(Dependencies(store, OverlayProvider(), open_model=None))
    try:
        with pytest.raises(UsageError, match="cannot keep branches"):
            await workspace.new_session(branch="b")
        await (await workspace.new_session()).bash(sed("a", _3="theirs"))
        (tmp_path / "a").write_text(lines(_3="theirs", _20="mine"))
        await workspace.undo()
    finally:
        await workspace.close()
    assert (tmp_path / "a").read_text() == lines(_20="mine")
