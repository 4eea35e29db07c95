"""Commands, approvals and undos that race with another process's writes, and the judge of both.

python -m tests.support.racing 10000
"""

import asyncio
import multiprocessing
import os
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import moorage
from tests.support.outside import save_by_rename
from tests.support.trees import write

START = dict.fromkeys(("a", "d", "gone", "old", "sub/b", "z"), "start\n") | {"old": "moved\n"}
COMMAND = "for f in a d sub/b z; do echo cmd >>$f; done; rm gone; mv old new; echo cmd >made"
DONE = dict.fromkeys(("a", "d", "sub/b", "z"), "start\ncmd\n") | {"new": "moved\n", "made": "cmd\n"}
SAVED = "the user's words\n"


def _append(path):
    with open(path, "a") as file:
        file.write(SAVED)


def _create(path):
    with open(path, "x") as file:
        file.write(SAVED)


# For each way to write: how, and what it makes of a file's content. `None` is no file.
WRITES = {
    "rename": (lambda path: save_by_rename(path, SAVED), lambda text: SAVED),
    "in place": (lambda path: path.write_text(SAVED), lambda text: SAVED),
    "append": (_append, lambda text: (text or "") + SAVED),
    "create": (_create, lambda text: SAVED),
    "delete": (Path.unlink, lambda text: None),
}


def write_on_request(requests, folder):
    """The other process. It answers whether its write succeeded."""
    while request := requests.recv():
        delay, way, name = request
        time.sleep(delay)
        try:
            WRITES[way][0](folder / name)
        except (FileExistsError, FileNotFoundError):
            requests.send(False)
        else:
            requests.send(True)


def read(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def written(files, way, name):
    changed = files | {name: WRITES[way][1](files.get(name))}
    return {path: text for path, text in changed.items() if text is not None}


def possible_ends(before, after, is_applied, way, name):
    """The folders that are right for this outcome, given a write that succeeded."""
    if not is_applied:
        return [written(before, way, name)]
    ends = [written(after, way, name)]
    # A write may also come first, where the change then builds on it or agrees with it.
    first = written(before, way, name)
    source, target = ("old", "new") if "old" in before else ("new", "old")
    if name == source and name in first:
        ends.append(after | {target: first[name]})
    elif before is START and name in ("a", "d", "sub/b", "z"):
        ends.append(after | {name: first.get(name, "") + "cmd\n"})
    elif way == "delete" or (before is START and name in ("gone", "made", "new")):
        ends.append(after)  # The command saw it, and itself deleted or replaced it.
    return ends


async def race(workspace, folder, requests, chance, windows):
    for path in folder.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    write(folder, START)
    kind = chance.choice(["command", "approval", "undo"])
    way, name = chance.choice([*WRITES]), chance.choice(sorted({*START, *DONE}))
    session = await workspace.new_session(mode="ask" if kind == "approval" else "trust")
    if kind != "command":
        await session.bash(COMMAND)
    before, after = (DONE, START) if kind == "undo" else (START, DONE)
    requests.send((chance.random() * windows[kind] * 1.1, way, name))
    began, result = time.monotonic(), None
    if kind == "undo":
        try:
            is_applied = bool(await session.undo())
        except moorage.ConflictError:
            is_applied = False
    else:
        if kind == "command":
            result = await session.bash(COMMAND)
        else:
            result = await (await workspace.decide(None, approved=True)).result()
        is_applied = result.outcome == "applied"
        assert result.outcome in ("applied", "conflict"), result
    if is_applied:
        windows[kind] += (time.monotonic() - began - windows[kind]) / 10
    ends = [after if is_applied else before]
    if requests.recv():
        ends = possible_ends(before, after, is_applied, way, name)
    if result and kind == "command" and "old" in result.stderr:  # It was gone before `mv` ran.
        ends = [{path: text for path, text in end.items() if path != "new"} for end in ends]
    now = read(folder)
    assert now in ends, (kind, way, name, is_applied, now, result)
    if is_applied and way != "delete" and now == after and len(ends) > 1:
        # The only way for the words to be gone is by a command that saw them, and said so.
        kept = [await workspace.read_blob(c.before.digest) for c in result.changes if c.before]
        assert any(SAVED.encode() in content for content in kept), (kind, way, name, result)
    return kind, is_applied


async def run_races(folder, count, seed, **opening):
    """Return how often each kind was applied and refused."""
    context = multiprocessing.get_context("spawn")
    requests, theirs = context.Pipe()
    (other := context.Process(target=write_on_request, args=(theirs, folder), daemon=True)).start()
    chance, tally = random.Random(seed), Counter()
    windows = dict.fromkeys(["command", "approval", "undo"], 0.01)
    try:
        async with moorage.open(folder, **opening) as workspace:
            for _ in range(count):
                tally[await race(workspace, folder, requests, chance, windows)] += 1
            assert (await workspace.maintenance.fsck()).problems == []
    finally:
        requests.send(None)
        other.join()
    return tally


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as top:
        os.mkdir(folder := Path(top, "folder"))
        seed = int(sys.argv[2]) if sys.argv[2:] else 0
        print(asyncio.run(run_races(folder, int(sys.argv[1]), seed, home=Path(top, "home"))))
