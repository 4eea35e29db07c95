"""The runner as one file. PYTHON39 names the oldest Python that it is for."""

import json
import os
import subprocess
import sys

import pytest

from moorage.cli.commands.conform.refine_subjects import OWN_ADAPTER
from moorage.conformance.refine.bundle import build
from moorage.conformance.refine.client.scripts import SHARED, write_scripts
from tests.conformance.refine.test_verify import COUNTS, DIGESTS
from tests.support.command_line import moorage
from tests.support.refine import outside

OLDEST = os.environ.get("PYTHON39")
NO_OLDEST = pytest.mark.skipif(not OLDEST, reason="PYTHON39 is not set")


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    file = tmp_path_factory.mktemp("vendored") / "conformance.py"
    done = moorage("conform", "refine", "bundle", "--json", file)
    assert json.loads(done.stdout)["path"] == str(file)
    return file


@pytest.fixture(params=["this", pytest.param("3.9", marks=[pytest.mark.slow, NO_OLDEST])])
def run(request, bundle):
    python = sys.executable if request.param == "this" else OLDEST
    return lambda root, *arguments: subprocess.run(
        [python, "-I", "-S", bundle, "--root", root, *arguments], capture_output=True, text=True
    )


def test_it_holds_moorages_own_source_unchanged(bundle):
    names = {"__name__": "bundle"}
    exec(bundle.read_text(), names)
    assert names["SOURCES"] == build.sources()
    assert "class Play" in names["SOURCES"]["moorage.conformance.refine.client.playing"]


def test_it_verifies_the_upstream_package(run, upstream):
    result = json.loads(run(upstream / "refine", "verify", "--data-only").stdout)
    assert result.items() >= (DIGESTS | COUNTS).items()
    whole = run(upstream / "refine", "verify")
    assert (whole.returncode, whole.stdout, "--data-only" in whole.stderr) == (1, "", True)


@pytest.mark.slow
def test_it_passes_a_sound_client_and_fails_others(run, tmp_path):
    root = write_scripts(tmp_path)
    done = run(root, "socket", "--scenario", "invalid-server-inputs", "--client", *OWN_ADAPTER)
    assert json.loads(done.stdout)["transport"] == "AF_UNIX", done.stderr
    claim = json.dumps({"status": "ok", "scenario": "base-handshake"})
    for mode, flag, command, status, said in (
        ("socket", "--client", ["sh", "-c", "echo oops >&2; exit 3"], 1, "exit status 3"),
        ("socket", "--client", ["no-such-program"], 2, "Cannot start"),
        ("server", "--adapter", ["sh", "-c", f"echo '{claim}'"], 1, "never used"),
    ):
        done = run(root, mode, flag, *command)
        assert (done.returncode, done.stdout, said in done.stderr) == (status, "", True), (
            done.stderr
        )
        assert "Traceback" not in done.stderr


@pytest.mark.slow
def test_it_runs_a_server_adapter_and_gives_up_on_a_silent_client(run, tmp_path):
    root = write_scripts(tmp_path)
    done = run(root, "server", "--adapter", *OWN_ADAPTER)
    assert json.loads(done.stdout)["role"] == "server"
    if done.args[0] == OLDEST:  # Where the timeout is the bundle's own.
        assert "nothing within" in run(root, "socket", "--client", "sh", "-c", "sleep 60").stderr


@pytest.mark.slow
def test_it_judges_the_upstream_reference_client(run):
    package = outside("REFINE_PROTOCOL", "the upstream repository")
    assert json.loads(run(package, "verify").stdout).items() >= DIGESTS.items()
    for scenario in SHARED:
        client = ("node", "reference/typescript/cli.ts")
        done = run(package, "socket", "--scenario", scenario, "--client", *client)
        assert done.returncode == 0, done.stderr
