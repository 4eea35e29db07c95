import pytest

import moorage
from tests.support.trees import git, repository, write

READ_ONLY_PIPELINES = [
    "git status",
    "git status --short | wc -l",
    "git log --oneline | head -5",
    "git diff HEAD | cat",
    "git show --stat HEAD",
    "git blame notes.txt | cut -c1-20",
    "git ls-files | xargs wc -c",
    "git grep -n one",
    "ls -laR . | tail -3",
    "find . -name '*.py' | sort",
    "grep -rn print src | cut -d: -f1",
    "cat notes.txt | tr a-z A-Z | sort -u",
    "sed -n 1p notes.txt",
    "awk '{ n += NF } END { print n }' notes.txt",
    "du -sh src | cut -f1",
    "tar cf - src | tar tf -",
    "diff <(sort notes.txt) <(sort -r notes.txt) | wc -l",
    "sha256sum notes.txt >/tmp/sum && cat /tmp/sum",
    """python3 -c "print(open('notes.txt', 'r+').read())" """,
    "stat -c %s notes.txt && : >>notes.txt",
]


@pytest.fixture
def project(folder):
    repository(folder, {"notes.txt": "one\ntwo\n", "src/a.py": "print(1)\n", "src/b.py": "b\n"})
    write(folder, {"src/__pycache__/a.pyc": "cache", ".envrc": "export A=1\n"})
    return folder


async def test_reading_raises_no_prompt_in_ask_mode(project, workspace):
    (project / "notes.txt").touch()  # Makes git want to refresh its index.
    session = await workspace.new_session(mode="ask")
    for pipeline in READ_ONLY_PIPELINES:
        result = await session.bash(pipeline)
        assert (pipeline, result.exit_code, result.outcome) == (pipeline, 0, "unchanged")
    assert (await session.bash("git add .envrc")).outcome == "pending"


@pytest.mark.parametrize(
    "command",
    [
        "echo three >>notes.txt",
        "mkdir logs && mv notes.txt logs",
        "mv src lib",
        "git mv src lib && git commit -qm Move",
        "rm -r src/__pycache__",
        "git gc -q",
        "git checkout -qb other && echo x >>notes.txt && git commit -qam More",
        "mkdir new && cd new && git init -q",
    ],
)
async def test_auto_applies(project, session, command):
    result = await session.bash(command)
    assert (result.exit_code, result.outcome) == (0, "applied"), result


@pytest.mark.parametrize(
    ("command", "rule", "path"),
    [
        ("""python3 -c "import shutil; shutil.rmtree('src')" """, "deletes", "src/b.py"),
        (": >notes.txt", "empties", "notes.txt"),
        ("ln -sf src/a.py notes.txt", "deletes", "notes.txt"),
        ("mv notes.txt src/__pycache__", "deletes", "notes.txt"),
        ("mv notes.txt .git/objects", "deletes", "notes.txt"),
        ("mv notes.txt .git/notes.lock", "deletes", "notes.txt"),
        ("rm -rf .git", "deletes", ".git/HEAD"),
        ("echo x >.git/hooks/pre-commit", "runs-outside", ".git/hooks/pre-commit"),
        ("git config core.pager evil", "runs-outside", ".git/config"),
        ("git init -q n && git -C n config alias.x '!y'", "runs-outside", "n/.git/config"),
        ("echo 'gitdir: ../x' >src/.git", "runs-outside", "src/.git"),
        ("echo x >>.envrc", "runs-outside", ".envrc"),
        ("mv notes.txt src/.ENVRC", "runs-outside", "src/.ENVRC"),
        ("mkdir .vscode && echo {} >.vscode/tasks.json", "runs-outside", ".vscode/tasks.json"),
        ("ln -s src .vscode", "runs-outside", ".vscode"),
        ("echo x >.moorage.toml", "runs-outside", ".moorage.toml"),
        ("chmod u+s notes.txt", "runs-outside", "notes.txt"),
    ],
)
async def test_auto_asks(project, workspace, session, command, rule, path):
    assert (await session.bash(command)).outcome == "pending"
    [approval] = await workspace.approvals()
    assert path in {c.rule: c.paths for c in approval.concerns}[rule]


async def test_a_session_may_delete_only_what_it_made_itself(project, workspace, session):
    await session.bash("mkdir mine && echo x >mine/a && echo y >mine/b && mv notes.txt moved")
    assert (await session.bash("mv mine/a mine/c")).outcome == "applied"
    assert (await session.bash("rm mine/c")).outcome == "applied"
    assert (await session.bash("rm moved")).outcome == "pending"
    assert (await (await workspace.new_session()).bash("rm -r mine")).outcome == "pending"


async def test_a_file_that_undo_brought_back_is_still_the_users(project, workspace, session):
    await session.bash("rm notes.txt")
    await workspace.approve()
    await session.undo()
    assert (await session.bash("rm notes.txt")).outcome == "pending"


async def test_commit_in_a_linked_worktree(project):
    linked = project.parent / "linked"
    git(project, "worktree", "add", "-q", linked)
    async with moorage.open(linked) as workspace:
        session = await workspace.new_session()
        result = await session.bash("echo x >>notes.txt && git commit -qam More")
        assert (result.exit_code, result.outcome) == (0, "applied"), result
        assert git(project, "log", "-1", "--format=%s", "linked") == "More\n"
        assert (await session.bash("git config core.pager evil")).outcome == "pending"
        await session.undo()
    assert (
        git(linked, "status", "--short") + git(project, "log", "--format=%s", "linked") == "Start\n"
    )


async def test_in_a_subfolder_git_may_not_silently_drop_the_hidden_rest(project):
    async with moorage.open(project / "src") as workspace:
        session = await workspace.new_session()
        assert (await session.bash("echo x >>a.py; git commit -qm A a.py")).outcome == "applied"
        assert (await session.bash("echo x >>a.py; git commit -qam B")).outcome == "pending"
        assert (await workspace.approval()).concerns[0].paths == ("notes.txt",)
