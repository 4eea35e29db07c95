"""A result, and `doctor`, say what was withheld and how to allow it."""

import json
import shlex
import subprocess
import sys

import pytest

import moorage
from tests.support.command_line import MOORAGE
from tests.support.command_line import moorage as run
from tests.support.sandbox import write

# Becomes the program in its arguments, under a filter whose listener stays open.
UNDER_A_LISTENER = """
import os, sys
from moorage.sandbox.native import bpf, linux
linux.call("prctl", 38, 1)
listener = bpf.load(bpf.program(), bpf.NEW_LISTENER)
os.set_inheritable(listener, True)
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.mark.parametrize("script", ["cat data/f", "ls data", "sh read.sh"])
async def test_a_link_that_leads_outside(sandbox, bash, folder, home, tmp_path, script):
    write(tmp_path, {"data/f": "content", "folder/read.sh": "cat data/f"})
    (folder / "data").symlink_to("../data")
    (note,) = (await bash(script)).notes
    flag, path = shlex.split(note.split("`")[1])
    assert (flag, path) == ("--show", str(tmp_path / "data"))
    (home / "settings.toml").write_text(f'[environment]\npaths = ["{path}"]')
    result = await bash(script)
    assert (result.exit_code, result.notes) == (0, ())


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("cat ~/notes", "--show {home}/notes"),
        ("cat {home}/notes", "--show {home}/notes"),
        ("echo $DATABASE_URL", "--env DATABASE_URL"),
        ("echo \"KeyError: 'DATABASE_URL'\" >&2; false", "--env DATABASE_URL"),
        ("read -r < /dev/tty", "moorage wrap"),
        ("cat missing ~/missing /missing ~/.ssh/key; echo $UNKNOWN $HOME", ""),
    ],
)
async def test_what_else_is_withheld(bash, user_home, monkeypatch, script, words):
    write(user_home, {"notes": "x", ".ssh/key": "x"})
    monkeypatch.setenv("DATABASE_URL", "hunter2")
    notes = (await bash(script.format(home=user_home))).notes
    assert [words.format(home=user_home) in note for note in notes] == ([True] if words else [])


async def test_a_server_that_nobody_could_reach(folder):
    async with moorage.open(folder) as workspace:
        script = "echo Ready at http://localhost:5173; sleep 600"
        # Its time must not run out before it has spoken, however slow the machine is.
        for timeout in (0.2, 2, 60):
            result = await (await workspace.new_session()).bash(script, timeout=timeout)
            if result.stdout:
                break
    assert "`--publish 5173`" in result.notes[0]


async def test_what_is_shown_of_the_home_is_under_the_tilde_too(sandbox, bash, home, user_home):
    write(user_home, {".config/tool/a": "a", ".npmrc": "_auth=mine", ".config/go/env": "A=b"})
    (home / "settings.toml").write_text('[environment]\npaths = ["~/.config", "~/.npmrc"]')
    assert (
        await bash("cat ~/.config/tool/a ~/.npmrc ~/.config/go/env")
    ).stdout == "a_auth=mineA=b\n"


async def test_multiprocessing_works_or_says_why_not(sandbox, bash):
    script = f"{sys.base_prefix}/bin/python3 -c 'import multiprocessing as m; m.Pool(1).close()'"
    result = await bash(script)
    if sandbox == "overlay":
        assert result.exit_code == 0
    else:
        assert "/dev/shm" in result.notes[0] and "--sandbox overlay" in result.notes[0]


@pytest.mark.slow
def test_another_seccomp_listener_is_found(folder):
    def under_a_listener(*arguments):
        command = [sys.executable, "-c", UNDER_A_LISTENER, *MOORAGE, *arguments, "-C", folder]
        return subprocess.run(command, capture_output=True, text=True)

    write(folder, {"old/f": "x"})
    assert "networkingMode=NAT" in under_a_listener("doctor").stdout
    moved = under_a_listener("exec", "git init -q && git add . && git mv old new")
    assert (moved.returncode, "networkingMode=NAT" in moved.stderr) == (128, True)


@pytest.mark.slow
def test_doctor_says_what_will_differ(folder, user_home, home, tmp_path):
    write(tmp_path, {"data/f": "x", "folder/Makefile": "", "folder/deep/f": ""})
    write(user_home, {".npmrc": "registry=https://mirror.test\n_auth=x"})
    (folder / "deep/data").symlink_to("../../data")
    subprocess.run(
        "git init -q; git config commit.gpgsign true", shell=True, cwd=folder, check=True
    )
    found = json.loads(run("doctor", "--json", "-C", folder).stdout)["inside"]
    expected = [
        ("toolchains", False, "GNU Make"),
        ("git", False, "works"),
        ("git", True, "unsigned"),
        ("links", True, f"--show {tmp_path}/data"),
        ("mirrors", False, "mirror.test"),
        ("mirrors", True, ".npmrc"),
    ]
    for finding, (topic, differs, words) in zip(found, expected, strict=True):
        assert (finding["topic"], finding["differs"], words in finding["text"]) == (
            topic,
            differs,
            True,
        )
    assert not (home / "workspaces").exists()
