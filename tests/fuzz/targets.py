"""Each target gives bytes to one parser, and says whether they were accepted.

Anything that it raises is a finding: an error that the parser does not promise, or a broken rule.
"""

import asyncio
import io
import json
import os
import random
import socket
import subprocess
import tempfile
import tomllib
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import msgspec

import moorage
from moorage.app import profiles
from moorage.app import settings as settings_files
from moorage.connectors import server_lists
from moorage.connectors.declaration import as_document, audience_of
from moorage.connectors.documents import Document, parse_document
from moorage.connectors.openapi import OpenApi
from moorage.connectors.reading import read_declaration
from moorage.core import model
from moorage.core.effects import FOLDER, Root
from moorage.core.errors import MoorageError, NotFoundError, StoreError, UsageError
from moorage.core.git_index import staged_digest, staged_paths
from moorage.core.sandbox import ExecRequest
from moorage.core.scope import Scope
from moorage.core.settings import Limits, Settings
from moorage.gateways.acp.relay import Relay
from moorage.gateways.acp.screening import AGENT_MAY_SEND
from moorage.models.hosted.anthropic import Messages
from moorage.models.hosted.dialect import ReportedError
from moorage.models.hosted.endpoint import Endpoint
from moorage.models.hosted.failures import Refusal
from moorage.models.hosted.ollama import Chat
from moorage.models.hosted.openai import ChatCompletions
from moorage.models.hosted.responses import Responses
from moorage.protocols.refine import ProtocolError, frames, messages
from moorage.runtime.agent import guides, skills
from moorage.runtime.agent.editing import programs as editing
from moorage.runtime.egress import (
    programs,
    proxy,  # noqa: F401  Loaded now, so that it is instrumented.
)
from moorage.runtime.egress.programs import Caller, Connection, Reply
from moorage.runtime.egress.server import Gateway
from moorage.sandbox import resolver
from moorage.sandbox.overlay.live.ledger import Ledger
from moorage.sandbox.setup import git, java, packages, stores
from moorage.sandbox.setup.findings import Setup
from moorage.sandbox.shell_state import ShellCarrier
from moorage.store.content.chunking import hash_of
from moorage.store.content.compression import Compressor
from moorage.store.content.reading import Blobs
from moorage.store.content.table import Row, chunk_name
from moorage.store.folder.plan import decode_plan
from moorage.store.sqlite.plans import PlanFile
from moorage.store.transfer.archive import write_archive
from moorage.store.transfer.importer import ArchiveError
from moorage.store.transfer.members import Member
from moorage.store.tree import remove_tree
from moorage.writing import document
from moorage.writing.dictionary import UserDictionary
from moorage.writing.edits import source_edits
from moorage.writing.engine import Replacement
from moorage.writing.switches import Switches, switches_in
from moorage.writing.syntax import latex, markdown, plain
from tests.connectors.test_declarations import VALID
from tests.fuzz import seeds
from tests.store.test_transfer import METER
from tests.support.logs import collect
from tests.support.trees import write

TARGETS = {}


def target(function):
    TARGETS[function.__name__] = function, getattr(seeds, function.__name__)
    return function


@target
def archive(data):
    mended = bytearray(data)
    for at in range(0, len(data), 512):  # Or else no changed header would pass its checksum.
        if data[at + 257 : at + 262] == b"ustar":
            total = sum(data[at : at + 148]) + 8 * ord(" ") + sum(data[at + 156 : at + 512])
            mended[at + 148 : at + 156] = b"%06o\0 " % total
    return _imports(bytes(mended))


@target
def members(data):
    def member(part):
        head, _, content = part.partition(b"\n")
        kind, mode, time, name = head.split(b" ", 3)
        facts = name, kind.decode(), int(mode), int(time)
        if kind == b"symlink":
            return Member(*facts, target=content)
        return Member(*facts, len(content), [content])

    try:
        write_archive(map(member, data.split(seeds.NEXT)), file := io.BytesIO(), METER)
    except (ValueError, KeyError):
        return False
    return _imports(file.getvalue())


def _imports(data):
    top = Path(tempfile.mkdtemp())
    (top / "export").write_bytes(data)
    try:
        with patch.dict(os.environ, MOORAGE_HOME=f"{top}/home"):
            asyncio.run(_import_and_read(top / "export", top / "folder"))
    except StoreError as error:
        assert isinstance(error, ArchiveError)
        assert set(os.listdir(top)) <= {"export", "home"}
        return False
    else:
        assert set(os.listdir(top)) == {"export", "home", "folder"}
        return True
    finally:
        remove_tree(top)


async def _import_and_read(export, folder):
    """Whatever an import accepts can be read, though `fsck` may find fault with it."""
    await moorage.import_workspace(export, folder)
    async with moorage.open(folder) as workspace:
        await workspace.maintenance.fsck()
        await workspace.approvals()
        for each in await workspace.sessions():
            await collect((await workspace.session(each.id)).events())


@target
def refine(data):
    def read(stream):
        buffer, found = frames.FrameBuffer(), []
        for at in range(0, len(stream), 97):
            buffer.feed(stream[at : at + 97])
            found += [messages.decode(frames.load_object(x)) for x in iter(buffer.take, None)]
        buffer.end()
        return found

    with suppress(ProtocolError):
        read(data)
    try:
        [message] = read(frames.frame(data))
    except ProtocolError:
        return False
    assert read(messages.encode(message)) == [message]
    return True


@target
def gateway(data):
    """Both ends are socket pairs, so no input can reach the network."""
    request, _, answer = data.partition(seeds.NEXT)

    def talking(said):
        far, near = socket.socketpair()
        far.sendall(said)
        far.shutdown(socket.SHUT_WR)
        opened.extend([far, near])
        return near

    async def dial(caller, host, way):
        return Connection(await asyncio.open_connection(sock=talking(answer)))

    async def echo(caller, arguments):
        return Reply(await caller.read_input() if "-" in arguments else b"", " ".join(arguments))

    async def serve():
        door = Gateway(dial, "", {"echo": echo})
        with patch("os.urandom", bytes):
            async with door.admitting(Caller("s", "auto"), 1):
                await asyncio.create_task(door._serve(talking(request), is_full=False))

    opened = []
    try:
        asyncio.run(serve())
        with suppress(ConnectionResetError):
            return opened[0].recv(12).startswith((b"\0", b"input", b"HTTP/1.1 1", b"HTTP/1.1 2"))
        return False
    finally:
        for each in opened:
            each.close()


@target
def git_index(data):
    assert len(staged_digest(data)) == 64
    return staged_paths(data)


@target
def declaration(data):
    read = []
    for name in ("c.yaml", "c.toml", "c.json"):
        with suppress(UsageError):
            read.append(read_declaration(parse_document(name, data)))
    for each in read:
        VALID.validate(as_document(each))
        audience_of(each)
        assert read_declaration(Document("", as_document(each))) == each
    return read


@target
def openapi(data):
    try:
        api = OpenApi(parse_document("api.json", data))
        made = api.declaration(api.operations(), None, None)
    except UsageError:
        return False
    return read_declaration(Document("", made))


@target
def settings(data):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, settings_files.FOLDER_FILE).write_bytes(data)
        try:
            tight, _ = settings_files.tightened(Settings(), Path(folder))
        except UsageError:
            return False
    assert tight.mode != "trust" and not (tight.rules or tight.network.allow)
    return msgspec.json.encode(tight)


@target
def model_stream(data):
    text, called = data.decode(errors="replace"), False
    Refusal(400, text).explain("m", Endpoint("http://model.test", "URL", "k", "KEY", {}, 1))
    for dialect in (ChatCompletions("m", True), Messages("m"), Chat("m", 1), Responses("m")):
        reader = dialect.reader()
        try:
            events = [event for line in text.split("\n") for event in reader.feed(line)]
            if not reader.complete:
                continue
            *events, finish = *events, *reader.conclude()
        except (ReportedError, msgspec.DecodeError, RecursionError):
            continue
        calls, kept = (
            tuple(event for event in events if isinstance(event, kind))
            for kind in (model.ToolCall, model.Reasoning)
        )
        assert bool(calls) == (finish.reason == "tool_calls")
        past = model.AssistantMessage("", calls, kept)
        tools = (model.ToolSpec("bash", "", {}),)
        msgspec.json.encode([events, dialect.body(model.ModelRequest("", (past,), tools))])
        called = called or bool(calls)
    return called


@target
def prose(data):
    text, chance = data.decode(errors="replace"), random.Random(len(data))
    for scanner in (markdown, latex, plain):
        placed = list(document.Document.scan(text, scanner).blocks())
        for start, block in placed:
            assert text.startswith(block.source, start)
            for at, source_at, length in block.editable_runs():
                run = block.source[source_at : source_at + length]
                assert run == block.prose[at : at + length] and not {"\r", "\n"} & set(run)
        for _, block in chance.sample(placed, min(len(placed), 3)):
            at = chance.randrange(len(block.prose))
            source_edits(block, Replacement(at, at + 1, "the"), scanner)
    return True


@target
def shell_state(data):
    carrier = ShellCarrier("/f", {"PATH": "/bin", "HOME": "/h"}, "/report")
    state, notes = carrier.read(ExecRequest(b"cd sub", 1), data)
    msgspec.json.encode(notes)
    if state:
        assert b"\0" not in carrier.prelude(ExecRequest(b"true", 1, state), Limits())
    return state


@target
def profile(data):
    with tempfile.TemporaryDirectory() as home:
        write(Path(home), {"profiles/mine.toml": data})
        try:
            keys = [
                key for api in profiles.load_profiles(Path(home))["mine"].apis for key in api.keys
            ]
            setup = profiles.find_setup(Path(home), dict.fromkeys(keys, "k"), "a", "mine")
        except UsageError:
            return False
    found = setup.profile
    names = [*found.variables, *keys, *(api.url_variable for api in found.apis)]
    assert all(name and "=" not in name for name in names)
    assert "\0" not in "".join([*names, *found.arguments, *found.variables.values()])
    return msgspec.json.encode(setup.files("http://api.test"))


@target
def instructions(data):
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), {"AGENTS.md": data, ".agents/skills/a/SKILL.md": data})
        project = guides.Project((Root(FOLDER, folder),), Scope())
        with suppress(UsageError):
            "".join(guides.opening_guides(project, None)).encode()
        found = skills.find_skills(project, [])
    assert len(skills.skills_prompt(found).encode().splitlines()) == len(found) * 2
    return found


@target
def edits(data):
    async def read_input():
        return data

    async def read(path):
        return files.get(path)

    async def save(path, content):
        files[path] = content

    async def remove(path):
        files.pop(path, None)

    async def move(source, target):
        files[target] = files.pop(source, b"")

    access = SimpleNamespace(read=read, write=save, remove=remove, move=move)
    caller, start = SimpleNamespace(read_input=read_input, files=access), {"f": b"one\ntwo\n"}
    for program, arguments in ((editing.edit, ["f"]), (editing.apply_patch, [])):
        files = dict(start)
        with suppress(MoorageError):
            reply = asyncio.run(program(caller, arguments))
            programs.encoded(reply)
            if reply.code == 0:
                assert all(files), "A file has no name."
                return True
        assert files == start
    return False


@target
def server_list(data):
    try:
        servers = server_lists.server_list(parse_document("mcp.json", data)) or {}
    except UsageError:
        return False
    read = []
    for name, entry in servers.items():
        with suppress(UsageError):
            read.append(server_lists.read_server(name, entry, Path("/folder"), {"KEY": "k"}))
    for each in read:
        VALID.validate(as_document(each.declaration))
        audience_of(each.declaration)
    return read


class _SetupOfOneHome(Setup):
    """It reads none of this machine's own settings."""

    def read(self, path):
        return super().read(path) if path.startswith(self.user_home) else None


def _gathered(name, content, *parts):
    with tempfile.TemporaryDirectory() as top:
        write(Path(top), {f"home/{name}": content, "folder/package.json": "{}"})
        host = {"HOME": f"{top}/home", "PATH": os.defpath, "JAVA_HOME": top}
        setup = _SetupOfOneHome(host | {"GIT_CONFIG_NOSYSTEM": "1"}, [f"{top}/folder"], "/home")
        for part in parts:
            part.gather(setup)
    assert "\0" not in "".join([*setup.shown, *setup.stores, *setup.variables.values()])
    return setup


@target
def package_settings(data):
    name, _, content = data.partition(seeds.NEXT)
    if not any(seed.startswith(name + seeds.NEXT) for seed in seeds.package_settings()):
        return False
    files = _gathered(name.decode(), content, packages, java, stores).files
    if name.endswith(b".toml"):
        tomllib.loads(files.get(name.decode(), b"").decode())
    return files.get(name.decode())


@target
def git_settings(data):
    written = _gathered(".gitconfig", data, git).files[".gitconfig"]
    command = ["git", "config", "--list", "--file", "-"]
    return subprocess.run(command, input=written, capture_output=True, check=True).stdout


@target
def dns(data):
    reply = resolver.answer(data, lambda name: "192.0.2.1")
    assert reply is None or (reply[:2] == data[:2] and len(reply) <= len(data) + 16)
    return reply


@target
def content(data):
    """A damaged list or pack is reported. Only `fsck` can tell that sound chunks are misplaced."""
    listing, *stored = data.split(seeds.NEXT)
    whole, pack, rows, start = b"".join(seeds.CHUNKS), b"".join(stored), {}, 0
    for chunk, kept in zip(seeds.CHUNKS, stored, strict=False):
        row = Compressor().row(chunk_name(hash_of(chunk)), chunk)
        rows[row.name] = row._replace(data=None, length=len(kept), pack="p", start=start)
        start += len(kept)
    table = SimpleNamespace(
        find=lambda names: {name: rows[name] for name in names if name in rows},
        read_pack=lambda name, start, end: pack[start:end],
    )
    blob = Row("a" * 64, len(whole), "chunks", len(listing), listing)
    try:
        read = b"".join(Blobs(table, {}).blocks_of(blob))
    except NotFoundError:
        return False
    known = {chunk_name(hash_of(chunk)): chunk for chunk in seeds.CHUNKS}
    listed = b"".join(known.get(name, b"") for name, _ in blob.chunks())
    assert len(read) == len(whole) and listed.startswith(read)
    return True


@target
def apply_plan(data):
    """A damaged plan counts as none, and is never carried out as some other plan."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "plan").write_bytes(data)
        with closing(PlanFile(Path(folder))) as file:
            stored = file.read()
    assert not stored or decode_plan(stored) == seeds.PLAN
    return stored


@target
def wrap_ledger(data):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(data)
        (ledger := Ledger(file.name)).load()
    for path in ledger.records:
        ledger.is_hidden(path)
    return ledger.records


@target
def acp_relay(data):
    async def lines(text):
        for line in text.split(b"\n"):
            yield line

    async def talk():
        workspace = SimpleNamespace(folder=Path("/folder"))
        relay = Relay(workspace, None, None, to_editor.append, json.loads)
        await relay.from_editor(lines(editor))
        await relay.from_agent(lines(agent))

    (editor, _, agent), to_editor = data.partition(seeds.NEXT), []
    asyncio.run(talk())
    assert {json.loads(line).get("method") for line in to_editor} <= {None, *AGENT_MAY_SEND}
    return to_editor


@target
def dictionary(data):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(data)
        try:
            words = UserDictionary(Path(file.name))
        except UsageError:
            return False
    assert all(wrong and right for wrong, right in words.replacements.items())
    return words.has("moorage")


@target
def switches(data):
    text = data.decode(errors="replace")
    found = Switches(text, switches_in(text, 0, len(text)))
    return sum(found.is_off("Spelling", at) for at in range(0, len(text), len(text) // 50 + 1))
