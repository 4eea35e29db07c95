"""pip, npm and git, fetching through the proxy from an index that the test serves."""

import base64
import hashlib
import io
import json
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

import moorage
from tests.support.sandbox import write
from tests.support.web import serving

pytestmark = pytest.mark.slow

COMMIT = "git add -A && git commit -qm 'Add the dependency'"


@pytest.fixture
def index(tmp_path):
    (tmp_path / "index").mkdir()
    with serving(tmp_path / "index") as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        yield server


def commit_all(folder):
    identity = "git config user.name Test && git config user.email test@example.org"
    subprocess.run(f"git init -q && {identity} && {COMMIT}", shell=True, cwd=folder, check=True)


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


async def run_and_undo(folder, sandbox, index, script, made):
    commit_all(folder)
    before = snapshot(folder)
    network = moorage.Network(allow=(index.url,))
    settings = moorage.Settings(sandbox=sandbox, network=network)
    async with moorage.open(folder, settings=settings) as workspace:
        session = await workspace.new_session()
        result = await session.bash(f"set -e; {script}; {COMMIT}")
        assert (result.exit_code, result.outcome) == (0, "applied"), result.stderr
        assert list(folder.glob(made)) and index.seen
        assert subprocess.check_output(["git", "rev-list", "--count", "@"], cwd=folder) == b"2\n"
        await session.undo()
    assert snapshot(folder) == before


async def test_a_python_project(sandbox, folder, tmp_path, index):
    (tmp_path / "index/simple/greeting").mkdir(parents=True)
    name = "simple/greeting/greeting-1.0-py3-none-any.whl"
    with zipfile.ZipFile(tmp_path / "index" / name, "w") as wheel:
        wheel.writestr("greeting.py", "WORD = 'hello'")
        for part, text in {
            "METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"greeting-1.0.dist-info/{part}", text)
    test = (
        "import unittest, greeting\nclass T(unittest.TestCase):\n def test(s): assert greeting.WORD"
    )
    write(folder, {"test_it.py": test, "requirements.txt": "greeting", ".gitignore": ".venv"})
    script = (
        f"{sys.base_prefix}/bin/python3 -m venv .venv; . .venv/bin/activate; "
        f"pip install --disable-pip-version-check -i {index.url}/simple -r requirements.txt; "
        "python -m unittest; pip freeze > requirements.txt"
    )
    await run_and_undo(folder, sandbox, index, script, ".venv/lib/*/site-packages/greeting.py")


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
async def test_a_node_project(sandbox, folder, tmp_path, index):
    about = {"name": "greeting", "version": "1.0.0"}
    write(tmp_path, {"package/package.json": json.dumps(about), "package/index.js": "exports.a=1"})
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.add(tmp_path / "package", "package")
    (tmp_path / "index/greeting.tgz").write_bytes(packed.getvalue())
    digest = base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
    about["dist"] = {"tarball": f"{index.url}/greeting.tgz", "integrity": f"sha512-{digest}"}
    listing = {"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": about}}
    (tmp_path / "index/greeting").write_text(json.dumps(listing))
    write(
        folder,
        {
            "package.json": json.dumps({"scripts": {"test": "node --test"}}),
            "it.test.js": "require('assert').equal(require('greeting').a, 1)",
            ".gitignore": "node_modules",
            ".npmrc": f"registry={index.url}\naudit=false\nupdate-notifier=false",
        },
    )
    script = "npm install greeting; npm test"
    await run_and_undo(folder, sandbox, index, script, "node_modules/greeting/index.js")


async def test_git_clone(sandbox, folder, tmp_path, index):
    write(tmp_path, {"index/library/file": "x", "folder/README": "x"})
    commit_all(tmp_path / "index/library")
    subprocess.run(["git", "update-server-info"], cwd=tmp_path / "index/library", check=True)
    script = f"git clone -q {index.url}/library/.git ~/library; cp ~/library/file copied"
    await run_and_undo(folder, sandbox, index, script, "copied")
