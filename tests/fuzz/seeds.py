"""Sound inputs for each target, made by the real producer where there is one."""

import asyncio
import base64
import io
import json
import os
import subprocess
import tempfile
from pathlib import Path
from unittest.mock import patch

import moorage
from moorage.conformance.refine import samples
from moorage.connectors import shipped
from moorage.store.transfer.archive import ArchiveReader
from tests.connectors import test_declarations
from tests.models import test_anthropic, test_ollama
from tests.store.test_transfer import METER
from tests.support import model_server
from tests.support.trees import git, write
from tests.writing import test_projection

NEXT = b"\n--\n"
"""Divides an input that has several parts."""
TOKEN = b"0" * 32


def archive():
    async def export(top):
        write(top, {"folder/a": "mine", "folder/d/" + "é" * 60: "long"})
        async with moorage.open(top / "folder") as workspace:
            session = await workspace.new_session()
            await session.bash("echo more >>a; ln -s a link; mkfifo pipe")
            await session.bash("rm -r d")
            await workspace.maintenance.export(top / "export")
        return (top / "export").read_bytes()

    with tempfile.TemporaryDirectory() as top, patch.dict(os.environ, MOORAGE_HOME=f"{top}/home"):
        return [asyncio.run(export(Path(top)))]


def members():
    """An export's members in a form that has no sizes or digests for a mutation to spoil."""
    parts = [
        b"%s %d %d %s\n%s"
        % (m.type.encode(), m.mode, m.mtime_ns, m.name, m.target or b"".join(m.chunks))
        for m in ArchiveReader(io.BytesIO(archive()[0]), METER)
    ]
    return [NEXT.join(parts)]


def refine():
    found = samples.presentation("complete", suggestions=[samples.suggestion()], coverage="full")
    messages = [
        samples.hello(launchToken="A" * 64),
        samples.welcome(),
        samples.rejected("serverBusy", "retry"),
        samples.command(samples.body("openDocument", snapshot=samples.snapshot("r1", "teh 🙂"))),
        samples.command(samples.perform("apply", "a1", "s1")),
        samples.event(found),
        samples.event(samples.apply_requested(samples.edit(4, "a", "b"), samples.edit(0, "c", ""))),
    ]
    return list(map(samples.payload, messages))


def gateway():
    """A command's request, and then what the host would answer."""
    proof = b"Proxy-Authorization: Basic %s\r\n\r\n" % base64.b64encode(b"moorage:" + TOKEN)
    answer = b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
    return [
        b"CALL %s echo 2\n-\0two\0input\0\0end\0" % TOKEN,
        b"CONNECT [2001:db8::1]:443 HTTP/1.1\r\n" + proof + b"hello" + NEXT + b"ok",
        b"POST http://a.test:81/p?q HTTP/1.1\r\nHost: b\r\n" + proof + b"body" + NEXT + answer,
    ]


def git_index():
    def index(version):
        git(top, "update-index", "--index-version", version)
        return (top / ".git/index").read_bytes()

    with tempfile.TemporaryDirectory() as folder:
        write(top := Path(folder), {"a": "1", "deep/b": "2", "deep/c": "3"})
        git(top, "init", "-q")
        git(top, "add", ".")
        git(top, "write-tree")
        return list(map(index, "24"))


def declaration():
    others = [
        "name: a\nmcp_command: serve --stdio\nenv: {A: b}\nsecrets: [KEY]\nlimits: {timeout: 1.5}",
        "name: a\nmcp_url: https://a.test/mcp\nheaders: &h {A: b}\nauth: {client_id: c, secret: S,"
        " type: oauth2_refresh_token, token_url: 'https://a.test/t'}",
        '{"name": "a", "entry_point": "b", "options": {"c": [1, 2.5, null]}}',
    ]
    sentry = Path(shipped.__file__).with_name("sentry.yaml").read_text()
    texts = [test_declarations.YAML, test_declarations.TOML, sentry, *others]
    return [text.encode() for text in texts]


def openapi():
    flow = {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": "/token"}}}
    with_oauth = json.loads(plain := json.dumps(test_declarations.PETS))
    with_oauth["components"]["securitySchemes"]["key"] = flow
    return [plain.encode(), json.dumps(with_oauth).encode()]


def settings():
    page = Path(__file__).parents[2].joinpath("docs/settings.md").read_text()
    return [block.partition("```")[0].encode() for block in page.split("```toml")[1:]]


def model_stream():
    def data(chunks):
        return [chunk.partition("data: ")[2].strip() for chunk in chunks]

    replies = [
        data(model_server.bash("ls", "pwd", text="Look").chunks),
        data(test_anthropic.stream()),
        map(json.dumps, test_ollama.LINES),
    ]
    return ["\n".join(messages).encode() for messages in replies]


def prose():
    pieces = (test_projection.MARKDOWN, test_projection.LATEX)
    return [gap.join(each).encode() for each in pieces for gap in ("", " teh ")]


def shell_state():
    script = r"""export A='a "$b"' B=$'\e\n\xff'; printf '%s\0' /f/sub; export -p; printf '\0'"""
    return [subprocess.check_output(["bash", "-c", script], env={"PATH": os.defpath})]
