"""What counts as a conflict, and what a failure to apply leaves."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

import moorage
from moorage.store.folder import swap, syscalls
from tests.support.command_line import moorage as command_line
from tests.support.outside import save_by_rename, while_running, with_own_mounts
from tests.support.trees import snapshot, write

APPEND_TO_ALL = "for f in a d z; do echo cmd >>$f; done"
START = dict.fromkeys("adz", "start\n")


def texts(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def before_swapping(monkeypatch, actions):
    """Do each action once, just before the operation on its path."""
    perform = swap.perform

    def interrupted(places, operation):
        actions.pop(operation.place[1], lambda: None)()
        perform(places, operation)

    monkeypatch.setattr(swap, "perform", interrupted)


def append(path, text):
    with open(path, "a") as file:
        file.write(text)


@pytest.mark.parametrize(
    ("save", "saved"),
    [
        (lambda path: save_by_rename(path, "mine"), {"d": "mine"}),
        (lambda path: path.write_text("mine!\n"), {"d": "mine!\n"}),
        (lambda path: append(path, "mine"), {"d": "start\nmine"}),
        (lambda path: path.unlink(), {}),
    ],
)
@pytest.mark.parametrize("can_exchange", [True, False])
async def test_a_save_after_the_check(
    sandbox, folder, trusted, monkeypatch, save, saved, can_exchange
):
    write(folder, START)
    if not can_exchange:  # As on NFS.
        monkeypatch.setattr(syscalls, "_renameat2", lambda: None)
        assert (await trusted.bash(APPEND_TO_ALL)).outcome == "applied"
        await trusted.undo()
    before_swapping(monkeypatch, {b"d": lambda: save(folder / "d")})
    result = await trusted.bash(APPEND_TO_ALL)
    assert (result.outcome, result.conflicts) == ("conflict", ("d",))
    assert texts(folder) == {"a": "start\n", "z": "start\n", **saved}


@pytest.mark.parametrize(
    ("save", "saved"),
    [
        (lambda path: save_by_rename(path, "mine"), "mine"),
        (lambda path: path.write_text("mine"), "mine"),
        (lambda path: append(path, "mine"), "start\nmine"),
    ],
)
async def test_a_save_onto_a_change_that_is_then_rolled_back(
    folder, trusted, monkeypatch, save, saved
):
    write(folder, START)
    before_swapping(monkeypatch, {b"d": lambda: (save(folder / "a"), append(folder / "d", "too"))})
    assert (await trusted.bash(APPEND_TO_ALL)).outcome == "conflict"
    assert texts(folder) == {"a": saved, "d": "start\ntoo", "z": "start\n"}


async def test_a_file_that_is_opened_after_the_check(folder, trusted, monkeypatch):
    write(folder, START)
    opened = []
    before_swapping(monkeypatch, {b"d": lambda: opened.append(open(folder / "d", "a"))})  # noqa: SIM115
    result = await trusted.bash("rm a d z")
    with opened[0] as file:
        file.write("later")
    assert "d is open for writing" in result.notes[0]
    assert texts(folder) == START | {"d": "start\nlater"}


async def test_a_file_that_is_put_in_a_directory_as_it_is_deleted(folder, trusted, monkeypatch):
    write(folder, {"d/e/a": "1"})
    before_swapping(monkeypatch, {b"d": lambda: write(folder, {"d/e/mine": "2"})})
    assert (await trusted.bash("rm -r d")).conflicts == ("d/e",)
    assert texts(folder / "d/e") == {"a": "1", "mine": "2"}


@pytest.mark.parametrize("skew", [-3600, 0, 3600])
async def test_only_an_edit_during_the_command_conflicts(
    sandbox, folder, trusted, monkeypatch, skew
):
    real = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: real() + skew * 10**9)
    for number in range(10):
        write(folder, {"a": f"{number}\n"})
        assert (await trusted.bash("echo x >>a")).outcome == "applied"
    result = await while_running(trusted, "echo x >>a", lambda: write(folder, {"a": "mine"}))
    assert (result.outcome, texts(folder)) == ("conflict", {"a": "mine"})


@pytest.mark.parametrize("command", ["echo x >>top/d/a", "echo x >top/d/new"])
@pytest.mark.parametrize("then", [{}, {"top/d/added": "x"}])
async def test_a_replaced_parent_is_a_conflict(sandbox, folder, trusted, command, then):
    write(folder, {"top/d/a": "first", "other/a": "second"})
    replaced = []

    def replace():
        (folder / "top/d").rename(folder / "old")
        (folder / "other").rename(folder / "top/d")
        write(folder, then)
        replaced.append(snapshot(folder))

    assert (await while_running(trusted, command, replace)).outcome == "conflict"
    assert snapshot(folder) == replaced[0]


async def test_a_parent_that_is_replaced_during_the_swap(folder, trusted, monkeypatch):
    write(folder, {"d/a": "1", "d/b": "1"})
    replace = {b"d/b": lambda: ((folder / "d").rename(folder / "old"), (folder / "d").mkdir())}
    before_swapping(monkeypatch, replace)
    assert (await trusted.bash("echo 2 | tee d/a d/b")).outcome == "conflict"
    assert (texts(folder / "old"), texts(folder / "d")) == ({"a": "1", "b": "1"}, {})


async def test_a_parent_that_is_replaced_during_an_undo(folder, trusted, monkeypatch):
    write(folder, {"d/a": "1", "d/b": "1"})
    await trusted.bash("echo 2 | tee d/a d/b")
    replace = {b"d/b": lambda: ((folder / "d").rename(folder / "old"), (folder / "d").mkdir())}
    before_swapping(monkeypatch, replace)
    with pytest.raises(moorage.ConflictError):
        await trusted.undo()
    assert (texts(folder / "old"), texts(folder / "d")) == ({"a": "2\n", "b": "2\n"}, {})


async def test_other_work_in_the_same_directories_is_no_conflict(sandbox, folder, trusted):
    write(folder, {"d/e/a": "1"})
    others = dict.fromkeys(("b", "d/b", "d/e/b"), "mine")
    result = await while_running(trusted, "echo 2 >d/e/a", lambda: write(folder, others))
    assert result.outcome == "applied"


@pytest.mark.slow
def test_a_change_that_is_too_big_for_the_disk(sandbox, folder):
    done = with_own_mounts(
        """mount -t tmpfs -o size=8m small "$1" && cd "$1" || exit
        echo old >a.txt; echo z >z.txt
        moorage exec 'echo new >a.txt; head -c 20M /dev/zero >big; mv z.txt z2.txt'
        echo $? $(ls -A) $(cat a.txt)
        moorage status >/dev/null && moorage fsck >/dev/null && moorage exec 'echo next >a.txt' &&
            moorage undo >/dev/null && cat a.txt""",
        folder,
    )
    assert done.stdout == "125 a.txt z.txt old\nold\n", done.stderr
    assert (
        f"big could not be changed: No space left on device (the filesystem at {folder})"
        in done.stderr
    )


@pytest.mark.parametrize(
    ("obstacle", "cause"),
    [
        ("mount --bind -o ro out out", "Read-only file system"),
        pytest.param(
            "chattr +i out; trap 'chattr -i out' EXIT",
            "Operation not permitted",
            marks=pytest.mark.skipif(os.geteuid() != 0, reason="only root may do that"),
        ),
    ],
)
def test_a_move_to_where_nothing_can_be_written(folder, obstacle, cause):
    done = with_own_mounts(
        f"""cd "$1"; mkdir out; echo a >a.txt; {obstacle}
        moorage exec --sandbox mirror --mode trust 'mv a.txt out/'; echo $? $(find . | sort)""",
        folder,
    )
    assert done.stdout == "125 . ./a.txt ./out\n", done.stderr
    assert f"out/a.txt could not be changed: {cause}" in done.stderr


def test_a_move_into_another_mount(folder):
    done = with_own_mounts(
        """cd "$1"; mkdir out; echo a >a.txt; mount -t tmpfs other out
        moorage exec --sandbox mirror 'mv a.txt out/' && echo $(find . | sort) &&
            moorage undo >/dev/null && echo $(find . | sort)""",
        folder,
    )
    assert done.stdout == ". ./out ./out/a.txt\n. ./a.txt ./out\n", done.stderr


KILLED_IMPORT = """
import asyncio, os, sys, moorage
from moorage.store.transfer import staging
calls, real = [], getattr(staging, sys.argv[3])
def dying(*arguments):
    if len(calls) == 1:
        os.kill(os.getpid(), 9)
    calls.append(real(*arguments))
setattr(staging, sys.argv[3], dying)
asyncio.run(moorage.import_workspace(sys.argv[1], sys.argv[2]))
"""


@pytest.mark.parametrize("killed_in", ["place_in", "_move"])
async def test_a_killed_import_can_be_tried_again(folder, workspace, tmp_path, killed_in):
    write(folder, {"a": "1", "d/b": "2", "z": "3"})
    await workspace.maintenance.export(archive := tmp_path / "export.tar")
    (target := tmp_path / "target").mkdir()
    killed = subprocess.run([sys.executable, "-c", KILLED_IMPORT, archive, target, killed_in])
    assert (killed.returncode, bool(os.listdir(target))) == (-signal.SIGKILL, True)
    assert command_line("import", archive, target).returncode == 0
    assert snapshot(target) == snapshot(folder)


@pytest.mark.slow
@pytest.mark.timeout(60)
async def test_moving_a_very_deep_tree_ends(sandbox, folder, home):
    subprocess.run(["mkdir", "-p", "/".join("d" * 1500)], cwd=folder, check=True)
    try:
        async with moorage.open(folder, mode="trust") as workspace:
            result = await (await workspace.new_session()).bash("mv d e", timeout=5)
        assert (result.outcome, os.listdir(folder)) in (("applied", ["e"]), ("discarded", ["d"]))
    finally:  # pytest's own clean-up recurses, and the mirror keeps a copy in the home.
        subprocess.run([shutil.which("rm"), "-rf", folder, home], check=True)


@pytest.mark.parametrize(
    ("command", "is_linked"),
    [
        ("echo cmd >>d; echo now; sleep 0.3", True),
        ("cat d >/dev/null; echo now; sleep 0.3; echo cmd >>d; cat d >/dev/null", False),
    ],
)
async def test_a_file_that_the_user_deletes_does_not_come_back(
    sandbox, folder, trusted, tmp_path, command, is_linked
):
    write(folder, START)
    if is_linked:
        os.link(folder / "d", tmp_path / "link")
    result = await trusted.bash(command, on_output=lambda *_: (folder / "d").unlink(True))
    assert "start" not in texts(folder).get("d", ""), result
