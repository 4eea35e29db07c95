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
from moorage.core import events
from moorage.core.blobs import digest_of
from moorage.core.effects import FOLDER, Entry, Step, changes_of
from moorage.core.store import Commit, FileUpdate
from moorage.store.folder.files import Folder
from moorage.store.sqlite.catalog import SqliteCatalog
from tests.support import crashing
from tests.support.logs import collect, of_type
from tests.support.trees import write

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["moorage.app.opening"])
    return context


@pytest.mark.slow
@pytest.mark.timeout(900)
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
@pytest.mark.slow
def test_a_disk_that_fills_at_any_point(tmp_path):
    script = 'mount -t tmpfs -o size=96m full "$0" && exec "$1" -m tests.support.crashing "$0"'
    inner = ["bash", "-c", script, tmp_path, sys.executable]
    namespaces = ["-m"] if os.geteuid() == 0 else ["-cm", "--keep-caps"]
    done = subprocess.run(
        ["unshare", *namespaces, *inner], cwd=CHECKOUT, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert 5 < int(done.stdout) < 40


async def test_an_entry_that_was_committed_first_is_finished_after_a_crash(folder, monkeypatch):
    """That is how a crash of format 1.0 left a workspace."""
    write(folder, dict.fromkeys(("edited", "deleted", "plain"), "start"))
    old, new = (Entry("file", 0o644, len(text), digest_of(text)) for text in (b"start", b"theirs"))
    steps = [Step(FOLDER, name, old, new) for name in (b"edited", b"plain")]
    update = FileUpdate(
        "t", "command", changes_of([*steps, Step(FOLDER, b"deleted", old, None)]), 0
    )
    payloads = [events.TurnStarted("upload", "", "auto"), events.TurnCompleted()]
    store = await SqliteCatalog(Path(os.environ["MOORAGE_HOME"])).attach(folder)
    await store.try_lease()
    await store.commit(Commit("s", None, [events.SessionStarted("auto")]))
    with monkeypatch.context() as patch:
        patch.setattr(Folder, "recover", lambda self: asyncio.sleep(0))
        await store.commit(Commit("s", "t", payloads, {new.digest: b"theirs"}, update))
    await store.close()
    write(folder, {"edited": "mine", "deleted": "mine"})
    told = []
    async with moorage.open(folder, on_progress=told.append) as workspace:
        [trouble] = of_type(await collect((await workspace.session()).events()), "error.reported")
    assert {path.name: path.read_text() for path in folder.iterdir()} == {
        "edited": "mine",
        "edited.moorage-1": "theirs",
        "deleted": "mine",
        "plain": "theirs",
    }
    assert "edited.moorage-1" in trouble.message
    assert "edited.moorage-1" in " ".join(each.label for each in told)
