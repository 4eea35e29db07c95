"""A piece of work that can be stopped at any point, and the judge of what it leaves behind."""

import asyncio
import itertools
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import moorage
from moorage.core.errors import MoorageError, StateError
from moorage.core.model import ToolResult
from tests.support.logs import assert_paired, assert_whole, collect, of_type
from tests.support.scripted import ScriptedModel, bash, say
from tests.support.trees import snapshot, write

COMMANDS = [
    "echo 1 >>log; mkdir -p new/deep; seq 20000 >new/deep/big; ln -s log link; chmod 700 old",
    "echo 2 >>log; rm -r old; echo file >old; mv mine moved",
]
START = {"mine": "mine", "old/a": "a", "log": ""}
_WRITES = {"rename", "replace", "unlink", "mkdir", "rmdir", "chmod", "symlink", "fsync", "flock"}


def model():
    def reply(request):
        assert_paired(request.messages)
        done = sum(isinstance(message, ToolResult) for message in request.messages)
        return bash(COMMANDS[done]) if done < len(COMMANDS) else say("Done.")

    return ScriptedModel(then=reply)


async def work(top, acknowledge):
    """A command, another that needs approval, and an undo of both."""
    async with moorage.open(top / "folder", model=model(), home=top / "home") as workspace:
        session = await workspace.new_session()
        async for event in session.run("Go"):
            acknowledge(event)
        if event.type == "turn.waiting":
            async for event in (await workspace.decide(None, approved=True)).events():
                acknowledge(event)
        if event.type == "turn.completed":
            await session.undo()


def prepare(top):
    write(top / "folder", START)
    (top / "seen").touch()


def victim(top, fatal_step=None, began=None):
    """With `fatal_step`, die just after that write to the database, a blob or the folder."""
    steps = itertools.count()

    def watch(frame, event, function):
        if event == "c_return" and "/moorage/store/" in frame.f_code.co_filename:
            is_commit = frame.f_code.co_name == "transaction" and function.__name__ == "execute"
            if (is_commit or function.__name__ in _WRITES) and next(steps) == fatal_step:
                os.kill(os.getpid(), signal.SIGKILL)

    if fatal_step is not None:
        sys.setprofile(watch)
        threading.setprofile(watch)
    with (top / "seen").open("a") as seen:
        if began:
            began.set()
        asyncio.run(work(top, lambda event: print(event.to_json(), file=seen, flush=True)))


def expected_tree(top, executions):
    """What plain bash makes of the start and these commands."""
    (copy := top / f"expected-{os.urandom(4).hex()}").mkdir()
    write(copy, START)
    for command in executions:
        subprocess.run(["bash", "-c", command], cwd=copy, check=False)
    return snapshot(copy)


async def judge(top, acknowledged):
    """Returns the kinds of event that recovery found, for checking that a test has reach."""
    async with moorage.open(top / "folder", model=model(), home=top / "home") as workspace:
        assert (await workspace.maintenance.fsck()).problems == []
        if not await workspace.sessions():
            assert (acknowledged, snapshot(top / "folder")) == ([], expected_tree(top, []))
            return set()
        session = await workspace.session()
        events = await collect(session.events())
        stored = [json.loads(event.to_json()) for event in events]
        assert stored[: len(acknowledged)] == acknowledged
        commands = {data.execution: data.command for data in of_type(events, "command.started")}
        reports = of_type(events, "effects.reported")
        applied = [commands[data.execution] for data in reports if data.outcome == "applied"]
        is_undone = bool(of_type(events, "effects.undone"))
        assert snapshot(top / "folder") == expected_tree(top, [] if is_undone else applied)
        with suppress(StateError):
            await (await session.resume()).wait()
        if await workspace.approvals():
            await workspace.approve()
        final = await collect(session.events())
        assert_whole(final)
        started = [data.command for data in of_type(final, "command.started")]
        assert len(started) == len(set(started))
    return {event.type for event in events} | {
        d.status for d in of_type(events, "command.finished")
    }


def acknowledged_in(top):
    return [json.loads(line) for line in (top / "seen").read_text().split("\n")[:-1]]


def fill_disk_at_each_size(mount):
    """Run inside a mount namespace, where `mount` is a small filesystem of our own."""
    failures = 0
    for free in range(0, 1500_000, 36_864):
        (top := mount / str(free)).mkdir()
        prepare(top)
        space = os.statvfs(mount)
        with (mount / "filler").open("wb") as filler:
            os.posix_fallocate(filler.fileno(), 0, space.f_bavail * space.f_frsize - free)
        seen = []
        try:
            asyncio.run(
                work(top, lambda event, seen=seen: seen.append(json.loads(event.to_json())))
            )
        except MoorageError:
            failures += 1
        (mount / "filler").unlink()
        asyncio.run(judge(top, seen))
    print(failures)


if __name__ == "__main__":
    fill_disk_at_each_size(Path(sys.argv[1]))
