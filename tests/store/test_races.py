import asyncio
import random
from contextlib import suppress

import pytest

import moorage
from tests.support.racing import run_races
from tests.support.trees import write

APPEND = "echo ours >>a; echo ours >>b"


@pytest.mark.parametrize("count", [60, pytest.param(500, marks=pytest.mark.slow)])
@pytest.mark.timeout(600)
async def test_no_racing_write_is_lost_or_misreported(sandbox, folder, count):
    count //= 3 if sandbox == "mirror" else 1
    tally = await run_races(folder, count, seed=1)
    assert {is_applied for _, is_applied in tally} == {True, False}


@pytest.mark.parametrize("count", [12, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.timeout(600)
async def test_no_write_is_lost_to_another_of_moorages_own(folder, count):
    """Two handles lock each other out just as two processes do."""
    chance = random.Random(1)
    async with moorage.open(folder, mode="trust") as first, moorage.open(folder) as second:
        rival = await second.new_session(mode="trust")
        for number in range(count):
            kind = ("command", "approval", "undo")[number % 3]
            write(folder, {"a": "start\n", "b": "start\n"})
            session = await first.new_session(mode="ask" if kind == "approval" else "trust")
            if kind != "command":
                await session.bash(APPEND)
            name = chance.choice("ab")
            is_applied, result = await asyncio.gather(
                late(chance, change(first, session, kind)),
                late(chance, rival.bash(f"echo rival >>{name}")),
            )
            assert result.outcome == "applied" and (is_applied or kind != "command")
            ours = ["ours"] if is_applied != (kind == "undo") else []
            for each in "ab":
                lines = [*ours, *(["rival"] if each == name else []), "start"]
                assert sorted((folder / each).read_text().split()) == lines, (number, kind)
        assert (await first.maintenance.fsck()).problems == []


async def late(chance, work):
    await asyncio.sleep(chance.random() * 0.01)
    return await work


async def change(workspace, session, kind):
    if kind == "command":
        return (await session.bash(APPEND)).outcome == "applied"
    if kind == "approval":
        return (await (await workspace.decide(None, approved=True)).result()).outcome == "applied"
    with suppress(moorage.ConflictError):
        return bool(await session.undo())
    return False
