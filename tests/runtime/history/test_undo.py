import os
import subprocess

import pytest

import moorage
from moorage.core.errors import ConflictError, StateError
from tests.support.logs import assert_whole, collect
from tests.support.scripted import ScriptedModel, bash, say
from tests.support.trees import git, repository, snapshot, write


async def test_undo_and_redo_restore_everything(folder, trusted):
    repository(
        folder, {".gitignore": "ignored\n", "tool": "#!/bin/sh\n", "d/big": os.urandom(10**5)}
    )
    write(folder, {"ignored": "secret"})
    (folder / "tool").chmod(0o750)
    (folder / "empty").mkdir(0o700)
    (folder / "link").symlink_to("/nowhere")
    os.mkfifo(folder / "pipe")
    os.utime(folder / "ignored", ns=(10**18, 10**18))
    before = snapshot(folder)
    await trusted.bash("rm -rf ./* .git; mkdir tool; echo x >d; ln -s d empty")
    after = snapshot(folder)
    await trusted.undo()
    assert snapshot(folder) == before
    assert (folder / "ignored").stat().st_mtime_ns == 10**18
    await trusted.redo()
    assert snapshot(folder) == after
    await trusted.undo()
    assert snapshot(folder) == before


async def test_undo_walks_back_past_turns_that_changed_nothing(folder, session):
    for command in ("echo 1 >a", "echo 2 >a", "cat a"):
        await session.bash(command)
    await session.undo()
    assert (folder / "a").read_text() == "1\n"
    await session.undo()
    with pytest.raises(StateError, match="nothing to undo"):
        await session.undo()
    await session.redo()
    await session.redo()
    assert (folder / "a").read_text() == "2\n"
    with pytest.raises(StateError, match="nothing to redo"):
        await session.redo()


async def test_undo_keeps_what_the_user_made_since(folder, session):
    write(folder, {"a": "start"})
    await session.bash("echo x >a; mkdir -p d/e; echo x >d/e/theirs")
    write(folder, {"b": "mine", "d/e/mine": "mine"})
    assert (await session.undo()).left == ("d", "d/e")
    assert (folder / "a").read_text() == "start"
    assert set(snapshot(folder)) == {b"a", b"b", b"d", b"d/e", b"d/e/mine"}


async def test_undo_refuses_whole_and_names_the_paths(folder, session):
    await session.bash("echo x >a; echo x >b")
    write(folder, {"b": "mine"})
    edited = snapshot(folder)
    with pytest.raises(ConflictError) as refusal:
        await session.undo()
    assert (refusal.value.paths, snapshot(folder)) == (("b",), edited)


async def test_undo_refuses_to_lose_an_edit_made_between_two_commands(folder):
    def edit_then_go_on(request):
        (folder / "a").write_text("mine\n")
        return bash("echo 2 >>a")

    model = ScriptedModel(bash("echo 1 >a"), edit_then_go_on, say("Done"))
    async with moorage.open(folder, model=model) as workspace:
        await collect((await workspace.new_session()).run("Go"))
        with pytest.raises(ConflictError):
            await workspace.undo()


async def test_undo_takes_back_commits_even_after_the_user_ran_git_status(folder, session):
    repository(folder, {"a": "1"})
    for number in (2, 3):
        await session.bash(f"echo {number} >a && git commit -qam {number}")
        git(folder, "status")
    for _ in range(2):
        await session.undo()
        git(folder, "status")
    assert git(folder, "log", "--format=%s") + git(folder, "status", "--short") == "Start\n"
    git(folder, "fsck", "--strict")


@pytest.mark.parametrize(
    ("theirs", "mine"),
    [
        ("echo 2 >b && git add b", ("commit", "-qm", "Mine")),
        ("echo 2 >a && git commit -qam Theirs", ("tag", "mine")),
        ("echo 2 >a && git commit -qam Theirs", ("branch", "objects")),
    ],
)
async def test_undo_keeps_objects_that_the_user_may_have_built_on(folder, session, theirs, mine):
    repository(folder, {"a": "1"})
    await session.bash(theirs)
    git(folder, *mine)
    with pytest.raises(ConflictError):
        await session.undo()
    git(folder, "fsck", "--strict")


async def test_undo_of_a_waiting_turn_cancels_it(folder):
    write(folder, {"mine": "x"})
    async with moorage.open(
        folder, model=ScriptedModel(bash("touch a", "rm mine", "ls"))
    ) as workspace:
        session = await workspace.new_session()
        await collect(session.run("Go"))
        await session.undo()
        assert (os.listdir(folder), await workspace.approvals()) == (["mine"], [])
        assert_whole(await collect(session.events()))


async def test_a_virtual_environment_works_inside_and_outside_and_is_undone(folder, session):
    assert (await session.bash("python3 -m venv --without-pip .venv")).outcome == "applied"
    result = await session.bash(
        ". .venv/bin/activate; echo 'X = 7' >$(echo .venv/lib/*/site-packages)/made.py; "
        "python -c 'import made, sys; print(made.X, sys.prefix)'"
    )
    assert result.stdout == f"7 {folder}/.venv\n"
    subprocess.run([folder / ".venv/bin/python", "-c", "import made"], check=True)
    await session.undo()
    await session.undo()
    assert not [path for path in snapshot(folder) if b"/bin" in path or path.endswith(b".py")]
