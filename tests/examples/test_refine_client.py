"""The TypeScript client, which needs Node 22.18 or later."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from moorage.conformance.refine.client.scripts import SHARED
from tests.support.command_line import moorage
from tests.support.refine import outside, serving

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples/refine_client"
FIX_ONE_TYPO = """
import { once } from "node:events";
const { Editor } = await import(process.argv[1]);
const editor = new Editor("🙂 This is teh end.");
editor.run(process.argv[2], { id: "org.example.test", version: "1", host: "memory" });
while (editor.shown?.status !== "complete") await once(editor, "presented");
editor.act("apply", editor.shown.suggestions[0].id);
await once(editor, "applied");
console.log(editor.text);
process.exit();
"""


@pytest.fixture(scope="module")
def node():
    program = shutil.which("node")
    asking = [program, "-p", "process.features.typescript"]
    if not program or subprocess.check_output(asking, text=True).strip() != "strip":
        pytest.skip("there is no Node that runs TypeScript")
    return program


@pytest.mark.timeout(600)
def test_it_passes_the_whole_client_suite(node, upstream, tmp_path):
    options = ("client", "--rich", "--json", "--client", node, EXAMPLE / "adapter.ts")
    cache = {"NODE_COMPILE_CACHE": str(tmp_path)}  # Or each case strips the types again.
    done = moorage("conform", "refine", "--root", upstream / "refine", *options, environ=cache)
    others = [case for case in json.loads(done.stdout)["cases"] if case["verdict"] != "pass"]
    assert [case["id"] for case in others if not case["id"].endswith("-owner")] == []  # Need root.
    assert done.returncode == 0


@pytest.mark.parametrize("scenario", SHARED)
def test_it_passes_the_upstream_runner(node, scenario):
    runner = outside("REFINE_PROTOCOL", "the upstream repository") / "runner/conformance.py"
    options = ("socket", "--scenario", scenario, "--client", node, EXAMPLE / "adapter.ts")
    said = subprocess.check_output([sys.executable, "-B", runner, *options])
    assert json.loads(said)["status"] == "ok"


def test_it_applies_a_suggestion_from_our_server(node, tmp_path):
    with serving("--descriptor-dir", tmp_path / "endpoint"):
        places = (EXAMPLE / "editor.ts", tmp_path / "endpoint/endpoint.json")
        command = [node, "--input-type=module", "-e", FIX_ONE_TYPO, *places]
        assert subprocess.check_output(command, text=True, timeout=60) == "🙂 This is the end.\n"
