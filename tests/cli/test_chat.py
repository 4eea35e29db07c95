import os

import pytest

from tests.support.command_line import InTerminal, moorage
from tests.support.model_server import ModelServer, bash, say, stall


def test_slash_commands_from_a_pipe(folder):
    lines = "Make\\\nit\n/diff\n/undo\n/MODE ask\n/mode wild\n/model openai:other\n"
    lines += "/tmp/x is a path\n/approve not yet\n/deny No"
    with ModelServer(bash("echo made >a"), say("Made."), bash("touch b"), say("Fine.")) as model:
        done = moorage("chat", "-C", folder, stdin=lines, environ=model.environ)
    assert (done.returncode, os.listdir(folder)) == (0, [])
    for shown in ("+++ b/a", "Undid: Make it", "Mode: ask", "Model: openai:other", "Fine."):
        assert shown in done.stdout
    assert "no mode 'wild'" in done.stderr and "unexpected extra argument (yet)" in done.stderr
    assert model.requests[0].body["messages"][-1]["content"] == "Make\nit"
    assert model.requests[-1].body["model"] == "other"


@pytest.mark.slow
def test_on_a_terminal_ctrl_c_ends_only_the_turn_and_history_is_kept(folder):
    with ModelServer(stall("Thinking"), say("Again, then.")) as model:
        with InTerminal("chat", "-C", folder, environ=model.environ) as terminal:
            terminal.expect(">")
            terminal.type("One\x1b\rTwo\r")
            terminal.expect("Thinking")
            terminal.type("\x03")
            terminal.expect("Cancelled.")
            terminal.expect(">")
            terminal.type("\x04")
            assert terminal.finish() == 0
        with InTerminal("chat", "-C", folder, environ=model.environ) as terminal:
            terminal.expect(">")
            terminal.type("\x1b[A")
            terminal.expect("Two")
            terminal.type("\r")
            terminal.expect("then.")
    assert [each.body["messages"][-1]["content"] for each in model.requests] == ["One\nTwo"] * 2


def test_a_slash_command_never_ignores_an_argument(folder):
    done = moorage("chat", "-C", folder, stdin="/exec touch a\n/resume it\n/quit now\n/new one")
    assert (done.returncode, os.listdir(folder)) == (1, ["a"])
    assert done.stderr.count("takes no argument, so nothing was done") == 3
