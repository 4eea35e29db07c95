"""A kill after each write of a branch's commands, and of its merge, leaves both sides whole."""

import asyncio
import itertools
import multiprocessing
import os
import signal
import sys
import threading

import pytest

import moorage
from tests.support.random_commands import plain_bash
from tests.support.trees import snapshot, write

START = {"old/a": "a", "log": "", "mine": "mine"}
COMMANDS = ["echo 1 >>log; mkdir new; seq 20000 >new/big; rm -r old", "mv mine moved; mkdir old"]
LISTING = "find . | sort; find . -type f | sort | xargs md5sum"
WRITES = {"rename", "unlink", "mkdir", "mknod", "rmdir", "chmod", "fsync", "fdatasync", "pwrite"}


async def work(top, arm):
    async with moorage.open(top / "folder", home=top / "home", mode="trust") as workspace:
        session = await workspace.new_session(branch="b")
        arm()
        for command in COMMANDS:
            await session.bash(command)
        await session.bash("true")
        await workspace.branch("b").merge()


def victim(top, fatal_step):
    steps = itertools.count()

    def watch(frame, event, function):
        place = frame.f_code.co_filename
        if event == "c_return" and ("/moorage/store/" in place or "/branches/" in place):
            is_commit = frame.f_code.co_name == "transaction" and function.__name__ == "execute"
            if (is_commit or function.__name__ in WRITES) and next(steps) == fatal_step:
                os.kill(os.getpid(), signal.SIGKILL)

    threading.setprofile(watch)
    asyncio.run(work(top, lambda: sys.setprofile(watch)))


async def judge(top):
    """Return how many commands were applied, and whether the merge was."""
    async with moorage.open(top / "folder", home=top / "home", mode="trust") as workspace:
        assert (await workspace.maintenance.fsck()).problems == []
        turns = await workspace.turns(states=["completed"])
        applied = [command for command in COMMANDS if any(turn.title == command for turn in turns)]
        is_merged = any(turn.kind == "merge" for turn in turns)
        write(copy := top / "copy", START)
        start = snapshot(copy)
        for command in applied:
            plain_bash(command, copy)
        assert snapshot(top / "folder") == (snapshot(copy) if is_merged else start)
        view = await (await workspace.new_session(branch="b")).bash(LISTING)
        assert view.stdout == plain_bash(LISTING, copy).stdout.decode()
        assert bool(await workspace.branch("b").changes()) == (bool(applied) and not is_merged)
        return len(applied), is_merged


@pytest.mark.slow
def test_a_kill_at_every_step(tmp_path):
    context, seen = multiprocessing.get_context("forkserver"), set()
    context.set_forkserver_preload([__name__, "moorage.app.opening"])
    for step in itertools.count():
        write((top := tmp_path / str(step)) / "folder", START)
        (process := context.Process(target=victim, args=(top, step))).start()
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
        seen.add(asyncio.run(judge(top)))
        if process.exitcode == 0:
            break
    assert seen == {(0, False), (1, False), (2, False), (2, True)}
