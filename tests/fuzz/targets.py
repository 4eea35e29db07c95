"""Each target gives bytes to one parser, and says whether they were accepted.

Anything that it raises is a finding: an error that the parser does not promise, or a broken rule.
"""

import asyncio
import io
import os
import random
import socket
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import msgspec

import moorage
from moorage.app import settings as settings_files
from moorage.connectors.declaration import as_document, audience_of
from moorage.connectors.documents import Document, parse_document
from moorage.connectors.openapi import OpenApi
from moorage.connectors.reading import read_declaration
from moorage.core import model
from moorage.core.errors import StoreError, UsageError
from moorage.core.git_index import staged_digest, staged_paths
from moorage.core.sandbox import ExecRequest
from moorage.core.settings import Limits, Settings
from moorage.models.hosted.anthropic import Messages
from moorage.models.hosted.dialect import ReportedError
from moorage.models.hosted.endpoint import Endpoint
from moorage.models.hosted.failures import Refusal
from moorage.models.hosted.ollama import Chat
from moorage.models.hosted.openai import ChatCompletions
from moorage.protocols.refine import ProtocolError, frames, messages
from moorage.runtime.egress import proxy  # noqa: F401  Loaded now, so that it is instrumented.
from moorage.runtime.egress.programs import Caller, Connection, Reply
from moorage.runtime.egress.server import Gateway
from moorage.sandbox.shell_state import ShellCarrier
from moorage.store.transfer.archive import write_archive
from moorage.store.transfer.importer import ArchiveError
from moorage.store.transfer.members import Member
from moorage.store.tree import remove_tree
from moorage.writing import document
from moorage.writing.edits import source_edits
from moorage.writing.engine import Replacement
from moorage.writing.syntax import latex, markdown, plain
from tests.connectors.test_declarations import VALID
from tests.fuzz import seeds
from tests.store.test_transfer import METER
from tests.support.logs import collect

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
            return opened[0].recv(12).startswith((b"input", b"HTTP/1.1 1", b"HTTP/1.1 2"))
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
    for dialect in (ChatCompletions("m", True), Messages("m"), Chat("m", 1)):
        reader = dialect.reader()
        try:
            events = [event for line in text.split("\n") for event in reader.feed(line)]
        except (ReportedError, msgspec.DecodeError, RecursionError):
            continue
        if not reader.complete:
            continue
        *events, finish = *events, *reader.conclude()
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
