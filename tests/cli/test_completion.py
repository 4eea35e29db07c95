import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.shell_completion import BashComplete

import moorage
from moorage.cli import main
from tests.support.command_line import InTerminal

ON_PATH = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
SET_UP = {
    "bash": (["--norc"], 'eval "$(moorage completion bash)"'),
    "zsh": (["-f"], 'autoload compinit; compinit -uD; eval "$(moorage completion zsh)"'),
    "fish": (["--no-config"], "moorage completion fish | source"),
}


def offered(*words):
    *before, typed = map(str, words)
    return [item.value for item in BashComplete(main, {}, "", "").get_completions(before, typed)]


def test_commands_options_and_values():
    assert offered("re") == ["resume", "redo", "restore", "reattach", "refine"]
    assert offered("conform", "self") == ["self-test"]
    assert offered("run", "--mod") == ["--mode", "--model"]
    assert offered("run", "--mode", "a") == ["ask", "auto"]
    assert offered("exec", "--sandbox", "") == ["overlay", "mirror"]


@pytest.fixture
async def waiting(folder):
    async with moorage.open(folder, mode="ask") as workspace:
        await (await workspace.new_session()).bash("touch a")
        return await workspace.approval()


def test_ids_come_from_the_folder_that_is_named(folder, waiting):
    assert offered("approve", "-C", folder, "") == [waiting.id]
    assert offered("diff", "-C", folder, "") == [waiting.turn]
    assert offered("log", "-C", folder, "--session", "s_") == [waiting.session]


def test_looking_makes_no_workspace(folder, home):
    assert offered("approve", "-C", folder, "") == []
    assert not list(home.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_tab_in_a_real_shell(shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    flags, set_up = SET_UP[shell]
    with InTerminal(*flags, program=[shell], environ=ON_PATH | {"HOME": str(tmp_path)}) as terminal:
        terminal.type(f"{set_up}; echo re''ady\n")
        terminal.expect("ready")
        terminal.type("moorage conn\tsche\t\n")
        terminal.expect('"$schema"')


@pytest.mark.slow
def test_fish(tmp_path):
    if not shutil.which("fish"):
        pytest.skip("fish is not installed")
    flags, set_up = SET_UP["fish"]
    command = ["fish", *flags, "-c", f"{set_up}; complete -C 'moorage und'"]
    environ = os.environ | ON_PATH | {"HOME": str(tmp_path)}
    said = subprocess.check_output(command, env=environ, text=True)
    assert said.startswith("undo\tTake back a turn")
