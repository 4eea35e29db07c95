"""Cases on the messages that an App holds: streamed, synced, listed and deleted."""

import asyncio
import random
from typing import get_args

from moorage.conformance import Cases, Probe
from moorage.conformance.ripdock.app.fake import (
    BLOCK,
    CONVERSATION,
    MOMENT,
    always,
    delta,
    said,
)
from moorage.conformance.ripdock.app.stage import HERE, QUIET_SECONDS, Stage
from moorage.conformance.ripdock.frames import (
    Json,
    event,
)
from moorage.protocols.ripdock.messages.chat import BlockKind

cases = Cases[Stage]("11 Events")


@cases.add(
    "stream.interleaved",
    "Deltas are appended by conversation and message.",
    section="17",
    covers="A70 A72",
)
async def interleaved(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    await stage.fake.push(
        delta("a"), delta("x", "m2"), delta("?", "m1", "other"), delta("b"), delta("y", "m2")
    )
    await stage.settle()
    probe.equal(await stage.texts(), ["ab", "xy"], "its messages")


@cases.add(
    "stream.optional", "It accepts events with no IDs, and every kind of block.", covers="A71 A73"
)
async def optional(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    blocks = [event("message.block", block=BLOCK | {"kind": kind}) for kind in get_args(BlockKind)]
    await stage.fake.push(event("message.delta", delta="a"), *blocks, event("message.completed"))
    await stage.settle()
    probe.equal(stage.fake.got("error"), [], "its errors")
    probe.expect(str((await stage.texts() or [""])[0]).startswith("a"), "the text", "none")


@cases.add(
    "stream.many",
    "Hundreds of deltas are appended exactly, repeats and line endings too.",
    section="17",
    covers="A70",
)
async def many(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    pieces, chance = ["a", "a", " ", "\r", "\n", "\r\n", "", "😀", "é"], random.Random(1)
    sent = [(f"m{n % 12}", "x" if n < 12 else chance.choice(pieces)) for n in range(300)]
    texts = {name: "".join(text for each, text in sent if each == name) for name, _ in sent}
    await stage.fake.push(*(delta(text, name) for name, text in sent))
    await stage.fake.push(
        *(
            event("message.completed", conversation_id=CONVERSATION, message_id=name)
            for name in reversed(texts)
        )
    )
    await stage.settle()
    probe.equal(await stage.texts(), list(texts.values()), "its messages")


@cases.add("stream.inert", "Markup in a message makes it fetch nothing.", covers="A86")
async def inert(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    url = f"{stage.fake.url}/remote"
    markup = f'![a]({url}.png) <img src="{url}.gif"> <script src="{url}.js"></script> {url}'
    block = {"kind": "markdown", "mime_type": "text/markdown", "content": markup}
    await stage.fake.push(
        delta(markup), event("message.block", block=block), event("message.completed")
    )
    await stage.settle()
    await stage.texts()
    probe.equal(
        [path for _, path, _ in stage.fake.calls if "remote" in path], [], "what it fetched"
    )


@cases.add(
    "sync.cursor",
    "It returns the cursor byte for byte, and keeps each message once.",
    covers="A77 A78",
)
async def cursor(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    stage.fake.history = [said("u", "Hello", "user"), said("m1", "Hi")]
    for _ in range(2):
        await stage.do("sync", **HERE)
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
    await stage.fake.push(delta("One, "))
    await stage.settle()
    stage.fake.history = [said("u", "Hello", "user"), said("m1", "One, two.")]
    await stage.fake.hang_up()
    await stage.sent("conversation.sync")
    await stage.settle()
    probe.equal(await stage.texts(), ["One, two."], "its messages")


@cases.add(
    "stream.after-loss",
    "An answer that begins after a loss is streamed as usual.",
    section="20",
    covers="A39 A70",
)
async def stream_after_loss(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    await stage.fake.push(delta("One, "))
    await stage.settle()
    stage.fake.history = [said("u", "Hello", "user"), said("m1", "One, two.")]
    await stage.fake.hang_up()
    await stage.sent("app.capabilities", 2)
    await stage.do("sync", **HERE)
    await stage.do("send", **HERE, text="Go on")
    await stage.fake.push(delta("Three, ", "m2"), delta("four.", "m2"))
    await stage.settle()
    probe.equal((await stage.texts())[-1:], ["Three, four."], "its last message")


@cases.add(
    "stream.across-loss",
    "An answer that ends only after a loss ends up whole.",
    section="20",
    level="optional",
    covers="A39 A70",
)
async def stream_across_loss(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    await stage.fake.push(delta("One, "))
    await stage.settle()
    stage.fake.history = [said("u", "Hello", "user")]
    await stage.fake.hang_up()
    await stage.sent("app.capabilities", 2)
    for _ in range(2):  # The second outlasts any sync that the App began by itself.
        await stage.do("sync", **HERE)
    stage.fake.history.append(said("m1", "One, two, three."))  # The loss took the middle piece.
    ending = event("message.completed", conversation_id=CONVERSATION, message_id="m1")
    await stage.fake.push(delta("three."), ending)
    async with probe.waiting_for("the whole answer", 5):
        while await stage.texts() != ["One, two, three."]:
            await asyncio.sleep(0.02)


@cases.add("sync.not-found", "An unknown conversation is empty, and it carries on.", covers="A54")
async def not_found(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    stage.fake.answers["conversation.sync"] = always(
        event("error", code="conversation.not_found", message="No.")
    )
    await stage.do("sync", **HERE)
    await stage.do("list")


@cases.add(
    "sync.cursors",
    "Each conversation has its own cursor, which outlasts the socket.",
    covers="A77 A78",
)
async def cursors(stage: Stage, probe: Probe) -> None:
    fake, given = (
        stage.fake,
        {CONVERSATION: "2001-01-01T00:00:00.10Z", "second": "2099-01-01T00:00:00Z"},
    )

    def answer(request: Json) -> list[Json]:
        name = str(request.get("conversation_id"))
        same = [said(f"{name}-{n}", "Same.") | {"created_at": given[name]} for n in (1, 2)]
        return [
            fake.routed(
                "conversation.synced",
                conversation_id=name,
                after=request.get("after"),
                cursor=given[name],
                messages=same,
            )
        ]

    fake.answers |= {
        "conversation.sync": answer,
        "conversation.list": lambda _: [fake.listed(*given)],
    }
    await stage.connect()
    await stage.do("list")
    for name in given:
        await stage.do("sync", conversation=name)
    earlier = len(fake.got("conversation.sync"))
    await fake.hang_up()
    await stage.sent("app.capabilities", 2)
    for name in given:
        await stage.do("sync", conversation=name)
        probe.equal(await stage.texts(name), ["Same."] * 2, "its messages")
    later = {
        (f.get("conversation_id"), f.get("after")) for f in fake.got("conversation.sync")[earlier:]
    }
    probe.equal(sorted(later), sorted(given.items()), "the cursors that it returned")


@cases.add(
    "sync.streamed",
    "A message that was streamed is not kept again when it is synced.",
    covers="A78",
)
async def streamed(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    await stage.fake.push(
        delta("One."), event("message.completed", conversation_id=CONVERSATION, message_id="m1")
    )
    stage.fake.history = [said("m1", "One."), said("m2", "Two.")]
    await stage.do("sync", **HERE)
    probe.equal(await stage.texts(), ["One.", "Two."], "its messages")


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
    await stage.do("delete", **HERE)
    await stage.fake.push(delta("Back"))
    await stage.attempt("send", **HERE, text="Still there?")
    probe.equal((await stage.do("list")).get("conversations"), [], "its list")
    probe.equal((await stage.do("messages", **HERE)).get("messages"), [], "its messages")


@cases.add("delete.blocked", "A blocked delete keeps the conversation.", covers="A82")
async def blocked(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    block = stage.fake.about(
        "conversation.delete_blocked", runtime_namespace="kit", reason="r", message="m"
    )
    stage.fake.answers["conversation.delete"] = always(delta("Kept"), block)
    await stage.attempt("delete", **HERE)
    probe.equal(await stage.texts(), ["Kept"], "its messages")


@cases.add(
    "delete.not-synced-back",
    "A deleted conversation stays gone after a sync and a new socket.",
    covers="A81",
)
async def not_synced_back(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    await stage.fake.push(delta("Old"))
    await stage.do("delete", **HERE)
    await stage.fake.hang_up()
    await stage.sent("app.capabilities", 2)
    await stage.fake.push(
        stage.fake.about(
            "conversation.synced", after=MOMENT, cursor=MOMENT, messages=[said("m", "Back")]
        )
    )
    probe.equal((await stage.do("list")).get("conversations"), [], "its list")
    probe.equal(await stage.texts(), [], "its messages")


@cases.add(
    "sync.after-loss-of-several",
    "After a loss it catches up on each conversation whose answer was cut.",
    section="20",
    level="optional",
    covers="A39",
)
async def after_loss_of_several(stage: Stage, probe: Probe) -> None:
    fake, ids = stage.fake, {CONVERSATION, "conversation-2", "conversation-3"}
    await stage.chat()
    synced = fake.answers["conversation.sync"]
    fake.answers["conversation.sync"] = lambda request: [
        frame | {"conversation_id": request.get("conversation_id")} for frame in synced(request)
    ]
    await fake.push(*(delta("One, ", conversation=id) for id in sorted(ids)))
    await stage.settle()
    await fake.hang_up()
    await stage.sent("conversation.sync", len(ids))
    asked = {frame.get("conversation_id") for frame in fake.got("conversation.sync")}
    probe.equal(asked, ids, "the conversations that it syncs")


# Optional because the spec does not say which message such an event belongs to.
@cases.add(
    "stream.unnamed",
    "Deltas with no IDs go on the open answer, and begin another once that has completed.",
    section="17",
    level="optional",
    covers="A70 A71",
)
async def unnamed(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    for answer in ("ab", "cd", "ef"):
        pieces = (event("message.delta", delta=piece) for piece in answer)
        await stage.fake.push(*pieces, event("message.completed"))
    await stage.settle()
    probe.equal(await stage.texts(), ["ab", "cd", "ef"], "its messages")


@cases.add(
    "sync.merged",
    "Synced messages are kept once and in order, whatever it held of them before.",
    covers="A70 A78",
)
async def merged(stage: Stage, probe: Probe) -> None:
    fake = stage.fake
    await stage.chat()
    await fake.push(delta("One, "))
    await stage.settle()
    fake.history = [said("u", "Hello", "user"), said("m1", "One, two."), said("m2", "One, two.")]
    await stage.do("sync", **HERE)
    fake.history += [said("u2", "Hello", "user"), said("m3", "One")]
    await stage.do("sync", **HERE)
    held = (await stage.do("messages", **HERE)).get("messages")
    expected = [{"role": each["role"], "text": each["content"]} for each in fake.history]
    probe.equal(held, expected, "its messages")
