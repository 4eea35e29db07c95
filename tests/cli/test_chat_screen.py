"""`chat` as a person sees it."""

import json
import subprocess
import threading

import pytest

from tests.support.command_line import moorage
from tests.support.images import PNG, PNG_BASE64
from tests.support.model_server import ModelServer, bash, say, stall
from tests.support.screen import OnScreen
from tests.support.trees import write

pytestmark = pytest.mark.slow

MARKDOWN = "# Plan\n\nUse **bold** `code` and Vec<T>.\x1b[2J\n\n"
MARKDOWN += "- one\n- two\n\n```py\nif a:\n\n    b\n```\n"


def test_steering_an_approval_esc_and_a_resize(folder):
    write(folder, {"mine": "x\n", "shots/a b.png": PNG})
    steered = threading.Event()
    first = lambda _: steered.wait(60) and bash("rm mine")  # noqa: E731
    with (
        ModelServer(first, say(MARKDOWN), stall("Half a **thought"), say("word " * 20)) as model,
        OnScreen("chat", "-C", folder, environ=model.environ) as screen,
    ):
        screen.wait_for_prompt("Ctrl-D leaves")
        screen.type("Tidy\r")
        model.wait_for_requests(1)
        screen.type("And plan\r/cost\ry")
        screen.wait_for("> /cost\nWorking. Type to steer, or press Esc to interrupt.\n> y")
        steered.set()
        screen.wait_for("Apply?")
        assert (folder / "mine").exists()  # The draft "y" has not answered.
        screen.type("y\r")
        screen.wait_for("Session:   200 tokens in, 20 out, cost unknown")
        assert model.requests[1].body["messages"][-1]["content"] == "And plan"
        assert not (folder / "mine").exists()
        shown = "\n".join(screen.lines)
        assert (
            "Plan\n\nUse bold code and Vec<T>.\\x1b[2J\n\n • one\n • two\n\nif a:\n\n    b\n"
            in shown
        )
        screen.type("\x15See @sh")
        screen.wait_for(" shots/")
        screen.type("\t")
        screen.wait_for("> See @shots/")
        screen.type("a")
        screen.wait_for(" a b.png")
        screen.type("\t")
        screen.wait_for("> See @shots/a\\ b.png")
        screen.type("\r")
        screen.wait_for("Half a **thought")
        assert PNG_BASE64 in json.dumps(model.requests[2].body)
        screen.type("\x1b")
        screen.wait_for_prompt("Cancelled.")
        screen.resize(40)
        screen.type("Narrow\r")
        screen.wait_for_prompt("word " * 7 + "word\n" + "word " * 7 + "word\nword word word word\n")
        assert [line for line in screen.lines if "Esc to" in line] == []
        screen.type("\x04")
        assert screen.finish() == 0


def test_resuming_takes_the_last_conversation_and_shows_its_end(folder):
    with ModelServer(say("Old."), bash("seq 900"), say("Made **it**."), say("Gist.")) as model:
        for arguments in (("run", "Earlier"), ("run", "Make it"), ("exec", "true")):
            assert moorage(*arguments, "-C", folder, environ=model.environ).returncode == 0
        with OnScreen("chat", "-C", folder, "--continue", environ=model.environ) as screen:
            screen.wait_for_prompt("> Make it\n  … 1 command\nMade it.")
            screen.type("/sessions\r")
            screen.wait_for_prompt("goes on with one")
            assert [line[:4] + line.split("  ")[-1] for line in screen.lines[-4:-2]] == [
                "*  1Make it",
                "   2Earlier",
            ]
            screen.type("/compact\r")
            screen.wait_for_prompt("now has a summary")
            screen.type("/sessions 2\r")
            screen.wait_for_prompt("> Earlier\nOld.")
    assert moorage("fsck", "-C", folder).returncode == 0


def test_long_output_is_summarised_and_every_added_file_is_named(folder):
    subprocess.run(["git", "init", "-q", folder], check=True)
    write(folder, {".env": "x", "app.py": "x"})
    commit = "git add -A; git -c user.name=a -c user.email=a@a.test commit -qm x"
    build = "seq 100; seq 300 >a; mkdir dist; touch dist/{1..50}.js f{1..30}"
    with ModelServer(bash(commit, build), say("Done.")) as model:
        shown = moorage("run", "-C", folder, "Go", environ=model.environ).stdout
    assert "Added to git: .env, app.py\n" in shown
    assert "  │ 10\n  … 85 more lines\n  │ 96\n" in shown and "  │ 100\n" in shown
    assert (
        "(300 added and 0 removed in all)" in shown
        and "51 changes to build output in dist/" in shown
    )
    assert all(f" f{number}" in shown for number in range(1, 31))


def test_leaving_at_an_approval_keeps_it_and_restores_the_terminal(folder):
    write(folder, {"mine": "x"})
    with ModelServer(bash("rm mine"), say("Kept.")) as model:
        with OnScreen("chat", "-C", folder, environ=model.environ) as screen:
            screen.wait_for_prompt("Ctrl-D leaves")
            screen.type("Tidy\r")
            screen.wait_for("[l]ater:")
            screen.type("\x03")
            assert screen.finish() == 130 and "Traceback" not in screen.screen
            assert screen.is_echoing
        with OnScreen("chat", "-C", folder, "--continue", environ=model.environ) as screen:
            screen.wait_for_prompt("(waiting: /diff, /approve or /deny)")
            screen.type("/deny No\r")
            screen.wait_for_prompt("Kept.")
