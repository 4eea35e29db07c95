"""What is the same in every command."""

import os
import subprocess

import click
import pytest
from click.testing import CliRunner

from moorage.cli import main
from scripts.command_tree import commands
from tests.support.command_line import MOORAGE, moorage

# These take the place of the NNRP makers' programs, and have their flags and their output.
THE_MAKERS = "moorage conform nnrp"
PRINT_ONE_FORM = ("help", "completion", "adapter")


def invoke(*words):
    return CliRunner().invoke(main, list(map(str, words)), prog_name="moorage")


def test_every_command_and_option_has_help_and_takes_json_and_a_folder():
    for context in commands():
        command, path = context.command, context.command_path
        assert command.help, path
        if path.startswith(THE_MAKERS):
            continue
        options = [each for each in command.params if isinstance(each, click.Option)]
        assert all(option.help or option.hidden for option in options), path
        if not isinstance(command, click.Group) and command.name not in PRINT_ONE_FORM:
            names = {name for option in options for name in option.opts}
            assert "--json" in names, path
            assert "-C" in names or path.startswith("moorage conform refine"), path


def test_help_is_also_a_command():
    assert invoke("help").output == invoke("--help").output
    assert invoke("help", "connector", "add").output == invoke("connector", "add", "-h").output


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["-C", ".", "log"], "Options follow the command"),
        (["exec", "ls", "-la"], "put -- before it"),
        (["exec", "--timout", "1", "ls"], "Did you mean '--timeout'"),
        (["undoo"], "Did you mean 'undo'"),
        (["conform", "lis"], "Did you mean 'list'"),
        (["help", "conform", "lis"], "Did you mean 'list'"),
    ],
)
def test_a_slip_gets_advice(words, advice):
    result = invoke(*words)
    assert (result.exit_code, result.stdout) == (2, "")
    assert advice in result.stderr


def test_a_run_that_cannot_begin_leaves_no_session_to_continue(folder):
    assert invoke("run", "-C", folder, "--model", "openai:keyless", "Go").exit_code == 2
    assert invoke("run", "-C", folder, " ").exit_code == 2
    assert invoke("exec", "-C", folder, "--timeout", "inf", "true").exit_code == 2
    assert invoke("sessions", "-C", folder, "--json").stdout == "[]\n"


def test_several_words_are_a_program_and_its_arguments(folder):
    assert moorage("exec", "-C", folder, "--", "printf", "%s|", "a b", "$c").stdout == "a b|$c|"


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ('"$@" workspaces >/dev/full', "No space left on device"),
        ('"$@" exec - <&-', "Standard input is closed"),
        ('rmdir "$PWD"; "$@" log', "The current folder is gone"),
    ],
)
def test_a_broken_surrounding_gets_one_line(folder, script, message):
    if "/dev/full" in script and not os.path.exists("/dev/full"):
        pytest.skip("This system has no /dev/full")
    command = ["bash", "-c", script, "bash", *MOORAGE]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    [line] = result.stderr.splitlines()
    assert result.returncode and line.startswith(f"Error: {message}")


def test_help_and_exec_load_none_of_the_agents_libraries(folder):
    slow = (
        "genai_prices",
        "pydantic",
        "httpx2",
        "markdown_it",
        "rich",
        "prompt_toolkit",
        "mcp",
        "yaml",
    )
    for arguments in (["--help"], ["exec", "-C", folder, "echo a >a; edit_file a a b"]):
        done = moorage(*arguments, environ={"PYTHONPROFILEIMPORTTIME": "1"})
        loaded = {
            line.split("|")[-1].strip().partition(".")[0] for line in done.stderr.splitlines()
        }
        assert done.returncode == 0 and "click" in loaded and not loaded.intersection(slow)
