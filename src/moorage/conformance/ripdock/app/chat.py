"""Cases on an App's requests, on the errors that answer them, and on agents and settings."""

import asyncio
import json

from moorage.conformance import Cases, Probe
from moorage.conformance.ripdock.app.fake import (
    AGENT,
    CONVERSATION,
    MOMENT,
    always,
    delta,
)
from moorage.conformance.ripdock.app.stage import HERE, QUIET_SECONDS, Stage
from moorage.conformance.ripdock.frames import event

cases = Cases[Stage]("11 Events")

_VALUES: dict[str, tuple[object, ...]] = {
    "boolean": (True, False),
    "string": ("", "é"),
    "number": (0, 1.5),
    "enum": ("low", "high"),
}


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
    "errors.refused-request",
    "A request that gets an error fails, and the next one works.",
    covers="A51 A53",
)
async def refused_request(stage: Stage, probe: Probe) -> None:
    await stage.connect()
    sound = stage.fake.answers["conversation.create"]
    for code in ("message.runtime_mismatch", "runtime.unavailable", "runtime.rate_limited"):
        stage.fake.answers["conversation.create"] = always(event("error", code=code, message="No."))
        await stage.refuses("create")
    await asyncio.sleep(0.3)
    tries = len(stage.fake.got("conversation.create"))
    probe.expect(tries <= 6, "no storm of tries", tries)
    stage.fake.answers["conversation.create"] = sound
    await stage.do("create")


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
    "settings.agent",
    "An agent's setting goes to that agent, and another Runtime's goes nowhere.",
    section="12",
    covers="A56 A61",
)
async def agent_settings(stage: Stage, probe: Probe) -> None:
    fake, setting = stage.fake, {"key": "brief", "label": "Brief", "type": "boolean"}
    fake.agents[0]["settings"] = [setting]
    await stage.connect()
    await fake.push(
        event("runtime.settings", runtime_id="another", settings=[setting | {"key": "foreign"}]),
        event("runtime.agents", runtime_id="another", agents=[]),
    )
    await stage.settle()
    await stage.refuses("set", key="foreign", value=True)
    await stage.do("set", key="brief", value=False)
    update = await stage.sent("agent.settings.update")
    probe.equal(
        update, fake.routed("agent.settings.update", settings={"brief": False}), "its update"
    )


@cases.add(
    "chat.well-formed",
    "All that it sends passes the schemas, and uses the Runtime's IDs.",
    covers="A4 A49 A64 A65 A66 A69 A74 A79",
)
async def well_formed(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    await stage.refuses("send", **HERE, text=" ")
    await stage.do("send", **HERE, text="/status")
    await stage.fake.push(*(delta("x" * 5000, f"m{n}") for n in range(14)))
    await stage.settle()
    for action in ("cancel", "title", "list", "sync", "delete"):
        await stage.do(action, **HERE)
    stage.check_frames()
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
    "settings.types",
    "It sends a value of each advertised type, and none under another type's key.",
    section="12",
    covers="A61 A62",
)
async def setting_types(stage: Stage, probe: Probe) -> None:
    fake = stage.fake
    await stage.connect()
    offered = [{"key": kind, "label": "L", "type": kind} for kind in (*_VALUES, "action")]
    choices = {"enum_values": [{"value": "low", "label": "Low"}, "high"]}
    settings = [each | choices if each["type"] == "enum" else each for each in offered]
    await fake.push(event("runtime.settings", runtime_id=fake.party.id, settings=settings))
    await stage.settle()
    await stage.refuses("set", key="action", value=True)
    await stage.refuses("set", key="enum", value="Low")
    await stage.refuses("act", key="boolean")
    await stage.refuses("act", key="unheard-of")
    asked = [{kind: value} for kind, values in _VALUES.items() for value in values]
    for [(kind, value)] in map(dict.items, asked):
        await stage.do("set", key=kind, value=value)
    await stage.sent("runtime.settings.update", len(asked))
    sent = [each.get("settings") for each in fake.got("runtime.settings.update")]
    probe.equal(sent, asked, "its updates")


@cases.add(
    "chat.own-agent", "A conversation stays with the agent that made it.", covers="A69 A77 A79"
)
async def own_agent(stage: Stage, probe: Probe) -> None:
    fake = stage.fake
    await stage.chat()
    agents = [{"agent_id": "newer", "display_name": "Newer"}, *fake.agents]
    await fake.push(event("runtime.agents", runtime_id=fake.party.id, agents=agents))
    await stage.settle()
    await stage.do("send", **HERE, text="Again")
    for action in ("sync", "title", "delete"):
        await stage.do(action, **HERE)
    named = {each["agent_id"] for each in fake.sockets[0] if "agent_id" in each}
    probe.equal(sorted(named), [AGENT], "the agents that it names")


@cases.add("chat.cancel", "A cancel names the answer that is under way.", covers="A74")
async def cancel(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    for number, name in enumerate(("m1", "m2", "m3"), 1):
        await stage.fake.push(delta("One, ", name))
        await stage.settle()
        await stage.do("cancel", **HERE)
        ids = {"conversation_id": CONVERSATION, "message_id": name}
        probe.equal(
            await stage.sent("message.cancel", number), event("message.cancel", **ids), "it"
        )
        ending = event("message.completed", **ids)
        await stage.fake.push(event("runtime.status", status="interrupted"), ending)
        await stage.do("send", **HERE, text="Go on")


@cases.add(
    "chat.title", "A title request has the conversation's words, however few or many.", covers="A79"
)
async def title(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    await stage.do("title", **HERE)
    first = {"role": "user", "content": "Hello"}
    probe.equal((await stage.sent("conversation.title.generate"))["messages"], [first], "them")
    await stage.fake.push(delta(" \n", "blank"), delta("😀" * 4001, "long"))
    await stage.fake.push(*(delta("More", f"m{n}") for n in range(12)))
    await stage.settle()
    await stage.do("title", **HERE)
    await stage.sent("conversation.title.generate", 2)
    stage.check_frames()


@cases.add(
    "chat.other-answers",
    "An answer about another conversation ends no request about this one.",
    covers="A77 A82",
)
async def other_answers(stage: Stage, probe: Probe) -> None:
    fake = stage.fake
    await stage.chat()
    refusal = event("error", code="runtime.unavailable", message="No.")
    for action, kind in (("sync", "conversation.sync"), ("delete", "conversation.delete")):
        stray = fake.answers[kind]({"after": MOMENT})[0] | {"conversation_id": "other"}
        fake.answers[kind] = always(stray, refusal | {"conversation_id": CONVERSATION})
        await stage.refuses(action, **HERE)
    probe.equal((await stage.do("list")).get("conversations"), [CONVERSATION], "its list")


@cases.add(
    "chat.lost", "A request whose socket closes fails, and the next works.", covers="A30 A67"
)
async def lost(stage: Stage, probe: Probe) -> None:
    fake = stage.fake
    await stage.connect()
    sound = fake.answers.pop("conversation.create")
    creating = asyncio.create_task(stage.attempt("create"))
    probe.cleanup.callback(creating.cancel)
    await stage.sent("conversation.create")
    fake.answers["conversation.create"] = sound
    await fake.hang_up()
    if (await creating).get("ok"):  # It may ask again instead, under the same key.
        keys = [each["client_message_id"] for each in fake.got("conversation.create")]
        probe.equal(keys, keys[:1] * 2, "the keys of its creates")
    await stage.sent("app.capabilities", 2)
    await stage.do("create")
