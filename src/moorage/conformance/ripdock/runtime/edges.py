"""Cases on each member of each event, on values at their limits, and on many of a thing."""

import json

from moorage.conformance import Cases, Probe
from moorage.conformance.ripdock.frames import (
    Json,
    Party,
    at,
    event,
    loads,
    spoiled,
    unique,
    without,
)
from moorage.conformance.ripdock.runtime.bench import INVALID, Bench
from moorage.conformance.ripdock.runtime.catalog import capabilities
from moorage.conformance.ripdock.runtime.conversations import (
    MISMATCH,
    NO_AGENT,
    answered,
    listed,
    synced,
)
from moorage.conformance.ripdock.runtime.peer import Peer
from moorage.conformance.ripdock.runtime.transport import privileged
from moorage.conformance.ripdock.variations import variations
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock import routes
from moorage.protocols.ripdock.admission import SCOPES
from moorage.protocols.ripdock.times import nanoseconds

cases = Cases[Bench]("11 Events")

_THROTTLED = "runtime.rate_limited"


def _add_members(scope: str) -> None:
    rule = f"An event under {scope} is refused if any member is absent, wrong or unknown."

    @cases.add(f"members.{scope}", rule, section="14", covers="R13 R14 R15", hooks="approve")
    async def check(bench: Bench, probe: Probe) -> None:
        peer = await bench.chatting()
        for frame in privileged(peer.route, await bench.conversation(peer))[scope]:
            for wrong in spoiled(frame):
                await peer.refuses(wrong, INVALID, MISMATCH, NO_AGENT)


for _scope in SCOPES:
    if "settings" not in _scope:  # Those have cases of their own.
        _add_members(_scope)


@cases.add(
    "members.capabilities",
    "app.capabilities is refused if any member is absent or wrong.",
    covers="R15 R103",
    hooks="approve",
)
async def capability_members(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    for number, wrong in enumerate(spoiled(capabilities())):
        if number % 25 == 24:  # A Runtime may limit each Device's frames.
            peer = await bench.chatting()
        await peer.refuses(wrong, INVALID)


def _add_variations(shape: type[m.Message], covers: str, *, is_harmless: bool = False) -> None:
    """A valid form is sent only if it `is_harmless`, which means that it starts no work."""
    rule = f"Each member of {shape.type} is held to its schema, at its limits too."

    @cases.add(f"forms.{shape.type}", rule, section="14", covers=covers, hooks="approve")
    async def check(bench: Bench, probe: Probe) -> None:
        peer = await bench.chatting()
        ours = peer.route | {"conversation_id": await bench.conversation(peer)}
        fixed = {name: ours[name] for name in shape.__struct_fields__ if name in ours}
        for each in variations(shape, bench.target.url, **fixed):
            if is_harmless or not each.is_valid:
                probe.note(f"changed: {each.change}")
                await (_accepts if each.is_valid else _refuses)(peer, probe, each.frame)


async def _accepts(peer: Peer, probe: Probe, frame: Json) -> None:
    """It may still get an error for what it says, such as a transfer that is unknown."""
    async for reply in peer.errors_for(frame):
        _unless_throttled(probe, reply)
        probe.expect(reply.get("code") != INVALID, "it to be taken as valid", reply)


async def _refuses(peer: Peer, probe: Probe, frame: Json) -> None:
    _unless_throttled(probe, await peer.refuses(frame, INVALID, MISMATCH, NO_AGENT, _THROTTLED))


def _unless_throttled(probe: Probe, error: Json) -> None:
    if error.get("code") == _THROTTLED:
        probe.skip("The Runtime throttles before all forms have been sent.")


_add_variations(m.AppCapabilities, "R15 R103", is_harmless=True)
_add_variations(m.ConversationSync, "R15 R130", is_harmless=True)
_add_variations(m.ArtifactReceived, "R173 R178", is_harmless=True)
_add_variations(m.ArtifactFailed, "R173 R178", is_harmless=True)
_add_variations(m.AppIntroduction, "R15")
_add_variations(m.ConversationCreate, "R15 R121")
_add_variations(m.ConversationDelete, "R15 R146")
_add_variations(m.TitleGenerate, "R15 R139")
_add_variations(m.MessageCreate, "R15 R148 R172")
_add_variations(m.MessageCancel, "R15 R155")
_add_variations(m.TransferRequest, "R15 R158")
_add_variations(m.TransferFailed, "R173")
_add_variations(m.RuntimeSettingsUpdate, "R111")
_add_variations(m.AgentSettingsUpdate, "R111")


@cases.add(
    "forms.identity",
    "A pairing request is taken with any valid name and time, and with no invalid member.",
    section="10",
    covers="R34 R35",
)
async def identity_forms(bench: Bench, probe: Probe) -> None:
    fixed = without(Party().as_device, "deviceName", "createdAt")
    for each in variations(m.DeviceIdentity, bench.target.url, **fixed):
        if each.is_valid:
            state = (await bench.request(each.frame)).get("trustState")
            probe.equal(state, "pendingApproval", f"the trustState with {each.change}")
        elif not each.change.startswith(("publicKey.", "deviceName absent")):
            state = at(
                loads((await bench.http("POST", routes.REQUEST, each.frame)).content), "trustState"
            )
            probe.expect(
                state not in ("pendingApproval", "trusted"), f"a refusal of {each.change}", state
            )


@cases.add(
    "members.resume",
    "A resume fails if any member is absent, wrong or unknown.",
    section="14",
    covers="R13 R62",
    hooks="approve",
)
async def resume_members(bench: Bench, probe: Probe) -> None:
    resume = await bench.resume(device := await bench.paired())
    for wrong in (*spoiled(resume), await bench.resume(device, nonce=unique()[:15])):
        await (peer := await bench.open()).send(wrong)
        answer = await peer.until("session.resumed", "session.expired")
        probe.expect(answer["type"] != "session.resumed", "a refusal", answer)
    await bench.attach(device, resume)


@cases.add(
    "members.identity",
    "A pairing request is refused if any member is absent, wrong or unknown.",
    section="10",
    covers="R35",
)
async def identity_members(bench: Bench, probe: Probe) -> None:
    for wrong in spoiled(Party().as_device | {"type": ""}, optional=["deviceName"]):
        body = without(wrong, "type")
        state = loads((await bench.http("POST", routes.REQUEST, body)).content).get("trustState")
        probe.expect(state not in ("pendingApproval", "trusted"), "a refusal", state)


@cases.add(
    "transport.any-spelling",
    "Member order, white space and escapes do not matter.",
    section="6",
    covers="R3 R118",
    hooks="approve",
)
async def any_spelling(bench: Bench, probe: Probe) -> None:
    peer, key = await bench.chatting(), f'é"\\😀{unique()}'
    frame = peer.routed("conversation.create", client_message_id=key)
    text = json.dumps(dict(reversed(frame.items())), indent="\t").replace('"type"', '"\\u0074ype"')
    await peer.send(f" \r\n{text}\n")
    probe.equal(
        (await peer.expect("conversation.created")).get("client_message_id"), key, "the key"
    )


@cases.add(
    "transport.burst",
    "Requests sent without waiting each get their own answer.",
    covers="R118 R124 R126 R127",
    hooks="approve",
)
async def burst(bench: Bench, probe: Probe) -> None:
    peer, stem = await bench.chatting(), unique() * 3
    keys = [f"{stem}{ending}" for ending in ("", "a", "A", "a ", *map(str, range(21)))]
    for key in keys:
        await peer.send(peer.routed("conversation.create", client_message_id=key))
    answers = [await peer.expect("conversation.created") for _ in keys]
    made = {each.get("client_message_id"): each.get("conversation_id") for each in answers}
    probe.equal(sorted(map(str, made)), sorted(keys), "the keys that were answered")
    probe.equal(len(set(made.values())), len(keys), "the number of conversations")
    summaries = await listed(peer, probe)
    probe.expect(summaries.keys() >= set(made.values()), "all of them to be listed", len(summaries))
    times = [nanoseconds(each["updated_at"]) for each in summaries.values() if "updated_at" in each]
    probe.expect(times == sorted(times, reverse=True), "the newest first", "another order")


@cases.add(
    "sync.many",
    "A long history keeps its order and the user's words.",
    covers="R131 R132 R133 R134",
    hooks="approve",
    timeout=300,
)
async def long_history(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    conversation = await bench.conversation(peer)
    say = bench.target.prompts["say"]
    texts = [say + tail for tail in ("\r\nCRLF", "\rCR", "\nLF", " é😀\u2028<b>", "", "")]
    for text in texts:
        await peer.ask(bench.message(peer, conversation) | {"content": text}, "message.completed")
    messages = (await synced(peer, probe, conversation))["messages"]
    kept = [each["content"] for each in messages if each["role"] == "user"]
    probe.equal([str(t).split() for t in kept], [t.split() for t in texts], "the user's words")
    if kept != texts:  # The spec does not say that line endings are kept.
        probe.warn("the user's exact text", kept)
    keys = [(nanoseconds(each["created_at"]), each["message_id"]) for each in messages]
    probe.equal(keys, sorted(set(keys)), "the order")
    for moment, after in ((keys[n][0], messages[n]["created_at"]) for n in (0, 5, -2)):
        rest = (await synced(peer, probe, conversation, after))["messages"]
        later = [each["message_id"] for each in rest if nanoseconds(each["created_at"]) != moment]
        probe.equal(later, [name for time, name in keys if time > moment], f"what follows {after}")


@cases.add(
    "message.two-at-once",
    "Answers in two conversations stay apart.",
    section="17",
    covers="R149 R150 R151",
    hooks="approve",
)
async def two_at_once(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    both = [await bench.conversation(peer) for _ in range(2)]
    for conversation in both:
        await peer.send(bench.message(peer, conversation))
    ended = [(await peer.expect("message.completed")).get("conversation_id") for _ in both]
    if None in ended:
        probe.skip("The Runtime's stream events do not name their conversation.")
    probe.equal(sorted(map(str, ended)), sorted(both), "the conversations that complete")
    for conversation in both:
        own = [
            each
            for each in peer.all("message.delta")
            if each.get("conversation_id") == conversation
        ]
        history = (await synced(peer, probe, conversation))["messages"]
        probe.equal([each["role"] for each in history], ["user", "assistant"], "the roles")
        probe.equal(
            "".join(each["delta"] for each in own).strip(),
            history[-1]["content"].strip(),
            "the streamed text",
        )


@cases.add(
    "title.limits",
    "Twelve long messages give a short title, which replaces the last.",
    covers="R139 R141 R143",
    hooks="approve",
)
async def title_limits(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    conversation = await bench.conversation(peer)
    for text, count in (
        ("Alps", 1),
        ("x" * 4000, 12),
        ("**Walking** in `the` hills " * 99, 2),
        ("😀" * 81, 1),
    ):
        sources = [{"role": "user", "content": text}] * count
        request = peer.routed(
            "conversation.title.generate", conversation_id=conversation, messages=sources
        )
        answer = await answered(peer, probe, request, "conversation.title.generated")
        probe.equal(answer["conversation_id"], conversation, "its conversation")
        probe.expect("**" not in answer["title"], "no markup", answer["title"])
        probe.equal(
            at(await listed(peer, probe), conversation, "title"),
            answer["title"],
            "the listed title",
        )


@cases.add(
    "transport.flood",
    "A flood is answered, or is throttled with the code for that.",
    covers="R18 R22",
    hooks="approve",
    alone=True,
)
async def flood(bench: Bench, probe: Probe) -> None:
    other, peer = await bench.chatting(), await bench.chatting()
    for _ in range(15):
        for _ in range(100):
            await peer.send(event("ping"))
        for _ in range(100):
            if (answer := await peer.until("pong"))["type"] != "pong":
                probe.one_of(answer.get("code", answer["type"]), (_THROTTLED,), "the refusal")
                await other.settle()
                return
