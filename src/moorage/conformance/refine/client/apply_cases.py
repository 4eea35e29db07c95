"""A real editor's Apply, which no scripted adapter can show."""

from moorage.conformance import Cases, Probe
from moorage.conformance.refine import samples as s
from moorage.conformance.refine.client.stage import EDITS, FIXED, TEXT, Stage
from moorage.conformance.refine.client.subject import RICH, ClientUnderTest
from moorage.protocols.refine import messages as m

cases = Cases[ClientUnderTest]("13 Apply", hooks=RICH)


@cases.add("apply.whole", "All edits are made at once, in UTF-16 coordinates.", covers="F38 F84")
async def applies_whole(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    before = stage.revision
    receipt = await stage.receipt(await stage.asked_to_apply(), "applied")
    after = probe.present(receipt.outcome.snapshot, "a snapshot")
    probe.equal(after.sources[0].text, FIXED, "the receipt's text")
    probe.expect(after.revision != before, "a new revision", "the old one")
    await stage.holds(FIXED, 1)


@cases.add("apply.mismatch", "If one expected text is wrong, no edit is made.", covers="F83 F84")
async def refuses_mismatch(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    request = await stage.asked_to_apply(EDITS[0], s.edit(3, "tah", "the"))
    await stage.receipt(request, "rejected", "textMismatch")
    await stage.holds(TEXT, 0)


@cases.add("apply.stale", "A request for an older revision changes nothing.", covers="F83")
async def refuses_stale(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    request = await stage.asked_to_apply()
    await stage.ask("edit", text=f"{TEXT} More.")
    await stage.opening(f"{TEXT} More.")
    await stage.receipt(request, "rejected", "staleRevision")
    await stage.holds(f"{TEXT} More.", 0)


@cases.add("apply.once", "A transaction that comes twice runs once.", covers="F85")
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
    @cases.add(f"apply.{name}", rule, covers=covers)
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


@cases.add(
    "apply.start",
    "An edit may begin at the very start, and may cover the whole text.",
    covers="F38 F84",
)
async def applies_at_the_start(client: ClientUnderTest, probe: Probe) -> None:
    steps = [("", "A", f"A{TEXT}"), (f"A{TEXT}", TEXT, TEXT), (TEXT, "", "")]
    stage = await Stage.set(client, probe)
    for count, (old, new, after) in enumerate(steps, 1):
        await stage.receipt(await stage.asked_to_apply(s.edit(0, old, new)), "applied")
        await stage.holds(after, count)


@cases.add(
    "apply.other-source", "A request for a source that is not there changes nothing.", covers="F83"
)
async def refuses_other_source(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    request = await stage.asked_to_apply()
    stage.emit(request | {"request": request["request"] | {"sourceId": "Document"}})
    outcome = (await stage.expect(m.CompleteApply)).outcome
    probe.expect(outcome.status != "applied", "a refusal", outcome.status)
    await stage.holds(TEXT, 0)


@cases.add(
    "apply.replaced", "A later presentation takes the place of an earlier one.", covers="F78 F79"
)
async def replaces_presentations(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    stage.emit(
        s.presentation("checking", stage.revision, suggestions=[s.suggestion(15)])
        | {"checkId": "k0"}
    )
    await stage.receipt(await stage.asked_to_apply(), "applied")


@cases.add(
    "apply.unasked-presentation",
    "A presentation is accepted with no check asked for, whichever command it names as its cause.",
    covers="F78",
    section="12 Presentation",
)
async def takes_an_unasked_presentation(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    shown = s.presentation("complete", stage.revision, coverage="full")
    stage.emit(shown | {"checkId": "k0"}, stage.cause)
    await stage.receipt(await stage.asked_to_apply(), "applied")


def _refusing(status: str, reason: str | None = None) -> None:
    names = {"readOnly": "read-only", "nonAtomic": "non-atomic"}
    names |= {"staleRevision": "stale-at-last", "textMismatch": "mismatch-at-last"}
    name = names.get(reason or "", status)

    @cases.add(
        f"apply.{name}", "An editor's failure is reported, and not tried again.", covers="F84 F85"
    )
    async def check(client: ClientUnderTest, probe: Probe) -> None:
        stage = await Stage.set(client, probe, needs="refuse")
        outcome = {"status": status} | ({"reason": reason} if reason else {})
        await stage.ask("refuse", outcome=outcome)
        request = await stage.asked_to_apply()
        await stage.receipt(request, status, reason)
        stage.emit(request)
        await stage.synchronise()
        await stage.holds(TEXT, 0)
        await stage.receipt(await stage.asked_to_apply(), "applied")


_refusing("unsupported", "readOnly")
_refusing("unsupported", "nonAtomic")
_refusing("rejected", "staleRevision")
_refusing("rejected", "textMismatch")
_refusing("unavailable")
_refusing("indeterminate")


@cases.add(
    "apply.late-presentation",
    "A presentation of an earlier, longer text is accepted.",
    covers="F78",
    section="12 Presentation",
)
async def takes_a_late_presentation(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    late = s.presentation(
        "complete", stage.revision, coverage="full", suggestions=[s.suggestion(15)]
    )
    await stage.ask("edit", text="Hi.")
    await stage.opening("Hi.")
    stage.emit(late | {"checkId": "late"})
    await stage.synchronise("Hi.")


@cases.add(
    "apply.second-transaction",
    "A further transaction for an action that has had one gets a receipt too.",
    covers="F84",
)
async def answers_every_transaction(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    await stage.receipt(request := await stage.asked_to_apply(), "applied")
    await stage.receipt(request | {"transactionId": "second"}, "rejected", "staleRevision")
    await stage.holds(FIXED, 1)


@cases.add(
    "apply.read-back",
    "A receipt has the text that the editor really holds, and no success if that is unchanged.",
    covers="F84",
)
async def reads_back(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe, needs="miswrite")
    for text in (TEXT, f"{FIXED} And more."):
        await stage.ask("miswrite", text=text)
        stage.emit(await stage.asked_to_apply())
        outcome = (await stage.expect(m.CompleteApply)).outcome
        kept = outcome.snapshot.sources[0].text if outcome.snapshot else text
        probe.equal(kept, text, "the receipt's snapshot")
        probe.expect(outcome.status != "applied" or text != TEXT, "no success", outcome.status)
        await stage.synchronise(text)
