import asyncio
import re
import subprocess
import sys

import pytest

import moorage
from moorage.core.errors import ConflictError
from tests.support.history import LINES, lines, sed
from tests.support.trees import git, repository, write

TEST = "import pathlib, dependency\nfor p in pathlib.Path().glob('m*.py'): exec(p.read_text())\n"


async def committed(workspace, name, command):
    session = await workspace.new_session(branch=name)
    result = await session.bash(f"{command} && git add -A && git commit -qm {name}")
    assert (result.exit_code, result.outcome) == (0, "applied"), result


def subjects(folder, *revisions):
    git(folder, "fsck", "--strict")
    return git(folder, "log", "--format=%s", *revisions).split()


async def test_one_branchs_commits_become_the_folders(sandbox, folder, workspace):
    repository(folder, {"a": LINES})
    await committed(workspace, "one", sed("a", _3="one"))
    git(folder, "status")
    assert subjects(folder) == ["Start"]
    assert (await workspace.branch("one").merge()).outcome == "applied"
    assert (subjects(folder), git(folder, "status", "--short")) == (["one", "Start"], "")
    await workspace.undo()
    assert subjects(folder, "--all") == ["Start"]


@pytest.mark.parametrize("layout", ["plain", "packed", "worktree", "repacked on the branch"])
async def test_commits_get_a_ref_if_the_folder_has_moved(folder, tmp_path, layout):
    repository(folder, {"a": LINES})
    if layout == "packed":
        git(folder, "gc", "-q")
    if layout == "worktree":
        git(folder, "worktree", "add", "-q", folder := tmp_path / "worktree")
    async with moorage.open(folder) as workspace:
        for number, ref in enumerate(["refs/moorage/fix-x", "refs/moorage/fix-x-2"]):
            await committed(workspace, "fix/x", f"echo {number} >b")
            if layout == "repacked on the branch":
                await (await workspace.session(branch="fix/x")).bash("git gc -q")
            write(folder, {"a": f"{number}"})
            git(folder, "commit", "-qm", "Mine", "a")
            head, index = git(folder, "rev-parse", "HEAD"), git(folder, "ls-files", "-s")
            result = await workspace.branch("fix/x").merge()
            assert (result.outcome, re.findall(r"refs/\S+", " ".join(result.notes))) == (
                "applied",
                [ref],
            )
            assert (git(folder, "rev-parse", "HEAD"), git(folder, "ls-files", "-s")) == (
                head,
                index,
            )
            assert (subjects(folder, ref)[0], (folder / "b").read_text()) == (
                "fix/x",
                f"{number}\n",
            )


async def test_a_commit_on_a_branch_is_undone_there(folder, workspace):
    repository(folder, {"a": LINES})
    for number in (3, 10):
        await committed(workspace, "b", sed("a", **{f"_{number}": "x"}))
    for _ in range(2):
        await workspace.branch("b").undo()
    assert await workspace.branch("b").changes() == []


async def test_four_sessions_edit_test_and_commit_beside_the_user(folder, workspace):
    files = {f"m{number}.py": "" for number in range(4)} | {"shared": LINES, "test.py": TEST}
    repository(folder, files | {".gitignore": ".venv\n__pycache__\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / ".venv"], check=True)
    write(next(folder.glob(".venv/lib/*/site-packages")), {"dependency.py": ""})
    edits = [sed("shared", **{line: f"b{n}"}) for n, line in enumerate(["_3", "_9", "_15", "_3"])]
    work = asyncio.gather(
        *(
            committed(workspace, f"b{n}", f"{edit}; echo x={n} >m{n}.py; .venv/bin/python test.py")
            for n, edit in enumerate(edits)
        )
    )
    saves = 0
    while not work.done():
        write(folder, {".venv/notes": str(saves := saves + 1)})
        await asyncio.wait([work], timeout=0.01)
    await work
    write(folder, {"shared": lines(_25="mine")})
    for name in ("b0", "b1", "b2"):
        assert (await workspace.branch(name).merge()).outcome == "applied"
    with pytest.raises(ConflictError) as refusal:
        await workspace.branch("b3").merge()
    assert refusal.value.paths == ("shared",)
    await workspace.branch("b3").merge(keep="current")
    assert (folder / "shared").read_text() == lines(_3="b0", _9="b1", _15="b2", _25="mine")
    assert [(folder / f"m{n}.py").read_text() for n in range(4)] == [f"x={n}\n" for n in range(4)]
    assert sorted(subjects(folder, "--all")) == ["Start", "b0", "b1", "b2", "b3"]
    assert (folder / ".venv/notes").read_text() == str(saves)
    subprocess.run([folder / ".venv/bin/python", "test.py"], cwd=folder, check=True)


@pytest.mark.slow
@pytest.mark.parametrize("keep", [None, "incoming"])
async def test_commits_get_a_ref_if_the_folder_moves_while_the_merge_waits(folder, workspace, keep):
    repository(folder, {"a": LINES})
    write(folder, {"old": "untracked\n"})
    await committed(workspace, "one", "rm old; echo b >b")
    assert (await workspace.branch("one").merge()).outcome == "pending"
    git(folder, "commit", "-qm", "Mine", "--allow-empty")
    await workspace.approve(keep=keep)
    assert subjects(folder) == ["Mine", "Start"] and not (folder / "old").exists()
    assert subjects(folder, "refs/moorage/one") == ["one", "Start"]
    assert await workspace.branch("one").changes() == []
    await workspace.undo()
    assert subjects(folder, "--all") == ["Mine", "Start"] and (folder / "old").exists()
