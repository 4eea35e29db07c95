import json
import os
import subprocess

import pytest

from tests.support.command_line import InTerminal, moorage
from tests.support.history import LINES, lines, sed
from tests.support.trees import repository, write


@pytest.fixture
def run(folder):
    return lambda *arguments, **options: moorage(*arguments, "-C", folder, **options)


def turns(run, *arguments):
    return [turn["id"] for turn in json.loads(run("log", *arguments, "--json").stdout)][::-1]


@pytest.mark.slow
def test_reading_undoing_and_restoring(folder, run):
    write(folder, {"a": LINES})
    run(
        "chat",
        stdin=f"/exec true\n/exec {sed('a', _3='x')}; touch b\n/exec {sed('a', _20='y')}; touch c",
    )
    start, first, _ = turns(run)
    assert turns(run, "b") == [first]
    patch = run("diff", "--since", first, "--patch").stdout
    subprocess.run(
        ["git", "apply", "--check", "-R"], cwd=folder, input=patch, text=True, check=True
    )
    assert [file["added"] for file in json.loads(run("diff", "--net", "--json").stdout)] == [
        2,
        0,
        0,
    ]
    assert "Undid part of" in run("undo", first, "--only", "a").stdout
    assert (folder / "a").read_text() == lines(_20="y")
    assert f"{first}  " in run("log").stdout.partition("(partly undone)")[0].splitlines()[-1]
    write(folder, {"a": lines(_20="mine")})
    refused = run("restore", start)
    assert refused.returncode == 1
    for words in ("line 20", "    mine\n", "    line 20\n", "--keep current"):
        assert words in refused.stderr
    assert run("restore", start, "--keep", "current").returncode == 0
    assert (os.listdir(folder), (folder / "a").read_text()) == (["a"], lines(_20="mine"))


@pytest.mark.slow
def test_chat_undoes_the_turn_that_is_named(folder, run):
    run("chat", stdin="/exec touch a 'b c'\n/exec touch d")
    older, _ = turns(run)
    done = run(
        "chat", "--continue", stdin=f"/undo {older} --only 'b c'\n/undo {older}\n/undo --all"
    )
    assert (os.listdir(folder), done.returncode) == (["d"], 1)
    assert "No such option" in done.stderr


@pytest.mark.slow
def test_denied_and_timed_out_work_is_offered_and_applied(folder, run):
    write(folder, {"d1": "1", "d2": "2"})
    assert run("exec", "rm d1 d2").returncode == 75
    approved = run("approve", "--only", "d1")
    assert (approved.returncode, os.listdir(folder)) == (0, ["d2"])
    timed_out = run("exec", "--timeout", "0.5", "echo made >late; sleep 60")
    for said in (approved.stdout, timed_out.stderr):
        id = said.partition("`moorage apply ")[2].split()[0]
        assert f"kept as {id}" in run("log").stdout
        assert run("apply", id).returncode == 0
    assert "+made" in run("diff", id).stdout
    assert os.listdir(folder) == ["late"]


def test_picking_files_and_hunks_at_a_terminal(folder):
    repository(folder, {"a": LINES, "old": "content"})
    command = sed("a", _2="x", _29="y") + "; git commit -qam x; mkdir d; touch d/b d/c; mv old z"
    with InTerminal("exec", "--mode", "ask", "-C", folder, command) as terminal:
        for question, answer in (
            ("[p]ick", "p"),
            ("(1/5) Take this change", "n"),
            ("(2/5) Take hunk 1 of 2", "?"),
            ("Take hunk 1 of 2", "n"),
            ("Take hunk 2 of 2", "y"),
            ("(3/5)", "y"),
            ("(4/5)", "n"),
            ("(5/5)", "y"),
        ):
            terminal.expect(question)
            terminal.type(f"{answer}\n")
        assert terminal.finish() == 0
    assert (folder / "a").read_text() == lines(_29="y")
    assert (sorted(os.listdir(folder)), os.listdir(folder / "d")) == (
        [".git", "a", "d", "z"],
        ["b"],
    )


def test_a_conflict_asks_which_side_to_keep(folder, run):
    write(folder, {"a": LINES})
    run("exec", sed("a", _3="theirs"))
    write(folder, {"a": lines(_3="mine\x1b[2J")})
    with InTerminal("undo", "-C", folder) as terminal:
        terminal.expect("change [n]othing?")
        terminal.type("i\n")
        assert terminal.finish() == 0
    assert "mine\\x1b[2J" in terminal.screen
    assert (folder / "a").read_text() == LINES
