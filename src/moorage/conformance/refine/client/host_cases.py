"""Real Apply and reconnection, which no scripted adapter can show."""

import asyncio

from moorage.conformance import Cases, Probe
from moorage.conformance.refine import samples as s
from moorage.conformance.refine.client.stage import EDITS, FIXED, TEXT, Stage
from moorage.conformance.refine.client.subject import RICH, ClientUnderTest
from moorage.conformance.refine.client.twins import HARMLESS_CODES
from moorage.conformance.refine.wire import publish_for
from moorage.protocols.refine import messages as m

applying = Cases[ClientUnderTest]("13 Apply")
restoring = Cases[ClientUnderTest]("14 Reconnect")


@applying.add(
    "apply.whole",
    "All edits are made at once, in UTF-16 coordinates.",
    covers="F38 F84",
    hooks=RICH,
)
async def applies_whole(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    before = stage.revision
    receipt = await stage.receipt(await stage.asked_to_apply(), "applied")
    after = probe.present(receipt.outcome.snapshot, "a snapshot")
    probe.equal(after.sources[0].text, FIXED, "the receipt's text")
    probe.expect(after.revision != before, "a new revision", "the old one")
    await stage.holds(FIXED, 1)


@applying.add(
    "apply.mismatch",
    "If one expected text is wrong, no edit is made.",
    covers="F83 F84",
    hooks=RICH,
)
async def refuses_mismatch(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    request = await stage.asked_to_apply(EDITS[0], s.edit(3, "tah", "the"))
    await stage.receipt(request, "rejected", "textMismatch")
    await stage.holds(TEXT, 0)


@applying.add(
    "apply.stale", "A request for an older revision changes nothing.", covers="F83", hooks=RICH
)
async def refuses_stale(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    request = await stage.asked_to_apply()
    await stage.ask("edit", text=f"{TEXT} More.")
    await stage.opening(f"{TEXT} More.")
    await stage.receipt(request, "rejected", "staleRevision")
    await stage.holds(f"{TEXT} More.", 0)


@applying.add("apply.once", "A transaction that comes twice runs once.", covers="F85", hooks=RICH)
async def applies_once(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    request = await stage.asked_to_apply(s.edit(3, "", "a "))
    first = await stage.receipt(request, "applied")
    stage.emit(request)
    stage.emit(s.body("resyncRequired", reason="documentNotOpen"))  # Its answer marks the end.
    while not isinstance(command := await stage.next("the snapshot"), m.OpenDocument):
        if isinstance(command, m.CompleteApply):
            probe.expect(command == first, "the first receipt again, or none", "another receipt")
    await stage.holds(TEXT.replace(" ", " a ", 1), 1)


def _editing(name: str, rule: str, covers: str, text: str, edits: list[s.Json], after: str) -> None:
    @applying.add(f"apply.{name}", rule, covers=covers, hooks=RICH)
    async def check(client: ClientUnderTest, probe: Probe) -> None:
        stage = await Stage.set(client, probe, text=TEXT + text)
        shift = s.units(TEXT)
        moved = [
            e | {"range": s.span(e["range"]["location"] + shift, e["range"]["length"])}
            for e in edits
        ]
        stage.emit(await stage.asked_to_apply(*moved))
        outcome = (await stage.expect(m.CompleteApply)).outcome
        probe.equal(outcome.status == "applied", after != text, "whether it says `applied`")
        await stage.holds(TEXT + after, int(after != text))


_editing(
    "many",
    "Hundreds of edits are made as one.",
    "F38 F84",
    "🙂ab" * 300,
    [s.edit(4 * n + 2, "a", "xyz") for n in reversed(range(300))],
    "🙂xyzb" * 300,
)
_editing(
    "touching",
    "Edits may touch, delete, and insert at the very end.",
    "F80 F84",
    "a🙂c",
    [s.edit(4, "", "!"), s.edit(3, "c", ""), s.edit(1, "🙂", "😀😀"), s.edit(0, "a", "A")],
    "A😀😀!",
)
_editing(
    "graphemes",
    "An edit may begin or end inside a grapheme cluster.",
    "F40",
    "e\u0301 👩\u200d🚀",
    [s.edit(5, "\u200d", " "), s.edit(1, "\u0301", "\u0300")],
    "e\u0300 👩 🚀",
)
_editing(
    "line-endings",
    "No line ending or separator is changed, or miscounted.",
    "F29 F38",
    "a\r\nb\rc\nd\u2028e\r\n",
    [s.edit(9, "e", "E"), s.edit(5, "c", "C"), s.edit(3, "b", "B")],
    "a\r\nB\rC\nd\u2028E\r\n",
)
_editing(
    "split-pair",
    "An insertion inside a surrogate pair changes nothing.",
    "F39",
    "a🙂",
    [s.edit(2, "", "x")],
    "a🙂",
)
_editing(
    "past-the-end",
    "An insertion past the end changes nothing.",
    "F38 F83",
    "ab",
    [s.edit(3, "", "x")],
    "ab",
)
_editing(
    "first-mismatch",
    "A wrong first edit stops the others.",
    "F83 F84",
    "abc",
    [s.edit(2, "C", "x"), s.edit(0, "a", "y")],
    "abc",
)
_editing(
    "unnormalised",
    "Expected text is compared exactly, and not normalised.",
    "F83",
    "\u212b",
    [s.edit(0, "\u00c5", "x")],
    "\u212b",
)


@applying.add(
    "apply.other-source",
    "A request for a source that is not there changes nothing.",
    covers="F83",
    hooks=RICH,
)
async def refuses_other_source(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    request = await stage.asked_to_apply()
    stage.emit(request | {"request": request["request"] | {"sourceId": "Document"}})
    outcome = (await stage.expect(m.CompleteApply)).outcome
    probe.expect(outcome.status != "applied", "a refusal", outcome.status)
    await stage.holds(TEXT, 0)


@applying.add(
    "apply.replaced",
    "A later presentation takes the place of an earlier one.",
    covers="F78 F79",
    hooks=RICH,
)
async def replaces_presentations(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    stage.emit(
        s.presentation("checking", stage.revision, suggestions=[s.suggestion(15)])
        | {"checkId": "k0"}
    )
    await stage.receipt(await stage.asked_to_apply(), "applied")


@restoring.add(
    "restore.receipts",
    "Every pending receipt is restored, and none runs again.",
    covers="F35 F85 F88",
    hooks=RICH,
)
async def restores_receipts(client: ClientUnderTest, probe: Probe) -> None:
    stage, text = await Stage.set(client, probe), TEXT
    requests, pending = [], []
    for number in range(24):
        requests.append(await stage.asked_to_apply(s.edit(s.units(text), "", "!")))
        receipt, text = await stage.receipt(requests[-1], "applied"), f"{text}!"
        if number % 4:
            pending.append(receipt.transaction_id)
        else:
            stage.emit(s.body("actionCompleted", actionId=requests[-1]["actionId"]))
    await stage.synchronise(text)
    await stage.reconnect(s.welcome(True))
    restored = []
    while isinstance(command := await stage.next("a receipt or the snapshot"), m.CompleteApply):
        restored.append(command.transaction_id)
    probe.equal([each for each in restored if each in pending], pending, "the pending receipts")
    for request in requests:  # With the current revision, so that only its memory can stop them.
        stage.emit(request | {"request": request["request"] | {"expectedRevision": stage.revision}})
    await stage.synchronise(text)
    await stage.holds(text, len(requests))


@restoring.add(
    "restore.newest",
    "Only the newest snapshot is restored, with no stale attention or check.",
    covers="F72 F88",
    hooks=RICH,
)
async def restores_newest(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    await stage.ask("attend", caret=20)
    await stage.ask("check")
    await stage.expect(m.RequestCheck)
    stage.wire.stream.close()
    for text in ("One.", "Two."):
        await stage.ask("edit", text=text)
    await stage.connect(s.welcome(True))
    await stage.opening("Two.")
    for command in await stage.synchronise("Two."):
        is_stale = isinstance(command, m.UpdateAttention) and command.attention.caret_offset == 20
        probe.expect(not is_stale, "no attention from an older revision", repr(command))


@restoring.add(
    "restore.finished-check",
    "A check that has finished is not asked for again.",
    covers="F88",
    hooks=RICH,
)
async def forgets_finished_check(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    for ending in (None, s.presentation("complete", stage.revision, coverage="full")):
        if ending is None:
            await stage.ask("check")
        await stage.expect(m.RequestCheck)  # The second time, it is the restored one.
        stage.emit(
            (ending or s.presentation("checking", stage.revision))
            | {"checkId": f"k{bool(ending)}"},
            stage.cause,
        )
        await asyncio.sleep(0.1)  # For the client to read it before the connection goes.
        await stage.reconnect(s.welcome(False))
        await stage.opening()
    again = [each for each in await stage.synchronise() if isinstance(each, m.RequestCheck)]
    probe.expect(not again, "no check", repr(again))


@restoring.add(
    "restore.restart",
    "After a restart it reads the descriptor again.",
    covers="F41 F42 F89",
    hooks=RICH,
)
async def follows_a_restart(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    await stage.receipt(await stage.asked_to_apply(), "applied")
    relaunched = await publish_for(probe)
    relaunched.descriptor.replace(stage.endpoint.descriptor)
    stage.endpoint = relaunched
    await stage.reconnect(s.welcome())
    await stage.opening(FIXED)
    await stage.synchronise(FIXED)
    await stage.holds(FIXED, 1)


@restoring.add(
    "restore.final-rejection",
    "A rejection with no recovery is not retried.",
    covers="F43",
    hooks=RICH,
)
async def gives_up(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe, welcome=False)
    for reason in ("serverBusy", "engineUnavailable"):
        await stage.connect(s.rejected(reason, "retry"))
        stage.wire.stream.close()
    await stage.connect(s.rejected("invalidClient", "none"))
    stage.wire.stream.close()
    await asyncio.sleep(0.5)
    probe.expect(stage.endpoint.arrivals.empty(), "no further connection", "one")


def _closing(name: str, rule: str, covers: str, event: s.Json, sequence: int) -> None:
    @restoring.add(name, rule, section="10 Sequencing", covers=covers, hooks=RICH)
    async def closes(client: ClientUnderTest, probe: Probe) -> None:
        stage = await Stage.set(client, probe)
        for _ in range(9):
            stage.emit(s.presentation("pending", stage.revision) | {"checkId": "k1"})
        stage.wire.send(s.event(event, sequence))
        async with probe.waiting_for("the connection to close", 5):
            while await stage.wire.next("the connection to close"):
                pass


_HARMLESS = s.body("actionCompleted", actionId="a1")
_closing("sequence.repeated", "It closes on a repeated sequence.", "F59", _HARMLESS, 10)
_closing("sequence.later-gap", "It closes on a gap after many events.", "F59", _HARMLESS, 12)
_closing(
    "fault.fatal",
    "It closes on a fatal fault.",
    "F94",
    s.body("fault", code="resourceLimit", fatal=True),
    11,
)


@restoring.add(
    "restore.resumed",
    "Receipt, snapshot, attention and check, in order.",
    covers="F34 F85 F88",
    hooks=RICH,
)
async def restores_resumed(client: ClientUnderTest, probe: Probe) -> None:
    await _restores(client, probe, resumed=True)


@restoring.add("restore.lost", "The receipts of a lost run are dropped.", covers="F89", hooks=RICH)
async def restores_lost(client: ClientUnderTest, probe: Probe) -> None:
    await _restores(client, probe, resumed=False)


async def _restores(client: ClientUnderTest, probe: Probe, resumed: bool) -> None:
    stage = await Stage.set(client, probe)
    receipt, run_id = await stage.receipt(await stage.asked_to_apply(), "applied"), stage.run_id
    await stage.ask("attend", caret=4)
    await stage.ask("check")
    await stage.expect(m.RequestCheck)
    await stage.reconnect(s.welcome(resumed))
    probe.expect(stage.run_id == run_id, "the same run ID", "another")
    if resumed:
        again = await stage.next("the receipt")
        probe.expect(again == receipt, "the pending receipt first", type(again).__name__)
    await stage.opening(FIXED)
    for kind in (m.UpdateAttention, m.RequestCheck):
        command = await stage.next(kind.__name__)
        probe.expect(isinstance(command, kind), kind.__name__, type(command).__name__)
    await stage.holds(FIXED, 1)


@restoring.add(
    "restore.new-run",
    "After newRun it has a new run ID; after retry, not.",
    covers="F90",
    hooks=RICH,
)
async def follows_recovery(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe, welcome=False)
    await stage.connect(s.rejected("runUnavailable", "retry"))
    first = stage.run_id
    await stage.reconnect(s.rejected("runUnavailable", "newRun"))
    probe.expect(stage.run_id == first, "the same run ID after retry", "another")
    await stage.reconnect(s.welcome())
    probe.expect(stage.run_id != first, "a new run ID after newRun", "the same")
    await stage.opening()


@restoring.add(
    "restore.resync",
    "It sends a whole snapshot when asked.",
    covers="F71",
    section="11 Documents",
    hooks=RICH,
)
async def resynchronises(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    stage.emit(s.body("resyncRequired", reason="documentNotOpen"))
    await stage.opening()


@restoring.add(
    "restore.undo",
    "An undo makes a new revision.",
    covers="F36 F37",
    section="6 Identifiers",
    hooks=RICH,
)
async def never_rebinds(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    revisions = {stage.revision}
    for text in (FIXED, TEXT):
        await stage.ask("edit", text=text)
        await stage.opening(text)
        revisions.add(stage.revision)
    probe.equal(len(revisions), 3, "the number of revisions")


@restoring.add(
    "fault.nonfatal",
    "A nonfatal fault ends nothing.",
    covers="F94",
    section="15 Faults",
    hooks=RICH,
)
async def survives_a_fault(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    for code in HARMLESS_CODES:
        stage.emit(s.body("fault", code=code, fatal=False))
    await stage.receipt(await stage.asked_to_apply(), "applied")
