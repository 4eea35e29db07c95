import asyncio
import os
import shutil
import signal
import subprocess

import pytest

import moorage
from moorage.core.errors import NotFoundError, SandboxError, StateError, StoreError, UsageError
from moorage.runtime.log.recorder import Recorder
from moorage.sandbox.overlay.live import outgoing, watches
from tests.support.trees import git, repository, snapshot, write
from tests.support.wrapping import eventually, paths_of, wrapped_shell

LINES = "".join(f"line {number}\n" for number in range(20))


def save_by_rename(path, text):
    path.with_name("saving").write_text(text)
    path.with_name("saving").replace(path)


@pytest.mark.parametrize("hears_of_changes", [True, False])
async def test_one_undo_takes_back_one_turn_and_the_program_sees_it(
    workspace, trusted, folder, monkeypatch, hears_of_changes
):
    if not hears_of_changes:
        monkeypatch.setattr(watches.Watches, "add", lambda *_: True)
        monkeypatch.setattr(watches, "_OLDEST_KERNEL", (999, 0))
    write(folder, {"kept/a": "a\n", "old/deep/b": "b\n"})
    async with wrapped_shell(trusted) as shell:
        first = await shell.turn("mkdir new; cd new; echo 1 >one; echo 1 >>../kept/a", "First")
        after_first = snapshot(folder)
        second = await shell.turn("rm one; echo 2 >two; echo 2 >>../kept/a; rm -r ../old", "Second")
        assert paths_of(first) == ["kept/a", "new", "new/one"]
        assert paths_of(second) == ["kept/a", "new/one", "new/two", "old", "old/deep", "old/deep/b"]
        assert await shell.turn("cat two") is None

        await workspace.undo()
        assert snapshot(folder) == after_first
        assert await shell.sees("ls; cat ../kept/a ../old/deep/b") == "one\na\n1\nb\n"
        await workspace.redo()
        assert await shell.sees("ls . ..") == ".:\ntwo\n\n..:\nkept\nnew\n"
    assert [turn.title for turn in await workspace.turns()] == ["bash: Second", "bash: First"]


async def test_bursts_and_the_users_edits_arrive_by_themselves(workspace, session, folder):
    async def is_recorded():
        return bool(await workspace.turns())

    async def is_seen():
        return await shell.run("cat d/*") == "saved\nadded\n"

    async with wrapped_shell(session) as shell:
        await shell.run("mkdir d; cd d; cd ..; echo first >d/a")
        await eventually(is_recorded)
        await shell.program.end_turn()
        save_by_rename(folder / "d/a", "saved\n")
        write(folder, {"d/b": "added\n"})
        await eventually(is_seen)


async def test_an_edit_during_a_turn_is_merged(session, folder):
    write(folder, {"a": LINES})
    async with wrapped_shell(session) as shell:
        await shell.program.begin_turn()
        await shell.run("sed -i 's/line 1$/agent/' a")
        await shell.program.catch_up()
        save_by_rename(folder / "a", LINES.replace("line 18", "user"))
        result = await shell.program.end_turn()
        both = LINES.replace("line 1\n", "agent\n").replace("line 18", "user")
        assert (result.outcome, (folder / "a").read_text()) == ("applied", both)
        assert await shell.run("cat a") == both


async def test_a_conflict_waits_and_loses_neither_side(workspace, session, folder):
    write(folder, {"a": "start\n"})
    async with wrapped_shell(session) as shell:
        await shell.program.begin_turn()
        await shell.run("echo agent >>a; echo new >b")
        write(folder, {"a": "start\nuser\n"})
        result = await shell.program.end_turn()
        assert result.outcome == "pending" and not (folder / "b").exists()
        assert [each.rule for each in (await workspace.approval()).concerns] == ["conflict"]
        assert await shell.sees("cat a") == "start\nagent\n"
        await workspace.approve(keep="current")
        assert await shell.sees("cat a b") == "start\nuser\nnew\n"


@pytest.mark.parametrize("is_approved", [True, False])
async def test_later_work_waits_with_what_needs_approval(workspace, session, folder, is_approved):
    write(folder, {"precious": "mine\n"})
    before = snapshot(folder)
    async with wrapped_shell(session) as shell:
        assert (await shell.turn("rm precious", "Delete")).outcome == "pending"
        assert paths_of(await shell.turn("echo b >b", "Add")) == ["b", "precious"]
        [approval] = await workspace.approvals()
        assert approval.command == "bash: Delete; Add"
        assert snapshot(folder) == before and await shell.sees("ls") == "b\n"

        await (workspace.approve() if is_approved else workspace.deny())
        assert await shell.sees("ls") == ("b\n" if is_approved else "precious\n")
        assert paths_of(await shell.turn("echo c >c")) == ["c"]
    assert sorted(os.listdir(folder)) == (["b", "c"] if is_approved else ["c", "precious"])


async def test_work_stops_waiting_once_its_reason_has_gone(workspace, session, folder):
    async with wrapped_shell(session) as shell:
        assert (await shell.turn("echo x >.envrc; echo a >a")).outcome == "pending"
        assert (await shell.turn("rm .envrc")).outcome == "applied"
    assert os.listdir(folder) == ["a"] and not await workspace.approvals()


async def test_on_a_branch_everything_stays_there(workspace, folder):
    write(folder, {"precious": "mine\n", "a": "1\n"})
    before, branch = snapshot(folder), workspace.branch("try")

    async def is_undone():
        return await shell.run("cat a precious") == "2\nmine\n"

    async with wrapped_shell(await workspace.new_session(branch="try")) as shell:
        await shell.turn("echo 2 >a")
        assert (await shell.turn("rm precious; echo 3 >a")).outcome == "applied"
        await branch.undo()
        await eventually(is_undone)
        await shell.run("echo 4 >b")
    assert snapshot(folder) == before
    assert [change.path for change in await branch.changes()] == ["a", "b"]


async def test_read_only_mode_keeps_the_work_in_the_view(workspace, folder):
    async with wrapped_shell(await workspace.new_session(mode="read-only")) as shell:
        assert await shell.turn("echo a >a") is None
        assert await shell.sees("cat a") == "a\n"
    assert os.listdir(folder) == [] and len(await workspace.turns()) == 1


async def test_a_file_that_stays_open_keeps_its_later_writes(workspace, session, folder):
    async with wrapped_shell(session) as shell:
        await shell.turn("exec 7>>log; echo 1 >&7")
        await shell.turn("echo 2 >&7")
        assert (folder / "log").read_text() == "1\n2\n"
        await workspace.undo()
        await shell.sees("echo 3 >&7")
        result = await shell.program.end_turn()
        assert result.outcome == "pending" and await shell.run("cat log") == "1\n2\n3\n"


async def test_a_write_through_one_hard_link_is_found_under_each_name(workspace, session):
    async with wrapped_shell(session) as shell:
        await shell.turn("echo 1 >a; ln a b")
        assert paths_of(await shell.turn("echo 2 >>b")) == ["a", "b"]
        await workspace.undo()
        assert await shell.sees("cat a b") == "1\n1\n"


async def test_git_inside_and_outside_share_the_index(workspace, session, folder):
    repository(folder, {"a": "1\n"})
    async with wrapped_shell(session) as shell:
        await shell.program.begin_turn()
        await shell.sees("touch a; git status")
        await shell.program.catch_up()
        write(folder, {"b": "2\n"})
        git(folder, "add", "b")
        git(folder, "commit", "-qm", "Outside")
        assert await shell.program.end_turn() is None
        assert await shell.sees("git status --short") == ""
        result = await shell.turn("echo 3 >c; git add c; git commit -qm Inside")
        assert result.outcome == "applied"
    assert git(folder, "log", "--format=%s").split() == ["Inside", "Outside", "Start"]
    assert git(folder, "status", "--short") == ""


async def test_a_new_host_is_refused_until_it_is_approved(workspace, session):
    async with wrapped_shell(session) as shell:
        for _ in range(2):
            assert "needs approval" in await shell.run("curl -s http://wrapped.invalid/")
        [approval] = await workspace.approvals()
        assert (approval.kind, approval.subject) == ("host", "wrapped.invalid")
        assert (await workspace.deny()).state == "completed"
        await shell.run("curl -s http://other.invalid/")
    assert "refused other.invalid." in shell.program.notes[0] and not await workspace.approvals()


async def test_an_undo_takes_back_a_turn_whose_end_was_never_marked(workspace, session, folder):
    async with wrapped_shell(session) as shell:
        await shell.turn("echo 1 >first")
        await shell.program.begin_turn("Interrupted")
        await shell.run("echo 2 >second")
        await shell.program.catch_up()
        assert paths_of(await workspace.undo()) == ["second"]
        assert await shell.sees("ls") == "first\n"


@pytest.mark.parametrize("is_waiting", [False, True])
async def test_a_checkpoint_that_fails_loses_nothing(
    workspace, session, folder, monkeypatch, is_waiting
):
    async def fail(*_, **__):
        raise StoreError("The disk is full.")

    async with wrapped_shell(session) as shell:
        await shell.turn("echo x >.envrc" if is_waiting else "true")
        with monkeypatch.context() as broken, pytest.raises(StoreError):
            broken.setattr(Recorder, "record" if is_waiting else "apply", fail)
            await shell.turn("echo a >a")
        assert await shell.sees("cat a") == "a\n"
    if is_waiting:
        await workspace.approve()
    assert sorted(os.listdir(folder)) == [".envrc", "a"][not is_waiting :]


async def test_a_hidden_path_is_not_copied_in(workspace, session, folder):
    await session.set_scope(moorage.Scope(hidden=("d/secret",)))
    async with wrapped_shell(session) as shell:
        await shell.turn("mkdir d")
        write(folder, {"d/secret": "s", "d/plain": "p"})
        assert await shell.sees("ls d") == "plain\n"


async def test_status_signals_and_the_last_checkpoint(session, folder):
    async with session.wrap(["sh", "-c", "cat >a; echo said >&2; exit 3"]) as program:
        stdin, _, stderr = await program.streams()
        stdin.write(b"given")
        stdin.close()
        assert (await program.wait(), await stderr.read()) == (3, b"said\n")
    assert (folder / "a").read_text() == "given"
    async with session.wrap(["sleep", "1000"]) as program:
        program.send_signal(signal.SIGINT)
        assert await program.wait() == 128 + signal.SIGINT


async def test_the_work_outlives_a_killed_sandbox(session, folder):
    def children():
        with open(f"/proc/self/task/{os.getpid()}/children") as listing:
            return set(map(int, listing.read().split()))

    await session.bash("true")
    others = children()
    async with wrapped_shell(session) as shell:
        await shell.program.begin_turn()
        await shell.run("echo a >a")
        [parent] = children() - others
        with await asyncio.to_thread(open, f"/proc/{parent}/task/{parent}/children") as listing:
            os.kill(int(listing.read()), signal.SIGKILL)
        assert await shell.program.wait() == 137 and "unexpectedly" in shell.program.notes[0]
    assert (folder / "a").read_text() == "a\n"


@pytest.mark.parametrize(
    ("arguments", "error"),
    [([], UsageError), ("ls", UsageError), (["a\0"], UsageError), (["no-such"], NotFoundError)],
)
async def test_bad_programs_are_refused(session, home, arguments, error):
    with pytest.raises(error):
        async with session.wrap(arguments):
            pass
    assert not [*home.rglob("unsaved")]


async def test_the_mirror_says_that_it_cannot(folder):
    async with moorage.open(folder, sandbox="mirror") as workspace:
        with pytest.raises(SandboxError, match="needs the overlay"):
            async with (await workspace.new_session()).wrap([shutil.which("true")]):
                pass


@pytest.mark.slow
@pytest.mark.parametrize("knows_the_base", [True, False])
async def test_both_sides_commits_outlive_a_conflict(
    workspace, session, folder, monkeypatch, knows_the_base
):
    if not knows_the_base:
        monkeypatch.setattr(outgoing.Outgoing, "_can_describe", lambda *_: False)
    repository(folder, {"a": "a\n"})
    async with wrapped_shell(session) as shell:
        await shell.program.begin_turn()
        await shell.run("echo b >b; git add b; git commit -qm Inside")
        await shell.program.catch_up()
        git(folder, "commit", "-qm", "Outside", "--allow-empty")
        assert (await shell.program.end_turn()).outcome == "pending"
        ref = f"refs/moorage/{(await workspace.approve(keep='incoming')).id}"
        assert await shell.sees(f"git log --format=%s {ref}") == "Inside\nStart\n"
    git(folder, "fsck", "--strict")
    assert git(folder, "log", "--format=%s").split() == ["Outside", "Start"]
    assert (folder / "b").read_text() == "b\n"


@pytest.mark.slow
async def test_requests_for_hosts_do_not_take_an_answer_meant_for_files(workspace, session, folder):
    write(folder, {"precious": "mine\n"})
    async with wrapped_shell(session) as shell:
        await shell.turn("rm precious")
        await shell.run("curl -s http://one.invalid/ http://two.invalid/")
        await workspace.approve()
        assert not (folder / "precious").exists()
        one, two = await workspace.approvals()
        with pytest.raises(NotFoundError, match=rf"{two.id} \(two.invalid\), {one.id}"):
            await workspace.approve()
        await workspace.deny(one.id)
        assert await workspace.approval() == two


@pytest.mark.slow
async def test_a_branch_can_be_merged_under_its_program_but_not_dropped(workspace, folder):
    async with wrapped_shell(await workspace.new_session(branch="b")) as shell:
        await shell.turn("echo 1 >one")
        with pytest.raises(StateError, match="something is running on it"):
            await workspace.branch("b").drop()
        await workspace.branch("b").merge()
        await shell.turn("echo 2 >>one")
    await workspace.branch("b").drop()
    await workspace.branch("b").recover()
    await workspace.branch("b").merge()
    assert (folder / "one").read_text() == "1\n2\n"


@pytest.mark.slow
async def test_reading_an_open_database_holds_back_no_work(workspace, session, folder):
    opening = "import sqlite3, sys; run = sqlite3.connect('db', isolation_level=None).execute"
    python = ["python3", "-uc"]
    serving = [*python, f"{opening}\nfor line in sys.stdin: print(run(line).fetchall())"]
    inside = f'{" ".join(python)} "{opening}; print(run(sys.argv[1]).fetchall())"'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(serving, cwd=folder, **pipes) as app:

        def ask(statement):
            app.stdin.write(f"{statement}\n")
            return app.stdout.readline()

        ask("pragma journal_mode = wal")
        ask("create table t(a)")
        async with wrapped_shell(session) as shell:
            for rows in (1, 2):
                ask("insert into t values (0)")
                result = await shell.turn(f"{inside} 'select count(*) from t' >count")
                assert (result.outcome, paths_of(result)) == ("applied", ["count"])
                assert (folder / "count").read_text() == f"[({rows},)]\n"
            assert (await shell.turn(f"{inside} 'delete from t'")).outcome == "pending"
        assert ask("select count(*) from t") == "[(2,)]\n"
