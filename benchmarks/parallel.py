"""Many sessions of `sleep 1` in one workspace against one, and the memory of idle sandboxes."""

import asyncio
import re
import tempfile
from pathlib import Path

import moorage
from benchmarks.measure import Figure, medians, record, report
from benchmarks.transaction import checked


async def sleep_in(sessions: list[moorage.Session]) -> None:
    await asyncio.gather(*(checked(session, "sleep 1", "unchanged") for session in sessions))


def children_of(pid: str) -> list[str]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [child for path in lists for child in path.read_text().split()]


def proportional_bytes(pid: str) -> int:
    """Of a process and its descendants. Pages that processes share are divided among them."""
    found = re.search(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)
    return (int(found[1]) * 1024 if found else 0) + sum(map(proportional_bytes, children_of(pid)))


async def measure(count: int, target: float) -> None:
    with tempfile.TemporaryDirectory() as directory:
        (folder := Path(directory, "folder")).mkdir()
        async with moorage.open(folder, home=Path(directory, "home")) as workspace:
            sessions = [await workspace.new_session() for _ in range(count)]
            await checked(sessions[0], "true", "unchanged")
            works = {"one": lambda: sleep_in(sessions[:1]), "all": lambda: sleep_in(sessions)}
            for name, rounds in (("starting the pool", 1), ("warm", 3)):
                times = await medians(rounds, works)
                report(f"{count} sessions, {name} / one", times["all"], times["one"], target)
            sandboxes = children_of("self")
            each = sum(map(proportional_bytes, sandboxes)) / len(sandboxes)
            record(Figure(f"idle sandbox, one of {len(sandboxes)}", each / 1e6, unit="MB"))


async def main() -> None:
    await measure(8, 1.5)
    await measure(50, 5)


if __name__ == "__main__":
    asyncio.run(main())
