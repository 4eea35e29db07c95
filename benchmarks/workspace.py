"""The log's throughput, its size, its cost as it grows, and the memory of export and import."""

import asyncio
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncGenerator
from contextlib import closing
from pathlib import Path

import moorage
from benchmarks.measure import Figure, medians, record, report
from moorage.core import events
from moorage.core.model import Finish, ModelEvent, ModelRequest, TextPiece, ToolCall
from moorage.core.store import Commit
from moorage.store.sqlite.catalog import SqliteCatalog

SESSIONS = 50
EVENTS_EACH = 200


class Stepper:
    """Runs `steps` commands that each print 1 KB, and then answers."""

    name, context_window = "stepper", None

    def __init__(self, steps: int) -> None:
        self._steps = steps

    async def decide(self, request: ModelRequest) -> AsyncGenerator[ModelEvent, None]:
        if self._steps:
            self._steps -= 1
            yield ToolCall("", "bash", json.dumps({"command": "head -c 750 /dev/urandom | base64"}))
        else:
            yield TextPiece("Done.")
        yield Finish("stop")

    async def aclose(self) -> None:
        pass


def place(top: Path, name: str) -> tuple[Path, Path]:
    (top / name / "folder").mkdir(parents=True)
    return top / name / "folder", top / name / "home"


async def throughput(top: Path) -> None:
    """Each session waits for each of its events to be durable before it makes the next."""
    folder, home = place(top, "throughput")
    store = await SqliteCatalog(home).attach(folder)
    await store.try_lease()
    names = [f"s{number}" for number in range(SESSIONS)]
    for name in names:
        await store.commit(Commit(name, None, [events.SessionStarted("auto")]))
        await store.commit(Commit(name, name, [events.TurnStarted("agent", "Go", "auto")]))

    async def stream(name: str) -> None:
        for _ in range(EVENTS_EACH):
            await store.commit(Commit(name, name, [events.TextDelta("a few words ")]))

    with closing(sqlite3.connect(top / "plain.db", isolation_level=None)) as plain:
        plain.executescript(
            """PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
               CREATE TABLE events (session, seq, data, PRIMARY KEY (session, seq))"""
        )

        def one_commit_each() -> None:
            for seq in range(EVENTS_EACH):
                for name in names:
                    row = (name, f"{time.time_ns()}-{seq}", json.dumps({"text": "a few words "}))
                    plain.execute("INSERT INTO events VALUES (?, ?, ?)", row)

        times = await medians(
            3, {"plain": one_commit_each, "ours": lambda: asyncio.gather(*map(stream, names))}
        )
    await store.close()
    report("10,000 durable events / one commit each", times["ours"], times["plain"], 0.2)


async def storage(top: Path) -> None:
    folder, home = place(top, "storage")
    settings = moorage.Settings(limits=moorage.Limits(steps=1000))
    async with moorage.open(folder, home=home, model=Stepper(500), settings=settings) as workspace:
        turn = await (await (await workspace.new_session()).start("Go")).wait()
    size = sum(path.stat().st_size for path in home.rglob("*") if path.is_file())
    if turn.state != "completed":
        raise RuntimeError(f"The turn of 500 steps is {turn.state}")
    record(Figure("state after 500 steps of 1 KB", size / 1e6, 5, "MB"))


async def bookkeeping(top: Path) -> None:
    """A whole agent turn with no command, after a history of turns of 100 events each."""

    async def seed(count: int) -> tuple[Path, Path]:
        folder, home = place(top, f"after-{count}")
        store = await SqliteCatalog(home).attach(folder)
        await store.try_lease()
        await store.commit(Commit("s", None, [events.SessionStarted("auto")]))
        for number in range(count // 100):
            payloads = [
                events.TurnStarted("agent", "Go", "auto"),
                *[events.TextDelta("word ")] * 97,
                events.TextCompleted("word " * 97),
                events.TurnCompleted(),
            ]
            await store.commit(Commit("s", f"t{number}", payloads))
        await store.close()
        return folder, home

    async def turn(session: moorage.Session) -> None:
        await (await session.start("Go")).wait()

    (short, short_home), (long, long_home) = await seed(1_000), await seed(100_000)
    async with (
        moorage.open(short, home=short_home, model=Stepper(0)) as first,
        moorage.open(long, home=long_home, model=Stepper(0)) as second,
    ):
        young, old = await first.session(), await second.session()
        times = await medians(50, {"short": lambda: turn(young), "long": lambda: turn(old)})
    report("a turn at 100,000 events / at 1,000", times["long"], times["short"], 1.5)


def transfer(top: Path) -> None:
    folder, home = place(top, "transfer")
    for number in range(20_000):
        (folder / f"small-{number}").write_bytes(os.urandom(10_000))
    with (folder / "large").open("wb") as large:
        for _ in range(800):
            large.write(os.urandom(1_000_000))
    archive = top / "export.tar"
    for arguments in (["export", archive, "-C", folder], ["import", archive, top / "copy"]):
        began = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "moorage", *arguments],
            env=os.environ | {"MOORAGE_HOME": str(home)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        lines = process.stderr.readlines()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"{arguments[0]} failed: {lines}")
        print(f"{time.perf_counter() - began:.1f} s, with {len(lines)} lines of progress:")
        record(Figure(f"peak memory of {arguments[0]}, 1 GB", usage.ru_maxrss / 1e3, 200, "MB"))


async def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        top = Path(directory)
        transfer(top)  # First, since a child's peak memory starts from its parent's.
        await throughput(top)
        await storage(top)
        await bookkeeping(top)


if __name__ == "__main__":
    asyncio.run(main())
