"""Random commands do on a branch what they do in plain bash on a copy of the folder."""

import asyncio
from bisect import bisect_left

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import moorage
from moorage.core.errors import StateError
from tests.support.random_commands import START, commands, plain_bash, ticks_in
from tests.support.trees import snapshot

LISTING = (
    "{ find . -mindepth 1 -printf '%M %p %l\\0'; find . -type f -exec md5sum -z {} +; } "
    "| LC_ALL=C sort -z | base64"
)
TICKED = "sleep 0.011; tick=$(mktemp); stat -c %.9Y $tick; rm $tick; sleep 0.011"
TIMES = "find . ! -type d -print0 | LC_ALL=C sort -z | xargs -0r stat -c %.9Y"


def ages(output, ticks):
    return [bisect_left(ticks, ns) if ns > 10**13 else None for ns in ticks_in(output)]


async def compare(ours, theirs, sequence):
    start, our_ticks, their_ticks = snapshot(ours), [], []
    async with moorage.open(ours, mode="trust") as workspace:
        session, branch = await workspace.new_session(branch="b"), workspace.branch("b")
        views = [(await session.bash(LISTING)).stdout]
        for command in sequence:
            result, plain = await session.bash(command), plain_bash(command, theirs)
            our_ticks += ticks_in(result.stdout)
            their_ticks += ticks_in(plain.stdout.decode())
            view = (await session.bash(LISTING)).stdout
            assert (result.exit_code, view) == (
                plain.returncode,
                plain_bash(LISTING, theirs).stdout.decode(),
            )
            times = (await session.bash(TIMES)).stdout, plain_bash(TIMES, theirs).stdout.decode()
            assert ages(times[0], our_ticks) == ages(times[1], their_ticks)
            assert snapshot(ours) == start
            views += [view] if result.outcome == "applied" else []
        for view in reversed(views[:-1]):
            await branch.undo()
            assert (await session.bash(LISTING)).stdout == view
        for _ in views[1:]:
            await branch.redo()
        if snapshot(theirs) == start:
            with pytest.raises(StateError, match="nothing to merge"):
                await branch.merge()
            return
        await branch.merge()
        assert (snapshot(ours), await branch.changes()) == (snapshot(theirs), [])
        assert (await session.bash(LISTING)).stdout == views[-1]
        await workspace.undo()
        assert (snapshot(ours), (await session.bash(LISTING)).stdout) == (start, views[-1])


def check(tmp_path_factory, sequence):
    ours, theirs = tmp_path_factory.mktemp("ours"), tmp_path_factory.mktemp("theirs")
    for folder in (ours, theirs):
        plain_bash(START, folder)
    asyncio.run(compare(ours, theirs, sequence))


@settings(max_examples=2)
@given(st.lists(commands, min_size=3, max_size=8))
def test_the_views_match_and_so_does_the_merge(sandbox, tmp_path_factory, sequence):
    check(tmp_path_factory, sequence)


@pytest.mark.slow
@settings(max_examples=10)
@given(st.lists(commands, min_size=6, max_size=12))
def test_they_match_after_longer_sequences(tmp_path_factory, sequence):
    check(tmp_path_factory, sequence)


@pytest.mark.slow
def test_they_match_when_directories_go_and_come_back(sandbox, tmp_path_factory):
    sequence = [
        "rm -r d",
        "mkdir -p d/d; echo new >d/d/new",
        "rm f; mkdir f; mv d f; chmod 555 f/d; ln -sfn f/d k",
        "chmod 755 f/d; mv f/d d; rmdir f e; echo file >e; chmod 700 'a b'",
        "rm e; mkdir e; echo 1 >f; touch -d @1000 f",
    ]
    check(tmp_path_factory, [f"{TICKED}; {each}; {TICKED}" for each in sequence])
