"""Modification times come out as under plain bash, so build tools do the same work."""

import os
import re
import shutil
import subprocess

import pytest

import moorage
from moorage.core.errors import StateError
from tests.support.trees import GIT_ENVIRON, repository, write

PROGRAM = '#include <stdio.h>\nint main(void) {{ puts("{}"); }}\n'
C_PROJECT = {
    "a.c": PROGRAM.format("old"),
    "b.c": "int b;\n",
    "Makefile": "app: a.o b.o\n\tcc a.o b.o -o app\n%.o: %.c\n\tcc -c $<\n",
    "build.ninja": "rule cc\n  command = cc -MD -MF $out.d -c $in -o $out\n  depfile = $out.d\n"
    "  deps = gcc\nrule link\n  command = cc $in -o $out\n"
    "build a.o: cc a.c\nbuild b.o: cc b.c\nbuild app: link a.o b.o\n",
    ".gitignore": "app\n*.o\n.ninja_*\n",
}
RUST_PROJECT = {
    "Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n',
    "build.rs": 'fn main() { println!("cargo:rerun-if-changed=data"); }\n',
    "data/words": "one\n",
    "src/main.rs": 'fn main() { println!("old"); }\n',
    ".gitignore": "/target\nCargo.lock\n",
}
TOOLS = {
    "make": (C_PROJECT, "make", "a.c", "b.c", "./app"),
    "ninja": (C_PROJECT, "ninja -j1", "a.c", "b.c", "./app"),
    "cargo": (
        RUST_PROJECT,
        "cargo build -v --offline",
        "src/main.rs",
        "data/words",
        "target/debug/app",
    ),
}
SESSION = [
    "{build}",
    "{build}",
    "sed -i s/old/new/ {source}; {build}",
    "git stash -q; {build}; git stash pop -q",
    "{build}; {run}",
    "echo '// A comment' >>{source}",
    "{build}",
    "{build}",
    "touch {other}",
    "{build}",
    "echo >>{other}; {build}",
    "{build}",
    "cp -p {source} kept; git checkout -q {source}; {build}; mv kept {source}",
    "{build}; {run}",
]


def work_done(output):
    """The steps that the tool ran, less the paths and digests that differ between two folders."""
    steps = re.findall(
        r"^(?:cc .*|\[\d+/\d+\] .*|old|new)$|--crate-name \w+|build-script-build`", output, re.M
    )
    return [step for step in steps if step]


@pytest.mark.parametrize(
    "tool",
    [
        "make",
        pytest.param("ninja", marks=pytest.mark.slow),
        pytest.param("cargo", marks=pytest.mark.slow),
    ],
)
@pytest.mark.timeout(600)
@pytest.mark.slow
async def test_a_build_tool_does_what_it_does_under_bash(sandbox, tmp_path, tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    files, build, source, other, run = TOOLS[tool]
    for name in ("ours", "theirs"):
        (tmp_path / name).mkdir()
        repository(tmp_path / name, files)
    built = []
    async with moorage.open(tmp_path / "ours", mode="trust") as workspace:
        session = await workspace.new_session()
        for template in SESSION:
            command = "exec 2>&1; sleep 0.02; " + template.format(
                build=f"{build}; sleep 0.02", source=source, other=other, run=run
            )
            plain = subprocess.run(
                ["bash", "-c", command],
                cwd=tmp_path / "theirs",
                env=os.environ | GIT_ENVIRON,
                capture_output=True,
                text=True,
            )
            result = await session.bash(command)
            assert (command, work_done(result.stdout)) == (command, work_done(plain.stdout))
            built.append(bool(work_done(plain.stdout)))
    assert built[:5] == [True, False, True, True, True]


async def test_a_change_of_time_alone_is_applied_and_is_no_effect(sandbox, folder, workspace):
    write(folder, {"d/x.c": "x"})
    session = await workspace.new_session(mode="ask")
    result = await session.bash("touch -d @1000 d/x.c d")
    assert (result.outcome, result.changes) == ("unchanged", [])
    assert [(folder / name).stat().st_mtime for name in ("d", "d/x.c")] == [1000, 1000]
    with pytest.raises(StateError, match="nothing to undo"):
        await session.undo()


async def test_times_wait_with_their_changes_and_read_only_sets_none(folder, workspace):
    write(folder, {"a": "a"})
    await (await workspace.new_session(mode="read-only")).bash("touch -d @1000 a")
    await (await workspace.new_session(mode="ask")).bash("touch -d @2000 a b")
    assert (folder / "a").stat().st_mtime > 2000
    await workspace.approve()
    assert [(folder / name).stat().st_mtime for name in "ab"] == [2000, 2000]


def build_and_run(folder):
    done = subprocess.run(
        "make -s && ./app", shell=True, cwd=folder, capture_output=True, text=True
    )
    return done.stdout


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
async def test_no_approval_or_undo_leaves_a_stale_program(folder, workspace, trusted):
    write(folder, C_PROJECT)
    await (await workspace.new_session(mode="ask")).bash("sed -i s/old/new/ a.c")
    assert build_and_run(folder) == "old\n"
    await workspace.approve()
    await trusted.bash("make")
    await trusted.undo()
    assert build_and_run(folder) == "new\n"
    await workspace.undo()
    assert build_and_run(folder) == "old\n"
