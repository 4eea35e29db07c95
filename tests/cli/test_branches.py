import json
import os

import pytest

from tests.support.command_line import InTerminal, moorage
from tests.support.model_server import ModelServer, bash, say
from tests.support.trees import write


@pytest.fixture
def run(folder):
    return lambda *arguments, **options: moorage(*arguments, "-C", folder, **options)


@pytest.mark.slow
def test_working_reading_merging_and_dropping(folder, run):
    write(folder, {"mine": "mine\n"})
    made = run("exec", "--branch", "b", "echo new >a; rm mine")
    assert (made.returncode, os.listdir(folder)) == (0, ["mine"])
    assert "on the branch b" in made.stderr
    assert "+new" in run("diff", "--branch", "b").stdout
    assert json.loads(run("log", "--json").stdout) == []
    assert "(on b)" in run("log", "--branch", "b").stdout
    assert run("merge", "b", "--only", "a").returncode == 0
    assert run("merge", "b").returncode == 75
    assert (run("approve").returncode, os.listdir(folder)) == (0, ["a"])
    assert (run("undo").returncode, sorted(os.listdir(folder))) == (0, ["a", "mine"])
    [listed] = json.loads(run("branch", "list", "--json").stdout)
    assert (listed["name"], listed["changes"]) == ("b", 1)
    assert run("branch", "drop", "b").returncode == 0
    gone = run("merge", "b")
    assert (gone.returncode, gone.stderr.count("\n"), "branch recover b" in gone.stderr) == (
        1,
        1,
        True,
    )
    assert run("export", "x", "--branch", "b").returncode == 2


def test_a_merge_asks_at_a_terminal(folder, run):
    write(folder, {"mine": "mine\n"})
    run("exec", "--branch", "b", "rm mine")
    with InTerminal("merge", "b", "-C", folder) as terminal:
        terminal.expect("Apply?")
        terminal.type("y\n")
        assert (terminal.finish(), os.listdir(folder)) == (0, [])


@pytest.mark.parametrize("merges", [False, True])
@pytest.mark.slow
def test_attempts_are_checked_and_compared(folder, run, merges):
    edits = iter(["seq 5 >answer", "echo wrong >answer", "seq 2 >answer"])

    def reply(request):
        return say("Done.") if request.body["messages"][-1]["role"] == "tool" else bash(next(edits))

    with ModelServer(*[reply] * 6) as model:
        options = ["--attempts", 3, "--check", "touch junk; grep -q 1 answer"]
        done = run("run", "Answer", *options, *["--merge"] * merges, environ=model.environ)
    rows = sorted(line.split(maxsplit=1)[1].split() for line in done.stdout.splitlines()[1:4])
    assert (done.returncode, rows) == (
        0,
        [
            ["failed", "(1)", "1", "+1", "-0", "220", "cost", "unknown"],
            ["passed", "1", "+2", "-0", "220", "cost", "unknown"],
            ["passed", "1", "+5", "-0", "220", "cost", "unknown"],
        ],
    )
    assert {path.name: path.read_text() for path in folder.iterdir()} == (
        {"answer": "1\n2\n"} if merges else {}
    )


def test_a_chat_stays_on_its_branch_until_it_is_told_otherwise(folder, run):
    said = "/exec touch a\n/new\n/exec touch b\n/branch\n/branch .\n/exec touch c"
    assert "one  2 changes to merge" in run("chat", "--branch", "one", stdin=said).stdout
    assert os.listdir(folder) == ["c"]


@pytest.mark.slow
def test_a_chat_merges_its_branch_under_its_own_mode(folder, run):
    said = "/exec touch a b\n/merge --only a\n/mode ask\n/merge\n/branch .\n/merge\n/log"
    done = run("chat", "--branch", "one", stdin=said)
    assert "Merged one" in done.stdout and "not on a branch" in done.stderr
    assert os.listdir(folder) == ["a"]
    run("approve")
    assert sorted(os.listdir(folder)) == ["a", "b"]


@pytest.mark.slow
def test_a_chat_decides_undoes_and_redoes_its_own_merge(folder, run):
    write(folder, {"old": ""})
    run("exec", "--branch", "one", "touch new; rm old")
    for said, names in {
        "/merge\n/deny": ["old"],
        "/merge\n/approve\n/undo": ["old"],
        "/merge\n/approve\n/undo\n/redo": ["new"],
    }.items():
        done = run("chat", "--branch", "one", stdin=said)
        assert ("Error" in done.stderr, os.listdir(folder)) == (False, names), said
    done = run("chat", "--branch", "one", stdin="/exec touch late\n/merge\n/undo\n/undo")
    assert "touch late (on the branch one)" in done.stdout and os.listdir(folder) == ["new"]


@pytest.mark.parametrize("waits", [False, True])
def test_a_merge_that_keeps_every_file_as_it_is_leaves_the_branch_its_work(folder, run, waits):
    write(folder, {"f": "base\n"})
    run("exec", "--branch", "k", "echo theirs > f")
    assert not waits or run("merge", "k", "--mode", "ask").returncode == 75
    write(folder, {"f": "mine\n"})
    done = run(*(["approve"] if waits else ["merge", "k"]), "--keep", "current")
    assert waits or "Nothing was merged" in done.stderr
    assert "+theirs" in run("diff", "--branch", "k").stdout
    assert (folder / "f").read_text() == "mine\n"
