import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.model_server import ModelServer, bash, say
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


def test_over_http(folder, tmp_path):
    with Server(folder) as server:
        (announcement := tmp_path / "server.json").write_text(json.dumps(server.endpoints))
        status, last = run("over_http", announcement, "touch made")
    assert (status, last.split()[1], os.listdir(folder)) == (0, "turn.completed", ["made"])
