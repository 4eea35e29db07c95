"""Whatever the program and the user do in turn, both see what plain bash would have made."""

import asyncio
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import moorage
from tests.support.random_commands import START, actions, plain_bash
from tests.support.trees import snapshot
from tests.support.wrapping import wrapped_shell

LISTING = (
    r"find . -mindepth 1 \( -type f -printf '%p %m ' -exec sh -c 'cksum <\"$0\"' {} \; \) "
    r"-o -printf '%p %y %m %l\n' | LC_ALL=C sort"
).replace('\\"', '"')
scripts = st.lists(actions, min_size=1, max_size=3).map("; ".join)
moves = st.lists(
    st.tuples(st.sampled_from(["program", "user", "undo"]), scripts), min_size=6, max_size=12
)


async def play(directory, chosen):
    folder, expected = directory / "folder", directory / "expected"
    for each in (folder, expected):
        each.mkdir()
        plain_bash(START, each)
    async with moorage.open(folder, home=directory / "home", mode="trust") as workspace:
        async with wrapped_shell(await workspace.new_session()) as shell:
            for who, script in chosen:
                before = snapshot(folder)
                if who == "user":
                    plain_bash(script, folder)
                elif result := await shell.turn(script):
                    assert result.outcome == "applied"
                    if who == "undo":
                        await workspace.undo()
                if who != "undo":
                    plain_bash(script, expected)
                assert snapshot(folder) == (before if who == "undo" else snapshot(expected))
                listing = await asyncio.to_thread(
                    subprocess.check_output, ["bash", "-c", LISTING], cwd=folder
                )
                assert await shell.sees(LISTING) == listing.decode(errors="surrogateescape")
        assert snapshot(folder) == snapshot(expected)


@pytest.mark.slow
@settings(max_examples=12)
@given(moves)
def test_the_view_and_the_folder_stay_in_step(chosen):
    with tempfile.TemporaryDirectory() as directory:
        asyncio.run(play(Path(directory), chosen))
