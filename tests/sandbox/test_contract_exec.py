"""How every provider runs a command, and ends it."""

import asyncio
import os
import random
import signal
import subprocess

import pytest

from moorage.core.errors import StateError, UsageError
from tests.support.sandbox import processes_with, until


@pytest.fixture
def nap():
    """A length of sleep by which the host can recognise a command's processes."""
    return f"600.{random.SystemRandom().randrange(10**9)}"


@pytest.mark.parametrize(
    "script",
    [
        "echo out; echo err >&2; exit 3",
        'echo "$0 $# $- $SHLVL"; umask; basename "$PWD"',
        "set -euo pipefail; false; echo unreached",
        "no-such-program",
        "echo first\nif then",
        "printf 'a\\xff\\x00b'",
        "echo a > /dev/stdout; echo b > /dev/stderr",
        "cat; read -r line; echo $?",
        "yes | head -1; echo ${PIPESTATUS[0]}",
        "ls /proc/self/fd",
        "cat <<END\nno end\n\n",
        'echo "$? $LINENO ${OLDPWD-unset} ${BASH_ENV-unset} $BASH_EXECUTION_STRING"',
        "set -x; : 'a b'",
        "return; echo ${#BASH_SOURCE[@]}; alias; set +o; shopt",
        "",
    ],
)
async def test_behaves_as_bash_does(box, folder, script):
    environment = {"PATH": os.environ["PATH"]}
    # Tests that were started in the background inherit an ignored SIGINT.
    command = ["env", "--default-signal", "bash", "-c", script]
    plain = subprocess.run(command, cwd=folder, env=environment, input=b"", capture_output=True)
    ran = await box.run(script)
    assert (ran.exit.status, ran.exit.code, ran.exit.notes) == ("exited", plain.returncode, ())
    assert ran.output == {"stdout": plain.stdout, "stderr": plain.stderr}


@pytest.mark.parametrize(
    "size", [32_768, 32_769, 200_000, pytest.param(2_000_000, marks=pytest.mark.slow)]
)
async def test_a_script_may_be_of_any_size(box, size):
    head, tail = "cat > big <<'END'\n", "\nEND\nls /proc/self/fd; cat; exit 7"
    body = ("$x '`y` \\\n" * size)[: size - len(head + tail) - 1] + "."
    ran = await box.run(head + body + tail)
    assert (ran.exit.code, ran.output["stdout"].split()) == (7, [b"0", b"1", b"2", b"3"])
    assert ran.blobs[ran.step("big").after.digest] == body.encode() + b"\n"


async def test_a_nul_byte_is_refused(box):
    with pytest.raises(UsageError, match="NUL"):
        await box.run("echo \0")
    assert (await box.run("echo next")).text == "next\n"


async def test_large_output_arrives_whole(box):
    assert (await box.run("seq 300000")).text.split() == [str(n + 1) for n in range(300000)]


@pytest.mark.parametrize("script", ["kill -KILL $$", "exec sh -c 'kill -KILL $$'"])
async def test_a_signal_is_reported(box, script):
    ran = await box.run(script)
    assert (ran.exit.status, ran.exit.code) == ("killed", 137)


async def test_noting_the_shells_state_loses_no_signal_to_a_new_child(box):
    caught = "grep SigCgt /proc/$$/status"
    ran = await box.run(f"cd /; sleep 600 & kill $!; wait; {caught}")
    assert not int(ran.text.split()[1], 16) & 1 << signal.SIGTERM - 1
    assert ran.exit.shell.directory == "/"
    ran = await box.run("trap 'echo tidied' EXIT; kill $$; sleep 600")
    assert ran.output["stdout"] == b"tidied\n"


async def test_a_stray_child_is_ended_and_named(box, nap):
    ran = await box.run(f"setsid sleep {nap} & until grep -q sleep /proc/$!/comm; do :; done")
    assert (ran.exit.status, ran.exit.code) == ("exited", 0)
    assert "sleep" in ran.exit.notes[0]
    assert not processes_with(nap)


async def test_a_chattering_child_does_not_reach_the_next_command(box):
    assert "ok" in (await box.run("(while :; do echo x; sleep .01; done) & echo ok")).text
    assert (await box.run("sleep .05; echo next")).text == "next\n"


async def test_a_timeout_ends_everything_and_keeps_the_changes(box, nap):
    ran = await box.run(f"touch a; trap '' TERM; setsid sleep {nap} & sleep {nap}", timeout=1)
    assert ran.exit.status == "timed_out"
    assert ran.step("a").after.type == "file"
    assert not processes_with(nap)


@pytest.mark.parametrize("times", [1, 2])
async def test_cancelling_ends_everything(box, nap, times):
    heard = []
    script = f"touch a; echo early; setsid sleep {nap} & sleep {nap}; :"
    task = asyncio.create_task(box.run(script, on_output=heard.append))
    await until(lambda: heard and len(processes_with(nap)) == 2)
    for _ in range(times):
        task.cancel()
        await asyncio.sleep(0)
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not processes_with(nap)
    assert (await box.run("touch b")).changes == {"b": "created"}


@pytest.mark.slow
async def test_cancelling_at_any_moment_spoils_nothing(box):
    for step in range(25):
        task = asyncio.create_task(box.run("echo old; touch old"))
        await asyncio.sleep(step % 5 / 1000)
        task.cancel()
        await asyncio.wait([task])
        ran = await box.run("echo new; touch new")
        assert (ran.text, ran.changes) == ("new\n", {"new": "created"})


async def test_a_failing_sink_ends_the_command(box, nap):
    with pytest.raises(ZeroDivisionError):
        await box.run(f"echo x; sleep {nap}", on_output=lambda data: 1 / 0)
    assert not processes_with(nap)


async def test_one_command_at_a_time(box):
    outcomes = await asyncio.gather(box.run("true"), box.run("true"), return_exceptions=True)
    assert outcomes[0].exit.code == 0
    assert isinstance(outcomes[1], StateError)


async def test_home_and_tmp_last_and_are_no_effect(box):
    assert (
        await box.run("echo 1 > ~/a; t=${TMPDIR-/tmp}; echo 2 > $t/b; chmod 0 ~ $t")
    ).changes == {}
    assert (await box.run("cat ~/a ${TMPDIR-/tmp}/b")).text == "1\n2\n"


async def test_each_command_sees_the_host_as_it_is_now(box, folder, monkeypatch):
    monkeypatch.setenv("PATH", f"{folder}/n5:{os.environ['PATH']}")
    for number in range(30):
        (folder / "new").write_text(str(number))
        (folder / "new").replace(folder / "same")
        (folder / f"n{number}").touch()
        (folder / f"n{number - 1}").unlink(missing_ok=True)
        ran = await box.run(f"ls; cat same; ! test -e n{number + 1} && touch discarded")
        assert ran.text == f"n{number}\nsame\n{number}"


async def test_a_replaced_folder_is_seen(box, folder):
    await box.run("true")
    folder.rename(folder.with_name("old"))
    folder.mkdir()
    (folder / "fresh").touch()
    assert (await box.run("ls")).text == "fresh\n"
