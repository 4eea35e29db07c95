"""Commands that run at once. They meet through the sandbox's /tmp, so no test depends on time."""

import asyncio
import os
import random
import subprocess
import sys
from subprocess import PIPE

import pytest

import moorage
from moorage.runtime.transaction.manager import RAN_AGAIN, Transactions
from tests.support.counting import INCREMENT
from tests.support.outside import save_by_rename
from tests.support.trees import write

WAIT = "echo waiting; until [ -e ${TMPDIR-/tmp}/go ]; do sleep 0.01; done"
GO = "touch ${TMPDIR-/tmp}/go"


async def waiting(workspace, command, **options):
    """Start a command in a new session, and return its turn once it has come to `WAIT`."""
    session, is_there = await workspace.new_session(mode="trust"), asyncio.Event()
    turn = await session.start_bash(command, on_output=lambda *_: is_there.set(), **options)
    await is_there.wait()
    return turn


async def test_sessions_run_at_once_and_each_is_applied(sandbox, workspace, trusted, folder):
    turns = [await waiting(workspace, f"{WAIT}; echo {n} > f{n}") for n in range(3)]
    await trusted.bash(GO)
    results = [await turn.result() for turn in turns]
    assert [(result.outcome, result.notes) for result in results] == [("applied", ())] * 3
    assert sorted(os.listdir(folder)) == ["f0", "f1", "f2"]


@pytest.mark.parametrize(
    ("loser", "winner", "files"),
    [
        (INCREMENT, INCREMENT, {"counter": "2\n"}),
        ("rm counter 2>&- || echo late > note", "rm counter", {"note": "late\n"}),
        ("mkdir -p old; echo a > old/a", "mv old new", {"old/a": "a\n", "new/f": "f"}),
        ("echo 1 >> counter", "rm counter", {"counter": "1\n"}),
        (INCREMENT, "touch counter", {"counter": "1\n"}),
    ],
)
async def test_the_loser_runs_again(sandbox, workspace, trusted, folder, loser, winner, files):
    write(folder, {"counter": "0\n", "old/f": "f"})
    turn = await waiting(workspace, f"{loser}; {WAIT}")
    assert (await trusted.bash(winner)).outcome in ("applied", "unchanged")
    await trusted.bash(GO)
    result = await turn.result()
    assert (result.outcome, result.stdout, result.notes) == ("applied", "waiting\n", (RAN_AGAIN,))
    assert {path: (folder / path).read_text() for path in files} == files


DIES_AFTER_THE_SWAP = """
import asyncio, os, sys, moorage
from moorage.store.folder import swap

swap.sync = lambda *_: os._exit(9)

async def main():
    async with moorage.open(sys.argv[1]) as workspace:
        await (await workspace.new_session()).bash(sys.argv[2])

asyncio.run(main())
"""


async def test_a_command_runs_again_after_the_rollback_of_a_dead_process(
    workspace, trusted, folder
):
    write(folder, {"counter": "0\n"})
    turn = await waiting(workspace, f"{INCREMENT}; {WAIT}")
    arguments = ("-c", DIES_AFTER_THE_SWAP, str(folder), INCREMENT)
    assert await (await asyncio.create_subprocess_exec(sys.executable, *arguments)).wait() == 9
    await trusted.bash(GO)
    assert ((await turn.result()).outcome, (folder / "counter").read_text()) == ("applied", "1\n")


async def test_no_command_starts_from_the_change_of_a_dead_process(trusted, folder, monkeypatch):
    write(folder, {"counter": "0\n"})
    run = Transactions.run

    async def after_a_death(*arguments):
        subprocess.run([sys.executable, "-c", DIES_AFTER_THE_SWAP, folder, INCREMENT])
        await run(*arguments)

    monkeypatch.setattr(Transactions, "run", after_a_death)
    assert (await trusted.bash("cat counter")).stdout == "0\n"


@pytest.mark.parametrize("reason", ["gateway", "job", "editor"])
async def test_what_cannot_safely_run_again_is_a_conflict(workspace, trusted, folder, reason):
    write(folder, {"counter": "0\n"})
    if reason == "job":
        await trusted.bash("sleep 600", background=True)
    call = "job list; " if reason == "gateway" else ""
    turn = await waiting(workspace, f"{call}{INCREMENT}; {WAIT}")
    if reason == "editor":
        save_by_rename(folder / "counter", "7\n")
    await trusted.bash("echo > other" if reason == "editor" else INCREMENT)
    await trusted.bash(GO)
    result = await turn.result()
    assert (result.outcome, result.conflicts) == ("conflict", ("counter",))
    assert (folder / "counter").read_text() == ("7\n" if reason == "editor" else "1\n")


async def test_a_sessions_own_commands_keep_their_order(trusted, folder):
    (folder / "sub").mkdir()
    first = await trusted.start_bash("sleep 0.2; cd sub")
    assert (await trusted.bash("basename $PWD")).stdout == "sub\n"
    assert (await first.result()).exit_code == 0


@pytest.mark.parametrize("limit", [1, 2])
async def test_no_more_run_than_the_limit(folder, limit):
    settings = moorage.Settings(limits=moorage.Limits(parallel=limit))
    crowd = "mkdir -p /tmp/in; f=$(mktemp -p /tmp/in); sleep 0.1; ls /tmp/in | wc -l; rm $f"
    async with moorage.open(folder, settings=settings) as workspace:
        sessions = [await workspace.new_session() for _ in range(5)]
        results = await asyncio.gather(*(session.bash(crowd) for session in sessions))
    assert max(int(result.stdout) for result in results) <= limit


async def test_a_narrow_command_shares_no_tmp_with_a_wider_one(workspace, trusted, folder):
    write(folder, {"secret": "s"})
    scope = moorage.Scope(hidden=("secret",))
    turn = await waiting(workspace, f"touch /tmp/narrow; {WAIT}", scope=scope)
    assert (await trusted.bash("test -e /tmp/narrow")).exit_code == 1
    turn.cancel()
    assert (await turn.result()).status == "cancelled"


async def counter(folder, name, times):
    arguments = ("-m", "tests.support.counting", str(folder), name, str(times))
    return await asyncio.create_subprocess_exec(sys.executable, *arguments, stdout=PIPE)


SIZES = [(3, 8), pytest.param(8, 50, marks=pytest.mark.slow)]


@pytest.mark.parametrize(("processes", "times"), SIZES)
@pytest.mark.timeout(600)
async def test_processes_that_share_a_counter(workspace, folder, processes, times):
    write(folder, {"counter": "0\n"})
    running = [await counter(folder, f"p{n}", times) for n in range(processes)]
    for said, _ in await asyncio.gather(*(process.communicate() for process in running)):
        assert said.decode() == "applied 0\n" * times
    assert (folder / "counter").read_text() == f"{processes * times}\n"
    assert len(os.listdir(folder)) == processes * times + 1
    for _ in range(processes * times):
        await workspace.undo()
    assert (os.listdir(folder), (folder / "counter").read_text()) == (["counter"], "0\n")


@pytest.mark.parametrize(("processes", "times"), SIZES)
@pytest.mark.timeout(600)
@pytest.mark.slow
async def test_a_shared_counter_survives_kills(workspace, folder, processes, times):
    write(folder, {"counter": "0\n"})

    async def kill_now_and_then(seed):
        chance, left = random.Random(seed), times
        while left > 0:
            process = await counter(folder, f"p{seed}.{left}", 10 * times)
            for _ in range(lines := chance.randint(times // 8, times // 2)):
                assert await process.stdout.readline() == b"applied 0\n"
            await asyncio.sleep(chance.random() * 0.05)
            process.kill()
            await process.wait()
            left -= lines

    await asyncio.gather(*map(kill_now_and_then, range(processes)))
    assert (await workspace.maintenance.fsck()).problems == []
    turns = await workspace.turns()
    applied = sum([bool(await workspace.changes(turn.id)) for turn in turns])
    assert {turn.state for turn in turns} <= {"completed", "failed"}
    assert (folder / "counter").read_text() == f"{applied}\n"
    assert len(os.listdir(folder)) == applied + 1 > processes * times
