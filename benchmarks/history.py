"""A diff of a long file against git's, and undoing the oldest of many turns against the newest."""

import asyncio
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import moorage
from benchmarks.measure import medians, report

LINES = 200_000
TURNS = 10_000


async def long_diff(top: Path, workspace: moorage.Workspace) -> None:
    """The edited lines repeat others of the file, so they cannot be told apart at a glance."""
    lines = [f"value_{number} = compute({number * 7})\n" for number in range(LINES)]
    for path in (top / "old", workspace.folder / "long"):
        path.write_text("".join(lines))
    edit = f"sed -i '10s/.*/{lines[500].strip()}/; {LINES - 10}s/.*/{lines[900].strip()}/' long"
    [change] = (await (await workspace.new_session()).bash(edit)).changes
    if (diff := await workspace.diff(change)).added != 2:
        raise RuntimeError(f"The diff adds {diff.added} lines.")
    command = ["git", "diff", "--no-index", top / "old", workspace.folder / "long"]
    times = await medians(
        9,
        {
            "git": lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=False),
            "ours": lambda: workspace.diff(change),
        },
    )
    report("two-line diff of 200,000 lines / git diff", times["ours"], times["git"], 10)


async def old_undo(workspace: moorage.Workspace) -> None:
    session, turns = await workspace.new_session(), []
    for number in range(TURNS):
        turn = await session.start_bash(f"echo {number} > f{number}")
        turns.append((await turn.wait()).id)
    times: dict[str, list[float]] = {turns[0]: [], turns[-1]: []}
    for _ in range(15):
        for id, samples in times.items():
            began = time.perf_counter()
            await workspace.undo(id)
            samples.append(time.perf_counter() - began)
            await workspace.redo()
    report("undo of the first of 10,000 turns / the last", *map(median, times.values()), 2)


async def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        (folder := (top := Path(directory)) / "folder").mkdir()
        async with moorage.open(folder, home=top / "home") as workspace:
            await long_diff(top, workspace)
            await old_undo(workspace)


if __name__ == "__main__":
    asyncio.run(main())
