import asyncio
import itertools
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import moorage
from moorage.store.apply import Applier
from tests.support import crashing
from tests.support.logs import collect, of_type
from tests.support.trees import write

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["moorage.app.opening"])
    return context


@pytest.mark.timeout(600)
def test_a_kill_at_every_step(processes, tmp_path):
    reached = set()
    for step in itertools.count():
        crashing.prepare(top := tmp_path / str(step))
        victim = processes.Process(target=crashing.victim, args=(top, step))
        victim.start()
        victim.join()
        reached |= asyncio.run(crashing.judge(top, crashing.acknowledged_in(top)))
        if victim.exitcode != -signal.SIGKILL:
            break
    assert (victim.exitcode, step > 50) == (0, True)
    assert reached >= {"interrupted", "turn.interrupted", "turn.waiting", "effects.undone"}


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_kills_at_random_moments(processes, tmp_path):
    chance, window, kills = random.Random(4), 0.2, 0
    for attempt in itertools.count():
        crashing.prepare(top := tmp_path / str(attempt))
        began = processes.Event()
        victim = processes.Process(target=crashing.victim, args=(top, None, began))
        victim.start()
        began.wait()
        time.sleep(chance.random() * window)
        victim.kill()
        victim.join()
        asyncio.run(crashing.judge(top, crashing.acknowledged_in(top)))
        # Keep the window a little longer than the work, however fast this machine is.
        window *= 1.02 if victim.exitcode else 0.85
        if (kills := kills + bool(victim.exitcode)) == 200:
            break


@pytest.mark.timeout(600)
def test_a_disk_that_fills_at_any_point(tmp_path):
    script = 'mount -t tmpfs -o size=96m full "$0" && exec "$1" -m tests.support.crashing "$0"'
    inner = ["bash", "-c", script, tmp_path, sys.executable]
    namespaces = ["-m"] if os.geteuid() == 0 else ["-cm", "--keep-caps"]
    done = subprocess.run(
        ["unshare", *namespaces, *inner], cwd=CHECKOUT, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert 5 < int(done.stdout) < 40


async def test_rolling_forward_keeps_both_versions_of_what_the_user_touched(folder, monkeypatch):
    write(folder, {"edited": "start", "deleted": "start", "plain": "start"})

    def fail(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Applier, "apply", fail)
        async with moorage.open(folder, mode="trust") as workspace:
            session = await workspace.new_session()
            with pytest.raises(moorage.MoorageError, match="space"):
                await session.bash("echo theirs | tee edited plain; rm deleted")
            assert not of_type(await collect(session.events()), "effects.reported")
    write(folder, {"edited": "mine", "deleted": "mine"})
    async with moorage.open(folder) as workspace:
        [trouble] = of_type(await collect((await workspace.session()).events()), "error.reported")
    assert {path.name: path.read_text() for path in folder.iterdir()} == {
        "edited": "mine",
        "edited.moorage-1": "theirs\n",
        "deleted": "mine",
        "plain": "theirs\n",
    }
    assert "edited.moorage-1" in trouble.message
