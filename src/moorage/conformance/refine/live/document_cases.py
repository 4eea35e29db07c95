"""Documents, checks and actions."""

import re
from typing import get_args

from moorage.conformance import Cases, Probe
from moorage.conformance.refine import samples as s
from moorage.conformance.refine.live.driver import FLAWED, Live
from moorage.protocols.refine import messages as m
from moorage.protocols.refine.coordinates import edited
from moorage.protocols.refine.presentation import ExplanationStarted, ExplanationStreaming
from moorage.protocols.refine.values import MAX_SOURCE_BYTES, Syntax

documents = Cases[Live]("11 Documents")
actions = Cases[Live]("13 Apply")

_SECOND = s.units(FLAWED[: FLAWED.index("We")])


def _replace(revision: str, text: str, syntax: str = "plainText") -> s.Json:
    return s.body("replaceDocument", snapshot=s.snapshot(revision, text, syntax=syntax))


@documents.add(
    "document.accepted",
    "A snapshot of one or two sources is accepted, in any syntax.",
    covers="F30 F56 F60",
)
async def accepts(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    for syntax in get_args(Syntax):
        await talk.open(syntax, FLAWED, "A title", syntax=syntax, how="replaceDocument")


@documents.add(
    "document.size",
    "A source of 1 MiB is accepted; a larger is not.",
    covers="F30",
    section="6 Limits",
)
async def keeps_to_the_limit(server: Live, probe: Probe) -> None:
    talk = await server.opened(" " * MAX_SOURCE_BYTES)
    talk.send(_replace("r2", " " * (MAX_SOURCE_BYTES - 1) + "é"))
    refusal = await talk.reply("a refusal")
    probe.expect(isinstance(refusal, m.Fault | m.ResyncRequired), "a refusal", repr(refusal))


@documents.add("document.not-open", "A replacement needs an open document.", covers="F61")
async def needs_a_document(server: Live, probe: Probe) -> None:
    talk = await server.connect()
    talk.send(_replace("r0", "Early."))
    await talk.gets(m.ResyncRequired("documentNotOpen"))
    await talk.open("r1", FLAWED)
    talk.send(s.body("closeDocument"))
    talk.send(_replace("r2", "Late."))
    await talk.gets(m.ResyncRequired("documentNotOpen"))


@documents.add("document.conflict", "A revision keeps its text and its syntax.", covers="F62")
async def refuses_conflicts(server: Live, probe: Probe) -> None:
    for changed in (_replace("r1", "Other."), _replace("r1", FLAWED, "markdownDocument")):
        talk = await server.opened()
        talk.send(changed)
        await talk.gets(m.ResyncRequired("conflictingRevision"))


@documents.add("document.reused", "An older revision cannot come back.", covers="F63")
async def refuses_reuse(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    await talk.open("r2", "Other.", how="replaceDocument")
    talk.send(_replace("r1", FLAWED))
    await talk.gets(m.ResyncRequired("reusedRevision"))


@documents.add(
    "check.bad-range",
    "A bad selection is a nonfatal fault.",
    covers="F38 F39 F91 F92",
    section="7 Coordinates",
)
async def refuses_bad_ranges(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    for bad in (s.span(1, 4), s.span(0, 3), s.span(5, 1000)):
        selection = {"sourceId": "document", "range": bad}
        talk.send(s.body("requestCheck", revision="r1", intent={"selection": selection}))
        await talk.gets(m.Fault("invalidDocument", False))
    await talk.check()


@documents.add(
    "check.selection",
    "A selection scopes the check, in whole-source coordinates.",
    covers="F38 F66",
)
async def keeps_to_the_selection(server: Live, probe: Probe) -> None:
    talk, chosen = await server.opened(), s.span(_SECOND, s.units(FLAWED) - _SECOND)
    found = (await talk.check(selection={"sourceId": "document", "range": chosen})).suggestions
    places = [each.activation_range.location for each in found]
    probe.expect(places and min(places) >= _SECOND, f"suggestions from {_SECOND} on", places)


@documents.add(
    "check.sources", "Source IDs scope the check. Without them it has both.", covers="F66 F75"
)
async def keeps_to_the_sources(server: Live, probe: Probe) -> None:
    talk = await server.opened(FLAWED, FLAWED)
    both = sorted({each.source_id for each in await talk.suggestions()})
    probe.equal(both, ["document", "title"], "the sources with suggestions")
    one = sorted({each.source_id for each in (await talk.check(sourceIds=["title"])).suggestions})
    probe.equal(one, ["title"], "the sources with suggestions")


@documents.add("check.attention", "Attention does not narrow a check.", covers="F64")
async def looks_everywhere(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    attention = {"sourceId": "document", "caretOffset": 0, "visibleRanges": [s.span(0, 4)]}
    talk.send(s.body("updateAttention", revision="r1", attention=attention))
    places = [each.activation_range.location for each in await talk.suggestions()]
    probe.expect(max(places) >= _SECOND, "a suggestion outside the visible range", places)


@actions.add(
    "apply.transaction",
    "An Apply fits the text in UTF-16, and ends after its receipt.",
    covers="F38 F76 F80 F81 F82",
)
async def applies(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    event = await talk.begin_apply((await talk.suggestions())[0])
    probe.equal(event.request.expected_revision, "r1", "the expected revision")
    text = probe.present(edited(FLAWED, event.request.edits), "edits that find what they expect")
    talk.send(talk.receipt(event, "applied", text))
    await talk.gets(m.ActionCompleted(event.action_id))


@actions.add(
    "apply.ends", "An Apply at the very start or end of a text completes.", covers="F81 F82"
)
async def applies_at_the_ends(server: Live, probe: Probe) -> None:
    text = f"teh start. {FLAWED} We saw it, and teh"
    for choose in (min, max):
        talk = await server.opened(text)
        outermost = choose(
            await talk.suggestions(), key=lambda each: each.activation_range.location
        )
        event = await talk.begin_apply(outermost)
        after = probe.present(edited(text, event.request.edits), "edits that find what they expect")
        talk.send(talk.receipt(event, "applied", after))
        await talk.gets(m.ActionCompleted(event.action_id))


@actions.add(
    "apply.failed",
    "A failed Apply is rejected, and the next has a new transaction.",
    covers="F32 F82",
)
async def survives_failure(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    first = await talk.begin_apply((await talk.suggestions())[0])
    talk.send(talk.receipt(first, "rejected", f"{FLAWED} More.", reason="staleRevision"))
    await talk.expect(m.ActionRejected)
    await talk.open("r3", FLAWED, how="replaceDocument")
    second = await talk.begin_apply((await talk.suggestions("r3"))[0], "r3")
    probe.expect(second.transaction_id != first.transaction_id, "a new transaction ID", "the same")


@actions.add("apply.stale", "A suggestion for an older revision is not applied.", covers="F77")
async def refuses_stale(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    suggestion = (await talk.suggestions())[0]
    await talk.open("r2", f"{FLAWED} More.", how="replaceDocument")
    await talk.check("r2")
    talk.send(s.perform("apply", "late", suggestion.id))
    await talk.gets(m.ActionRejected("late", "stale"))


@actions.add(
    "apply.line-endings", "Hard line breaks never move.", covers="F67 F68", section="11 Documents"
)
async def keeps_line_endings(server: Live, probe: Probe) -> None:
    text, count = "We saw the\nthe dog and teh\r\ncat. It was\rteh end.", 0
    while True:  # Each Apply has a run of its own, since none is completed.
        talk = await server.opened(text, syntax="markdownDocumentHardLineBreaks")
        if count == len(found := await talk.suggestions()):
            return
        for edit in (await talk.begin_apply(found[count])).request.edits:
            crossed = re.search("[\r\n]", edit.expected_text + edit.replacement)
            probe.expect(not crossed, "an edit with no line ending", repr(edit))
        count += 1


@actions.add(
    "apply.unknown-receipt", "An unknown receipt ends nothing.", covers="F93", section="15 Faults"
)
async def survives_unknown_receipt(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    talk.send(s.body("completeApply", transactionId="unknown", outcome={"status": "unavailable"}))
    talk.send(_replace("r2", FLAWED))
    talk.texts["r2"] = (FLAWED,)
    while (event := await talk.reply("documentAccepted")) != m.DocumentAccepted("r2"):
        probe.equal(repr(event), repr(m.Fault("malformedMessage", False)), "the answer")


@actions.add(
    "apply.resumed",
    "A resumed run knows its transactions.",
    covers="F46 F87",
    section="14 Reconnect",
)
async def takes_a_late_receipt(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    event = await talk.begin_apply((await talk.suggestions())[0])
    text = probe.present(edited(FLAWED, event.request.edits), "edits that find what they expect")
    talk = await server.resumed(talk)
    if not talk.welcome.run_resumed:
        probe.warn("a run that has just been left to be resumed", "a new one")
        return
    talk.send(talk.receipt(event, "applied", text))
    await talk.gets(m.ActionCompleted(event.action_id))
    await talk.open("r2", text, how="replaceDocument")


@actions.add(
    "explain.ends", "An explanation comes to an end.", covers="F76", section="12 Presentation"
)
async def explains(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    talk.send(s.perform("explain", "why", (await talk.suggestions())[0].id))
    while not isinstance(event := await talk.reply("an explanation's end"), m.ActionRejected):
        if not isinstance(event, m.ExplanationReplaced) or event.action_id != "why":
            probe.fail("an explanation", repr(event))
        if not isinstance(event.update, ExplanationStarted | ExplanationStreaming):
            return
