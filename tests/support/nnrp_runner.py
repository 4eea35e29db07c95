"""Running `conform nnrp`, and the makers' runner, on files that the tests write."""

import json
import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

from moorage.cli import main
from tests.support.command_line import MOORAGE

NNRP = (*MOORAGE, "conform", "nnrp")
VERSIONS = ("nnrp-1-preview2", "nnrp-1-preview3", "nnrp-1-preview4")
WIRE_SUITE = "wire-conformance/nnrp-1-preview4/manifest.json"
PROFILE = "profiles/openai-compatible/1/manifest.json"


def flags(**named):
    pairs = ((f"--{name.replace('_', '-')}", str(value)) for name, value in named.items())
    return [word for pair in pairs for word in pair]


def nnrp(command, *words, **named):
    arguments = ["conform", "nnrp", *command.split(), *flags(**named), *map(str, words)]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def succeeds(command, *words, **named):
    done = nnrp(command, *words, **named)
    assert done.exit_code == 0, done.output
    return done.stdout


def load(path):
    return json.loads(Path(path).read_text())


def save(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return path


def makers_program(name):
    """From a build of nnrp-conformance at the commit that `conform pull nnrp` fetches."""
    if "NNRP_MAKERS_BIN" not in os.environ:
        pytest.skip("NNRP_MAKERS_BIN does not name the folder of the makers' built programs")
    return Path(os.environ["NNRP_MAKERS_BIN"], name).resolve()


def develop_checkout(upstream, folder):
    for layer in ("nnrp", "nnrp-develop"):
        for source in (upstream / layer).rglob("*.json"):
            (path := folder / source.relative_to(upstream / layer)).parent.mkdir(
                parents=True, exist_ok=True
            )
            shutil.copyfile(source, path)
    return folder


@contextmanager
def running(*command, until):
    """A process, from the time that it has written the file `until`."""
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as process:
        try:
            while not until.exists():
                assert process.poll() is None or until.exists(), process.stderr.read()
                time.sleep(0.01)
            yield process
        finally:
            process.kill()


def small_baseline(folder, cases=1):
    """A later baseline of our own making, in two files. Gives the flags that name it."""
    version = {"protocol_version": "nnrp-2"}
    for status, token in (("mandatory", "core"), ("optional", "extra")):
        about = {"layer": "L1", "status": status, "description": "A case."}
        listed = [
            {
                "id": f"{token}.{n}",
                "feature": f"{token}{n // 10}",
                "required_capabilities": [token],
                **about,
            }
            for n in range(cases)
        ]
        save(folder / f"{token}.json", version | {"manifest_name": token, "cases": listed})
    manifest = {
        "suite_version": "1",
        "status": "draft",
        "case_manifests": ["core.json", "extra.json"],
        "vector_manifests": [],
        "report_schema": "",
    }
    claims = {"implementation_name": "sdk", "supports": ["core", "extra"]}
    return {
        "protocol": save(folder / "manifest.json", version | manifest),
        "capabilities": save(folder / "claims.json", version | claims),
    }


def adapter_results(plan, **outcomes):
    results = [
        {"id": case["id"], "outcome": outcomes.get(case["status"], "pass")}
        for case in plan["cases"]
    ]
    return {name: plan[name] for name in ("protocol_version", "implementation_name")} | {
        "results": results
    }
