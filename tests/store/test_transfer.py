import asyncio
import io
import json
import os
import socket
import sqlite3
import subprocess
import tarfile
from contextlib import closing, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import moorage
from moorage.core.errors import ConflictError, StateError, StoreError, UsageError
from moorage.core.progress import Meter, ignore_progress
from moorage.store.transfer.archive import ArchiveReader, write_archive
from moorage.store.transfer.members import Member
from tests.support.logs import collect
from tests.support.scripted import ScriptedModel, bash, say
from tests.support.trees import git, repository, snapshot, write

METER = Meter("", 1, ignore_progress)


async def export(folder, archive):
    async with moorage.open(folder) as workspace:
        return await workspace.maintenance.export(archive)


async def describe(folder):
    async with moorage.open(folder) as workspace:
        assert (await workspace.maintenance.fsck()).problems == []
        sessions = await workspace.sessions()
        logs = [await collect((await workspace.session(s.id)).events()) for s in sessions]
        return (
            snapshot(folder),
            sessions,
            logs,
            await workspace.turns(),
            await workspace.approvals(),
        )


async def unwind(folder):
    """The states that approving everything, and then undoing everything, pass through."""
    states = []
    async with moorage.open(folder) as workspace:
        for approval in await workspace.approvals():
            await workspace.approve(approval.id)
        with suppress(StateError, ConflictError):
            while True:
                states.append(snapshot(folder))
                await workspace.undo()
    return states


@pytest.fixture
async def archive(folder, tmp_path):
    write(folder, {"a": "mine"})
    async with moorage.open(folder, mode="trust") as workspace:
        await (await workspace.new_session()).bash("echo more >>a")
        await workspace.maintenance.export(tmp_path / "export.tar")
    return tmp_path / "export.tar"


def rewrite(archive, edit=lambda name, data: data, extra=()):
    """Change an archive and seal it again, as someone who knows the format could."""
    members = []
    for member in ArchiveReader(io.BytesIO(archive.read_bytes()), METER):
        if (data := edit(member.name, b"".join(member.chunks))) is not None:
            members.append(replace(member, size=len(data), chunks=[data]))
    with archive.open("wb") as file:
        write_archive([*members, *extra], file, METER)


async def assert_refused(archive, home, reason):
    before = snapshot(archive.parent), os.listdir(home / "workspaces")
    with pytest.raises(StoreError, match=reason):
        await moorage.import_workspace(archive, archive.parent / "new" / "copy")
    assert (snapshot(archive.parent), os.listdir(home / "workspaces")) == before


names = st.sampled_from([b"a", b"d", b"\xff\n", b" -x", "é".encode(), b"n" * 200, b"sha256"])
nodes = st.one_of(
    st.tuples(st.just("file"), st.binary(max_size=20) | st.just(bytes(70_000))),
    st.tuples(st.just("link"), st.sampled_from([b"/etc/passwd", b"../../x", b"a", b"\xfe" * 150])),
    st.tuples(st.sampled_from(["directory", "fifo"]), st.just(b"")),
)
trees = st.lists(
    st.tuples(
        st.lists(names, min_size=1, max_size=3),
        nodes,
        st.sampled_from([0o700, 0o755, 0o500, 0o1777, 0]),
        st.sampled_from([0, 1, -(10**9) - 5, 1_700_000_000_123_456_789]),
    ),
    max_size=8,
)
histories = st.lists(
    st.tuples(
        st.sampled_from(["auto", "ask", "trust", "read-only", "undo"]),
        st.sampled_from(
            ["echo x >>a", "rm -rf d", "mv a d", "ln -s /x l", r"printf '\xff'; seq 9999"]
        ),
    ),
    max_size=5,
)


def plant(folder, tree):
    for parts, (kind, content), mode, time in tree:
        path = os.path.join(os.fsencode(folder), *parts)
        if os.path.lexists(path) or os.path.realpath(path) != path:
            continue
        with suppress(OSError):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            if kind == "link":
                os.symlink(content, path)
                continue
            if kind == "file":
                with open(path, "wb") as file:
                    file.write(content)
            else:
                (os.mkdir if kind == "directory" else os.mkfifo)(path)
            os.utime(path, ns=(time, time))
            os.chmod(path, mode)


@settings(max_examples=20)
@given(trees, histories)
@pytest.mark.slow
def test_the_round_trip(tmp_path_factory, tree, history):
    top = tmp_path_factory.mktemp("trip")
    (top / "first").mkdir()
    plant(top / "first", tree)

    async def travel():
        async with moorage.open(top / "first") as workspace:
            for mode, command in history:
                with suppress(StateError, ConflictError):
                    if mode == "undo":
                        await workspace.undo()
                    else:
                        session = await workspace.new_session(mode=mode)
                        await session.bash(f"[ -p a ] || {{ {command}; }}")
        await export(top / "first", top / "first.tar")
        await moorage.import_workspace(top / "first.tar", top / "second")
        await export(top / "second", top / "second.tar")
        assert (top / "first.tar").read_bytes() == (top / "second.tar").read_bytes()
        assert await describe(top / "first") == await describe(top / "second")
        assert await unwind(top / "first") == await unwind(top / "second")

    asyncio.run(travel())


async def test_plain_tar_can_read_an_export(archive):
    shown = subprocess.run(["tar", "xOf", archive, "files/a"], capture_output=True, check=True)
    assert (shown.stdout, shown.stderr) == (b"minemore\n", b"")


async def test_damage_anywhere_is_refused_and_leaves_nothing(archive, home):
    whole = archive.read_bytes()
    for position in range(0, len(whole), 311):
        archive.write_bytes(whole[:position])
        await assert_refused(archive, home, "cut short|not a Moorage export")
        archive.write_bytes(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        await assert_refused(archive, home, "Cannot import")
    archive.write_bytes(whole + b"x")
    await assert_refused(archive, home, "digest")


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        (b"files/link/planted", "below something that is not a directory"),
        (b"files/link", "twice"),
        (b"files/../outside/planted", "not a plain path"),
        (b"files//planted", "not a plain path"),
        (b"files/" + b"n" * 256, "too long for this filesystem"),
        (b"settings.toml", "no part of one"),
        (b"blobs/" + b"0" * 64, "does not match its digest"),
    ],
)
async def test_a_member_cannot_reach_outside(archive, home, name, reason):
    (archive.parent / "outside").mkdir()
    link = Member(b"files/link", "symlink", target=bytes(archive.parent / "outside"))
    rewrite(archive, extra=[link, Member(name, size=1, chunks=[b"x"])])
    await assert_refused(archive, home, reason)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (b'"path":"a"', b'"path":"../a"', "outside the folder"),
        (b'"seq":3', b'"seq":9', "does not follow"),
        (b'"major":2', b'"major":3', "format 3"),
        (b'"type":"turn.completed"', b'"type":"turn.resumed"', "cannot take"),
        (b'"type":"command.started"', b'"type":"later.type"', "a result too many"),
        (b'"type":"command.finished"', b'"type":"later.type"', "ended with no result"),
    ],
)
async def test_a_forged_history_is_refused(archive, home, old, new, reason):
    rewrite(archive, lambda _, data: data.replace(old, new))
    await assert_refused(archive, home, reason)


async def test_missing_content_and_false_sizes_are_refused(archive, home):
    whole = archive.read_bytes()
    rewrite(archive, lambda name, data: None if name.startswith(b"blobs/") else data)
    await assert_refused(archive, home, "is missing")
    archive.write_bytes(whole)
    rewrite(archive, extra=[Member(b"files/huge", size=1 << 50)])
    await assert_refused(archive, home, "cut short")


async def test_an_archive_cannot_loosen_the_policy(archive, tmp_path):
    await moorage.import_workspace(archive, tmp_path / "copy")
    async with moorage.open(tmp_path / "copy") as workspace:
        session = await workspace.session()
        assert (await session.bash("rm a")).outcome == "pending"
        await session.configure(mode="trust")
        assert (await session.bash("rm a")).outcome == "applied"


@pytest.mark.parametrize(("mode", "outcome"), [("ask", "pending"), ("read-only", "discarded")])
async def test_an_archive_cannot_loosen_the_mode_of_the_settings(
    archive, home, tmp_path, mode, outcome
):
    (home / "settings.toml").write_text(f'mode = "{mode}"')
    await moorage.import_workspace(archive, tmp_path / "copy")
    async with moorage.open(tmp_path / "copy") as workspace:
        assert (await (await workspace.session()).bash("touch new")).outcome == outcome


async def test_an_archive_cannot_write_to_the_repository_that_it_lands_in(archive, tmp_path):
    (tmp_path / "project").mkdir()
    repository(tmp_path / "project", {"x": "x"})
    write(tmp_path / "project/.git", {"a": "minemore\n"})
    rewrite(archive, lambda _, data: data.replace(b'"root":"folder"', b'"root":"git"'))
    await moorage.import_workspace(archive, tmp_path / "project/copy")
    async with moorage.open(tmp_path / "project/copy") as workspace:
        with pytest.raises(ConflictError, match="git directory outside the folder"):
            await workspace.undo()


async def test_import_and_export_overwrite_nothing(archive, folder, tmp_path):
    with pytest.raises(UsageError, match="not an empty folder"):
        await moorage.import_workspace(archive, folder)
    with pytest.raises(UsageError, match="not an earlier export"):
        await export(folder, folder / "a")
    (tmp_path / "empty").mkdir()
    await moorage.import_workspace(archive, tmp_path / "empty")
    assert snapshot(tmp_path / "empty") == snapshot(folder)


async def test_what_a_later_minor_version_adds_survives(archive, folder, home, tmp_path):
    [directory] = (home / "workspaces").iterdir()
    manifest = json.loads((directory / "manifest.json").read_text())
    manifest |= {"version": {"major": 2, "minor": 7}, "later": ["kept"]}
    (directory / "manifest.json").write_text(json.dumps(manifest))
    with closing(sqlite3.connect(directory / "state.db")) as database, database:
        database.execute("ALTER TABLE events ADD COLUMN later TEXT")
        database.execute(
            "UPDATE events SET data = ? WHERE type = 'turn.completed'", [b'{"later":1}']
        )
        database.execute("UPDATE events SET type = 'later.type' WHERE type = 'effects.reported'")
    async with moorage.open(folder) as workspace:
        await (await workspace.session()).bash("echo again >>a")
        await workspace.maintenance.gc(0)
    await export(folder, archive)
    await moorage.import_workspace(archive, tmp_path / "copy")
    await export(tmp_path / "copy", archive)
    for kept in (b'"minor":7', b'"later":["kept"]', b'{"later":1}', b"later.type"):
        assert kept in archive.read_bytes()


async def test_what_cannot_be_carried_is_listed(folder, tmp_path, monkeypatch):
    repository(folder, {"a": "x"})
    git(folder, "worktree", "add", "-q", linked := tmp_path / "linked")
    os.link(linked / "a", linked / "twin")
    (linked / "a").chmod(0o4755)
    monkeypatch.chdir(linked)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    notes = " ".join((await export(linked, linked / "inside.tar")).not_carried)
    for word in ("git directory", "Hard links", "Set-user-ID", "sockets"):
        assert word in notes
    with tarfile.open(linked / "inside.tar") as opened:
        assert [name for name in opened.getnames() if "files/" in name] == ["files/a", "files/twin"]


async def test_a_fork_has_the_files_and_the_conversation_of_its_turn(folder, tmp_path):
    write(folder, {"mine": "0", "d/deep/x": "0"})
    commands = ["echo 1 >a", "mv d e; echo 2 >a; chmod 700 e", "rm -r e mine; ln -s a d"]
    model = ScriptedModel(
        *(reply for c in commands for reply in (bash(c), say("Done"))), then=say("Hi")
    )
    states = {}
    async with moorage.open(folder, mode="trust", model=model) as workspace:
        session = await workspace.new_session()
        for number in range(3):
            events = await collect(session.run(f"Task {number}"))
            states[events[-1].turn] = snapshot(folder)
        await session.undo()
        for turn, state in states.items():
            await workspace.maintenance.fork(tmp_path / turn, turn)
            assert snapshot(tmp_path / turn) == state
    first, second, _ = states
    async with moorage.open(tmp_path / second, model=model) as fork:
        await collect((await fork.session()).run("Next"))
        heard = str(model.requests[-1].messages)
        assert ("Task 1" in heard, "Task 2" in heard) == (True, False)
        await fork.undo()
        assert (await fork.maintenance.fsck()).ok
    assert snapshot(tmp_path / second) == states[first]
    assert snapshot(folder) == states[second]


@pytest.mark.parametrize("mode", [0, 0o300, 0o600])
async def test_a_directory_that_shuts_out_its_owner_keeps_its_mode(folder, tmp_path, mode):
    write(folder, {"shut/a": "x"})
    (folder / "shut").chmod(mode)
    async with moorage.open(folder, mode="trust", sandbox="overlay") as workspace:
        await workspace.maintenance.fork(tmp_path / "copy")
        result = await (await workspace.new_session()).bash("chmod 700 shut; rm -r shut")
    assert (tmp_path / "copy/shut").stat().st_mode & 0o777 == mode
    (tmp_path / "copy/shut").chmod(0o700)
    assert (result.outcome, os.listdir(folder)) == ("applied", [])


async def test_an_empty_folder_never_loses_its_history_unannounced(folder, tmp_path):
    (other := tmp_path / "other").mkdir()
    (tmp_path / "link").symlink_to(folder)
    async with moorage.open(folder, mode="trust") as workspace, moorage.open(other) as blank:
        session = await workspace.new_session()
        for name in (folder, tmp_path / "link"):
            with pytest.raises(UsageError, match="is being forked"):
                await workspace.maintenance.fork(name)
        assert (await workspace.maintenance.fork(tmp_path / "copy")).notes == []
    async with moorage.open(folder) as reopened:
        assert (await reopened.session()).id == session.id
    await export(other, tmp_path / "blank.tar")
    [note] = (await moorage.import_workspace(tmp_path / "blank.tar", folder)).notes
    assert f"reattach {workspace.id}" in note and blank.id not in note
    assert (await moorage.import_workspace(tmp_path / "blank.tar", other)).notes == []
