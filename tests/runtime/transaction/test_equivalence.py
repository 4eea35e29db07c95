"""Random commands do through Moorage what they do in plain bash, and undo takes them all back."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import moorage
from tests.support.random_commands import START, ages, commands, plain_bash, ticks_in
from tests.support.trees import snapshot


async def compare(ours, theirs, sequence):
    states, our_ticks, their_ticks = [snapshot(ours)], [], []
    async with moorage.open(ours, mode="trust") as workspace:
        session = await workspace.new_session()
        for command in sequence:
            result = await session.bash(command)
            plain = plain_bash(command, theirs)
            our_ticks += ticks_in(result.stdout)
            their_ticks += ticks_in(plain.stdout.decode())
            assert result.exit_code == plain.returncode
            assert snapshot(ours) == snapshot(theirs)
            assert ages(ours, our_ticks) == ages(theirs, their_ticks)
            assert (result.outcome == "applied") == (snapshot(ours) != states[-1])
            if result.outcome == "applied":
                states.append(snapshot(ours))
        for state in reversed(states[:-1]):
            await session.undo()
            assert snapshot(ours) == state
        for state in states[1:]:
            await session.redo()
            assert snapshot(ours) == state


def check(tmp_path_factory, sequence):
    ours, theirs = tmp_path_factory.mktemp("ours"), tmp_path_factory.mktemp("theirs")
    for folder in (ours, theirs):
        plain_bash(START, folder)
    asyncio.run(compare(ours, theirs, sequence))


@settings(max_examples=3)
@given(st.lists(commands, min_size=3, max_size=8))
def test_random_commands_match_plain_bash_and_are_undone(sandbox, tmp_path_factory, sequence):
    check(tmp_path_factory, sequence)


@pytest.mark.slow
@settings(max_examples=12)
@given(st.lists(commands, min_size=3, max_size=8))
def test_more_random_commands_match_and_are_undone(sandbox, tmp_path_factory, sequence):
    check(tmp_path_factory, sequence)
