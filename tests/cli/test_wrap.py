import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import termios

import pytest

from tests.support.command_line import MOORAGE, moorage
from tests.support.screen import OnScreen
from tests.support.trees import git, repository, write
from tests.support.wrapping import wait_until

BASH = {"SHELL": "/bin/bash", "EDITOR": "vim"}
SERVE = """#!/usr/bin/perl -l
use IO::Socket::INET;
$server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:8000", Listen => 1);
print "listening";
$server->accept->print("inside");
sleep;
"""


def titles(folder):
    return [turn["title"] for turn in json.loads(moorage("log", "-C", folder, "--json").stdout)]


def enter(screen, command, number):
    """Type a command, and wait until the shell has run it and taken its checkpoint."""
    screen.type(f"{command}\r")
    settle(screen, number)


def settle(screen, number):
    screen.type(f"echo done-$(({number}))\r")
    screen.wait_for(f"done-{number}")


def test_pipes_and_the_status_pass_through(folder):
    script = "tr a-z A-Z | tee a; echo problem >&2; exit 7"
    done = moorage("wrap", "-C", folder, "--json", "sh", "-c", script, stdin="text\n" * 100_000)
    problem, summary = done.stderr.splitlines()
    assert (done.returncode, done.stdout, problem) == (7, "TEXT\n" * 100_000, "problem")
    assert len(json.loads(summary)["turns"]) == 1 and (folder / "a").stat().st_size == 500_000


def test_variables_paths_and_ports_are_let_in(folder, tmp_path):
    write(tmp_path, {"user/.bashrc": "GREETING=hello\n", "user/tools/serve": SERVE})
    (tmp_path / "user/tools/serve").chmod(0o755)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--env", "EDITOR=chosen", "--show", tmp_path / "user/.bashrc"]
    options += ["--show", tmp_path / "user/tools", "--publish", f"{port}:8000"]
    environ = BASH | {"HOME": str(tmp_path / "user")}
    with OnScreen("shell", "-C", folder, *options, environ=environ) as screen:
        screen.type("echo $GREETING $EDITOR; ~/tools/serve\r")
        screen.wait_for("hello chosen\nlistening")
        with socket.create_connection(("127.0.0.1", port)) as client:
            assert client.recv(6) == b"inside"


def test_a_redirected_file_cannot_be_reopened(folder, tmp_path):
    write(tmp_path, {"outside": "mine\n"})
    with open(tmp_path / "outside") as given:
        command = [*MOORAGE, "wrap", "-C", folder, "--", "sh", "-c", "echo x >/proc/self/fd/0"]
        subprocess.run(command, stdin=given, check=False)
    assert (tmp_path / "outside").read_text() == "mine\n"


@pytest.mark.slow
def test_with_no_terminal_changes_are_left_waiting(folder):
    write(folder, {"precious": "mine\n"})
    done = moorage("wrap", "-C", folder, "--", "rm", "precious")
    assert done.returncode == 75 and "moorage approve" in done.stderr and os.listdir(folder)
    assert moorage("approve", "-C", folder).returncode == 0 and not os.listdir(folder)


@pytest.mark.slow
def test_bad_input_gets_one_line(folder, tmp_path):
    write(tmp_path, {"tools/hidden": "#!/bin/sh\n"})
    for arguments, status, words in [
        (["wrap", "no-such-program"], 127, "There is no program no-such-program"),
        (["wrap", tmp_path / "tools/hidden"], 127, f"--show {tmp_path}/tools"),
        (["wrap", "--profile", "nope", "ls"], 2, "Choose from bash, claude"),
        (["shell"], 2, "needs a terminal"),
    ]:
        done = moorage(arguments[0], "-C", folder, *arguments[1:])
        [line] = done.stderr.splitlines()
        assert done.returncode == status and words in line


@pytest.mark.slow
def test_a_killed_moorage_loses_no_work_and_restores_the_terminal(folder):
    write(folder, {"mine": "1\n"})
    script = (
        "echo 1 >early; echo 2 >>mine; /run/wrap/checkpoint end; /run/wrap/checkpoint begin Work; "
        r"echo 2 >late; printf '\e[?1049h\e[?25lready'; sleep 1000"
    )
    wrap = shlex.join([*MOORAGE, "wrap", "-C", str(folder), "bash", "-c", script])
    outer = ("sh", "-c", f"exec 3<&0; {wrap} <&3 & echo pid=$!=; sleep 1000")
    unprompted = "bash -c 'echo 1 >early"
    with OnScreen(program=outer) as screen:
        screen.expect("ready")
        wait_until(lambda: not screen.is_echoing)
        write(folder, {"mine": "edited\n"})
        os.kill(int(screen.screen.split("=")[1]), signal.SIGKILL)
        screen.expect("\x1b[?1049l\x1b[?25h")
        wait_until(lambda: screen.is_echoing)
    wait_until(lambda: [title[:22] for title in titles(folder)] == ["bash: Work", unprompted])
    assert [(folder / name).read_text() for name in ("late", "mine")] == ["2\n", "edited\n"]
    assert moorage("undo", "-C", folder).returncode == 0 and not (folder / "late").exists()


@pytest.mark.parametrize("branch", [(), ("--branch", "b")])
@pytest.mark.slow
def test_the_last_changes_are_recovered_where_the_folder_has_moved_to(folder, branch):
    write(folder, {"f": "1\n"})
    assert moorage("exec", "-C", folder, *branch, "echo 2 >>f; touch d").returncode == 0
    script = "/run/wrap/checkpoint begin Work; rm d; echo 3 >>f; echo ready; sleep 1000"
    command = [*MOORAGE, "wrap", "-C", folder, "--mode", "trust", *branch, "bash", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as wrap:
        wrap.stdout.readline()
        wrap.kill()
    moved = folder.rename(folder.with_name("moved"))
    assert moorage("reattach", folder, "-C", moved).returncode == 0
    folder.mkdir()
    wait_until(lambda: "+3" in moorage("diff", "-C", moved, *branch).stdout)
    assert not branch or moorage("merge", "b", "-C", moved).returncode == 0
    assert {path.name: path.read_text() for path in moved.iterdir()} == {"f": "1\n2\n3\n"}


def test_the_terminal_is_a_real_one_and_not_the_users(folder):
    write(folder, {"precious": "mine\n"})
    push = f"perl -e 'ioctl(STDIN, {termios.TIOCSTI}, $_) for split //, \"pushed\"'"
    with OnScreen("shell", "-C", folder, environ=BASH) as screen:
        screen.wait_for("(moorage)")
        screen.resize(70, 20)
        screen.type("until [ \"$(stty size)\" = '20 70' ]; do sleep .1; done; tty; echo $TERM\r")
        screen.wait_for("/dev/pts/0\nxterm")
        screen.type("sh -c 'echo sleep$((1)); exec sleep 1000'\r")
        screen.wait_for("sleep1")
        screen.type("\x1a")
        screen.wait_for("Stopped")
        screen.type("kill -9 %1; sh -c 'echo sleep$((2)); exec sleep 1000'\r")
        screen.wait_for("sleep2")
        screen.type("\x03")
        screen.wait_for("^C")
        screen.type("echo status=$?; rm precious\r")
        screen.wait_for("status=130")
        screen.wait_for("Approval is needed for 1 change")
        screen.type(f"{push}; exit 4\r")
        screen.wait_for("Apply?")
        assert screen.is_echoing
        screen.type("y\r")
        assert screen.finish() == 4
    assert os.listdir(folder) == []


@pytest.mark.slow
def test_ctrl_z_suspends_the_wrapped_program_and_fg_continues_it(folder):
    wrap = shlex.join([*MOORAGE, "wrap", "-C", str(folder), "vim", "-u", "NONE", "-n", "a"])
    with OnScreen(program=("bash", "--norc"), environ={"HISTFILE": "/dev/null"}) as screen:
        screen.type(f"{wrap}\r")
        screen.wait_for("[New")
        screen.type("ione\x1b:w\r\x1a")
        screen.wait_for("Stopped")
        assert (folder / "a").read_text() == "one\n"
        screen.expect("Stopped")
        screen.type("fg\r")
        screen.expect("one")
        screen.type("otwo\x1b:wq\r")
        screen.wait_for("Recorded")
    assert (folder / "a").read_text() == "one\ntwo\n"


@pytest.mark.slow
def test_vim_less_and_an_interactive_rebase_work_in_the_shell(folder):
    repository(folder, {"long": "".join(f"row {number}\n" for number in range(200))})
    with OnScreen("shell", "-C", folder, environ=BASH) as screen:
        screen.wait_for("(moorage)")
        screen.type("vim note\r")
        screen.wait_for("[New]")
        screen.type("iwritten in vim\x1b:wq\r")
        wait_until((folder / "note").exists)
        screen.type("less long\r")
        screen.wait_for("row 22")
        screen.type("G")
        screen.wait_for("row 199")
        screen.type("q")
        enter(screen, "git add .; git commit -qm One; echo 2 >>note; git commit -qam Two", 1)
        screen.type("git rebase -i HEAD~2\r")
        screen.wait_for("# Commands:")
        screen.type(":2s/pick/fixup/\r:wq\r")
        screen.wait_for("Successfully rebased")
        settle(screen, 2)
        assert git(folder, "log", "--format=%s").split() == ["One", "Start"]
        assert moorage("undo", "-C", folder).returncode == 0
        enter(screen, "git --no-pager log --format=%s | xargs", 3)
        assert "Two One Start" in screen.lines

        screen.type("vim later\r")
        screen.wait_for('"later" [New]')
        screen.type("isaved\x1b:w\r")
        screen.wait_for("6B written")
        screen.process.kill()
    wait_until(lambda: titles(folder)[0] == "bash: vim later")
    assert (folder / "later").read_text() == "saved\n"
    assert titles(folder)[-1] == "bash: vim note"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["zsh", "fish"])
def test_other_shells_have_a_checkpoint_at_each_prompt(folder, name):
    with OnScreen("shell", "-C", folder, environ={"SHELL": shutil.which(name)}) as screen:
        screen.wait_for("(moorage)")
        for file in "ab":
            screen.type(f"touch {file}\r")
            wait_until((folder / file).exists)
        screen.type("exit\r")
        assert screen.finish() == 0
    assert titles(folder) == [f"{name}: touch b", f"{name}: touch a"]


@pytest.mark.slow
def test_approving_a_conflict_leaves_it_pending_until_a_side_is_chosen(folder):
    write(folder, {"a": "start\n"})
    script = "/run/wrap/checkpoint begin Edit; echo agent >a; echo written; read"
    wrap = [*MOORAGE, "wrap", "-C", folder, "bash", "-c", script]
    with subprocess.Popen(wrap, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert moorage("status", "-C", folder).stdout.startswith("bash is running, wrapped in")
        write(folder, {"a": "user\n"})
        process.communicate(b"\n")
    refused = moorage("approve", "-C", folder)
    assert (process.returncode, refused.returncode) == (75, 1) and "--keep" in refused.stderr
    assert moorage("approve", "-C", folder, "--keep", "incoming").returncode == 0
    assert (folder / "a").read_text() == "agent\n"
    [session] = json.loads(moorage("sessions", "-C", folder, "--json").stdout)
    assert session["title"] == "bash"
