import asyncio
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import moorage
from moorage.core.errors import ConflictError, NotFoundError, StateError, UsageError
from tests.support.history import LINES, lines, sed
from tests.support.logs import assert_whole, collect
from tests.support.scripted import ScriptedModel, bash, say
from tests.support.trees import repository, snapshot, write


@pytest.fixture
async def asking(workspace):
    return await workspace.new_session(mode="ask")


async def test_an_edit_to_other_lines_is_merged_on_approval(sandbox, folder, workspace, asking):
    write(folder, {"a": LINES})
    await asking.bash("echo end >>a")
    write(folder, {"a": lines(_1="mine")})
    await workspace.approve()
    assert (folder / "a").read_text() == lines(_1="mine") + "end\n"
    await workspace.undo()
    assert (folder / "a").read_text() == lines(_1="mine")


async def test_paths_warns_and_only_selects(folder, workspace, session):
    write(folder, {"d1": "1", "d2": "2"})
    await session.bash("rm d1 d2")
    with pytest.warns(UserWarning, match="`only`"):
        await (await workspace.decide(None, approved=True, paths=["d1"])).wait()
    assert os.listdir(folder) == []
    await workspace.undo()
    pending = await session.bash("rm d1 d2")
    result = await (await workspace.decide(None, approved=True, only=["d1"])).result()
    assert (os.listdir(folder), [change.path for change in result.changes]) == (["d2"], ["d1"])
    await workspace.apply(pending.id)
    assert os.listdir(folder) == []
    assert_whole(await collect(session.events()))


async def test_hunks_are_approved_and_the_rest_applied_later(folder, workspace, asking):
    write(folder, {"a": LINES})
    pending = await asking.bash(
        sed("a", _2="one", _15="two", _29="three") + "; mkdir d; touch d/b d/c"
    )
    await workspace.approve(only="d/b", hunks={"a": [1, 3]})
    assert (folder / "a").read_text() == lines(_2="one", _29="three")
    assert os.listdir(folder / "d") == ["b"]
    await workspace.apply(pending.id)
    assert (folder / "a").read_text() == lines(_2="one", _15="two", _29="three")
    with pytest.raises(StateError, match="already has these changes"):
        await workspace.apply(pending.id)


async def test_the_model_is_told_exactly_what_was_kept(folder):
    write(folder, {"a": LINES})
    model = ScriptedModel(bash(sed("a", _2="x", _29="y") + "; touch b c"), then=say("Done"))
    async with moorage.open(folder, model=model, mode="ask") as workspace:
        await collect((await workspace.new_session()).run("Go"))
        await workspace.approve(only="b", hunks={"a": [2]})
    told = model.requests[-1].messages[-1].content
    assert "Applied: modified a, created b\n" in told
    assert "Denied, and not applied: created c." in told
    assert "Of a, only some hunks were applied" in told


@pytest.mark.parametrize(
    ("command", "selection", "words"),
    [
        ("mv a b", {"only": "a"}, "half of a rename"),
        ("mv a other", {"only": "a"}, "half of a rename"),
        ("echo >>a; git commit -qam x", {"only": ["a", ".git/refs"]}, "part of git's own files"),
        ("rm a; mkdir a; touch a/b", {"only": "a/b"}, "to become a directory"),
        ("echo >>a", {"only": "b"}, "did not change b"),
        ("echo >>a", {"hunks": {"a": [2]}}, "has 1 hunk, so there is no hunk 2"),
        ("printf '\\0' >>a", {"hunks": {"a": [1]}}, "it is binary"),
        ("mkdir d; touch d/b", {"hunks": {"d": [1]}}, "it is a directory"),
        ("echo >>a", {"only": "a", "always": True}, "this once"),
    ],
)
async def test_a_bad_selection_leaves_it_pending(
    folder, workspace, asking, command, selection, words
):
    repository(folder, {"a": LINES, "other": "other"})
    before, pending = snapshot(folder), await asking.bash(command)
    with pytest.raises((UsageError, NotFoundError), match=words):
        await workspace.approve(**selection)
    assert (snapshot(folder), (await workspace.approval()).id) == (before, pending.id)


async def test_an_overlap_keeps_the_work_for_apply(folder, workspace, asking):
    write(folder, {"a": LINES})
    pending = await asking.bash(sed("a", _3="theirs") + "; touch b")
    write(folder, {"a": lines(_3="mine", _20="mine too")})
    result = await (await workspace.decide(None, approved=True)).result()
    assert (result.outcome, result.kept, os.listdir(folder)) == ("conflict", True, ["a"])
    with pytest.raises(ConflictError, match="changed since: a"):
        await workspace.apply(pending.id)
    await workspace.apply(pending.id, only="b")
    await workspace.apply(pending.id, force=True)
    assert (folder / "a").read_text() == lines(_3="theirs", _20="mine too")
    await workspace.undo()
    assert (folder / "a").read_text() == lines(_3="mine", _20="mine too")


@pytest.mark.parametrize("times_out", [False, True])
@pytest.mark.slow
async def test_an_edit_made_while_it_ran_is_not_overwritten_unasked(
    sandbox, folder, workspace, trusted, times_out
):
    write(folder, {"a": LINES})
    is_written, wait = asyncio.Event(), "until [ -e ${TMPDIR-/tmp}/go ]; do sleep 0.01; done"
    turn = await trusted.start_bash(
        f"echo end >>a; touch b; echo written; {wait}",
        on_output=lambda *_: is_written.set(),
        timeout=2 if times_out else 60,
    )
    await is_written.wait()
    write(folder, {"a": lines(_1="mine")})
    if not times_out:
        await (await workspace.new_session()).bash("touch ${TMPDIR-/tmp}/go")
    result = await turn.result()
    assert (result.outcome, result.kept) == ("discarded" if times_out else "conflict", True)
    with pytest.raises(ConflictError) as refusal:
        await workspace.apply(turn.id)
    assert refusal.value.files[0].reason == "was changed while the command ran"
    await workspace.apply(result.id, keep="current")
    assert ((folder / "a").read_text(), (folder / "b").exists()) == (lines(_1="mine"), True)


async def test_denied_changes_can_be_applied_after_a_restart(folder):
    async with moorage.open(folder, mode="ask") as workspace:
        pending = await (await workspace.new_session()).bash("head -c 300000 /dev/urandom >a")
        await workspace.deny()
    async with moorage.open(folder) as workspace:
        await workspace.maintenance.gc()
        assert [kept.id for kept in await workspace.kept_changes()] == [pending.id]
        await workspace.apply(pending.id)
        assert not (await workspace.maintenance.fsck()).problems
    assert (folder / "a").stat().st_size == 300000


async def test_what_a_read_only_session_discards_cannot_be_applied(workspace):
    result = await (await workspace.new_session(mode="read-only")).bash("touch a")
    with pytest.raises(NotFoundError):
        await workspace.apply(result.id)


@pytest.mark.slow
@pytest.mark.parametrize("verb", ["approve", "merge", "undo"])
async def test_a_database_is_not_replaced_under_a_newer_log(folder, workspace, verb):
    opening = "import os, sqlite3; db = sqlite3.connect('db', isolation_level=None)"
    with closing(sqlite3.connect(folder / "db")) as db:
        db.executescript("pragma journal_mode = wal; create table t (a)")
    session = await workspace.new_session(
        mode="ask" if verb == "approve" else "trust", branch="b" if verb == "merge" else None
    )
    await session.bash(f"""python3 -c "{opening}; db.execute('create table u (a)'); db.close()" """)
    crash = f"{opening}; db.execute('insert into t values (zeroblob(9000))'); os._exit(0)"
    subprocess.run([sys.executable, "-c", crash], cwd=folder, check=True)
    before = snapshot(folder)
    if verb == "approve":
        await workspace.approve()
        assert [kept.outcome for kept in await workspace.kept_changes()] == ["conflict"]
    else:
        with pytest.raises(ConflictError, match="db has newer changes in db-wal"):
            await (workspace.branch("b").merge() if verb == "merge" else workspace.undo())
    assert snapshot(folder) == before
