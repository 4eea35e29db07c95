"""The sandbox against the machine itself: a download, and five projects' warm test runs.

Each project is installed inside, through this machine's own package settings, approving each host
that it asks for. It is then tested outside too. Name some of them to run only those.
"""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import moorage
from benchmarks.measure import Figure, medians, record, report

_SERVER = """
import socket, sys
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
while True:
    with server.accept()[0] as client, open(sys.argv[1], "rb") as file:
        client.recv(65536)
        client.sendall(b"HTTP/1.1 200 OK\\r\\nContent-Length: 200000000\\r\\n\\r\\n")
        client.sendfile(file)
"""
_POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>example</groupId><artifactId>shop</artifactId><version>1</version>
<properties><maven.compiler.source>8</maven.compiler.source>
<maven.compiler.target>8</maven.compiler.target></properties>
<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId>
<version>4.13.2</version><scope>test</scope></dependency></dependencies></project>"""


class Project(NamedTuple):
    files: dict[str, str]
    install: str
    test: str


PROJECTS = {
    "python3": Project(
        {"test_it.py": "import six\n\ndef test_it():\n    assert six.ensure_str(b'a') == 'a'\n"},
        "python3 -m venv .venv && .venv/bin/pip install -q six pytest",
        ".venv/bin/pytest -q",
    ),
    "npm": Project(
        {
            "package.json": '{"scripts": {"test": "node --test"}}',
            "it.test.js": "require('assert').ok(require('is-number')(5))",
        },
        "npm install is-number@7",
        "npm test",
    ),
    "cargo": Project(
        {
            "Cargo.toml": '[package]\nname = "shop"\nedition = "2021"\n[dependencies]\nitoa = "1"',
            "src/lib.rs": '#[test] fn it() { assert_eq!(itoa::Buffer::new().format(5), "5"); }',
        },
        "cargo build -q",
        "cargo test -q",
    ),
    "go": Project(
        {
            "go.mod": "module shop\n\ngo 1.20\n\nrequire github.com/google/uuid v1.6.0\n",
            "it_test.go": 'package shop\nimport ("testing"; "github.com/google/uuid")\n'
            "func TestIt(t *testing.T) { if len(uuid.NewString()) != 36 { t.Fail() } }",
        },
        "go mod tidy",
        "go test -count=1 ./...",
    ),
    "mvn": Project(
        {
            "pom.xml": _POM,
            "src/test/java/ItTest.java": "public class ItTest { @org.junit.Test "
            "public void it() { org.junit.Assert.assertEquals(4, 2 + 2); } }",
        },
        "mvn -q -B package",
        "mvn -q -B test",
    ),
}


async def inside(session: moorage.Session, script: str) -> None:
    result = await session.bash(script, timeout=600)
    assert result.exit_code == 0, result


def outside(folder: Path, script: str) -> None:
    subprocess.run(["bash", "-c", script], cwd=folder, check=True, capture_output=True)


async def download(top: Path) -> None:
    (folder := top / "download").mkdir()
    with open(top / "large", "wb") as file:
        file.writelines(os.urandom(1_000_000) for _ in range(200))
    command = [sys.executable, "-c", _SERVER, str(top / "large")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            host = f"127.0.0.1:{int(server.stdout.readline())}"
            settings = moorage.Settings(network=moorage.Network(allow=(host,)))
            async with moorage.open(folder, home=top / "home", settings=settings) as workspace:
                session, get = await workspace.new_session(), f"curl -fso /dev/null {host}"
                works = {
                    "outside": partial(outside, folder, get),
                    "proxy": partial(inside, session, f"{get} --noproxy '' --proxytunnel"),
                    "plain": partial(inside, session, get),
                }
                times = await medians(7, works)
        finally:
            server.kill()
    for way in ("proxy", "plain"):
        figure = Figure(
            f"200 MB, {way}: speed / outside", times["outside"] / times[way], 0.5, "", True
        )
        record(figure, f"{200 / times[way]:,.0f} MB/s / {200 / times['outside']:,.0f} MB/s")


async def project(top: Path, name: str) -> None:
    files, install, test = PROJECTS[name]
    for path, text in files.items():
        (top / name / path).parent.mkdir(parents=True, exist_ok=True)
        (top / name / path).write_text(text)
    async with moorage.open(top / name, home=top / "home") as workspace:
        session, hosts = await workspace.new_session(), []
        with workspace.attended():
            turn = await session.start_bash(f"{install} && {test}", timeout=600)
            async for event in turn.events():
                if event.type == "approval.requested":
                    hosts.append((await workspace.approval(event.data.id)).subject)
                    await workspace.decide(event.data.id, approved=True)
        result = await turn.result()
        assert (result.exit_code, result.outcome) == (0, "applied"), result
        assert len(hosts) == len(set(hosts)), hosts
        works = {
            "outside": partial(outside, top / name, test),
            "inside": partial(inside, session, test),
        }
        await medians(1, works)
        times = await medians(3 if name == "mvn" else 7, works)
    report(f"warm `{test}` / outside", times["inside"], times["outside"], 1.3)


async def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        for name in sys.argv[1:] or ("download", *PROJECTS):
            if name == "download":
                await download(Path(directory))
            elif shutil.which(name):
                await project(Path(directory), name)
            else:
                print(f"{name} is not installed.")


if __name__ == "__main__":
    asyncio.run(main())
