"""Cases on what an App sends and keeps, and on what it does with bad input."""

import asyncio
import json
from typing import get_args

from moorage.conformance import Cases, Probe
from moorage.conformance.ripdock.app.fake import AGENT, CONVERSATION, MOMENT, always
from moorage.conformance.ripdock.app.stage import QUIET_SECONDS, Stage
from moorage.conformance.ripdock.frames import Json, event
from moorage.protocols.ripdock import RipDockError, decode
from moorage.protocols.ripdock.messages.chat import BlockKind

cases = Cases[Stage]("11 Events")

_HERE = {"conversation": CONVERSATION}


def _delta(text: str, message: str = "m1", conversation: str = CONVERSATION) -> Json:
    return event("message.delta", conversation_id=conversation, message_id=message, delta=text)


def _said(id: str, text: str, role: str = "assistant") -> Json:
    return {"message_id": id, "role": role, "content": text, "created_at": MOMENT}


def _add_bad_input(name: str, covers: str, code: str, *frames: Json | str) -> None:
    @cases.add(f"input.{name}", f"That gets {code}, and has no effect.", section="8", covers=covers)
    async def check(stage: Stage, probe: Probe) -> None:
        await stage.chat()
        await stage.fake.push(*frames)
        await stage.settle()
        codes = [error.get("code") for error in stage.fake.got("error")]
        probe.equal(codes, [code] * len(frames), "its errors")
        probe.equal(await stage.texts(), [], "the messages that it holds")


_INVALID = "protocol.invalid_payload"
_BLOCK = {"kind": "hologram", "mime_type": "text/plain", "content": "x"}
_add_bad_input("unknown-event", "A40", _INVALID, event("future.event"))
_add_bad_input(
    "unknown-member",
    "A41",
    _INVALID,
    _delta("x") | {"extra": 1},
    _delta("x") | {"protocol_version": "2"},
    event("message.block", conversation_id=CONVERSATION, block=_BLOCK),
)
_add_bad_input("invalid-json", "A42", "transport.invalid_json", "{")
_add_bad_input("not-an-object", "A42", "transport.invalid_message", "[]")
_add_bad_input("missing-type", "A42", "transport.missing_type", "{}")


@cases.add("input.binary", "Binary makes it close with 1003.", covers="A43")
async def binary(stage: Stage, probe: Probe) -> None:
    await stage.connect()
    await stage.fake.push(b"\0")
    probe.equal(
        (await probe.eventually(lambda: stage.fake.close_codes, "a close"))[0], 1003, "the code"
    )


@cases.add("input.limit", "It keeps to the announced limit, and enforces it.", covers="A44 A45")
async def limit(stage: Stage, probe: Probe) -> None:
    stage.fake.limit = 4096
    await stage.chat()
    await stage.refuses("send", **_HERE, text="é" * 2100)
    await stage.fake.push(_delta("x" * 4096))
    probe.equal(
        (await probe.eventually(lambda: stage.fake.close_codes, "a close"))[0], 1009, "the code"
    )
    probe.equal((await stage.sent("error")).get("code"), "message.too_large", "its error")
    probe.equal(len(stage.fake.got("message.create")), 1, "the number of messages")


@cases.add("input.ping", "A ping gets a pong.", section="19", covers="A46")
async def ping(stage: Stage, probe: Probe) -> None:
    await stage.connect()
    await stage.settle()


@cases.add(
    "errors.own-words", "It shows its own words for an error, and does not retry.", covers="A47 A50"
)
async def own_words(stage: Stage, probe: Probe) -> None:
    await stage.connect()
    stage.fake.answers["conversation.create"] = always(
        event("error", code="authorization.denied", message="Verbatim")
    )
    reply = await stage.refuses("create")
    probe.expect("Verbatim" not in json.dumps(reply), "words of its own", reply)
    await asyncio.sleep(QUIET_SECONDS)
    probe.equal(len(stage.fake.got("conversation.create")), 1, "the number of tries")


@cases.add(
    "agents.advertised", "It has the advertised agents, even none.", section="12", covers="A56 A57"
)
async def agents(stage: Stage, probe: Probe) -> None:
    await stage.connect()
    probe.equal((await stage.do("agents")).get("agents"), [AGENT], "its agents")
    await stage.fake.push(event("runtime.agents", runtime_id=stage.fake.party.id, agents=[]))
    await stage.settle()
    probe.equal((await stage.do("agents")).get("agents"), [], "its agents")


@cases.add("agents.unavailable", "It does not retry with an agent that is gone.", covers="A52")
async def unavailable(stage: Stage, probe: Probe) -> None:
    await stage.connect()
    stage.fake.agents = []
    stage.fake.answers["conversation.create"] = always(
        event("error", code="agent.unavailable", message="No.")
    )
    await stage.refuses("create")
    await asyncio.sleep(QUIET_SECONDS)
    await stage.refuses("create")
    probe.equal(len(stage.fake.got("conversation.create")), 1, "the number of tries")


@cases.add(
    "settings.advertised",
    "It sends only advertised keys, and actions as actions.",
    section="12",
    covers="A61 A62",
)
async def settings(stage: Stage, probe: Probe) -> None:
    await stage.connect()
    await stage.refuses("set", key="unheard-of", value=True)
    await stage.do("set", key="voice", value="grand")
    await stage.do("act", key="restart")
    await stage.sent("runtime.settings.update", 2)
    sent = [
        [f.get("settings"), f.get("actions")] for f in stage.fake.got("runtime.settings.update")
    ]
    probe.equal(sent, [[{"voice": "grand"}, None], [None, ["restart"]]], "its updates")


@cases.add(
    "chat.well-formed",
    "All that it sends passes the schemas, and uses the Runtime's IDs.",
    covers="A4 A49 A64 A65 A66 A69 A74 A79",
)
async def well_formed(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    await stage.refuses("send", **_HERE, text=" ")
    await stage.do("send", **_HERE, text="/status")
    await stage.fake.push(*(_delta("x" * 5000, f"m{n}") for n in range(14)))
    await stage.settle()
    for action in ("cancel", "title", "list", "sync", "delete"):
        await stage.do(action, **_HERE)
    for frame in stage.fake.sockets[0]:
        try:
            decode(json.dumps(frame))
        except RipDockError as error:
            probe.fail("a valid event", f"{error.cause} {frame.get('type')}")
    sent = [
        [f["conversation_id"], f["agent_id"], f["content"]]
        for f in stage.fake.got("message.create")
    ]
    probe.equal(
        sent, [[CONVERSATION, AGENT, text] for text in ("Hello", "/status")], "its messages"
    )
    cancelled = (await stage.sent("message.cancel"))["message_id"]
    probe.one_of(cancelled, [f"m{n}" for n in range(14)], "the message that it cancels")


@cases.add("chat.created", "It takes only the answer to its own create.", covers="A67 A68")
async def created(stage: Stage, probe: Probe) -> None:
    await stage.connect()
    sound = stage.fake.answers["conversation.create"]
    stray = {"conversation_id": "stray", "client_message_id": "someone-else"}
    stage.fake.answers["conversation.create"] = lambda f: [sound(f)[0] | stray, *sound(f)]
    probe.equal((await stage.do("create")).get("conversation"), CONVERSATION, "the conversation")
    probe.equal(await stage.texts(), [], "its messages")


@cases.add(
    "stream.interleaved",
    "Deltas are appended by conversation and message.",
    section="17",
    covers="A70 A72",
)
async def interleaved(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    await stage.fake.push(
        _delta("a"), _delta("x", "m2"), _delta("?", "m1", "other"), _delta("b"), _delta("y", "m2")
    )
    await stage.settle()
    probe.equal(await stage.texts(), ["ab", "xy"], "its messages")


@cases.add(
    "stream.optional", "It accepts events with no IDs, and every kind of block.", covers="A71 A73"
)
async def optional(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    blocks = [event("message.block", block=_BLOCK | {"kind": kind}) for kind in get_args(BlockKind)]
    await stage.fake.push(event("message.delta", delta="a"), *blocks, event("message.completed"))
    await stage.settle()
    probe.equal(stage.fake.got("error"), [], "its errors")
    probe.expect(str((await stage.texts() or [""])[0]).startswith("a"), "the text", "none")


@cases.add(
    "sync.cursor",
    "It returns the cursor byte for byte, and keeps each message once.",
    covers="A77 A78",
)
async def cursor(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    stage.fake.history = [_said("u", "Hello", "user"), _said("m1", "Hi")]
    for _ in range(2):
        await stage.do("sync", **_HERE)
    probe.equal(stage.fake.got("conversation.sync")[-1].get("after"), MOMENT, "the cursor")
    probe.equal(await stage.texts(), ["Hi"], "its messages")


@cases.add(
    "sync.after-loss",
    "An answer that a loss cut in two ends up whole.",
    section="20",
    level="optional",
    covers="A39",
)
async def after_loss(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    await stage.fake.push(_delta("One, "))
    await stage.settle()
    stage.fake.history = [_said("u", "Hello", "user"), _said("m1", "One, two.")]
    await stage.fake.hang_up()
    await stage.sent("conversation.sync")
    await stage.settle()
    probe.equal(await stage.texts(), ["One, two."], "its messages")


@cases.add("sync.not-found", "An unknown conversation is empty, and it carries on.", covers="A54")
async def not_found(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    stage.fake.answers["conversation.sync"] = always(
        event("error", code="conversation.not_found", message="No.")
    )
    await stage.do("sync", **_HERE)
    await stage.do("list")


@cases.add("list.quiet", "It lists each conversation once, and does not poll.", covers="A75 A76")
async def list_quiet(stage: Stage, probe: Probe) -> None:
    stage.fake.answers["conversation.list"] = lambda _: [stage.fake.listed("a", "b", "a")]
    await stage.connect()
    probe.equal((await stage.do("list")).get("conversations"), ["a", "b"], "its list")
    count = len(stage.fake.got("conversation.list"))
    await asyncio.sleep(QUIET_SECONDS)
    probe.equal(len(stage.fake.got("conversation.list")), count, "the number of requests")


@cases.add("delete.stays-gone", "Nothing brings a deleted conversation back.", covers="A81")
async def stays_gone(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    await stage.do("delete", **_HERE)
    await stage.fake.push(_delta("Back"))
    probe.equal((await stage.do("list")).get("conversations"), [], "its list")
    probe.equal(await stage.texts(), [], "its messages")


@cases.add("delete.blocked", "A blocked delete keeps the conversation.", covers="A82")
async def blocked(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    block = stage.fake.about(
        "conversation.delete_blocked", runtime_namespace="kit", reason="r", message="m"
    )
    stage.fake.answers["conversation.delete"] = always(_delta("Kept"), block)
    await stage.attempt("delete", **_HERE)
    probe.equal(await stage.texts(), ["Kept"], "its messages")
