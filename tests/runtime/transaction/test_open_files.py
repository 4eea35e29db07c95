"""Files keep their identity, and one that another program is writing is never taken from it."""

import os
import sys

import pytest

import moorage
from tests.support.command_line import moorage as command_line
from tests.support.outside import python_program, while_running
from tests.support.trees import snapshot, write

ERASING = "db.execute('pragma secure_delete = on'); "
SQLITE = (
    "python3 -c \"import sqlite3; db = sqlite3.connect('app.db', isolation_level=None); "
    "print(db.execute('{}').fetchall()); db.close()\""
)


@pytest.fixture
def log(folder):
    write(folder, {"app.log": "first\n", "other.log": "other\n"})
    with open(folder / "app.log", "a", buffering=1) as file:
        yield file


@pytest.mark.parametrize(
    ("command", "path", "added"),
    [
        ("mkdir logs && mv *.log logs/", "logs/app.log", ""),
        ("chmod 600 app.log", "app.log", ""),
        ("echo x >>app.log", "app.log", "x\n"),
        ("mv app.log other.log", "other.log", ""),
        ("mv other.log old.log; mv app.log other.log; : >app.log", "other.log", ""),
    ],
)
@pytest.mark.parametrize("meanwhile", [pytest.param("", marks=pytest.mark.slow), "meanwhile\n"])
async def test_an_open_log_goes_on(sandbox, folder, log, trusted, command, path, added, meanwhile):
    result = await while_running(trusted, command, lambda: log.write(meanwhile))
    log.write("after\n")
    assert result.outcome == "applied", result
    assert (folder / path).read_text() == f"first\n{meanwhile}{added}after\n"


async def test_a_log_that_grows_is_approved_undone_and_redone(sandbox, folder, log, workspace):
    session = await workspace.new_session(mode="ask")
    await session.bash("mkdir logs && mv *.log logs/ && chmod 600 logs/app.log")
    for step in (workspace.approve, session.undo, session.redo, session.undo):
        log.write("line\n")
        await step()
    log.write("last\n")
    assert (folder / "app.log").read_text() == "first\n" + "line\n" * 4 + "last\n"
    assert (sorted(os.listdir(folder)), (folder / "app.log").stat().st_mode) == (
        ["app.log", "other.log"],
        0o100644,
    )


async def test_open_files_that_look_alike_are_told_apart(sandbox, folder, trusted):
    with open(folder / "a", "a", buffering=1) as a, open(folder / "b", "a", buffering=1) as b:
        os.utime(folder / "b", (5, 5))
        await trusted.bash("mv a z; mv b y")
        a.write("a")
        b.write("b")
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"z": "a", "y": "b"}


@pytest.mark.parametrize(
    "command",
    ["rm app.log", "echo x >app.log", "sed -i s/f/F/ app.log", "cp -p app.log old; : >app.log"],
)
@pytest.mark.parametrize("mode", ["auto", "trust"])
async def test_an_open_file_is_not_replaced(sandbox, folder, log, workspace, mode, command):
    before = snapshot(folder)
    result = await (await workspace.new_session(mode=mode)).bash(f"echo said; touch n; {command}")
    assert (result.outcome, result.conflicts, result.stdout) == ("conflict", ("app.log",), "said\n")
    assert f"(process {os.getpid()})" in result.notes[-1]
    assert (snapshot(folder), await workspace.approvals()) == (before, [])


async def test_nor_by_an_approval_an_undo_or_an_upload(folder, workspace, session, tmp_path):
    write(folder, {"a": "mine"})
    await session.bash("echo made >b")
    await session.bash("rm a")
    with open(folder / "a", "a"), open(folder / "b", "a"), open(tmp_path / "up", "w+b") as upload:
        result = await (await workspace.decide(None, approved=True)).result()
        assert (result.outcome, result.conflicts) == ("conflict", ("a",))
        with pytest.raises(moorage.ConflictError, match="b is open for writing"):
            await session.undo()
        with pytest.raises(moorage.ConflictError, match="a is open for writing"):
            await workspace.files.upload(session.id, "a", upload, replace=True)
    await session.undo()
    assert snapshot(folder).keys() == {b"a"}


async def test_a_rewrite_of_a_busy_log_is_not_taken_for_an_append(sandbox, folder, log, trusted):
    log.write("secret\nthird\n")
    command = 'kept=$(grep -v secret app.log); echo "$kept" >app.log'
    result = await while_running(trusted, command, lambda: log.write("meanwhile\n"))
    assert result.outcome == "conflict"


async def test_a_file_that_is_only_read_elsewhere_is_replaced(folder, trusted):
    write(folder, {"a": "old"})
    with open(folder / "a"):
        assert (await trusted.bash("echo new >a")).outcome == "applied"


def database(folder, journal_mode):
    return python_program(
        folder,
        "import sqlite3; db = sqlite3.connect('app.db', isolation_level=None)\n"
        f"db.execute('pragma journal_mode = {journal_mode}'); db.execute('create table t (n)')\n"
        "insert = lambda count: [db.execute('insert into t values (1)') for _ in range(count)]\n"
        "insert(3)",
    )


def rows_in(folder):
    count = "sqlite3.connect('app.db').execute('select count(*) from t').fetchone()[0]"
    with python_program(folder, "import sqlite3") as reader:
        return int(reader(count))


@pytest.mark.parametrize("meanwhile", [0, 2])
async def test_a_select_leaves_an_open_database_alone(sandbox, folder, session, meanwhile):
    with database(folder, "wal") as app:
        inodes = {path.name: path.stat().st_ino for path in folder.iterdir()}
        query = SQLITE.format("select count(*) from t")
        result = await while_running(
            session, f"n=$({query}); echo $n", lambda: app(f"insert({meanwhile})")
        )
        assert (result.exit_code, result.outcome, result.approvals) == (0, "unchanged", ())
        assert result.stdout.startswith("[(3,)]")
        assert {path.name: path.stat().st_ino for path in folder.iterdir()} == inodes
        app("insert(10)")
    assert rows_in(folder) == 13 + meanwhile


@pytest.mark.parametrize("journal_mode", ["delete", "wal"])
def test_an_insert_into_an_open_database_is_refused(sandbox, folder, journal_mode):
    with database(folder, journal_mode) as app:
        done = command_line("exec", "-C", folder, SQLITE.format("insert into t values (2)"))
        program = os.path.basename(sys.executable)[:15]
        assert (done.returncode, done.stdout) == (125, "[]\n")
        assert f"app.db is open for writing in {program} (process {app.pid})" in done.stderr
        assert "Applied" not in done.stderr
        app("insert(10)")
    assert rows_in(folder) == 13


async def test_a_rename_keeps_links_holes_attributes_and_the_directory(sandbox, folder, trusted):
    write(folder, {"d/a": "a", "d/e/b": "b", "d/edited": "1"})
    os.link(folder / "d/a", folder / "twin")
    os.truncate(folder / "d/e/b", 4 << 20)
    os.setxattr(folder / "d/e/b", "user.note", b"kept")

    def identities(top):
        statuses = [(folder / top / name).stat() for name in ("", "a", "e", "e/b")]
        note = os.getxattr(folder / top / "e/b", "user.note")
        return note, [(each.st_ino, each.st_nlink, each.st_blocks) for each in statuses]

    before = identities("d")
    assert (await trusted.bash("mv d moved; echo 2 >moved/edited")).outcome == "applied"
    assert identities("moved") == before
    await trusted.undo()
    assert (identities("d"), (folder / "d/edited").read_text()) == (before, "1")


async def test_parting_hard_links_is_reported(sandbox, folder, session):
    write(folder, {"a": "1\n"})
    os.link(folder / "a", folder / "b")
    assert "hard links to a" in (await session.bash("echo 2 >>a")).notes[0]


@pytest.mark.slow
async def test_a_delete_that_restores_earlier_bytes_is_not_taken_for_a_read(folder, session):
    with database(folder, "wal"):
        query = SQLITE.format("delete from t").replace("None); ", "None); " + ERASING)
        assert (await session.bash(query)).outcome == "conflict"
