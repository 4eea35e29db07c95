"""A warm `session.bash`, durable commit included, against `subprocess.run` of the same command."""

import asyncio
import itertools
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import moorage
from benchmarks.measure import Figure, medians, record, report
from benchmarks.other_sandboxes import other_sandboxes


def fill(folder: Path, count: int) -> Path:
    for number in range(count):
        if number % 100 == 0:
            (directory := folder / f"d{number // 100}").mkdir(parents=True)
        (directory / f"f{number % 100}").write_text(f"{number}\n")
    return folder


def plain(command: str, folder: Path) -> None:
    subprocess.run(["bash", "-c", command], cwd=folder, check=True)


async def checked(session: moorage.Session, command: str, outcome: str) -> None:
    result = await session.bash(command)
    if (result.exit_code, result.outcome) != (0, outcome):
        raise RuntimeError(f"{command!r} gave {result}")


async def small_commands(large: moorage.Session, small: moorage.Session, folder: Path) -> None:
    numbers = itertools.count()
    for name, template, outcome in (
        ("true", "true", "unchanged"),
        ("one-file edit", "echo {} > d1/f1", "applied"),
    ):

        def command(template: str = template) -> str:
            return template.format(next(numbers))

        times = await medians(
            10,
            {
                "plain": lambda: plain(command(), folder),
                "large": lambda outcome=outcome: checked(large, command(), outcome),
                "small": lambda outcome=outcome: checked(small, command(), outcome),
            },
            burst=50,
        )
        report(f"{name}, 100,000 files / bash", times["large"], times["plain"], 3)
        report(f"{name}, 100,000 files / 1,000 files", times["large"], times["small"], 1.3)


async def beside_other_sandboxes(session: moorage.Session, folder: Path, home: Path) -> None:
    """The others start a new sandbox for each command, and so does `moorage exec`."""
    numbers = itertools.count()

    def edit(*words: str) -> None:
        command = [*words, f"echo {next(numbers)} > d1/f2"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    cold = ["env", f"MOORAGE_HOME={home}", sys.executable, "-m", "moorage", "exec"]
    programs = {"bash": ["bash", "-c"], "moorage exec": cold, **other_sandboxes(folder, home)}
    works = {name: partial(edit, *words) for name, words in programs.items()}
    works["a warm session"] = lambda: checked(session, f"echo {next(numbers)} > d1/f2", "applied")
    times = await medians(5, works, burst=3)
    baseline = times.pop("bash")
    for name, seconds in times.items():
        record(Figure(f"one-file edit, {name} / bash", seconds / baseline), f"{seconds:.4f} s")


async def many_files(session: moorage.Session, folder: Path, *, is_new: bool) -> None:
    numbers = itertools.count()

    def command() -> str:
        name = f"{is_new}{next(numbers)}"
        if not is_new:
            (folder / name).mkdir()
        return f"mkdir -p {name}; for i in {{1..10000}}; do echo {name} $i > {name}/$i; done"

    ours, theirs = [], []
    for _ in range(5):
        for times, work in (
            (theirs, lambda: plain(command(), folder)),
            (ours, lambda: checked(session, command(), "applied")),
        ):
            # Neither side should pay for flushing what the other wrote.
            os.sync()
            time.sleep(0.2)
            times.append((await medians(1, {"once": work}))["once"])
    place = "a new" if is_new else "an old"
    report(
        f"10,000 files in {place} folder / bash",
        sorted(ours)[2],
        sorted(theirs)[2],
        3 if is_new else 4,
    )


async def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        top = Path(directory)
        large, small = fill(top / "large", 100_000), fill(top / "small", 1_000)
        os.sync()
        async with (
            moorage.open(large, home=top / "home") as first,
            moorage.open(small, home=top / "home") as second,
        ):
            session = await first.new_session()
            await small_commands(session, await second.new_session(), large)
            await beside_other_sandboxes(session, large, top / "home")
            for is_new in (True, False):
                await many_files(session, large, is_new=is_new)


if __name__ == "__main__":
    asyncio.run(main())
