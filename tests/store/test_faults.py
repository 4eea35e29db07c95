"""Whatever fails or dies during an apply, the folder has all of the change or none."""

import asyncio
import errno
import itertools
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.faults import CHANGING, Calls, Trial, die
from tests.support.outside import with_own_mounts
from tests.support.trees import snapshot

ERRORS = (errno.ENOSPC, errno.EACCES, errno.EROFS, errno.EIO)
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["moorage.app.opening", "tests.support.faults"])
    return context


@pytest.fixture
def trial(request, folder, home):
    """With its home `apart`, on another filesystem, files are staged inside the folder."""
    kind, _, apart = request.param.partition(" ")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        yield Trial(folder, Path(other) if apart else home, kind)


def quick_and_slow(quick, *others):
    """The quick test takes every so many calls, and the slow ones take them all."""
    return pytest.mark.parametrize(
        ("trial", "stride"),
        [quick, *(pytest.param(kind, 1, marks=slow) for kind in others)],
        indirect=["trial"],
    )


@pytest.mark.parametrize(
    ("trial", "stride"),
    [
        ("command", 17),
        pytest.param("command", 1, marks=slow),
        # These differ from a command only in where the new files come from.
        pytest.param("approval apart", 5, marks=slow),
        pytest.param("undo", 5, marks=slow),
    ],
    indirect=["trial"],
)
@pytest.mark.timeout(2400)
async def test_each_call_fails_in_turn(trial, stride):
    outcomes = set()
    async with trial.open() as workspace:
        before, after = await trial.rehearse(workspace, calls := Calls())
        for number, name in list(enumerate(calls.names))[::stride]:
            # A call that changes something gets every error, and the others take turns.
            gets_all = stride == 1 and name in [
                *CHANGING.split(),
                "_call",
            ]
            for code in ERRORS if gets_all else [ERRORS[number % 4]]:
                await trial.prepare(workspace)
                with Calls({number: code}).watching():
                    was_told = await trial.apply(workspace)
                if was_told:
                    assert snapshot(trial.folder).items() >= after.items(), (number, name, code)
                assert await trial.judge(workspace, before, after) == was_told, (number, name, code)
                outcomes.add(was_told)
    assert outcomes == {True, False}


async def kill_at_each_call(processes, trial, stride, faults, first):
    outcomes = set()
    async with trial.open() as workspace:
        before, after = await trial.rehearse(workspace, Calls())
        for number in itertools.count(first, stride):
            await trial.prepare(workspace)
            victim = processes.Process(target=trial.victim, args=(faults | {number: die},))
            victim.start()
            victim.join()
            outcomes.add(await trial.judge(workspace, before, after))
            if victim.exitcode != -signal.SIGKILL:
                break
    assert (victim.exitcode, number > first + 10) == (0, True)
    return outcomes


@quick_and_slow(("approval", 7), "command", "approval apart", "undo")
@pytest.mark.timeout(1200)
async def test_a_kill_at_each_call(processes, trial, stride):
    assert await kill_at_each_call(processes, trial, stride, {}, 0) == {True, False}


@quick_and_slow(("undo", 7), "approval", "undo apart")
@pytest.mark.timeout(1200)
async def test_a_kill_at_each_call_of_a_rollback(processes, trial, stride):
    async with trial.open() as workspace:
        await trial.rehearse(workspace, calls := Calls(changing_only=True))
    last_rename = max(number for number, name in enumerate(calls.names) if name == "_call")
    faults = {last_rename: errno.EIO}
    assert await kill_at_each_call(processes, trial, stride, faults, last_rename + 1) == {False}


@pytest.mark.parametrize("trial", ["approval"], indirect=True)
async def test_a_command_that_runs_while_another_process_dies_applying(processes, trial):
    async with trial.open() as workspace:
        before, _ = await trial.rehearse(workspace, calls := Calls(changing_only=True))
        renames = [number for number, name in enumerate(calls.names) if name == "_call"]
        for number in renames[1::3]:
            running, other = asyncio.Event(), await workspace.new_session(mode="trust")
            await trial.prepare(workspace)
            wait = f"echo; until [ -e /tmp/{number} ]; do sleep 0.01; done; echo other >other"
            turn = await other.start_bash(wait, on_output=lambda *_, event=running: event.set())
            await running.wait()
            (victim := processes.Process(target=trial.victim, args=({number: die},))).start()
            await asyncio.to_thread(victim.join)
            assert victim.exitcode == -signal.SIGKILL
            await (await workspace.new_session()).bash(f"touch /tmp/{number}")
            assert (await turn.result()).outcome == "applied"
            (trial.folder / "other").unlink()
            assert snapshot(trial.folder) == before
            await workspace.deny()


@pytest.mark.parametrize("trial", ["approval"], indirect=True)
async def test_recovery_keeps_both_versions_of_what_the_user_edited_since(processes, trial):
    async with trial.open() as workspace:
        before, _ = await trial.rehearse(workspace, calls := Calls(changing_only=True))
        await trial.prepare(workspace)
    last_rename = max(number for number, name in enumerate(calls.names) if name == "_call")
    (victim := processes.Process(target=trial.victim, args=({last_rename: die},))).start()
    victim.join()
    (trial.folder / "edit").write_text("mine")
    (trial.folder / "new/mine").write_text("mine too")
    async with trial.open() as workspace:
        events = [event async for event in (await workspace.session()).events()]
    now = snapshot(trial.folder)
    assert {path: now[path][1] for path in now if now[path] != before.get(path)} == {
        b"edit": b"mine",
        b"edit.moorage-1": b"1",
        b"new": None,
        b"new/mine": b"mine too",
    }
    assert before.keys() <= now.keys()
    assert "edit.moorage-1" in events[-1].data.message


@slow
@pytest.mark.timeout(1200)
@pytest.mark.skipif(
    os.geteuid() != 0 or not os.path.exists("/dev/loop-control"), reason="needs loop devices"
)
@pytest.mark.parametrize(("kind", "disks"), [("command", 1), ("approval", 2), ("undo", 2)])
def test_a_power_cut_at_each_flush(tmp_path, kind, disks):
    if not shutil.which("mkfs.ext4"):
        pytest.skip("mkfs.ext4 is not installed")
    done = with_own_mounts(
        '"$@"', sys.executable, "-m", "tests.support.power", tmp_path, kind, str(disks)
    )
    assert (done.returncode, done.stdout) == (0, "[False, True]\n"), done.stderr
