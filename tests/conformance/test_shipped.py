"""What the kit ships: every contract version, every suite's faults, the action and the wheel."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from moorage.cli import main
from moorage.cli.commands.conform.suites import SUITES, facts_of
from moorage.conformance.packages.checks import verify
from moorage.conformance.packages.history import changes_since, losses_since
from moorage.conformance.packages.locate import contract_roots, contracts_folder
from tests.support.command_line import moorage

CHECKOUT = Path(__file__).parents[2]
ACTION = yaml.safe_load((CHECKOUT / "actions/conform/action.yml").read_text())
RELEASES = ["2d83ffd"]


@pytest.mark.parametrize("root", contract_roots(), ids=lambda root: "/".join(root.parts[-2:]))
def test_every_contract_version_verifies(root):
    result = verify(root, facts_of)
    assert (result.problems, result.not_checked) == ([], [])
    assert (result.name, result.version) == root.parts[-2:]


@pytest.mark.parametrize("name", SUITES)
def test_every_must_has_a_case_or_a_reason_and_nine_in_ten_have_a_case(name):
    result = CliRunner().invoke(main, ["conform", "coverage", name, "--json"])
    answer = json.loads(result.output)
    assert (result.exit_code, answer["problems"]) == (0, [])
    musts = [each for each in answer["requirements"] if each["level"] == "must"]
    assert all(each["cases"] or each["reason"] for each in musts)
    assert sum(bool(each["cases"]) for each in musts) >= 0.9 * len(musts) > 0


def test_show_gives_each_requirement_with_its_section():
    shown = CliRunner().invoke(main, ["conform", "show", "ripdock", "resume.canonical"]).output
    assert "R59 (MUST, 14 session.resume): The signature is over the RFC 8785 form" in shown


def test_no_contract_has_lost_what_a_commit_sealed():
    command = ["git", "log", "--format=%H", "-20", "--", "contracts/*/manifest.json"]
    commits = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True).stdout.split()
    if not commits:
        pytest.skip("No commit here has sealed a contract")
    assert [loss for each in commits for loss in losses_since(contracts_folder(), each)] == []


@pytest.mark.parametrize("release", RELEASES)
def test_no_released_contract_has_changed(release):
    if subprocess.run(["git", "cat-file", "-e", release], cwd=CHECKOUT).returncode:
        pytest.skip("This checkout lacks the history")
    assert list(changes_since(contracts_folder(), release)) == []


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", SUITES)
def test_no_seeded_fault_survives(name):
    # With a pattern, the sound subject meets only the faults' cases. Each suite's own tests
    # have it meet the rest.
    done = moorage("conform", "self-test", name, "--fault", "*")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
def test_the_manuals_suite_catches_its_faults():
    text = (CHECKOUT / "docs/conformance.md").read_text()
    proof = """
import asyncio
from moorage.conformance import self_test
result = asyncio.run(self_test(*trials()))
assert (result.passed, result.caught) == (True, 3), result
"""
    example = re.search(r"```python\n(.*?)```", text, re.DOTALL)[1]
    subprocess.run([sys.executable, "-c", example + proof], check=True)


def test_the_action_passes_arguments_unexpanded_and_keeps_the_exit_status(tmp_path):
    programs = tmp_path / "moorage/bin"
    programs.mkdir(parents=True)
    (programs / "python").symlink_to(sys.executable)
    (programs / "moorage").write_text(
        f'#!/bin/sh\nexec "{sys.executable}" -m tests.support.toy "$@"'
    )
    (programs / "moorage").chmod(0o755)
    environ = {
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_OUTPUT": str(tmp_path / "output"),
        "SUITE": "toy",
        "ARGUMENTS": '--name "$(id) *"\n-- true',
        "REPORT_DIR": str(tmp_path / "reports"),
    }
    (script,) = (step["run"] for step in ACTION["runs"]["steps"] if step.get("id") == "judge")
    done = subprocess.run(["bash", "-ec", script], cwd=CHECKOUT, env=os.environ | environ)
    report = json.loads((tmp_path / "reports/report.json").read_text())
    assert (done.returncode, report["subjects"][0]["name"]) == (1, "$(id) *")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_action_and_the_workflow_pass_actionlint(tmp_path):
    """actionlint reads no step of a composite action, so they also stand in a workflow."""
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    use = {"uses": "./actions/conform", "with": {"suite": "refine"}}
    jobs = {
        name: {"runs-on": "ubuntu-latest", "steps": steps}
        for name, steps in {"used": [use], "inlined": ACTION["runs"]["steps"]}.items()
    }
    shutil.copytree(CHECKOUT / "actions", tmp_path / "actions")
    (tmp_path / ".git").mkdir()
    shutil.copytree(CHECKOUT / ".github", tmp_path / ".github")
    workflow = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": jobs}
    (tmp_path / ".github/workflows/try.yml").write_text(yaml.safe_dump(workflow))
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
