"""Real Apply and reconnection, which no scripted adapter can show."""

from moorage.conformance import Cases, Probe
from moorage.conformance.refine import samples as s
from moorage.conformance.refine.client.stage import EDITS, FIXED, TEXT, Stage
from moorage.conformance.refine.client.subject import RICH, ClientUnderTest
from moorage.protocols.refine import messages as m

applying = Cases[ClientUnderTest]("13 Apply")
restoring = Cases[ClientUnderTest]("14 Reconnect")


@applying.add("apply.whole", "All edits are made at once, in UTF-16 coordinates.", hooks=RICH)
async def applies_whole(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    receipt = await stage.receipt(await stage.asked_to_apply(), "applied")
    after = probe.present(receipt.outcome.snapshot, "a snapshot")
    probe.equal(after.sources[0].text, FIXED, "the receipt's text")
    probe.expect(after.revision != stage.revision, "a new revision", "the old one")
    await stage.holds(FIXED, 1)


@applying.add("apply.mismatch", "If one expected text is wrong, no edit is made.", hooks=RICH)
async def refuses_mismatch(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    request = await stage.asked_to_apply(EDITS[0], s.edit(3, "tah", "the"))
    await stage.receipt(request, "rejected", "textMismatch")
    await stage.holds(TEXT, 0)


@applying.add("apply.stale", "A request for an older revision changes nothing.", hooks=RICH)
async def refuses_stale(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    request = await stage.asked_to_apply()
    await stage.ask("edit", text=f"{TEXT} More.")
    await stage.opening(f"{TEXT} More.")
    await stage.receipt(request, "rejected", "staleRevision")
    await stage.holds(f"{TEXT} More.", 0)


@applying.add("apply.once", "A transaction that comes twice runs once.", hooks=RICH)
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


@restoring.add("restore.resumed", "Receipt, snapshot, attention and check, in order.", hooks=RICH)
async def restores_resumed(client: ClientUnderTest, probe: Probe) -> None:
    await _restores(client, probe, resumed=True)


@restoring.add("restore.lost", "The receipts of a lost run are dropped.", hooks=RICH)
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


@restoring.add("restore.new-run", "After newRun it has a new run ID; after retry, not.", hooks=RICH)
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
    "restore.resync", "It sends a whole snapshot when asked.", section="11 Documents", hooks=RICH
)
async def resynchronises(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    stage.emit(s.body("resyncRequired", reason="documentNotOpen"))
    await stage.opening()


@restoring.add("restore.undo", "An undo makes a new revision.", section="6 Identifiers", hooks=RICH)
async def never_rebinds(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    revisions = {stage.revision}
    for text in (FIXED, TEXT):
        await stage.ask("edit", text=text)
        await stage.opening(text)
        revisions.add(stage.revision)
    probe.equal(len(revisions), 3, "the number of revisions")


@restoring.add("fault.nonfatal", "A nonfatal fault ends nothing.", section="15 Faults", hooks=RICH)
async def survives_a_fault(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    stage.emit(s.body("fault", code="internalError", fatal=False))
    await stage.receipt(await stage.asked_to_apply(), "applied")
