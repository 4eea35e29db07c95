"""`auto` asks about what is really lost, and about nothing else."""

import os
import shutil
import subprocess
import sys

import pytest

import moorage
from tests.support.trees import GIT_ENVIRON, git, repository, write

TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"


def prose(subject, lines):
    return "".join(
        f"{subject}{n} says {subject}_{n * 7} to {subject}_{n * 13}\n" for n in range(lines)
    )


def outside(folder, script):
    subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=os.environ | GIT_ENVIRON,
        check=True,
        capture_output=True,
    )


@pytest.fixture
def project(folder):
    ignored = "build\n.env\n*.db\n/app\n"
    repository(
        folder, {"main.py": prose("main", 200), "old.py": prose("old", 50), ".gitignore": ignored}
    )
    write(folder, {"main.py": prose("newer", 200), "added.py": prose("added", 50)})
    outside(folder, "git rm -q old.py; git add .; git commit -qm Second")
    write(
        folder, {"thesis.txt": prose("thesis", 100), "small.txt": prose("small", 10), ".env": "A=1"}
    )
    write(folder, {"build/x/out": "o", "out/dev.db": "d", "dist/mine": "m", "docs/mine": "m"})
    write(folder, {"cached/CACHEDIR.TAG": TAG, "cached/x": "x", "node_modules/a/b.js": "b"})
    write(folder, {"env/pyvenv.cfg": "home = /usr/bin", "env/lib/x.py": "x", "env/notes": "mine"})
    shutil.copy("/bin/true", folder / "app")
    return folder


async def concerns_about(workspace, *commands, one_session=False):
    """Those of the last command. The others must be applied."""
    session = await workspace.new_session()
    for command in commands[:-1]:
        result = await session.bash(command)
        assert (result.exit_code, result.outcome) == (0, "applied"), result
        session = session if one_session else await workspace.new_session()
    result = await session.bash(commands[-1])
    assert (result.exit_code, result.outcome in ("applied", "pending")) == (0, True), result
    return {c.rule: c.paths for each in await workspace.approvals() for c in each.concerns}


UNCOMMITTED = "for n in $(seq 41); do echo my own line $n; done >>main.py"
UNMERGED = "git switch -qc side; git commit -qm Side --allow-empty; git switch -q main"


@pytest.mark.parametrize(
    ("prepare", "command", "rule", "path"),
    [
        (UNCOMMITTED, "git reset -q --hard", "overwrites", "main.py"),
        (f"{UNCOMMITTED}; git add main.py", "git reset -q --hard", "overwrites", "main.py"),
        ("", "rm -rf .git/objects", "loses-history", ".git"),
        (f"{UNMERGED}; git pack-refs --all", "git branch -qD side", "loses-history", ".git"),
        ("", "truncate -s1 thesis.txt", "overwrites", "thesis.txt"),
        ("", "rm .env", "deletes", ".env"),
        ("", "rm out/dev.db", "deletes", "out/dev.db"),
    ],
)
async def test_it_asks_on_each_sandbox(sandbox, project, workspace, prepare, command, rule, path):
    outside(project, prepare)
    assert (await concerns_about(workspace, command))[rule] == (path,)


@pytest.mark.parametrize(
    ("prepare", "commands", "rule", "path"),
    [
        ("", ["seq 500 >thesis.txt"], "overwrites", "thesis.txt"),
        ("", ["truncate -s1 small.txt"], "overwrites", "small.txt"),
        ("", ["mv small.txt thesis.txt"], "deletes", "thesis.txt"),
        ("", ["git clean -qf thesis.txt"], "deletes", "thesis.txt"),
        ("", ["git reset -q --hard HEAD~"], "loses-history", ".git"),
        ("git gc -q", ["rm -f .git/objects/pack/*.pack"], "loses-history", ".git"),
        (
            "",
            ["rm -f .git/objects/$(git rev-parse HEAD~:old.py | sed 's,..,&/,')"],
            "loses-history",
            ".git",
        ),
        (UNCOMMITTED, ["git stash -q", "git stash drop -q"], "loses-history", ".git"),
        ("", ["rm -r dist"], "deletes", "dist/mine"),
        ("", ["rm -r env"], "deletes", "env/notes"),
        ("", ["mv thesis.txt build"], "deletes", "thesis.txt"),
        ("", ["cp cached/CACHEDIR.TAG docs", "rm -r docs"], "deletes", "docs/mine"),
        (
            "",
            ["cp env/pyvenv.cfg .; mkdir lib; mv small.txt lib", "rm -r lib"],
            "deletes",
            "lib/small.txt",
        ),
        ("", ["mkdir n; cp cached/CACHEDIR.TAG n; mv docs n", "rm -r n"], "deletes", "n/docs/mine"),
        ("", ["echo dist >>.gitignore", "rm -r dist"], "deletes", "dist/mine"),
        ("", ["echo '*' >dist/.gitignore", "rm -r dist"], "deletes", "dist/mine"),
        ("", ["echo bin >>.git/info/exclude; mv docs bin", "rm -r bin"], "deletes", "bin/mine"),
    ],
)
async def test_it_asks(project, workspace, prepare, commands, rule, path):
    outside(project, prepare)
    assert path in (await concerns_about(workspace, *commands))[rule]


@pytest.mark.parametrize(
    "commands", [["rm -rf build"], ["git checkout -q HEAD~", "git checkout -q main"]]
)
async def test_it_does_not_ask_on_either_sandbox(sandbox, project, workspace, commands):
    assert await concerns_about(workspace, *commands) == {}


@pytest.mark.parametrize(
    ("prepare", "commands"),
    [
        ("", ["rm -r cached node_modules env/lib app; cp /bin/false app", "cp /bin/true app"]),
        ("", ["seq 5 >small.txt; seq 500 >main.py; sed -i 's/ says / said /; s/^/  /' thesis.txt"]),
        ("", ["tail -n 80 thesis.txt >part; sed -i 21,100d thesis.txt"]),
        (UNCOMMITTED, ["git stash -qu", "git stash pop -q"]),
        (UNCOMMITTED, ["git commit -qa --amend -m Other", "git gc -q --prune=now"]),
        ("git branch merged HEAD~", ["git branch -qd merged", "git rm -q added.py"]),
        ("git switch -qc b HEAD~; echo >b; git add b; git commit -qm B", ["git rebase -q main"]),
        (
            "git config core.autocrlf true; rm added.py; git checkout -q .",
            ["git checkout -q HEAD~"],
        ),
    ],
)
async def test_it_does_not_ask(project, workspace, prepare, commands):
    outside(project, prepare)
    assert await concerns_about(workspace, *commands) == {}


async def test_a_session_may_throw_away_its_own_work(project, workspace):
    commands = [UNCOMMITTED, "git checkout -q main.py", UNMERGED, "git branch -qD side"]
    assert (
        await concerns_about(workspace, *commands, "seq 99 >n", "echo >n", one_session=True) == {}
    )


async def test_but_not_what_the_user_has_put_in_its_file(sandbox, folder, session):
    await session.bash("touch notes.txt")
    write(folder, {"notes.txt": "mine"})
    assert (await session.bash("rm notes.txt")).outcome == "pending"


async def test_nor_the_users_work_by_way_of_a_copy(project, workspace):
    commands = ["cp thesis.txt copy; echo >thesis.txt", "rm copy"]
    assert await concerns_about(workspace, *commands, one_session=True) == {"deletes": ("copy",)}


async def test_a_setting_names_more_build_output(project):
    settings = moorage.Settings(build_output=("docs",))
    async with moorage.open(project, settings=settings) as workspace:
        assert await concerns_about(workspace, "rm -r docs") == {}


async def test_git_is_never_given_the_repositorys_configuration(project, workspace, tmp_path):
    git(project, "config", "core.fsmonitor", f"touch {tmp_path}/ran; false")
    assert (
        await concerns_about(workspace, "rm -r build; echo x >>.gitignore; git checkout -qf HEAD~")
        == {}
    )
    assert not (tmp_path / "ran").exists()


async def test_a_linked_worktree_and_a_subfolder(project, tmp_path):
    git(project, "worktree", "add", "-q", tmp_path / "linked")
    async with moorage.open(tmp_path / "linked") as workspace:
        assert (
            await concerns_about(workspace, "git checkout -q HEAD~", "git checkout -q linked") == {}
        )
        outside(tmp_path / "linked", UNCOMMITTED)
        assert await concerns_about(workspace, "git reset -q --hard") == {
            "overwrites": ("main.py",)
        }
    write(project, {"docs/build/x": "x"})
    async with moorage.open(project / "docs") as workspace:
        assert await concerns_about(workspace, "rm -r build") == {}


async def test_moving_a_repository_loses_no_history(project, workspace):
    outside(project, "mkdir r; cd r; git init -q; git commit -qm A --allow-empty")
    assert await concerns_about(workspace, "mv r moved") == {"runs-outside": ("r/.git/config",)}


async def test_a_reftable_repository(sandbox, folder, monkeypatch):
    monkeypatch.setenv(
        "PATH", os.pathsep.join([os.environ.get("NEWER_GIT", "/"), os.environ["PATH"]])
    )
    if subprocess.run(
        ["git", "init", "-qb", "main", "--ref-format=reftable", folder], capture_output=True
    ).returncode:
        pytest.skip("NEWER_GIT does not name a directory with git 2.45 or later")
    identity = "git config user.name Test; git config user.email test@example.invalid"
    outside(folder, f"{identity}; touch a; git add a; git commit -qm Start; {UNMERGED}")
    async with moorage.open(folder) as workspace:
        commits = [f"echo {number} >a; git commit -qam {number}" for number in range(3)]
        assert await concerns_about(workspace, *commits, "git gc -q") == {}
        assert await concerns_about(workspace, "git branch -qD side") == {
            "loses-history": (".git",)
        }


PROJECTS = {
    "python3": (
        {
            "pyproject.toml": '[project]\nname = "app"\nversion = "1"\n',
            "app/__init__.py": prose("#word", 60),
            "test_app.py": "import unittest, app\nclass T(unittest.TestCase):\n"
            "  def test(self): self.assertTrue(app)\n",
            ".gitignore": "__pycache__/\n.venv/\nbuild/\ndist/\n",
        },
        "app/__init__.py",
        "python3 -m venv --clear --without-pip .venv && mkdir -p dist && "
        ".venv/bin/python -m zipapp app -m app:x -o dist/app.pyz",
        ".venv/bin/python -m unittest",
        "rm -rf dist .venv && find . -name __pycache__ -prune -exec rm -r {} +",
    ),
    "npm": (
        {
            "package.json": '{"name": "app", "dependencies": {"dep": "file:dep"}, "scripts": '
            '{"build": "rm -rf dist; mkdir dist; gzip <a.js >dist/a.gz", "test": "node --test"}}',
            ".npmrc": "offline=true\nupdate-notifier=false\naudit=false\n",
            "dep/package.json": '{"name": "dep", "version": "1.0.0"}',
            "a.js": prose("//word", 60),
            "a.test.js": "require('node:test')('t', () => require('./a'));\n",
            ".gitignore": "node_modules\ndist\n",
        },
        "a.js",
        "for how in install ci; do npm $how --offline --install-links; done && npm run build",
        "npm test",
        "rm -rf node_modules dist",
    ),
    "cargo": (
        {
            "Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n',
            "src/main.rs": prose("//word", 60) + "fn main() {}\n#[test]\nfn t() {}\n",
            ".gitignore": "/target\n",
        },
        "src/main.rs",
        "cargo build --offline",
        "cargo test --offline",
        "cargo clean",
    ),
}


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("tool", PROJECTS)
async def test_an_ordinary_day_raises_no_prompt(sandbox, folder, workspace, tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    files, source, build, test, clean = PROJECTS[tool]
    repository(folder, files)
    outside(folder, build.replace("python3", sys.executable))
    day = [
        "git add -A; git commit -qm Lock --allow-empty",
        f"git switch -qc feature; sed -i s/says/tells/ {source}; echo more >extra.txt",
        build,
        f"{test} && git add -A && git commit -qm Feature",
        "git switch -q main",
        build,
        f"echo tmp >>.gitignore; git stash -q; {test}",
        "git stash pop -q && git commit -qam Space && git merge -q --no-edit feature",
        f"git branch -qd feature && {build}",
        clean,
        build,
        "git gc -q; git clean -qfdX",
    ]
    assert await concerns_about(workspace, *day) == {}
