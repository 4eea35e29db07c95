"""What is stored for a change, and that it all comes back."""

import os
import random
import shutil
import sqlite3
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import moorage
from moorage.core.blobs import digest_of
from moorage.core.errors import NotFoundError, StateError
from moorage.store import layout
from moorage.store.content import chunking
from moorage.store.content.reading import Blobs
from moorage.store.content.writing import Batch
from moorage.store.sqlite import database
from moorage.store.sqlite.blobs import SqliteContent
from moorage.store.transfer.deltas import expanded
from moorage.store.transfer.members import Member
from tests.support.command_line import moorage as run_moorage
from tests.support.history import turn_of
from tests.support.trees import repository, snapshot, stored_size, write

WORDS = b"".join(b"export const value%d = compute(%d);\n" % (n, n * n) for n in range(3000))


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


async def run(folder, *commands, **options):
    async with moorage.open(folder, mode="trust", **options) as workspace:
        session = await workspace.new_session()
        return [await turn_of(session, command) for command in commands]


@pytest.mark.parametrize(
    "command", ["echo {} >>data", pytest.param("sed -i '1i {}' data", marks=pytest.mark.slow)]
)
async def test_fifty_small_edits_of_a_large_file(folder, home, tmp_path, command):
    write(folder, {"data": (original := noise(2_000_000))})
    turns = await run(folder, *map(command.format, range(50)))
    assert stored_size(home) < 6_000_000
    async with moorage.open(folder) as workspace:
        assert (await workspace.maintenance.export(tmp_path / "a.tar")).size < 8_000_000
        await workspace.restore(turns[0])
        await workspace.undo(turns[0])
    assert (folder / "data").read_bytes() == original


def test_a_small_edit_loads_no_library_for_storage(folder):
    write(folder, {"a": WORDS[:8000]})
    profiled = {"PYTHONPROFILEIMPORTTIME": "1"}
    loaded = run_moorage("exec", "echo x >>a", "-C", folder, environ=profiled).stderr
    assert "moorage.store.content.writing" in loaded
    assert [name for name in ("zstd", "blake3", "fastcdc") if name in loaded] == []


async def test_an_archive_with_deltas_comes_back_whole(folder, tmp_path):
    write(folder, {"data": (original := noise(300_000))})
    await run(folder, "echo 1 >>data", "sed -i '1i 2' data", "mv data moved")
    async with moorage.open(folder) as workspace:
        first = await workspace.maintenance.export(tmp_path / "a.tar")
    with tarfile.open(tmp_path / "a.tar") as archive:
        assert sum(name.startswith("deltas/") for name in archive.getnames()) == 2
    await moorage.import_workspace(tmp_path / "a.tar", copy := tmp_path / "copy")
    async with moorage.open(copy) as workspace:
        assert await workspace.maintenance.export(tmp_path / "b.tar") == first
        for _ in range(3):
            await workspace.undo()
    assert snapshot(copy)[b"data"][1] == original


@pytest.mark.parametrize(
    "delta",
    [b"", b"x\n", b"3\n4\nfour", b"%d\n" % 2**40, b"3\n" + b"0" * 64 + b" 0 3\n", b"3\n-1\n"],
)
def test_a_malformed_delta_is_refused(delta):
    def read(digest, start, end):
        raise NotFoundError("It is not stored.")

    with pytest.raises(ValueError, match="is damaged"):
        list(expanded(Member(b"deltas/x", chunks=[delta]), read)[0])


@pytest.mark.parametrize(
    "command",
    [
        "mv Video Movies",
        "mv Video/film film",
        "chmod -R 700 Video",
        "mv Video/film old; touch Video/film",
    ],
)
async def test_a_rename_or_a_chmod_stores_no_content(sandbox, folder, home, tmp_path, command):
    clips = {f"Video/clip{number}": noise(30_000, number + 1) for number in range(10)}
    write(folder, {"Video/film": noise(5_000_000), **clips})
    before = snapshot(folder)
    first, _ = await run(folder, "true", command)
    after = snapshot(folder)
    async with moorage.open(folder) as workspace:
        await workspace.maintenance.fork(tmp_path / "fork", first)
        await workspace.undo()
        assert snapshot(folder) == before == snapshot(tmp_path / "fork")
        await workspace.redo()
        assert (await workspace.maintenance.fsck()).problems == []
    assert snapshot(folder) == after
    assert stored_size(home) < 500_000


async def test_a_rename_waits_for_approval_and_travels_in_an_export(folder, tmp_path):
    write(folder, {"a": (content := noise(200_000))})
    await run(folder, "mv a b")
    async with moorage.open(folder, mode="ask") as workspace:
        await (await workspace.new_session()).bash("mv b c")
        assert (await workspace.maintenance.export(tmp_path / "a.tar")).not_carried == []
    await moorage.import_workspace(tmp_path / "a.tar", copy := tmp_path / "copy")
    async with moorage.open(copy) as workspace:
        await workspace.approve()
        assert await workspace.read_blob(digest_of(content)) == content
        await workspace.undo()
        await workspace.undo()
    assert list(snapshot(copy)) == [b"a"]


async def test_a_moved_file_that_was_edited_since_is_moved_back_as_it_is(folder, tmp_path):
    write(folder, {"a": WORDS})
    first, _ = await run(folder, "true", "mv a b")
    write(folder, {"b": b"mine\n" + WORDS})
    async with moorage.open(folder) as workspace:
        with pytest.raises(NotFoundError):
            await workspace.read_blob(digest_of(WORDS))
        notes = (await workspace.maintenance.fork(tmp_path / "fork", first)).notes
        await workspace.undo()
    assert snapshot(folder) == snapshot(tmp_path / "fork")
    assert (folder / "a").read_bytes() == b"mine\n" + WORDS
    assert any(note.endswith("copied as they are now: a.") for note in notes)


@pytest.mark.parametrize(
    "command", ["rm -r d", "mv d/a d/b", "cp -p d/a copy", "mv d e; echo x >>e/a", ": >d/a"]
)
async def test_what_only_looks_like_a_move_is_stored(sandbox, folder, command):
    write(folder, {"d/a": noise(9000), "d/b": noise(9000, 1), "d/e/c": noise(9000, 2)})
    before = snapshot(folder)
    await run(folder, command)
    after = snapshot(folder)
    async with moorage.open(folder) as workspace:
        await workspace.undo()
        assert snapshot(folder) == before
        await workspace.redo()
        assert (await workspace.maintenance.fsck()).problems == []
    assert snapshot(folder) == after


async def test_undo_never_deletes_the_file_that_stands_in_for_dropped_content(folder):
    made, _, _ = await run(folder, "seq 9999 >a", "true", "true")
    async with moorage.open(folder) as workspace:
        await workspace.maintenance.gc(0)
    await run(folder, "mv a b")
    async with moorage.open(folder) as workspace:
        await workspace.undo()
        with pytest.raises(StateError, match="no longer stored"):
            await workspace.undo(made)
    assert os.listdir(folder) == ["a"]


async def test_many_text_files_and_their_events_are_compressed(folder, home):
    write(folder, {"source": WORDS * 10})
    await run(folder, "true")
    empty = stored_size(home)
    await run(folder, "mkdir out; cat -n source | split -b 4000 - out/")
    assert stored_size(home) - empty < sum(p.stat().st_size for p in folder.glob("out/*")) / 2
    async with moorage.open(folder) as workspace:
        assert (await workspace.maintenance.fsck()).problems == []
        await workspace.undo()
    assert os.listdir(folder) == ["source"]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE contents SET data = substr(data, 37) WHERE encoding = 'chunks'",
        # The first chunk's size, in the list, becomes far too large.
        "UPDATE contents SET data = CAST(substr(data, 1, 32) || x'7f' || substr(data, 34) AS BLOB) "
        "WHERE encoding = 'chunks'",
        "UPDATE contents SET start = start + 1 WHERE pack NOT NULL",
        "UPDATE contents SET pack = 'packs/gone-1' WHERE pack NOT NULL",
        "DELETE FROM contents WHERE start > 0",
    ],
)
async def test_damage_is_found_and_never_restored(folder, home, damage):
    write(folder, {"a": WORDS})
    await run(folder, "rm a")
    [path] = home.glob("workspaces/*/state.db")
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(damage)
    async with moorage.open(folder) as workspace:
        [problem] = (await workspace.maintenance.fsck()).problems
        with pytest.raises(StateError):
            await workspace.undo()
    assert "is damaged" in problem and os.listdir(folder) == []


edits = st.tuples(st.floats(0, 1), st.integers(0, 90_000), st.integers(0, 90_000), st.booleans())


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(edits, min_size=1, max_size=5), st.integers(1, 200_000), st.data())
def test_any_versions_in_any_blocks_are_read_back_from_any_offset(changes, block, data):
    directory = Path(tempfile.mkdtemp()) / "workspaces" / "w"
    layout.make_directory(directory)
    with (
        closing(database.connect(directory / "state.db")) as connection,
        closing(SqliteContent(directory)) as table,
    ):
        database.migrate(connection)
        streams, content, block = chunking.Streams(table), WORDS, block + 5000
        for seed, (where, removed, added, is_text) in enumerate(changes):
            at, new = int(where * len(content)), WORDS[:added] if is_text else noise(added, seed)
            content = content[:at] + new + content[at + removed :]
            blocks = [content[start : start + block] for start in range(0, len(content), block)]
            table.add([row := streams.store(blocks, len(content))])
            assert (row.name, row.size) == (digest_of(content), len(content))
            offset, size = (data.draw(st.integers(0, len(content) + 9)) for _ in range(2))
            assert Blobs(table, {}).read(row.name, offset, size) == content[offset:][:size]
            assert Batch(Blobs(table, {})).read(row.name) == content
    shutil.rmtree(directory.parent.parent)


async def test_a_fork_names_every_file_that_it_cannot_vouch_for(folder, tmp_path):
    repository(folder, {"tracked.txt": "0", "kept.txt": "0"})
    write(folder, {"shared.txt": "0\n", "docs/unseen.txt": "0", "calm/file": "0"})
    _, first = await run(
        folder, "echo 0 >old.txt; echo 0 >later.txt", "sleep 0.05; echo 1 >own.txt"
    )
    write(folder, {"shared.txt": "mine\n", **{f"new{number}": "" for number in range(60)}})
    for name in ("old.txt", "later.txt", "tracked.txt", "docs/unseen.txt"):
        (folder / name).unlink()
    await run(folder, "echo 2 >>shared.txt; echo 2 >later.txt; echo 2 >own.txt")
    async with moorage.open(folder) as workspace:
        notes = (await workspace.maintenance.fork(tmp_path / "fork", first)).notes
    named = {note.split()[0]: note.rpartition(": ")[2][:-1].split(", ") for note in notes}
    assert "shared.txt" in named["Changed"]
    assert named["Deleted"] == ["later.txt", "old.txt", "tracked.txt"]
    assert named["Files"] == ["./", "docs/"]
    assert all(f"new{number}" in " ".join(notes) for number in range(60))
    assert not any(name in " ".join(notes) for name in ("own.txt", "kept.txt", "calm"))
