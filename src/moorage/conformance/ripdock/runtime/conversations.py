"""Cases on making, listing, naming and deleting conversations."""

from typing import Any

from moorage.conformance import Cases, Probe
from moorage.conformance.ripdock.frames import Json, at, unique, without
from moorage.conformance.ripdock.runtime.bench import INVALID, Bench
from moorage.conformance.ripdock.runtime.peer import Peer
from moorage.conformance.ripdock.runtime.transport import privileged
from moorage.protocols.ripdock.times import EPOCH, nanoseconds

cases = Cases[Bench]("11 Conversations")

MISMATCH, NO_AGENT, NOT_FOUND = (
    "message.runtime_mismatch",
    "agent.unavailable",
    "conversation.not_found",
)
_SOURCE = {"role": "user", "content": "Plan a week of walking in the Alps"}


async def answered(peer: Peer, probe: Probe, request: Json, type: str) -> Json:
    """An answer that passes its schema, so that a case can rely on its shape."""
    await peer.send(request)
    answer = await peer.expect(type)
    peer.check(type)
    return answer


async def listed(peer: Peer, probe: Probe) -> dict[str, Json]:
    answer = await answered(peer, probe, peer.routed("conversation.list"), "conversation.listed")
    return {summary["conversation_id"]: summary for summary in answer["conversations"]}


async def synced(peer: Peer, probe: Probe, conversation: str, after: str = EPOCH) -> Json:
    request = peer.routed("conversation.sync", conversation_id=conversation, after=after)
    return await answered(peer, probe, request, "conversation.synced")


def _streamed(peer: Peer) -> list[Json]:
    return [frame for frame in peer.seen if str(frame["type"]).startswith("message.")]


@cases.add(
    "create.once",
    "One conversation.created echoes the IDs, and nothing streams.",
    covers="R118 R119",
    hooks="approve",
)
async def create_once(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    request = peer.routed("conversation.create", client_message_id=unique())
    created = await answered(peer, probe, request, "conversation.created")
    for name in ("runtime_id", "agent_id", "client_message_id"):
        probe.equal(created[name], request[name], name)
    await peer.settle()
    probe.equal([len(peer.all("conversation.created")), _streamed(peer)], [1, []], "what came")


@cases.add(
    "create.repeated", "A repeat makes no second conversation.", covers="R124", hooks="approve"
)
async def create_repeated(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    request = peer.routed("conversation.create", client_message_id=unique())
    first = await peer.ask(request, "conversation.created")
    await peer.send(request)
    if (second := await peer.until("conversation.created")).get("code") != INVALID:
        probe.equal(second.get("conversation_id"), first.get("conversation_id"), "the second ID")


@cases.add(
    "create.forbidden-members",
    "A create has no ID, content or files.",
    covers="R15 R120",
    hooks="approve",
)
async def create_forbidden(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    extras: list[Json] = [{"conversation_id": "mine"}, {"content": "Hi"}, {"transfer_ids": []}]
    for extra in (*extras, {"client_message_id": 7}):
        await peer.refuses(
            peer.routed("conversation.create", client_message_id=unique()) | extra, INVALID
        )
    probe.equal(peer.all("conversation.created"), [], "what was created")


def _add_routing(name: str, scope: str, index: int, covers: str) -> None:
    rule = "It is refused without its IDs, or with another Runtime's or agent's."

    @cases.add(f"{name}.routing", rule, covers=covers, hooks="approve")
    async def check(bench: Bench, probe: Probe) -> None:
        peer = await bench.chatting()
        sound = privileged(peer.route, await bench.conversation(peer))[scope][index]
        # The spec fixes the codes only for a create and a message.
        lenient = () if scope == "message:create" else (INVALID,)
        await peer.refuses(sound | {"runtime_id": "kit-other"}, MISMATCH, *lenient)
        await peer.refuses(sound | {"agent_id": "kit.nobody"}, NO_AGENT, *lenient)
        await peer.refuses(without(sound, "runtime_id"), INVALID, MISMATCH)
        await peer.refuses(without(sound, "agent_id"), INVALID, NO_AGENT)
        if "client_message_id" in sound:
            await peer.refuses(without(sound, "client_message_id"), INVALID)


_add_routing("create", "message:create", 0, "R121 R122 R123")
_add_routing("message", "message:create", 1, "R121 R122 R123")
_add_routing("list", "conversation:list", 0, "R129")
_add_routing("sync", "conversation:sync", 0, "R129")
_add_routing("title", "conversation:title:generate", 0, "R129")
_add_routing("delete", "conversation:delete", 0, "R129")


@cases.add(
    "list.order",
    "The list has each conversation, most recent first.",
    covers="R125 R126 R127 R128",
    hooks="approve",
)
async def list_order(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting(device := await bench.paired())
    made = [await bench.conversation(peer) for _ in range(2)]
    for conversation in made:
        await peer.ask(bench.message(peer, conversation), "message.completed")
    summaries = await listed(await bench.chatting(device), probe)
    probe.expect(summaries.keys() >= set(made), "both conversations", list(summaries))

    def rank(id: str) -> tuple[Any, ...]:
        moment = summaries[id].get("updated_at")
        return (0, -nanoseconds(moment)) if moment else (1, id)

    probe.equal(list(summaries), sorted(summaries, key=rank), "the order")


@cases.add("sync.bad-cursor", "A cursor is a UTC time.", covers="R130", hooks="approve")
async def bad_cursor(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    request = peer.routed("conversation.sync", conversation_id=await bench.conversation(peer))
    await peer.refuses(request, INVALID)
    for after in ("2026-01-01T00:00:00+01:00", "2026-01-01", "2026-13-41T00:00:00Z", 0):
        await peer.refuses(request | {"after": after}, INVALID)


@cases.add("sync.unknown", "An unknown conversation is not found.", covers="R136", hooks="approve")
async def sync_unknown(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    await peer.refuses(
        peer.routed("conversation.sync", conversation_id=unique(), after=EPOCH), NOT_FOUND
    )


@cases.add(
    "title.malformed",
    "A title needs 1 to 12 messages of up to 4,000 characters.",
    covers="R139",
    hooks="approve",
)
async def title_malformed(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    request = peer.routed(
        "conversation.title.generate", conversation_id=await bench.conversation(peer)
    )
    flaws = ({"role": "system"}, {"content": " \n"}, {"content": "😀" * 4001})
    for messages in ([], [_SOURCE] * 13, *([_SOURCE | flaw] for flaw in flaws)):
        await peer.refuses(request | {"messages": messages}, INVALID)


@cases.add(
    "title.stored",
    "A title is bare text, is listed, and is no message.",
    covers="R140 R141 R142 R143",
    hooks="approve",
)
async def title_stored(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    conversation = await bench.conversation(peer)
    sources = [_SOURCE, {"role": "assistant", "content": "😀" * 4000}]
    request = peer.routed(
        "conversation.title.generate", conversation_id=conversation, messages=sources
    )
    title = (await answered(peer, probe, request, "conversation.title.generated"))["title"]
    probe.expect(title[0] not in '"*#`' and "\n" not in title, "bare text", title)
    probe.equal(at(await listed(peer, probe), conversation, "title"), title, "the listed title")
    probe.equal((await synced(peer, probe, conversation))["messages"], [], "the history")
    came = [len(peer.all("conversation.title.generated")), _streamed(peer)]
    probe.equal(came, [1, []], "what came")


@cases.add("delete.gone", "A deleted conversation is gone.", covers="R144 R145", hooks="approve")
async def delete_gone(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    conversation = await bench.conversation(peer)
    request = peer.routed("conversation.delete", conversation_id=conversation)
    await answered(peer, probe, request, "conversation.deleted")
    probe.expect(conversation not in await listed(peer, probe), "it not to be listed", conversation)
    await peer.refuses(bench.message(peer, conversation), NOT_FOUND)
    probe.equal(len(peer.all("conversation.deleted")), 1, "the number of answers")


@cases.add("delete.options", "Options are objects, by namespace.", covers="R146", hooks="approve")
async def delete_options(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    conversation = await bench.conversation(peer)
    request = peer.routed("conversation.delete", conversation_id=conversation)
    options: object
    for options in ([], {"kit": True}, {"Not a name": {}}):
        await peer.refuses(request | {"runtime_options": options}, INVALID)
    await synced(peer, probe, conversation)
