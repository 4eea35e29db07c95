"""Cases on messages, their streams and their history."""

import asyncio
import json

from moorage.conformance import Cases, Probe
from moorage.conformance.ripdock.frames import Json, at, event, unique, without
from moorage.conformance.ripdock.runtime.bench import INVALID, Bench
from moorage.conformance.ripdock.runtime.catalog import greeted
from moorage.conformance.ripdock.runtime.conversations import NOT_FOUND, listed, synced
from moorage.conformance.ripdock.runtime.peer import Peer
from moorage.protocols.ripdock import RipDockError, decode_body
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock.times import EPOCH, nanoseconds

cases = Cases[Bench]("17 Streaming lifecycle")


def _text(peer: Peer) -> str:
    return "".join(str(frame.get("delta")) for frame in peer.all("message.delta"))


async def _under_way(bench: Bench, peer: Peer) -> tuple[str, Json]:
    conversation = await bench.conversation(peer)
    return conversation, await peer.ask(bench.message(peer, conversation, "slow"), "message.delta")


@cases.add(
    "message.blank", "Blank content is refused.", section="11", covers="R148", hooks="approve"
)
async def blank(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    message = bench.message(peer, await bench.conversation(peer))
    for content in ("", " \n\t", 5):
        await peer.refuses(message | {"content": content}, INVALID)


@cases.add(
    "message.unknown",
    "An unknown conversation is not found.",
    section="11",
    covers="R149",
    hooks="approve",
)
async def unknown(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    await peer.refuses(bench.message(peer, unique()), NOT_FOUND)


@cases.add(
    "message.streams",
    "Deltas add up to the answer, and it completes.",
    covers="R3 R5 R150 R151",
    hooks="approve",
)
async def streams(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    conversation = await bench.conversation(peer)
    await peer.ask(bench.message(peer, conversation), "message.completed")
    probe.expect(_text(peer).strip(), "text", "no delta")
    history = (await synced(peer, probe, conversation))["messages"]
    probe.equal(_text(peer).strip(), str(at(history, -1, "content")).strip(), "the streamed text")
    limit = at(peer.all("endpoint.policy"), 0, "payload", "max_message_bytes")
    probe.expect(
        type(limit) is int and peer.largest <= limit, "frames within the limit", peer.largest
    )
    bench.check_frames()


@cases.add(
    "sync.history",
    "A sync gives every later message, in order, with stable IDs and a cursor past them.",
    section="11",
    covers="R131 R132 R133 R134 R135",
    hooks="approve",
)
async def history(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    conversation = await bench.conversation(peer)
    await peer.ask(bench.message(peer, conversation), "message.completed")
    first = await synced(peer, probe, conversation)
    await peer.ask(bench.message(peer, conversation), "message.completed")
    whole = await synced(peer, probe, conversation)
    messages = whole["messages"]
    probe.equal([each["role"] for each in messages], ["user", "assistant"] * 2, "the roles")
    keys = [(nanoseconds(each["created_at"]), each["message_id"]) for each in messages]
    probe.equal(keys, sorted(keys), "the order")
    probe.equal(
        [each["message_id"] for each in first["messages"]], [id for _, id in keys[:2]], "the IDs"
    )
    probe.expect(nanoseconds(whole["cursor"]) >= keys[-1][0], "a cursor past them", whole["cursor"])
    rest = await synced(peer, probe, conversation, first["cursor"])
    probe.equal(rest["after"], first["cursor"], "the echo of after")
    probe.equal(rest["messages"][-2:], messages[2:], "what followed the cursor")
    none = await synced(peer, probe, conversation, "2100-01-01T00:00:00Z")
    is_sound = not none["messages"] and nanoseconds(none["cursor"]) >= nanoseconds(none["after"])
    probe.expect(is_sound, "no message, and a cursor that has not gone back", none)


@cases.add(
    "sync.while-away",
    "An answer that ends while the App is away is kept.",
    covers="R90 R137",
    hooks="approve prompt:slow",
)
async def while_away(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting(device := await bench.paired())
    conversation, _ = await _under_way(bench, peer)
    peer.socket.transport.abort()
    await asyncio.sleep(0.3)
    later = await bench.chatting(device)
    async with probe.waiting_for("the answer in a sync"):
        while (
            at(last := await synced(later, probe, conversation), "messages", -1, "role")
            != "assistant"
        ):
            await asyncio.sleep(1)
    probe.expect(_text(peer).strip() in last["messages"][-1]["content"], "the same answer", last)


@cases.add(
    "message.newest-socket",
    "Output moves to the newest socket.",
    section="9",
    covers="R81",
    hooks="approve prompt:slow",
)
async def newest_socket(bench: Bench, probe: Probe) -> None:
    older = await bench.chatting(device := await bench.paired())
    await _under_way(bench, older)
    await (await bench.attach(device)).expect("message.completed")


@cases.add(
    "message.cancel",
    "A cancel needs both IDs, and is accepted.",
    section="11",
    covers="R105 R155",
    hooks="approve prompt:slow",
)
async def cancel(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    conversation, delta = await _under_way(bench, peer)
    frame = event(
        "message.cancel", conversation_id=conversation, message_id=delta.get("message_id", "m")
    )
    await peer.send(frame)
    ending = await peer.until("message.completed", "runtime.status")
    probe.expect(ending["type"] in ("message.completed", "runtime.status"), "an end", ending)
    for name in ("conversation_id", "message_id"):
        await peer.refuses(without(frame, name), INVALID)
    peer.check("runtime.status")


@cases.add(
    "delete.busy",
    "A blocked delete keeps the conversation.",
    section="11",
    covers="R147",
    hooks="approve prompt:slow",
)
async def delete_busy(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    conversation, _ = await _under_way(bench, peer)
    await peer.send(peer.routed("conversation.delete", conversation_id=conversation))
    answer = await peer.until("conversation.deleted", "conversation.delete_blocked")
    peer.check(answer["type"])
    is_kept = conversation in await listed(peer, probe)
    probe.equal(
        is_kept, answer["type"] != "conversation.deleted", f"being listed after {answer['type']}"
    )


@cases.add(
    "message.blocks",
    "Activity blocks have a category, a status and a summary.",
    section="11",
    covers="R152 R153 R154",
    hooks="approve prompt:tool",
)
async def blocks(bench: Bench, probe: Probe) -> None:
    peer = await greeted(bench)
    await peer.ask(bench.message(peer, await bench.conversation(peer), "tool"), "message.completed")
    bench.check_frames()
    if not peer.all("message.block"):
        probe.warn("a block for the tool", "none")
    for block in (frame["block"] for frame in peer.all("message.block")):
        if block["mime_type"] == m.ACTIVITY:
            try:
                decode_body(block["content"], m.Activity, tolerant=True)
            except RipDockError:
                probe.fail("an activity", json.dumps(block))


@cases.add(
    "message.tool-unasked",
    "An answer with a tool ends, also for an App that sent no capabilities.",
    section="17",
    covers="R151",
    hooks="approve prompt:tool",
)
async def tool_without_capabilities(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    await peer.ask(bench.message(peer, await bench.conversation(peer), "tool"), "message.completed")
    bench.check_frames()


# Optional because the spec calls a cancel a request, and does not say how soon it takes effect.
@cases.add(
    "message.cancel-stops",
    "A cancel cuts its own answer short, and leaves another conversation's alone.",
    section="11",
    level="optional",
    covers="R155",
    hooks="approve prompt:slow",
)
async def cancel_stops(bench: Bench, probe: Probe) -> None:
    peer, other = await bench.chatting(), await bench.chatting()
    await _under_way(bench, other)
    conversation, delta = await _under_way(bench, peer)
    ids = {"conversation_id": conversation, "message_id": delta.get("message_id", "m")}
    await peer.send(event("message.cancel", **ids))
    await peer.until("message.completed", "runtime.status")
    await other.expect("message.completed")
    probe.expect(len(_text(peer)) < len(_text(other)), "a shorter answer", _text(peer))
    await peer.ask(bench.message(peer, conversation), "message.completed")


# Optional because the spec asks only that an ID is the same in every sync.
@cases.add(
    "sync.streamed-ids",
    "An answer has one ID in all of its events and in a sync, so that an App can match them.",
    section="11",
    level="optional",
    covers="R134 R150",
    hooks="approve",
)
async def streamed_ids(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    conversation, streamed = await bench.conversation(peer), []
    for _ in range(2):
        peer.seen.clear()
        ending = await peer.ask(bench.message(peer, conversation), "message.completed")
        ids = {str(each.get("message_id")) for each in (*peer.all("message.delta"), ending)}
        streamed += sorted(ids)
    history = (await synced(peer, probe, conversation))["messages"]
    kept = [each["message_id"] for each in history if each["role"] == "assistant"]
    probe.equal(kept, streamed, "the IDs of the answers")


@cases.add(
    "message.fails",
    "An answer that fails still ends, and the conversation goes on.",
    covers="R19 R151",
    hooks="approve prompt:fail",
)
async def fails(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    await peer.send(bench.message(peer, conversation := await bench.conversation(peer), "fail"))
    ending = await peer.until("message.completed")
    probe.one_of(ending["type"], ("message.completed", "error"), "its end")
    await peer.ask(bench.message(peer, conversation), "message.completed")
    bench.check_frames()


@cases.add(
    "message.during-answer",
    "A message that comes during an answer is refused, or else kept and answered.",
    covers="R3 R131 R151",
    hooks="approve prompt:slow",
)
async def during_answer(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    conversation, _ = await _under_way(bench, peer)
    await peer.send(bench.message(peer, conversation))
    if (await peer.until("message.completed"))["type"] != "error":
        async with probe.waiting_for("both messages, and an answer after them, in a sync", 30):
            while True:
                roles = [
                    each["role"] for each in (await synced(peer, probe, conversation))["messages"]
                ]
                if roles.count("user") == 2 and roles[-1] == "assistant":
                    break
                await asyncio.sleep(0.2)
    bench.check_frames()


# Optional because the spec asks for every message and limits a frame, but defines no paging.
@cases.add(
    "sync.large",
    "A history that is too large for one frame comes whole, in several syncs.",
    section="11",
    level="optional",
    covers="R5 R131 R133",
    hooks="approve",
    timeout=300,
)
async def large_history(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    conversation = await bench.conversation(peer)
    limit = at(peer.all("endpoint.policy"), 0, "payload", "max_message_bytes")
    for letter in "abcdef":  # In JSON, each of these control characters takes six bytes.
        text = f"{bench.target.prompts['say']} {letter}" + "\x01" * (limit // 30) + letter
        await peer.send(bench.message(peer, conversation) | {"content": text})
        if (await peer.until("message.completed"))["type"] == "error":
            probe.skip("The Runtime does not take such a long message.")
    kept, cursor = dict[str, str](), EPOCH
    while (answer := await synced(peer, probe, conversation, cursor))["cursor"] != cursor:
        kept |= {each["message_id"]: each["role"] for each in answer["messages"]}
        cursor = answer["cursor"]
    probe.expect(peer.largest <= limit, "frames within the limit", peer.largest)
    probe.equal([*kept.values()], ["user", "assistant"] * 6, "the roles")
