"""What a real editor does when its connection ends, and when it must end it."""

import asyncio

from moorage.conformance import Cases, Probe
from moorage.conformance.refine import samples as s
from moorage.conformance.refine.client.stage import FIXED, TEXT, Stage
from moorage.conformance.refine.client.subject import RICH, ClientUnderTest
from moorage.conformance.refine.client.twins import HARMLESS_CODES
from moorage.conformance.refine.wire import publish_for
from moorage.protocols.refine import messages as m

cases = Cases[ClientUnderTest]("14 Reconnect", hooks=RICH)


@cases.add(
    "restore.receipts",
    "Every pending receipt is restored, and none runs again.",
    covers="F35 F85 F88",
)
async def restores_receipts(client: ClientUnderTest, probe: Probe) -> None:
    stage, text = await Stage.set(client, probe), TEXT
    requests, pending = [], []
    for number in range(40):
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


@cases.add(
    "restore.newest",
    "Only the newest snapshot is restored, with no stale attention or check.",
    covers="F72 F88",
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


@cases.add(
    "restore.finished-check", "A check that has finished is not asked for again.", covers="F88"
)
async def forgets_finished_check(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    await stage.ask("check")
    for status, more in (("pending", {}), ("checking", {}), ("complete", {"coverage": "full"})):
        await stage.expect(m.RequestCheck)  # After the first time, it is the restored one.
        shown = s.presentation(status, stage.revision, **more)
        stage.emit(shown | {"checkId": status}, stage.cause)
        await asyncio.sleep(0.1)  # For the client to read it before the connection goes.
        await stage.reconnect(s.welcome(False))
        await stage.opening()
    again = [each for each in await stage.synchronise() if isinstance(each, m.RequestCheck)]
    probe.expect(not again, "no check", repr(again))


@cases.add(
    "restore.restart", "After a restart it reads the descriptor again.", covers="F41 F42 F89"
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


@cases.add("restore.final-rejection", "A rejection with no recovery is not retried.", covers="F43")
async def gives_up(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe, welcome=False)
    for reason in ("serverBusy", "engineUnavailable"):
        await stage.connect(s.rejected(reason, "retry"))
        stage.wire.stream.close()
    await stage.connect(s.rejected("invalidClient", "none"))
    stage.wire.stream.close()
    await asyncio.sleep(0.5)
    probe.expect(stage.endpoint.arrivals.empty(), "no further connection", "one")


_HARMLESS = s.body("actionCompleted", actionId="a1")


def _closing(name: str, rule: str, covers: str, event: s.Json, sequence: int) -> None:
    @cases.add(name, rule, section="10 Sequencing", covers=covers)
    async def closes(client: ClientUnderTest, probe: Probe) -> None:
        stage = await Stage.set(client, probe)
        for _ in range(9):
            stage.emit(s.presentation("pending", stage.revision) | {"checkId": "k1"})
        stage.wire.send(s.event(event, sequence))
        async with probe.waiting_for("the connection to close", 5):
            while await stage.wire.next("the connection to close"):
                pass


_closing("sequence.repeated", "It closes on a repeated sequence.", "F59", _HARMLESS, 10)
_closing("sequence.later-gap", "It closes on a gap after many events.", "F59", _HARMLESS, 12)
_closing(
    "fault.fatal",
    "It closes on a fatal fault.",
    "F94",
    s.body("fault", code="resourceLimit", fatal=True),
    11,
)


@cases.add(
    "restore.resumed", "Receipt, snapshot, attention and check, in order.", covers="F34 F85 F88"
)
async def restores_resumed(client: ClientUnderTest, probe: Probe) -> None:
    await _restores(client, probe, resumed=True)


@cases.add("restore.lost", "The receipts of a lost run are dropped.", covers="F89")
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


@cases.add("restore.new-run", "After newRun it has a new run ID; after retry, not.", covers="F90")
async def follows_recovery(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe, welcome=False)
    await stage.connect(s.rejected("runUnavailable", "retry"))
    first = stage.run_id
    await stage.reconnect(s.rejected("runUnavailable", "newRun"))
    probe.expect(stage.run_id == first, "the same run ID after retry", "another")
    await stage.reconnect(s.welcome())
    probe.expect(stage.run_id != first, "a new run ID after newRun", "the same")
    await stage.opening()


@cases.add(
    "restore.resync", "It sends a whole snapshot when asked.", covers="F71", section="11 Documents"
)
async def resynchronises(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    stage.emit(s.body("resyncRequired", reason="documentNotOpen"))
    await stage.opening()


@cases.add(
    "restore.undo", "An undo makes a new revision.", covers="F36 F37", section="6 Identifiers"
)
async def never_rebinds(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    revisions = {stage.revision}
    for text in (FIXED, TEXT):
        await stage.ask("edit", text=text)
        await stage.opening(text)
        revisions.add(stage.revision)
    probe.equal(len(revisions), 3, "the number of revisions")


@cases.add("fault.nonfatal", "A nonfatal fault ends nothing.", covers="F94", section="15 Faults")
async def survives_a_fault(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    for code in HARMLESS_CODES:
        stage.emit(s.body("fault", code=code, fatal=False))
    await stage.receipt(await stage.asked_to_apply(), "applied")
