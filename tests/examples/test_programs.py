import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.command_line import moorage
from tests.support.model_server import ModelServer, bash, say, unstreamed
from tests.support.server import Server

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, *arguments, environ=None):
    command = [sys.executable, EXAMPLES / f"{name}.py", *arguments]
    done = subprocess.run(command, env=os.environ | (environ or {}), capture_output=True, text=True)
    assert not done.stderr
    return done.returncode, done.stdout.splitlines()[-1]


def test_each_is_listed_and_tested():
    for path in EXAMPLES.glob("*.py"):
        assert f"({path.name})" in (EXAMPLES / "README.md").read_text()
        assert f"test_{path.stem}" in globals()


@pytest.mark.slow
def test_keep_if_it_passes(folder):
    arguments = ("keep_if_it_passes", folder, "Answer", "grep 42 answer > report")
    with ModelServer(
        bash("echo 41 > answer"), say("."), bash("echo 42 > answer"), say(".")
    ) as model:
        assert run(*arguments, environ=model.environ)[0] == 1
        assert os.listdir(folder) == []
        assert run(*arguments, environ=model.environ) == (0, "The check passes.")
        assert os.listdir(folder) == ["answer"]


def test_own_policy(folder):
    assert run("own_policy", folder, "touch a.md b.py") == (1, "Denied, because of b.py")
    assert run("own_policy", folder, "touch c.md") == (0, "Approved: c.md")
    assert os.listdir(folder) == ["c.md"]


def test_own_model(folder):
    assert run("own_model", folder, "echo $((6 * 7))") == (0, "42")


@pytest.mark.slow
def test_over_http(folder, tmp_path):
    with Server(folder) as server:
        (announcement := tmp_path / "server.json").write_text(json.dumps(server.endpoints))
        status, last = run("over_http", announcement, "touch made")
    assert (status, last.split()[1], os.listdir(folder)) == (0, "turn.completed", ["made"])


@pytest.mark.slow
def test_pydantic_ai_backend(folder):
    (folder / "precious").write_text("mine")
    calls = [unstreamed(command=each) for each in ("echo 42 > answer", "rm precious")]
    with ModelServer(*calls, unstreamed("Done.")) as model:
        environ = model.environ | {"OPENAI_API_KEY": "dummy", "PYDANTIC_AI_NO_BANNER": "1"}
        arguments = (folder, "openai-chat:scripted", "Answer")
        assert run("pydantic_ai_backend", *arguments, environ=environ) == (0, "Done.")
        assert "not applied: pending" in json.dumps(model.requests[-1].body)
    assert sorted(os.listdir(folder)) == ["answer", "precious"]


@pytest.mark.slow
def test_mini_swe_agent_environment(folder):
    if not (mini := os.environ.get("MINI_SWE_AGENT")):
        pytest.skip("MINI_SWE_AGENT does not name the program `mini`, installed beside Moorage")
    commands = ("echo 42 > answer", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
    with ModelServer(*(unstreamed(command=each) for each in commands)) as model:
        environ = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder.parent / "home"),
            "MOORAGE_HOME": os.environ["MOORAGE_HOME"],
            "PYTHONPATH": str(EXAMPLES),
            "OPENAI_API_BASE": model.base_url,
            "OPENAI_API_KEY": "dummy",
            "MSWEA_CONFIGURED": "true",
            "MSWEA_COST_TRACKING": "ignore_errors",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        }
        kind = "mini_swe_agent_environment.MoorageEnvironment"
        options = ["-m", "openai/scripted", "-t", "Answer", "--yolo", "--exit-immediately"]
        command = [mini, "--environment-class", kind, *options]
        subprocess.run(command, cwd=folder, env=environ, stdin=subprocess.DEVNULL, check=True)
    assert (folder / "answer").read_text() == "42\n"
    assert moorage("undo", "-C", folder).returncode == 0 and os.listdir(folder) == []
