import json
import os
import socket

import pytest

from tests.support.command_line import InTerminal, json_lines, moorage
from tests.support.model_server import ModelServer, bash, call, cut, http_error, say
from tests.support.trees import snapshot, write


def test_the_main_job(folder):
    write(folder, {"a.log": "a\n", "notes.txt": "n\n"})
    before = snapshot(folder)
    with ModelServer(
        bash("mkdir logs && mv *.log logs && echo b >>notes.txt"), say("Moved.")
    ) as model:
        done = moorage("run", "-C", folder, "Move the logs", environ=model.environ)
    assert done.returncode == 0
    for shown in ("$ mkdir logs", "a.log → logs/a.log", "+b", "Moved."):
        assert shown in done.stdout
    assert "200 tokens in" in done.stderr
    assert "Move the logs" in moorage("log", "-C", folder).stdout
    assert "--- a/notes.txt\n+++ b/notes.txt\n" in moorage("diff", "-C", folder).stdout
    assert moorage("undo", "-C", folder).returncode == 0
    assert snapshot(folder) == before
    assert moorage("redo", "-C", folder).returncode == 0
    assert (folder / "logs/a.log").exists()


@pytest.mark.slow
def test_without_a_terminal_a_turn_waits_and_approve_goes_on(folder):
    write(folder, {"a": "x"})
    with ModelServer(bash("rm a"), say("Gone.")) as model:
        waiting = moorage("run", "-C", folder, "--json", "Delete a", environ=model.environ)
        assert (waiting.returncode, os.listdir(folder)) == (75, ["a"])
        approved = moorage("approve", "-C", folder, "--json", environ=model.environ)
    assert (approved.returncode, os.listdir(folder)) == (0, [])
    events = json_lines(waiting.stdout + approved.stdout)
    assert list(events[0]) == ["v", "seq", "session", "turn", "type", "at", "data"]
    assert events == json_lines(moorage("events", "-C", folder, "--json").stdout)
    again = moorage("approve", "-C", folder)
    assert (again.returncode, again.stderr) == (1, "Error: Nothing is waiting for approval.\n")


def test_the_prompt_shows_the_diff_and_a_denial_takes_a_reason(folder):
    write(folder, {"a": "precious\n"})
    with (
        ModelServer(bash("rm a"), say("Kept.")) as model,
        InTerminal("run", "-C", folder, "Delete a", environ=model.environ) as terminal,
    ):
        terminal.expect("-precious")
        terminal.expect("Apply?")
        terminal.type("n\n")
        terminal.expect("reason")
        terminal.type("I need it\n")
        assert terminal.finish() == 0
    assert "I need it" in model.requests[1].body["messages"][-1]["content"]
    assert os.listdir(folder) == ["a"]


@pytest.mark.slow
def test_ctrl_c_cancels_cleanly(folder):
    with (
        ModelServer(bash("touch a; echo run''ning; sleep 600")) as model,
        InTerminal("run", "-C", folder, "Go", environ=model.environ) as terminal,
    ):
        terminal.expect("running")
        terminal.type("\x03")
        assert terminal.finish() == 130
    assert "Traceback" not in terminal.screen
    assert (
        json_lines(moorage("events", "-C", folder, "--json").stdout)[-1]["type"] == "turn.cancelled"
    )
    assert not os.listdir(folder)


def test_no_text_from_a_model_or_a_file_steers_the_terminal(folder):
    title = "\x1b]0;owned\x07"
    command = f"printf '{title}' | tee '{title}'"
    with (
        ModelServer(bash(command), say(title)) as model,
        InTerminal("run", "-C", folder, "Go", environ=model.environ) as terminal,
    ):
        assert terminal.finish() == 0
    assert "owned" in terminal.screen
    assert "\x1b]" not in terminal.screen


@pytest.mark.parametrize(
    "reply",
    [http_error(401, "Incorrect API key"), http_error(404, "No such model"), cut(bash("touch a"))],
)
@pytest.mark.slow
def test_a_failing_model_gets_one_message_and_the_session_goes_on(folder, reply):
    with ModelServer(reply, say("Fine.")) as model:
        failed = moorage("run", "-C", folder, "Go", environ=model.environ)
        if len(model.requests) == 1:
            assert (failed.returncode, len(failed.stderr.splitlines())) == (1, 1)
            failed = moorage("run", "-C", folder, "--continue", "Again", environ=model.environ)
    assert (failed.returncode, os.listdir(folder)) == (0, [])


@pytest.mark.slow
def test_an_unreachable_server_is_named(folder):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        environ = {"MOORAGE_MODEL": "openai:x", "OPENAI_BASE_URL": f"http://{address}/v1"}
        failed = moorage("run", "-C", folder, "Go", environ=environ)
    assert failed.returncode == 1
    assert address in failed.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "-C", "/no/such/folder", "Go"], "does not exist"),
        (["run", "--model", "nonsense", "Go"], "Unknown model"),
        (["run", " "], "empty"),
        (["exec", "--sandbox", "none", "true"], "no sandbox"),
        (["exec", "--mode", "wild", "true"], "--mode"),
        (["exec", "--timeout", "nan", "true"], "timeout"),
    ],
)
def test_bad_usage(folder, monkeypatch, arguments, message):
    monkeypatch.chdir(folder)
    done = moorage(*arguments)
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_a_folder_that_holds_the_state_is_refused(home):
    done = moorage("exec", "-C", home.parent, "true")
    assert (done.returncode, "MOORAGE_HOME" in done.stderr) == (2, True)


@pytest.mark.slow
def test_exec_passes_on_bytes_and_status(folder):
    done = moorage("exec", "-C", folder, "-", stdin=r"printf 'a\xff'; echo e >&2; exit 7")
    assert (done.returncode, done.stdout, done.stderr) == (7, "a\udcff", "e\n")
    assert moorage("exec", "-C", folder, "--timeout", "0.2", "sleep 60").returncode == 124


def test_exec_json_and_deciding_by_its_id(folder):
    waiting = moorage("exec", "-C", folder, "--json", "--mode", "ask", "echo hi | tee a")
    result = json.loads(waiting.stdout)
    assert (waiting.returncode, result["stdout"], result["outcome"]) == (75, "hi\n", "pending")
    assert [(change["path"], change["kind"]) for change in result["changes"]] == [("a", "created")]
    write(folder, {"a": "mine"})
    assert moorage("approve", "-C", folder, result["id"]).returncode == 1
    assert (folder / "a").read_text() == "mine"


def test_a_directory_with_the_settings_name_locks_no_one_out(folder):
    assert moorage("exec", "-C", folder, "mkdir .moorage.toml").returncode == 0
    assert (moorage("undo", "-C", folder).returncode, os.listdir(folder)) == (0, [])


@pytest.mark.slow
def test_a_job_whose_changes_wait_when_the_run_ends_makes_it_exit_75(folder):
    write(folder, {"a": "x"})
    job = call({"command": "rm a; touch ~/up; sleep 600", "background": True})
    with ModelServer(job, bash("until test -e ~/up; do sleep .01; done"), say("Up.")) as model:
        done = moorage("run", "-C", folder, "Serve", environ=model.environ)
    assert (done.returncode, os.listdir(folder)) == (75, ["a"])
    assert "moorage approve" in done.stderr
    assert (moorage("approve", "-C", folder).returncode, os.listdir(folder)) == (0, [])
