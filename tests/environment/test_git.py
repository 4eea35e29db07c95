"""Git does inside what it does outside, with the user's settings and in every layout."""

import os
import shutil
import subprocess

import pytest

import moorage
from tests.support.sandbox import write

START = (
    "git init -q {}; cd {}; mkdir sub; echo a > top; echo a > sub/f; git add .; git commit -qm A"
)
LAYOUTS = {
    "worktree": "git worktree add -q ../folder",
    "shared": "git clone -q --shared . ../folder",
    "shared twice": "git clone -q --shared . ../middle; git clone -q --shared ../middle ../folder",
    "separate": "git clone -q --separate-git-dir ../store . ../folder",
    "linked": "git clone -q . ../folder; cd ../folder; mv .git ../x.git; ln -s $PWD/../x.git .git",
    "submodule": "git init -q ../super; cd ../super; "
    "git -c protocol.file.allow=always submodule add -q ../main inner; ln -s super/inner ../folder",
    "split index": "git clone -q . ../folder; cd ../folder; git config core.splitIndex true; "
    "git update-index --split-index",
}


def outside(directory, script):
    done = subprocess.run(["bash", "-ec", script], cwd=directory, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def repository(folder):
    outside(folder, START.format(".", "."))
    return folder


def laid_out(tmp_path, layout):
    shutil.rmtree(tmp_path / "folder", ignore_errors=True)
    outside(tmp_path, f"{START.format('main', 'main')}; {LAYOUTS[layout]}")
    return (tmp_path / "folder").resolve()


async def test_the_effective_configuration_holds(sandbox, bash, repository, user_home):
    settings = f"""
        [include]
        path = more
        [includeIf "gitdir:{repository}/"]
        path = work
        [core]
        attributesFile = ~/attributes
        hooksPath = ~/hooks
        [filter "upper"]
        clean = ~/tools/upper
        [alias]
        authors = "log --format=\\"%ae\\""
    """
    files = {
        ".config/git/ignore": ".env.local\n",
        "more": "[init]\ndefaultBranch = trunk\n[rerere]\nenabled\n",
        "work": "[user]\nemail = work@example.org\n",
        "attributes": "*.txt filter=upper\n",
        "tools/upper": "#!/bin/sh\ntr a-z A-Z\n",
        "hooks/pre-commit": "#!/bin/sh\necho checked\n",
    }
    write(user_home, {**files, ".gitconfig": "[user]\nname = Test" + settings})
    write(repository, {".env.local": "secret", "a.txt": "quiet\n"})
    result = await bash(
        "git add -A && git commit -qm x; git authors -1; git show @:a.txt; git ls-files; "
        "git config init.defaultBranch; git config --bool rerere.enabled"
    )
    expected = ["work@example.org", "QUIET", "a.txt", "sub/f", "top", "trunk", "true"]
    assert (result.stdout.split(), result.stderr, result.notes) == (expected, "checked\n", ())


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
async def test_lfs_commits_a_pointer(bash, repository):
    outside(repository, "git lfs install; git lfs track '*.bin'")
    (repository / "large.bin").write_bytes(os.urandom(300_000))
    assert (await bash("git add -A && git commit -m x")).outcome == "applied"
    assert outside(repository, "git lfs fsck >&2; git show @:large.bin").endswith("size 300000\n")


@pytest.mark.parametrize("where", ["--global", "--local"])
async def test_an_unsigned_commit_is_said_to_be(bash, repository, where):
    outside(repository, f"git config {where} commit.gpgsign true")
    assert (await bash("touch new; git add new; git status")).notes == ()
    result = await bash("git commit -qm x")
    assert (result.exit_code, result.outcome) == (0, "applied")
    assert "unsigned" in result.notes[0] and "--amend --no-edit -S" in result.notes[0]


async def test_settings_that_commands_can_edit_name_no_file(bash, repository, user_home):
    write(user_home, {"private": "[a]\nb = hunter2\n", "keys/k": "hunter2"})
    (user_home / ".gitconfig").unlink()
    (user_home / ".gitconfig").symlink_to(repository / "gitconfig")
    (repository / "gitconfig").write_text(
        "[core]\nexcludesFile = ~/private\nhooksPath = ~/keys\n[include]\npath = ~/private\n"
    )
    result = await bash(f"git config -l; grep -rs . ~/.config {user_home}/keys")
    assert "core.hookspath" in result.stdout and "hunter2" not in result.stdout


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("part", [".", "sub"])
@pytest.mark.slow
async def test_every_layout_commits(sandbox, bash, tmp_path, layout, part):
    top = laid_out(tmp_path, layout)
    result = await bash(
        "git status -s . && echo b > new && git add new && git commit -qm B", top / part
    )
    assert (result.exit_code, result.stdout, result.outcome) == (0, "", "applied"), result.stderr
    assert outside(top, "git fsck; git status -s; git log --format=%s") == "B\nA\n"


@pytest.mark.skipif("NEWER_GIT" not in os.environ, reason="NEWER_GIT names no git with reftable")
async def test_reftable(bash, folder, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['NEWER_GIT']}:{os.environ['PATH']}")
    outside(folder, START.format("--ref-format=reftable", "."))
    assert (await bash("git commit -qm B --allow-empty", folder / "sub")).outcome == "applied"
    assert outside(folder, "git log --format=%s") == "B\nA\n"


@pytest.mark.parametrize("layout", ["split index", "worktree", "submodule", "separate"])
async def test_committing_all_in_a_subfolder_asks(tmp_path, layout):
    async with moorage.open(laid_out(tmp_path, layout) / "sub") as workspace:
        await (await workspace.new_session()).bash("git commit -qam B")
        concerns = (await workspace.approval()).concerns
    assert [(each.rule, each.paths) for each in concerns] == [("unstages-outside", ("top",))]


@pytest.mark.parametrize("opened", ["main", "folder"])
async def test_pruning_spares_the_worktrees_that_exist(sandbox, bash, tmp_path, opened):
    top = laid_out(tmp_path, "worktree")
    outside(top, "git worktree add -q ../other; git worktree add -q ../gone; rm -r ../gone")
    result = await bash("git worktree prune; cat ../other/top", tmp_path / opened, "trust")
    assert sorted(os.listdir(tmp_path / "main/.git/worktrees")) == ["folder", "other"]
    assert result.stdout == ""


@pytest.mark.parametrize(
    "planting",
    [
        "echo gitdir: {store} > .git",
        "ln -s {store} .git",
        "git init -q; echo {store}/objects > .git/objects/info/alternates",
    ],
)
@pytest.mark.parametrize("then_opened", [".", "inner"])
async def test_a_link_that_a_command_wrote_shows_nothing(
    bash, folder, tmp_path, planting, then_opened
):
    outside(tmp_path, START.format("--separate-git-dir store main", "main"))
    script = f"mkdir inner; cd {then_opened}; {planting.format(store=tmp_path / 'store')}"
    assert (await bash(script, mode="trust")).outcome == "applied"
    result = await bash(f"git status >&2; ls {tmp_path}/store/objects", folder / then_opened)
    assert (result.stdout, bool(result.notes)) == ("", True)


async def test_a_later_link_is_followed_once_its_target_points_back(bash, repository):
    await bash("true")
    outside(repository, "git init -q --separate-git-dir ../store")
    remedy = (await bash("git status")).notes[0].split("`")[1]
    outside(repository, remedy)
    assert (await bash("git status")).exit_code == 0
