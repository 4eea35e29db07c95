"""Score a model on the tasks, through the real runtime and sandbox."""

import argparse
import asyncio
import statistics
import tempfile
import time
from pathlib import Path

import msgspec

import moorage
from benchmarks.measure import Figure, record
from benchmarks.tasks import GROUPS
from benchmarks.tasks.judging import Task
from moorage.core.errors import MoorageError


async def attempt(task: Task, model: str, *, verbose: bool) -> list[str]:
    """Run one task in a new folder, and return what is wrong afterwards."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "folder")
        folder.mkdir()
        task.prepare(folder)
        async with moorage.open(folder, mode="trust", model=model) as workspace:
            session = await workspace.new_session()
            async for event in session.run(task.prompt):
                if verbose:
                    print("   ", msgspec.json.encode(event).decode())
        return task.faults(folder)


async def score(model: str, names: list[str], *, verbose: bool) -> None:
    one_step: list[bool] = []
    for group, tasks in GROUPS.items():
        solved, durations = 0, []
        for task in tasks:
            if names and task.name not in names and group not in names:
                continue
            started = time.perf_counter()
            faults = await attempt(task, model, verbose=verbose)
            durations.append(time.perf_counter() - started)
            solved += not faults
            one_step += [not faults] if group != "multi-step" else []
            verdict = f"FAILED: {', '.join(faults)}" if faults else "solved"
            print(f"{task.name:22} {durations[-1]:5.1f} s  {verdict}", flush=True)
        if durations:
            median = statistics.median(durations)
            share = Figure(f"{group}: solved", 100 * solved / len(durations), unit="%")
            record(share, f"median {median:.1f} s, {solved} of {len(durations)}")
    if one_step:
        record(Figure("one step: solved", 100 * statistics.mean(one_step), 80, "%", at_least=True))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tasks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"tasks or groups ({', '.join(GROUPS)})")
    parser.add_argument("--model", default="local")
    parser.add_argument("--verbose", action="store_true", help="print every event")
    options = parser.parse_args()
    known = {*GROUPS, *(task.name for tasks in GROUPS.values() for task in tasks)}
    if unknown := set(options.names) - known:
        parser.error(f"no such task or group: {', '.join(sorted(unknown))}")
    try:
        asyncio.run(score(options.model, options.names, verbose=options.verbose))
    except MoorageError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
