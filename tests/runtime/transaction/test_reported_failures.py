"""Kinds of failure that have been reported against other runtimes, on each provider."""

import os
import subprocess
import sys

import pytest

import moorage
from tests.support.sandbox import processes_with, until, write
from tests.support.trees import stored_size

pytestmark = pytest.mark.usefixtures("sandbox")


def git(folder, *arguments):
    return subprocess.check_output(["git", "-C", folder, *arguments], text=True)


@pytest.fixture
def repository(folder):
    write(folder, {"src/a.py": "a = 1\n", "src/b.py": "b = 2\n", "README": "hello\n"})
    git(folder, "init", "-q")
    git(folder, "config", "user.name", "Test")
    git(folder, "config", "user.email", "test@example.org")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "First")
    return folder


async def test_a_background_child_does_not_hold_the_call(session, sandbox):
    result = await session.bash("(while :; do echo x; sleep .1; done) & echo ok")
    assert (result.exit_code, "ok" in result.stdout, result.sandbox) == (0, True, sandbox)
    assert "were ended" in result.notes[0]


async def test_no_pager_editor_or_prompt_waits(repository, session):
    commit = "commit refs/heads/long\ncommitter T <t@example.org> 0 +0000\ndata 1\nx\n"
    subprocess.run(["git", "fast-import", "--quiet"], cwd=repository, input=commit.encode() * 200)
    assert (await session.bash("git --paginate log --oneline long")).stdout.count("\n") == 200
    assert (await session.bash("echo next")).stdout == "next\n"
    assert (await session.bash("git commit --allow-empty")).exit_code == 1
    assert (await session.bash("cat; ! test -t 0 -o -t 1 && ! : < /dev/tty")).exit_code == 0


async def test_strict_mode_breaks_nothing(session):
    assert (await session.bash("set -euo pipefail; false")).exit_code == 1
    assert (await session.bash("false; echo ok")).stdout == "ok\n"


async def test_a_long_heredoc_is_written_exactly(session, folder):
    body = "$x 'é' \\\n" * 20_000
    await session.bash(f"cat > big <<'END'\n{body}END")
    assert (folder / "big").read_text() == body


async def test_bad_bytes_become_text_and_stay_retrievable(workspace, session):
    result = await session.bash(r"printf 'a\xff\x00b\e[31m\xe2'; sleep .05; printf '\x82\xac'")
    assert result.stdout == "a\ufffd\\x00b€"
    raw = await workspace.read_blob(result.stdout_spill.digest)
    assert raw == b"a\xff\x00b\x1b[31m\xe2\x82\xac"


async def test_endless_output_keeps_its_ends_and_a_capped_copy(session):
    result = await session.bash("echo start; head -c 100000000 /dev/zero | tr '\\0' x; echo end")
    assert result.stdout.startswith("start") and result.stdout.endswith("end\n")
    assert (result.stdout_spill.size, result.stdout_spill.kept) == (100_000_010, 16_000_000)
    assert len(result.stdout) < 16_100


async def test_cancelling_leaves_no_descendant(session):
    nap = f"600.{os.getpid()}"
    turn = await session.start_bash(f"setsid sleep {nap} & sleep {nap}")
    await until(lambda: len(processes_with(nap)) == 2)
    turn.cancel()
    assert ((await turn.result()).status, processes_with(nap)) == ("cancelled", [])


@pytest.mark.parametrize("kind", ["clone", "worktree"])
async def test_git_commits_and_its_hooks_and_config_need_approval(repository, tmp_path, kind):
    if kind == "worktree":
        git(repository, "worktree", "add", "-q", repository := tmp_path / "linked")
    async with moorage.open(repository) as workspace:
        session = await workspace.new_session()
        assert (await session.bash("echo >> README; git commit -qam Next")).outcome == "applied"
        hook = "touch $(git rev-parse --git-common-dir)/hooks/pre-commit"
        for script in (hook, "git config core.pager less"):
            assert (await session.bash(script)).outcome == "pending"
    assert git(repository, "log", "-1", "--format=%s") == "Next\n"
    assert git(repository, "status", "--short") == ""


READS = """ls -la | sort; cat README | wc; grep -rn a src | head; find . -name '*.py' | xargs cat
git status | cat; git log | tail -3; git diff | wc -l; git show HEAD | head; sed s/a/b/ README | nl
awk '{print}' README | rev; du -s . | cut -f1; stat README | grep Size; sort src/* | uniq -c
diff src/* | tee /dev/stderr; od -c README | tac; tar cf - src | tar tf -; git blame README | cat
sha256sum src/* | sort; git ls-files | xargs wc; tr a-z A-Z < README | base64"""


async def test_reading_never_asks_and_a_hidden_deletion_asks_once(repository, workspace, session):
    pipelines = READS.replace("\n", "; ").split("; ")
    results = [await session.bash(pipeline) for pipeline in pipelines]
    assert [(each.exit_code, each.outcome) for each in results] == [(0, "unchanged")] * 20
    await session.bash(f"{sys.base_prefix}/bin/python3 -c 'import shutil; shutil.rmtree(\"src\")'")
    [approval] = await workspace.approvals()
    assert approval.concerns[0].paths == ("src", "src/a.py", "src/b.py")


async def test_undo_spares_the_users_files(session, folder):
    write(folder, {"a": "old"})
    await session.bash("echo new > a")
    write(folder, {"b": "theirs"})
    await session.undo()
    assert [(folder / name).read_text() for name in "ab"] == ["old", "theirs"]
    await session.bash("echo new > a")
    write(folder, {"a": "theirs too"})
    with pytest.raises(moorage.ConflictError, match="changed since: a"):
        await session.undo()


@pytest.mark.slow
async def test_history_grows_with_the_edits_alone(repository, session, home):
    (repository / "large").write_bytes(os.urandom(20_000_000))
    before = {path: path.stat().st_ctime_ns for path in (repository / ".git").rglob("*")}
    for number in range(50):
        assert (await session.bash(f"echo {number} > README")).outcome == "applied"
    assert 0 < stored_size(home) < 10_000_000
    assert before == {path: path.stat().st_ctime_ns for path in (repository / ".git").rglob("*")}
