"""Cases on what a Runtime remembers across a new socket, a restart and its operator's changes."""

import asyncio

from moorage.conformance import Cases, Probe
from moorage.conformance.ripdock.frames import Json, at, unique
from moorage.conformance.ripdock.runtime.bench import INVALID, Bench
from moorage.conformance.ripdock.runtime.conversations import NO_AGENT, NOT_FOUND, listed, synced
from moorage.conformance.ripdock.runtime.peer import Peer

cases = Cases[Bench]("20 Reconnect behaviour")


def _create(peer: Peer) -> Json:
    return peer.routed("conversation.create", client_message_id=unique())


async def _makes_no_second(peer: Peer, probe: Probe, request: Json, first: Json) -> None:
    await peer.send(request)
    if (second := await peer.until("conversation.created")).get("code") != INVALID:
        probe.equal(second.get("conversation_id"), first.get("conversation_id"), "the second ID")


@cases.add(
    "create.repeated-later",
    "A repeat on a new socket, after other creates, makes no second conversation.",
    section="11",
    covers="R124",
    hooks="approve",
)
async def repeated_later(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting(device := await bench.paired())
    first = await peer.ask(request := _create(peer), "conversation.created")
    for _ in range(20):
        await bench.conversation(peer)
    await _makes_no_second(peer, probe, request, first)
    peer.socket.transport.abort()
    await _makes_no_second(await bench.chatting(device), probe, request, first)


@cases.add(
    "create.other-device",
    "Another Device's client_message_id is its own.",
    section="11",
    covers="R118 R124",
    hooks="approve",
)
async def other_device(bench: Bench, probe: Probe) -> None:
    peer, other = await bench.chatting(), await bench.chatting()
    first = await peer.ask(request := _create(peer), "conversation.created")
    second = await other.ask(request, "conversation.created")
    probe.expect(
        second.get("conversation_id") != first.get("conversation_id"),
        "a new conversation",
        "the same",
    )


@cases.add(
    "restart.keeps-history",
    "Messages, titles, deletions and repeats are remembered after a restart.",
    covers="R124 R125 R134 R143 R145",
    hooks="restart approve",
    alone=True,
)
async def keeps_history(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting(device := await bench.paired())
    first = await peer.ask(request := _create(peer), "conversation.created")
    kept, gone = str(first.get("conversation_id")), await bench.conversation(peer)
    await peer.ask(bench.message(peer, kept), "message.completed")
    sources = [{"role": "user", "content": "A week in the Alps"}]
    naming = peer.routed("conversation.title.generate", conversation_id=kept, messages=sources)
    title = (await peer.ask(naming, "conversation.title.generated")).get("title")
    await peer.ask(peer.routed("conversation.delete", conversation_id=gone), "conversation.deleted")
    history = (await synced(peer, probe, kept))["messages"]

    await bench.hook("restart")
    summaries = await listed(peer := await bench.chatting(device), probe)
    probe.equal(
        [at(summaries, kept, "title"), gone in summaries],
        [title, False],
        "the title, and whether the deleted one is listed",
    )
    probe.equal((await synced(peer, probe, kept))["messages"], history, "the history")
    await peer.refuses(bench.message(peer, gone), NOT_FOUND)
    await _makes_no_second(peer, probe, request, first)


@cases.add(
    "restart.keeps-refusals",
    "A restart undoes no revocation, rejection or rotation.",
    covers="R44 R45 R48 R79",
    hooks="restart approve revoke reject",
    alone=True,
)
async def keeps_refusals(bench: Bench, probe: Probe) -> None:
    await bench.hook("revoke", device=(revoked := await bench.paired()).id)
    await bench.hook("reject", device=(rejected := await bench.pending()).id)
    old = (device := await bench.paired()).session_id
    await bench.attach(device)
    await bench.hook("restart")
    await bench.turned_away(await bench.resume(revoked))
    states = [
        (await bench.request(each.as_device)).get("trustState") for each in (revoked, rejected)
    ]
    probe.equal(states, ["revoked", "rejected"], "their trustStates")
    if device.session_id != old:
        await bench.turned_away(await bench.resume(device, session_id=old))


@cases.add(
    "pairing.again",
    "A trusted Device that asks again keeps its trust and its session.",
    section="10",
    covers="R36 R38 R48",
    hooks="approve",
)
async def asks_again(bench: Bench, probe: Probe) -> None:
    peer = await bench.attach(device := await bench.paired())
    current = device.session_id
    probe.equal(await bench.state(device), "trusted", "the trustState")
    probe.expect(device.session_id == current, "the newest session in the status", "another")
    await peer.settle()
    result = await bench.request(device.as_device)
    probe.equal(result.get("trustState"), "trusted", "the trustState")
    device.session_id = result.get("session_id", current)
    await bench.attach(device)


@cases.add(
    "sync.initiated",
    "A message that the Runtime began by itself is kept.",
    section="11",
    covers="R138",
    hooks="approve initiate",
)
async def initiated(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting(device := await bench.paired())
    conversation = await bench.conversation(peer)
    await peer.socket.close()
    await bench.hook("initiate", conversation=conversation)
    peer = await bench.chatting(device)
    async with probe.waiting_for("the message in a sync", 60):
        while at(await synced(peer, probe, conversation), "messages", -1, "role") != "assistant":
            await asyncio.sleep(0.3)


@cases.add(
    "identity.renamed",
    "New display metadata leaves the ID and the key alone.",
    section="10",
    covers="R29",
    hooks="rename",
    alone=True,
)
async def renamed(bench: Bench, probe: Probe) -> None:
    before = await bench.identity()
    await bench.hook("rename")
    after = await bench.identity()
    for name in ("runtimeId", "publicKey", "publicKeyFingerprint", "createdAt"):
        probe.equal(after.get(name), before.get(name), name)


@cases.add(
    "agents.disabled",
    "A disabled agent is not listed, and cannot be used.",
    section="12",
    covers="R107",
    hooks="approve disabled-agent",
)
async def disabled(bench: Bench, probe: Probe) -> None:
    agent = (await bench.hook("disabled-agent")).strip()
    status = await bench.status(device := await bench.paired())
    peer = await bench.chatting(device)
    for agents in (status.get("runtimeAgents"), at(peer.all("runtime.agents"), -1, "agents")):
        probe.expect(
            all(at(each, "agent_id") != agent for each in agents or ()), "it to be hidden", agents
        )
    await peer.refuses(_create(peer) | {"agent_id": agent}, NO_AGENT)
