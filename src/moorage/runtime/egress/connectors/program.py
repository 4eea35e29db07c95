"""The sandbox's `connector` program."""

import base64
from contextlib import suppress

import msgspec

from moorage.core.connector import ConnectorError, ConnectorReply, RefusedError
from moorage.core.errors import MoorageError, UsageError
from moorage.runtime.egress.connectors import help
from moorage.runtime.egress.connectors.access import Connectors
from moorage.runtime.egress.connectors.flags import read_flags
from moorage.runtime.egress.connectors.writes import WaitingError, write
from moorage.runtime.egress.programs import Caller, Reply

# From sysexits.h, and the first that fits counts.
_EXIT_CODES = ((UsageError, 2), (WaitingError, 75), (RefusedError, 77), (ConnectorError, 69))


async def run(access: Connectors, caller: Caller, words: list[str]) -> Reply:
    try:
        return await _answer(access, caller, words)
    except MoorageError as error:
        code = next((code for kind, code in _EXIT_CODES if isinstance(error, kind)), 1)
        return Reply(stderr=f"connector: {error}\n", code=code)


async def _answer(access: Connectors, caller: Caller, words: list[str]) -> Reply:
    # A job runs beside other sessions' commands, which could obtain its token.
    if caller.questions is None:
        raise RefusedError("A background job cannot use connectors.", "Use an ordinary command.")
    match words:
        case [] | ["-h" | "--help" | "help"]:
            return _text(help.overview(access.listings(caller.session)))
        case ["list"]:
            listings = access.listings(caller.session)
            return _json([{"name": x.name, "description": x.description} for x in listings])
        case ["list", name]:
            return _json(await (await access.reach(caller.session, name)).tools())
        case ["help", name] | [name] | [name, "-h" | "--help"]:
            tools = await (await access.reach(caller.session, name)).tools()
            return _text(help.of_connector(name, tools))
    return await _call(access, caller, words[0], words[1], words[2:])


async def _call(
    access: Connectors, caller: Caller, name: str, tool_name: str, words: list[str]
) -> Reply:
    reach = await access.reach(caller.session, name)
    tool = await reach.tool(tool_name)
    flags = read_flags(tool, words)
    if flags.wants_help:
        return _text(help.of_tool(name, tool))
    arguments = flags.arguments(await caller.read_input() if flags.is_piped else b"")
    if tool.writes:
        reply = await write(reach, caller, tool.name, arguments, access)
    else:
        await access.fence()
        reply = await reach.connector.call(tool.name, arguments)
    if not reply.ok:
        problem = reply.problem or "The service reported an error."
        return Reply(_as_json(reply), f"connector: {problem}\n", 1)
    return Reply(reply.body, save_to=flags.save_to) if flags.save_to else Reply(_as_json(reply))


def _as_json(reply: ConnectorReply) -> bytes:
    """The body if it is JSON, and otherwise an object that holds it."""
    if "json" in reply.media_type or reply.body[:1] in (b"{", b"["):
        with suppress(msgspec.DecodeError, RecursionError):
            msgspec.json.decode(reply.body, type=msgspec.Raw)
            return reply.body.rstrip() + b"\n"
    try:
        content = {"text": reply.body.decode()}
    except UnicodeError:
        content = {"base64": base64.b64encode(reply.body).decode()}
    return _json({"status": reply.status, "media_type": reply.media_type, **content}).stdout


def _json(value: object) -> Reply:
    return Reply(msgspec.json.encode(value) + b"\n")


def _text(text: str) -> Reply:
    return Reply(text.encode(errors="replace"))
