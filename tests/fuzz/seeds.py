"""Sound inputs for each target, made by the real producer where there is one."""

import asyncio
import base64
import io
import json
import os
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import moorage
from moorage.app import profiles
from moorage.conformance.refine import samples
from moorage.connectors import shipped
from moorage.sandbox.overlay.live.ledger import Ledger, Mark, Record
from moorage.store.content.chunking import hash_of
from moorage.store.content.compression import Compressor
from moorage.store.content.table import listing_row
from moorage.store.folder.plan import Append, Plan, Take, encode_plan
from moorage.store.sqlite.plans import PlanFile
from moorage.store.transfer.archive import ArchiveReader
from tests.connectors import test_declarations, test_server_lists
from tests.models import test_anthropic, test_ollama, test_responses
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
        b"DIAL %s 192.0.2.1 443\nhello" % TOKEN + NEXT + b"ok",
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

    said = model_server.output_text("Look", phase="commentary")
    replies = [
        data(model_server.bash("ls", "pwd", text="Look").chunks),
        data(test_anthropic.stream()),
        map(json.dumps, test_ollama.LINES),
        data(model_server.responses(test_responses.THOUGHT, said, test_responses.CALL).chunks),
    ]
    return ["\n".join(messages).encode() for messages in replies]


def prose():
    pieces = (test_projection.MARKDOWN, test_projection.LATEX)
    return [gap.join(each).encode() for each in pieces for gap in ("", " teh ")]


def shell_state():
    script = r"""export A='a "$b"' B=$'\e\n\xff'; printf '%s\0' /f/sub; export -p; printf '\0'"""
    return [subprocess.check_output(["bash", "-c", script], env={"PATH": os.defpath})]


def profile():
    return [path.read_bytes() for path in sorted(profiles._SHIPPED.glob("*.toml"))]


def instructions():
    return [
        b'---\nname: pdf\ndescription: "Reads \\u00e9 PDFs"\nmetadata: {a: [b]}\n---\n# Steps\n',
        b"---\r\nname: &a pdf\r\ndescription: >\r\n  Use when: asked\r\n---\r\n",
    ]


def edits():
    return [
        b"--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n\\ No newline at end of file\n",
        b"*** Begin Patch\n*** Update File: f\n*** Move to: g\n@@ one\n-two\n+2\n*** End of File\n"
        b"*** Add File: new\n+text\n*** End Patch\n",
        b"<<<<<<< SEARCH\none\ntwo\n=======\n1\n>>>>>>> REPLACE\n",
    ]


def server_list():
    remote = {"url": "https://a.test/mcp?key=${KEY}&b=${B:-1}", "headers": {"A": "${B:-c}"}}
    local = {"command": "./serve", "cwd": "${workspaceFolder}", "env": {"TOKEN": "${input:a}"}}
    servers = json.dumps({"mcp": {"servers": {"a": remote, "b": local}}})
    return [(test_server_lists.LIST % "mcpServers").encode(), servers.encode()]


def package_settings():
    """The name of a file in the user's home, and then its content."""
    url = "https://me:hunter2@mirror.test/simple"
    table = f'cafile: "~/ca.pem"\nnpmScopes: &a {{b: {{npmRegistryServer: "{url}"}}}}\nc: [1, *a]\n'
    files = {
        ".config/pip/pip.conf": f"[global]\nindex-url = {url}\ncert: ~/ca.pem\nfind-links =\n  /a",
        ".config/uv/uv.toml": f'native-tls = true\n[[index]]\nurl = "{url}"\nname = "a"',
        ".npmrc": f'registry="{url}"\n//a.test/:_authToken=${{T}}\ncafile=~/ca.pem\nstore-dir=~/s',
        ".config/pnpm/config.yaml": f'storeDir: "~/s"\nregistry: "{url}"',
        ".yarnrc": f'registry "{url}"\nstrict-ssl false',
        ".yarnrc.yml": table,
        ".cargo/config.toml": f'[source.a]\nregistry = "sparse+{url}"\n[http]\ncainfo = "~/ca.pem"',
        ".config/go/env": f"GOPROXY={url},direct\nGOPRIVATE=*.corp.test/a,b.test",
        ".m2/settings.xml": '<?xml version="1.0" encoding="UTF-8"?><settings xmlns="a"><mirrors>'
        f"<mirror><url>{url}</url></mirror></mirrors><servers><server/></servers></settings>",
        ".gradle/gradle.properties": f'org.gradle.jvmargs=-Xmx1g -Da="b c"\nmirror={url}',
        ".gradle/init.gradle": f'/* a */ maven {{ url "{url}"; credentials {{ password "b" }} }}',
    }
    return [name.encode() + NEXT + text.encode() for name, text in files.items()]


def git_settings():
    return [
        b'[user]\nname = "A B"\n[alias]\nl = !~/bin/l "a"\n[core]\nexcludesFile = ~/ignore\nbare\n'
        b'[url "https://me:hunter2@a.test/"]\ninsteadOf = a:\n[http]\nsslCAInfo = ~/ca.pem\n'
    ]


def dns():
    head = b"\0\7\1\0\0\1\0\0\0\0\0\0"
    return [head + b"\3www\1a\4test\0\0\1\0\1", head + b"\x09localhost\0\0\x1c\0\1"]


CHUNKS = [b"one " * 40, b"two", bytes(range(200))]


def content():
    """A blob's list of chunks, and then the stored form of each chunk."""
    listing = listing_row("", [(hash_of(chunk), len(chunk)) for chunk in CHUNKS])
    return [NEXT.join([listing.data, *(Compressor().row("", each).data for each in CHUNKS)])]


PLAN = Plan(
    "session",
    1,
    operations=[Take(("folder", b"a"), ("state", b"0"), 2)],
    appends=[Append(("folder", b"log"), 3, b"more")],
)


def apply_plan():
    with tempfile.TemporaryDirectory() as folder, closing(PlanFile(Path(folder))) as file:
        file.write(encode_plan(PLAN), synced=False)
        return [Path(folder, "plan").read_bytes()]


def wrap_ledger():
    with tempfile.TemporaryDirectory() as folder:
        ledger, mark = Ledger(f"{folder}/ledger"), Mark(0o100644, 1, 2)
        ledger.update({b"a": Record(None, mark, True), b"a/b": Record((mark, 3, 4), None, False)})
        ledger.update({b"a": None})
        return [Path(ledger.path).read_bytes()]


def acp_relay():
    """What the editor says, and then what the agent says."""

    def lines(*messages):
        return "\n".join(map(json.dumps, messages)).encode()

    commands = {"sessionUpdate": "available_commands_update", "availableCommands": [{"name": "a"}]}
    editor = lines(
        {"id": 1, "method": "initialize", "params": {"clientCapabilities": {"fs": {}}}},
        {"id": 2, "method": "session/new", "params": {"cwd": "/folder", "mcpServers": [{}]}},
    )
    agent = lines(
        {"id": 1, "result": {"authMethods": [{"id": "a", "type": "terminal"}]}},
        {"id": 2, "result": {"sessionId": "s"}},
        {"method": "session/update", "params": {"update": commands}},
        {"id": 3, "method": "fs/read_text_file", "params": {}},
    )
    return [editor + NEXT + agent]


def dictionary():
    return ["# Ours\nMoorage\ncafé's\ne-mail -> email\n".encode()]


def switches():
    return [
        b"<!-- moorage: off Spelling, repeated-words -->\nteh\n\n<!-- moorage: on -->\n",
        b"% moorage: ignore\r\nteh {/* moorage: ignore Spelling */}\n",
    ]
