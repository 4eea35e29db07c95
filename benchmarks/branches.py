"""A branch of a repository with 100,000 files, against a git worktree and the folder itself."""

import asyncio
import itertools
import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import moorage
from benchmarks.measure import Figure, medians, record, report
from benchmarks.transaction import checked, fill

FILES = 100_000
IDLE_BRANCHES = 100


def git(folder: Path, *arguments: str | Path) -> None:
    identity = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid")
    command = ["git", "-C", folder, *identity, "-c", "gc.auto=0", *arguments]
    subprocess.run(command, check=True, capture_output=True)


def stored_bytes(home: Path) -> int:
    """Without SQLite's write-ahead log, which is reused, or the sandboxes' own directories."""
    files = (path for path in home.rglob("*") if "/warm-" not in str(path) and path.is_file())
    return sum(path.stat().st_size for path in files if not path.name.endswith("-wal"))


async def creation(top: Path, workspace: moorage.Workspace) -> None:
    began = time.perf_counter()
    git(workspace.folder, "worktree", "add", "-q", top / "worktree")
    theirs, names, size = time.perf_counter() - began, itertools.count(), stored_bytes(top / "home")
    os.sync()

    async def first_command() -> None:
        session = await workspace.new_session(branch=f"new-{next(names)}")
        await checked(session, "echo new > d1/f1", "applied")

    ours = (await medians(5, {"ours": first_command}))["ours"]
    detail = f"{theirs * 1000:9.0f} ms / {ours * 1000:8.0f} ms"
    record(
        Figure("git worktree add / a new branch's command", theirs / ours, 20, at_least=True),
        detail,
    )
    record(Figure("stored for a new branch", (stored_bytes(top / "home") - size) / 5e6, 1, "MB"))


async def warm_commands(workspace: moorage.Workspace) -> None:
    sessions = {name: await workspace.new_session(branch=name) for name in (None, "warm")}
    numbers = itertools.count()
    works = {
        name or "folder": lambda s=session: checked(s, f"echo {next(numbers)} > d2/f2", "applied")
        for name, session in sessions.items()
    }
    for label in ("a warm edit on a branch / the folder", "the same after 1,000 commands"):
        times = await medians(5, works, burst=20)
        report(label, times["warm"], times["folder"], 1.3)
        for number in range(1000 if label.startswith("a warm") else 0):
            await checked(sessions["warm"], f"echo > d{number}/new", "applied")


async def merges(large: moorage.Workspace, small: moorage.Workspace) -> None:
    times: tuple[list[float], list[float]] = [], []
    for number in range(9):
        for workspace, samples in zip((large, small), times, strict=True):
            session = await workspace.new_session(branch=f"merged-{number}")
            await checked(session, f"for f in d3/f?; do echo {number} >> $f; done", "applied")
            began = time.perf_counter()
            await workspace.branch(f"merged-{number}").merge()
            samples.append(time.perf_counter() - began)
    report("merging ten files among 100,000 / 1,000", *map(median, times), 1.3)


async def idle_branches(top: Path, folder: Path) -> None:
    def children() -> int:
        tasks = Path("/proc/self/task").glob("*/children")
        return sum(len(path.read_text().split()) for path in tasks)

    def mounts() -> int:
        return Path("/proc/self/mountinfo").read_text().count("\n")

    settings, before = moorage.Settings(limits=moorage.Limits(idle=1)), children() + mounts()
    async with moorage.open(folder, home=top / "home", settings=settings) as workspace:
        for number in range(IDLE_BRANCHES):
            await checked(
                await workspace.new_session(branch=f"idle-{number}"), "touch a", "applied"
            )
        await asyncio.sleep(3)
        record(
            Figure("processes and mounts of 100 idle branches", children() + mounts() - before, 0)
        )


async def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        top = Path(directory)
        large, small = fill(top / "large", FILES), fill(top / "small", 1_000)
        for folder in (large, small):
            for arguments in (["init"], ["add", "."], ["commit", "-m", "Start"]):
                git(folder, *arguments)
        os.sync()
        async with (
            moorage.open(large, home=top / "home") as first,
            moorage.open(small, home=top / "home") as second,
        ):
            await creation(top, first)
            await merges(first, second)
            await warm_commands(first)
        await idle_branches(top, large)


if __name__ == "__main__":
    asyncio.run(main())
