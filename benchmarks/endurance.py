"""What a flood of output and a long run of commands do to Moorage, on each sandbox."""

import asyncio
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import moorage
from benchmarks.measure import Figure, medians, record, report
from benchmarks.transaction import checked, fill, plain


def peak_megabytes(command: str, top: Path, sandbox: str) -> float:
    """Of the largest process of a whole `moorage exec`, its sandbox's included."""
    line = [sys.executable, "-m", "moorage", "exec", "--json", "--sandbox", sandbox, command]
    environment = os.environ | {"MOORAGE_HOME": str(top / "home")}
    child = subprocess.Popen(line, cwd=top / "folder", env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = status
    if status:
        raise RuntimeError(f"{command!r} failed")
    return usage.ru_maxrss / 1000


def family(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for path in lists for child in path.read_text().split()]
    return [pid, *(each for child in children for each in family(child))]


async def held(session: moorage.Session, top: Path) -> dict[str, int]:
    mounts = int((await session.bash("wc -l < /proc/self/mountinfo")).stdout)
    await asyncio.sleep(0.5)  # Used layers are removed in the background.
    processes = family(os.getpid())
    return {
        "processes": len(processes),
        "descriptors": sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in processes),
        "mounts": mounts,
        "folders": sum(1 for place in top.glob("home/*/*/scratch") for _ in os.walk(place)),
    }


async def long_run(top: Path, sandbox: str) -> None:
    """The last hundred take turns with the first hundred of a new workspace, as their baseline."""
    numbers = itertools.count()

    async def edit(session: moorage.Session) -> None:
        await checked(session, f"echo {next(numbers)} > edited", "applied")

    (top / "new").mkdir()
    async with moorage.open(top / "folder", home=top / "home", sandbox=sandbox) as workspace:
        await edit(old := await workspace.new_session())
        before = await held(old, top)
        for _ in range(900):
            await edit(old)
        async with moorage.open(top / "new", home=top / "other", sandbox=sandbox) as other:
            new = await other.new_session()
            works = {"last": lambda: edit(old), "first": lambda: edit(new)}
            times = await medians(20, works, burst=5)
        after = await held(old, top)
    report(f"{sandbox}: last 100 of 1,000 / first 100", times["last"], times["first"], 1.2)
    leaked = sum(max(after[kind] - before[kind], 0) for kind in before)
    record(Figure(f"{sandbox}: resources left behind", leaked, 0), f"{before} -> {after}")


async def mirror_cost(top: Path, count: int) -> None:
    folder = fill(top / f"files{count}", count)
    async with moorage.open(folder, home=top / "home", sandbox="mirror") as workspace:
        session = await workspace.new_session()
        works = {"ours": lambda: checked(session, "true", "unchanged")}
        first = (await medians(1, works))["ours"]
        times = await medians(9, {**works, "bash": lambda: plain("true", folder)})
    record(
        Figure(f"mirror: true, {count:,} files / bash", times["ours"] / times["bash"]),
        f"{times['ours'] * 1000:.0f} ms, after a first of {first:.2f} s",
    )


async def main() -> None:
    for sandbox in ("overlay", "mirror"):
        with tempfile.TemporaryDirectory() as directory:
            top = Path(directory)
            (top / "folder").mkdir()
            idle = peak_megabytes("true", top, sandbox)
            flooded = peak_megabytes("yes | head -c 1000000000", top, sandbox)
            rise = Figure(f"{sandbox}: rise in memory for 1 GB of output", flooded - idle, 50, "MB")
            record(rise, f"{flooded:.0f} MB - {idle:.0f} MB")
            await long_run(top, sandbox)
    for count in (1_000, 10_000):
        with tempfile.TemporaryDirectory() as directory:
            await mirror_cost(Path(directory), count)


if __name__ == "__main__":
    asyncio.run(main())
