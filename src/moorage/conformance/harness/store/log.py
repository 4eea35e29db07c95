"""The log, the records that follow from it, the lease and the blobs."""

import asyncio
import hashlib

from moorage.conformance import Cases, Probe
from moorage.conformance.harness.store.bench import SESSION, STARTED, Bench
from moorage.core import events
from moorage.core.errors import LeaseError, NotFoundError, StateError
from moorage.core.model import Usage
from moorage.core.store import Commit

cases = Cases[Bench](section="workspace-format.md 2")


@cases.add(
    "store.log.numbering", "Each session counts its events from 1, with no gap.", covers="WF-1"
)
async def numbering(bench: Bench, probe: Probe) -> None:
    await bench.say(None, events.SessionStarted("ask"), session="s_two")
    returned = await bench.say("t_a", STARTED, events.TextDelta("é\n"))
    stored = await bench.store.read_events(SESSION)
    probe.equal([event.seq for event in stored], [1, 2, 3], "the first session's numbers")
    probe.equal([e.seq for e in await bench.store.read_events("s_two")], [1], "the second's")
    probe.equal(stored[1:], returned, "what is read, beside what the commit returned")
    last = stored[-1]
    envelope = (last.v, last.session, last.turn, last.type, last.data)
    probe.equal(
        envelope, (1, SESSION, "t_a", "text.delta", events.TextDelta("é\n")), "the envelope"
    )


@cases.add("store.log.atomic", "A commit is stored whole or not at all.", covers="WF-2")
async def atomic(bench: Bench, probe: Probe) -> None:
    with probe.raises(StateError, "a commit with an illegal last event to be refused"):
        await bench.say("t_a", STARTED, events.TurnCompleted(), events.TurnCancelled())
    probe.equal(await bench.types(), ["session.started"], "the log")
    probe.equal(await bench.store.turn("t_a"), None, "the turn's record")


@cases.add("store.log.order", "Commits take effect in the order of the calls.", covers="WF-3")
async def order(bench: Bench, probe: Probe) -> None:
    await bench.say("t_a", STARTED)
    deltas = [events.TextDelta(str(number)) for number in range(30)]
    await asyncio.gather(*(bench.say("t_a", delta) for delta in deltas))
    probe.equal([e.data for e in await bench.store.read_events(SESSION, 2)], deltas, "the events")


@cases.add("store.log.lasting", "What was committed outlasts the handle.", covers="WF-4")
async def lasting(bench: Bench, probe: Probe) -> None:
    await bench.say("t_a", STARTED)
    before, identity = await bench.store.read_events(SESSION), bench.store.id
    await bench.reopen()
    probe.equal(await bench.store.read_events(SESSION), before, "the log after opening again")
    probe.equal(bench.store.id, identity, "the workspace's ID")


@cases.add("store.log.filters", "Reading honours its cursor and filters.", covers="WF-5")
async def filters(bench: Bench, probe: Probe) -> None:
    for turn in ("t_a", "t_b"):
        await bench.say(turn, STARTED, events.TextDelta("x"), events.TurnCompleted())
    read = bench.store.read_events
    for found, expected, what in (
        (await read(SESSION, 5), [6, 7], "after 5"),
        (await read(SESSION, 1, limit=2), [2, 3], "after 1, limit 2"),
        (await read(SESSION, turn="t_b"), [5, 6, 7], "of the second turn"),
        (await read(SESSION, types=["text.delta"], limit=1), [3], "of one type, limit 1"),
        (await read("s_none"), [], "of an unknown session"),
    ):
        probe.equal([event.seq for event in found], expected, f"the events {what}")


@cases.add("store.log.waiting", "A waiting reader learns of new events.", covers="WF-6")
async def waiting(bench: Bench, probe: Probe) -> None:
    other = await bench.another()

    async def follow() -> None:
        while not await other.read_events(SESSION, 1):
            await other.wait_for_events(SESSION, 1)

    async with probe.waiting_for("wait_for_events to return"):
        await other.wait_for_events(SESSION, 0)
        await asyncio.gather(follow(), bench.say("t_a", STARTED))


@cases.add("store.log.lifecycle", "An event that is out of turn is refused.", covers="WF-7")
async def lifecycle(bench: Bench, probe: Probe) -> None:
    await bench.say("t_done", STARTED, events.TurnCompleted())
    await bench.say("t_waits", STARTED, events.TurnWaiting("x"))
    refused: list[tuple[str, str | None, events.EventData]] = [
        ("s_new", "t_new", STARTED),
        (SESSION, None, events.SessionStarted("auto")),
        (SESSION, "t_new", events.TextDelta("x")),
        (SESSION, "t_done", events.TextDelta("x")),
        (SESSION, "t_done", events.TurnCancelled()),
        (SESSION, "t_waits", events.TurnCompleted()),
    ]
    for session, turn, payload in refused:
        with probe.raises(StateError, f"{payload.type} to be refused in {session}, {turn}"):
            await bench.say(turn, payload, session=session)


@cases.add("store.records.sessions", "A session's record follows its events.", covers="WF-8")
async def sessions(bench: Bench, probe: Probe) -> None:
    spent = events.UsageReported(Usage(3, 4), Usage(3, 4))
    await bench.say("t_a", STARTED, spent, spent)
    await bench.say(None, events.SessionUpdated(mode="ask"))
    await bench.say(None, events.SessionStarted("auto"), session="s_two")
    info = probe.present(await bench.store.session(SESSION), "the session's record")
    seen = (info.title, info.mode, info.usage, info.last_seq)
    probe.equal(seen, ("Go", "ask", Usage(6, 8), 5), "its title, mode, usage and last seq")
    probe.equal([s.id for s in await bench.store.sessions()], ["s_two", SESSION], "the list")


@cases.add("store.records.turns", "A turn's record follows its events.", covers="WF-9")
async def turns(bench: Bench, probe: Probe) -> None:
    await bench.say("t_a", STARTED, events.TurnFailed("model", "No"))
    await bench.say("t_b", STARTED, events.TurnInterrupted())
    listed = [(t.id, t.state, t.first_seq) for t in await bench.store.turns(SESSION)]
    probe.equal(listed, [("t_b", "interrupted", 4), ("t_a", "failed", 2)], "the turns")
    probe.equal([t.id for t in await bench.store.turns(states=["failed"])], ["t_a"], "the failed")
    probe.equal([t.id for t in await bench.store.turns(limit=1)], ["t_b"], "the newest")


@cases.add("store.records.approvals", "An approval is pending until decided.", covers="WF-10")
async def approvals(bench: Bench, probe: Probe) -> None:
    requests = [events.ApprovalRequested(name, "files", name, "rm a", ()) for name in "abc"]
    await bench.say("t_a", STARTED, *requests, events.ApprovalDecided("b", True))
    await bench.reopen()
    pending = [event.data for event in await bench.store.pending_approvals()]
    probe.equal(pending, requests[::2], "the pending approvals")


@cases.add("store.records.recovery", "A running turn is reported for recovery.", covers="WF-11")
async def recovery(bench: Bench, probe: Probe) -> None:
    await bench.say("t_a", STARTED, events.TurnWaiting("x"))
    probe.equal(await bench.store.needs_recovery(), False, "needs_recovery with a waiting turn")
    await bench.say("t_a", events.TurnResumed())
    await bench.reopen()
    probe.equal(await bench.store.needs_recovery(), True, "needs_recovery with a running turn")


_LEASE = "workspace-format.md 3"


@cases.add("store.lease.exclusive", "One handle has the lease.", covers="WF-12", section=_LEASE)
async def exclusive(bench: Bench, probe: Probe) -> None:
    other = await bench.another()
    probe.equal(await other.try_lease(), False, "a second handle's try_lease")
    await bench.store.release_lease()
    probe.equal(await other.try_lease(), True, "try_lease after a release")
    await other.commit(Commit(SESSION, "t_a", [STARTED]))
    await other.release_lease()
    await bench.store.try_lease()
    [event] = await bench.say("t_a", events.TurnCompleted())
    probe.equal(event.seq, 3, "the next seq, after another handle wrote")


@cases.add("store.lease.fence", "Only the holder may commit.", covers="WF-13", section=_LEASE)
async def fence(bench: Bench, probe: Probe) -> None:
    await bench.store.release_lease()
    await (await bench.another()).try_lease()
    with probe.raises(LeaseError, "a former holder's commit to be refused"):
        await bench.say("t_a", STARTED)
    probe.equal(await bench.types(), ["session.started"], "the log, read without the lease")


@cases.add("store.lease.freed", "A closed handle holds nothing.", covers="WF-14", section=_LEASE)
async def freed(bench: Bench, probe: Probe) -> None:
    await bench.reopen()
    probe.equal(await bench.store.try_lease(), True, "try_lease after the holder closed")


_BLOBS = "workspace-format.md 4"


@cases.add("store.blobs.content", "A blob is named by its digest.", covers="WF-15", section=_BLOBS)
async def content(bench: Bench, probe: Probe) -> None:
    for data in (b"", b"\0\xff small", bytes(range(256)) * 5000):
        (path := probe.scratch() / "content").write_bytes(data)
        batch, digest = bench.store.blob_batch(), hashlib.sha256(data).hexdigest()
        with path.open("rb") as file:
            probe.equal(batch.put_file(file.fileno()), (digest, len(data)), "put_file's answer")
        probe.equal(batch.put(data), digest, "put's answer")
        probe.expect(batch.read(digest) == data, "the batch to read its own blob", "other bytes")
        await bench.store.commit(Commit(SESSION, None, [events.SessionUpdated()], batch.held))
        other = await bench.another()
        probe.expect(await other.read_blob(digest) == data, "the same bytes", "other bytes")
        probe.equal(await other.read_blob(digest, 3, 4), data[3:7], "four bytes from offset 3")


@cases.add("store.blobs.unknown", "An unknown blob is an error.", covers="WF-16", section=_BLOBS)
async def unknown(bench: Bench, probe: Probe) -> None:
    for name in ("0" * 64, "../manifest.json", ""):
        with probe.raises(NotFoundError, f"no blob named {name!r}"):
            await bench.store.read_blob(name)
