"""Random commands do through Moorage what they do in plain bash, and undo takes them all back."""

import asyncio
import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

import moorage
from tests.support.trees import snapshot

START = r"""
mkdir -p d/d e 'a b'; echo 1 >f; echo 2 >d/f; echo 3 >d/d/f; : >d/$'\xff'; ln -s d/f l; ln -s d k
seq 30000 >d/big; chmod 750 d/d
"""

names = st.sampled_from(["d", "e", "f", "l", "k", "'a b'", r"$'\xff'", r"$'n\nl'", "é"])
paths = st.lists(names, min_size=1, max_size=3).map(lambda parts: "./" + "/".join(parts))
# Every mode lets the owner in, since the host's root could otherwise do more than the sandbox's.
actions = st.one_of(
    st.builds(template.format, paths, paths)
    for template in (
        "echo one >{}",
        "echo more >>{}",
        ": >{}",
        ": >>{}",
        "mkdir -p {}",
        "rm -rf {}",
        "rm -rf {0} && mkdir {0}",
        "rmdir {}",
        "mv -T {} {}",
        "mv {} {}",
        "perl -e 'rename $ARGV[0], $ARGV[1] or exit 1' {} {}",
        "cp -RPT {} {}",
        "ln -sfn {} {}",
        "chmod 700 {}",
        "chmod 755 {}",
        "sed -i s/1/2/ {}",
    )
)
commands = st.lists(actions, min_size=1, max_size=4).map("; ".join)


def plain_bash(command, folder):
    return subprocess.run(["bash", "-c", command], cwd=folder, capture_output=True, check=False)


async def compare(ours, theirs, sequence):
    states = [snapshot(ours)]
    async with moorage.open(ours, mode="trust") as workspace:
        session = await workspace.new_session()
        for command in sequence:
            result = await session.bash(command)
            assert result.exit_code == plain_bash(command, theirs).returncode
            assert snapshot(ours) == snapshot(theirs)
            assert (result.outcome == "applied") == (snapshot(ours) != states[-1])
            if result.outcome == "applied":
                states.append(snapshot(ours))
        for state in reversed(states[:-1]):
            await session.undo()
            assert snapshot(ours) == state
        for state in states[1:]:
            await session.redo()
            assert snapshot(ours) == state


@settings(max_examples=25)
@given(st.lists(commands, min_size=3, max_size=10))
def test_random_commands_match_plain_bash_and_are_undone(tmp_path_factory, sequence):
    ours, theirs = tmp_path_factory.mktemp("ours"), tmp_path_factory.mktemp("theirs")
    for folder in (ours, theirs):
        plain_bash(START, folder)
    asyncio.run(compare(ours, theirs, sequence))
