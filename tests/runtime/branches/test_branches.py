import asyncio
import os
import shutil
import sqlite3

import pytest

import moorage
from moorage.core.errors import ConflictError, NotFoundError, SandboxError, StateError, UsageError
from moorage.core.scope import Scope
from moorage.sandbox.overlay import OverlayProvider
from tests.support.command_line import moorage as command_line
from tests.support.history import LINES, lines, sed, turn_of
from tests.support.logs import assert_whole, collect
from tests.support.scripted import ScriptedModel, bash, say
from tests.support.trees import snapshot, write

WAIT = "echo waiting; until [ -e ${TMPDIR-/tmp}/go ]; do sleep 0.01; done"


@pytest.fixture
async def on_branch(workspace):
    return await workspace.new_session(branch="b")


@pytest.fixture
def branch(workspace):
    return workspace.branch("b")


async def out(session, command):
    result = await session.bash(command)
    assert result.exit_code == 0, result
    return result.stdout


async def waiting(session, command):
    is_there = asyncio.Event()
    turn = await session.start_bash(f"{command}; {WAIT}", on_output=lambda *_: is_there.set())
    await is_there.wait()
    return turn


async def test_it_shows_the_folder_as_it_is_now_beneath_its_own_changes(sandbox, folder, workspace):
    write(folder, {".env": "secret", "a": LINES, "gone": "x"})
    session, other = [await workspace.new_session(branch=name, mode="ask") for name in "bc"]
    assert (await session.bash(sed("a", _3="theirs") + "; rm gone")).outcome == "applied"
    write(folder, {".env": "newer", "later": "x", "a": lines(_20="mine")})
    assert await out(session, "ls; cat .env a") == "a\nlater\nnewer" + lines(_3="theirs")
    assert await out(other, "ls") == "a\ngone\nlater\n"
    result = await workspace.branch("b").merge()
    assert (result.outcome, (folder / "gone").exists()) == ("pending", True)
    with pytest.raises(StateError, match="waiting for approval"):
        await workspace.branch("b").merge()
    await workspace.approve()
    assert (
        (folder / "a").read_text() == await out(session, "cat a") == lines(_3="theirs", _20="mine")
    )
    assert (await workspace.branch("b").changes(), (folder / "gone").exists()) == ([], False)
    assert (await workspace.maintenance.fsck()).problems == []


async def test_a_deleted_file_stays_unseen_when_its_directory_goes(
    sandbox, folder, on_branch, branch
):
    write(folder, {"d/gone": "x", "d/other": "x"})
    await on_branch.bash("rm d/gone; touch d/new")
    shutil.rmtree(folder / "d")
    assert await out(on_branch, "ls d") == "new\n"
    await branch.merge()
    assert os.listdir(folder / "d") == ["new"]


async def test_what_is_not_merged_stays_and_is_merged_later(folder, workspace, on_branch, branch):
    write(folder, {"a": LINES})
    await on_branch.bash(sed("a", _2="one", _29="two") + "; touch b c")
    await branch.merge(only="b", hunks={"a": [1]})
    assert ((folder / "a").read_text(), sorted(os.listdir(folder))) == (lines(_2="one"), ["a", "b"])
    assert [(await workspace.diff(change)).added for change in await branch.changes()] == [1, 0]
    await on_branch.bash(sed("a", _15="three") + "; echo more >b")
    await branch.merge(mode="ask")
    await workspace.approve(only=["a", "b"])
    assert (folder / "a").read_text() == lines(_2="one", _15="three", _29="two")
    assert [change.path for change in await branch.changes()] == ["c"]
    await branch.merge(mode="ask")
    await workspace.deny()
    assert [change.path for change in await branch.changes()] == ["c"]
    for info in await workspace.sessions():
        assert_whole(await collect((await workspace.session(info.id)).events()))


async def test_an_overlap_is_a_conflict_but_build_output_is_not(folder, on_branch, branch):
    write(folder, {"a": LINES, "node_modules/built": "old"})
    await on_branch.bash(sed("a", _3="theirs") + "; echo theirs >node_modules/built")
    write(folder, {"a": lines(_3="mine"), "node_modules/built": "mine"})
    before = snapshot(folder)
    with pytest.raises(ConflictError) as refusal:
        await branch.merge()
    assert (refusal.value.paths, snapshot(folder)) == (("a",), before)
    await branch.merge(keep="incoming")
    assert (folder / "a").read_text() == lines(_3="theirs")
    assert (folder / "node_modules/built").read_text() == "mine"


async def test_a_file_that_is_saved_meanwhile_is_no_merge_base(
    sandbox, folder, workspace, on_branch
):
    write(folder, {"a": LINES})
    turn = await waiting(on_branch, sed("a", _3="theirs"))
    write(folder, {"a": lines(_20="mine")})
    await (await workspace.new_session(branch="b")).bash("touch ${TMPDIR-/tmp}/go")
    assert (await turn.result()).outcome == "conflict"


async def test_commands_on_one_branch_run_at_once_and_the_loser_again(
    sandbox, workspace, on_branch
):
    increment = "mkdir -p d; echo $(($(cat d/n 2>&-) + 1)) >d/m; mv d/m d/n"
    turn, other = await waiting(on_branch, increment), await workspace.new_session(branch="b")
    await other.bash(increment)
    await other.bash("touch ${TMPDIR-/tmp}/go")
    assert ((await turn.result()).outcome, await out(other, "cat d/n")) == ("applied", "2\n")


async def test_history_on_a_branch_is_apart_from_the_folders(folder, workspace, on_branch, branch):
    first = await turn_of(on_branch, "touch a b")
    await (await workspace.new_session()).bash("touch in-folder")
    await on_branch.bash("touch c")
    await workspace.undo(first, only="a")
    assert [c.path for c in await branch.changes()] == ["b", "c"]
    await branch.restore(first)
    assert await out(on_branch, "ls") == "a\nb\nin-folder\n"
    await workspace.undo()
    assert (os.listdir(folder), await out(on_branch, "ls")) == ([], "a\nb\n")
    assert [turn.title for turn in await workspace.turns(in_folder=True, limit=1)] == [
        "touch in-folder"
    ]
    assert [turn.id for turn in await workspace.turns(branch="b", path="b")] == [first]
    assert (await (await workspace.session()).info()).branch is None


async def test_it_survives_a_restart_a_lost_layer_gc_and_an_export(folder, home, tmp_path):
    write(folder, {"old": "x" * 300_000})
    async with moorage.open(folder) as workspace:
        await (await workspace.new_session(branch="b")).bash("mv old new; seq 90000 >big")
        await (await workspace.new_session()).bash("touch later")
        await workspace.maintenance.gc(0)
        await workspace.maintenance.export(tmp_path / "export")
    [layer] = home.glob("workspaces/*/scratch/branch-*")
    shutil.rmtree(layer)
    await moorage.import_workspace(tmp_path / "export", tmp_path / "imported")
    for place in (folder, tmp_path / "imported"):
        write(place, {"old": "changed since"})
        async with moorage.open(place) as workspace:
            session = await workspace.session(branch="b")
            assert (
                await out(session, "ls; wc -c <new; wc -l <big")
                == "big\nlater\nnew\n300000\n90000\n"
            )


async def test_two_open_workspaces_see_each_others_work(folder, on_branch):
    async with moorage.open(folder) as second:
        sessions = [on_branch, await second.new_session(branch="b")]
        for session in sessions * 3:
            await session.bash("echo x >>log")
        await second.branch("b").merge()
        write(folder, {"log": "mine\n"})
        assert await out(on_branch, "cat log") == "mine\n"
        await second.undo(keep="incoming")
    assert await out(on_branch, "cat log") == "x\n" * 6


async def test_dropping_and_recovering(workspace, on_branch, branch):
    await on_branch.bash("touch a")
    await branch.drop()
    assert await workspace.branches() == []
    with pytest.raises(NotFoundError, match="branch recover b"):
        await branch.merge()
    await branch.recover()
    assert await out(on_branch, "ls") == "a\n"
    await branch.drop()
    assert await out(await workspace.new_session(branch="b"), "ls") == ""
    assert [(info.name, info.changes) for info in await workspace.branches()] == [("b", 0)]


async def test_bad_requests_each_get_one_message(workspace, on_branch, branch):
    for name in ("", "../x", "a b", "-a", "a..b", "a/", "a.lock", "é", "a\n", "a" * 101):
        with pytest.raises(UsageError, match="not a valid name"):
            await workspace.new_session(branch=name)
    for request in (branch.merge, branch.drop, branch.undo, branch.changes, branch.recover):
        with pytest.raises(NotFoundError, match="no branch b"):
            await request()
    turn = await waiting(on_branch, "true")
    assert [info.running for info in await workspace.branches()] == [True]
    for request in (branch.merge, branch.drop):
        with pytest.raises(StateError, match="something is running"):
            await request()
    turn.cancel()
    await turn.wait()
    with pytest.raises(StateError, match="nothing to merge"):
        await branch.merge()


async def test_a_provider_without_the_capability_runs_nothing(folder):
    class Older(OverlayProvider):
        capabilities = OverlayProvider.capabilities - {"branches"}

    async with moorage.open(folder, sandbox=Older()) as workspace:
        with pytest.raises(SandboxError, match="cannot run commands on a branch"):
            await (await workspace.new_session(branch="b")).bash("touch a")
    assert os.listdir(folder) == []


async def test_each_branch_has_its_own_port_3000(workspace):
    sessions = {name: await workspace.new_session(branch=name) for name in ("one", "two")}
    for session in sessions.values():
        await session.bash("python3 -m http.server -b 127.0.0.1 3000", background=True)
    for name, session in sessions.items():
        await session.bash(f"echo {name} >name")
        fetch = "curl -sf --noproxy '*' --retry 9 --retry-all-errors 127.0.0.1:3000/name"
        assert await out(session, fetch) == f"{name}\n"
    with pytest.raises(StateError, match="something is running"):
        await workspace.branch("one").drop()


async def test_a_scope_hides_the_branchs_own_files(sandbox, on_branch):
    await on_branch.bash("mkdir private; echo CLASSIFIED >private/a")
    search = "grep -rs CLASSIFIED . /run; echo x >private/b"
    result = await on_branch.bash(search, scope=Scope(hidden=("private",)))
    assert (result.stdout, result.exit_code, result.changes) == ("", 1, [])


async def test_reading_an_open_database_is_no_change(folder, on_branch):
    database = sqlite3.connect(folder / "app.db", isolation_level=None)
    database.executescript(
        "PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (7)"
    )
    query = "c = sqlite3.connect('app.db'); print(*c.execute('SELECT n FROM t')); c.close()"
    result = await on_branch.bash(f'python3 -c "import sqlite3; {query}"')
    database.close()
    assert (result.stdout, result.outcome) == ("(7,)\n", "unchanged")


@pytest.mark.parametrize("name", [None, "b"])
async def test_the_agent_goes_back_by_itself(sandbox, folder, name):
    write(folder, {"a": LINES})
    commands = [
        sed("a", _3="good"),
        sed("a", _10="bad"),
        "touch worse",
        "history",
        "history revert 2",
    ]
    commands += ["history revert 9", "touch b; history revert 1", "cat a; ls"]
    model = ScriptedModel(*map(bash, commands), say("Done"))
    async with moorage.open(folder, model=model) as workspace:
        await collect((await workspace.new_session(branch=name)).run("Go"))
    told = [
        message.content for message in model.requests[-1].messages if hasattr(message, "call_id")
    ]
    assert "3  touch worse\n    created worse" in told[3]
    assert "no command 9" in told[5] and "changes nothing else" in told[6]
    assert told[7].endswith(lines(_3="good") + "a\nb")


async def test_going_back_is_under_the_policy(folder, workspace):
    session = await workspace.new_session(mode="trust")
    await session.bash("touch a")
    await session.configure(mode="ask")
    assert (await session.bash("history revert 1")).outcome == "pending"
    await workspace.approve()
    assert os.listdir(folder) == []


@pytest.mark.slow
async def test_a_job_keeps_other_processes_from_dropping_or_merging_its_branch(folder, workspace):
    session = await workspace.new_session(branch="b")
    await session.bash("echo 1 >one")
    await session.bash("echo 2 >two; sleep 600", background=True)
    assert workspace.presences() == []
    for words in (["branch", "drop"], ["merge"]):
        refused = await asyncio.to_thread(command_line, *words, "b", "-C", folder)
        assert refused.returncode == 1 and "something is running on it" in refused.stderr
    await session.stop_job(1)
    assert (await asyncio.to_thread(command_line, "merge", "b", "-C", folder)).returncode == 0
    assert sorted(os.listdir(folder)) == ["one", "two"]


async def test_a_branch_names_the_turns_of_its_merges(workspace, folder):
    branch = workspace.branch("work")
    await (await workspace.new_session(branch="work")).bash("touch a b")
    await branch.merge(dry_run=True)
    assert await branch.merges() == []
    await branch.merge(only=["a"])
    pending = await branch.merge(mode="ask")
    waiting, applied = await branch.merges()
    assert (waiting.state, applied.state) == ("waiting", "completed")
    assert (await workspace.approval(pending.id)).turn == waiting.id
    await workspace.undo(applied.id)
    assert not any(folder.iterdir())
