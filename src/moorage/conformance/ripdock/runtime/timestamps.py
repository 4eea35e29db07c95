"""Cases on the times that a Runtime gives and reads.

They are optional, because the spec gives these members a meaning but no rule for their values.
"""

import time

from moorage.conformance import Cases, Probe
from moorage.conformance.ripdock.frames import Json
from moorage.conformance.ripdock.runtime.bench import Bench
from moorage.conformance.ripdock.runtime.conversations import listed, synced
from moorage.conformance.ripdock.runtime.files import offered, ready
from moorage.protocols.ripdock.times import SECOND, nanoseconds

cases = Cases[Bench]("11 Events")

_SKEW = 600  # Twice the difference between the clocks that a resume allows.


def _seconds_ahead(timestamp: str) -> float:
    return nanoseconds(timestamp) / SECOND - time.time()


def _has_not_expired(probe: Probe, transfer: Json) -> None:
    if (expiry := transfer.get("expires_at")) is None:
        probe.skip("The Runtime does not say when a transfer expires.")
    probe.expect(_seconds_ahead(expiry) > -_SKEW, "an expires_at that is yet to come", expiry)


@cases.add(
    "times.upload",
    "A new upload has not expired.",
    level="optional",
    covers="R157",
    hooks="approve",
)
async def upload_expiry(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    _has_not_expired(probe, await ready(bench, peer, await bench.conversation(peer), 1))


@cases.add(
    "times.artifact",
    "A new artifact has not expired.",
    level="optional",
    covers="R174",
    hooks="approve prompt:artifact",
)
async def artifact_expiry(bench: Bench, probe: Probe) -> None:
    _has_not_expired(probe, (await offered(bench))[1])


@cases.add(
    "times.history",
    "A new conversation and its messages have the present time.",
    level="optional",
    covers="R127 R132",
    hooks="approve",
)
async def history_times(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    conversation = await bench.conversation(peer)
    await peer.ask(bench.message(peer, conversation), "message.completed")
    summary = probe.present((await listed(peer, probe)).get(conversation), "it to be listed")
    for each in (summary, *(await synced(peer, probe, conversation))["messages"]):
        for name in each.keys() & {"created_at", "updated_at"}:
            probe.expect(abs(_seconds_ahead(each[name])) < _SKEW, f"a recent {name}", each[name])


@cases.add(
    "times.decimals",
    "A cursor means the same with any number of decimals.",
    level="optional",
    covers="R130 R131",
    hooks="approve",
)
async def decimals(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    conversation = await bench.conversation(peer)
    for _ in range(2):
        await peer.ask(bench.message(peer, conversation), "message.completed")
    messages = (await synced(peer, probe, conversation))["messages"]
    for message in messages:
        whole, _, fraction = message["created_at"].removesuffix("Z").partition(".")
        for after in (f"{whole}.{fraction:0<9}Z", f"{whole}.{fraction[:1] or 0}Z", f"{whole}Z"):
            moment, rest = nanoseconds(after), await synced(peer, probe, conversation, after)
            later = [each for each in messages if nanoseconds(each["created_at"]) > moment]
            # A Runtime may repeat the messages of that very moment.
            seen = [each for each in rest["messages"] if nanoseconds(each["created_at"]) != moment]
            probe.equal(seen, later, f"what follows {after}")
