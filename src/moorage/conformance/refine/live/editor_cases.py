"""Rules that the spec does not state, but that the makers' Neovim and Obsidian clients impose."""

from collections.abc import Callable
from itertools import pairwise

from moorage.conformance import Cases, Probe
from moorage.conformance.engine.cases import Check
from moorage.conformance.refine import samples as s
from moorage.conformance.refine.live.driver import FLAWED, Live, Talk, new_run
from moorage.protocols.refine import Presentation
from moorage.protocols.refine import messages as m
from moorage.protocols.refine.coordinates import edited

cases = Cases[Live]("Editors' needs (not in the spec)")

_STAGES = {"pending": 0, "checking": 1, "complete": 2, "unavailable": 2, "closed": 3}


def _need(name: str, rule: str) -> Callable[[Check[Live]], Check[Live]]:
    covers = "F100" if name.startswith(("steady", "tidy", "dismissed")) else "F99"
    return cases.add(f"editors.{name}", rule, level="optional", covers=covers)


def _checks(talk: Talk) -> dict[str, list[Presentation]]:
    checks: dict[str, list[Presentation]] = {}
    for envelope in talk.events:
        if isinstance(event := envelope.event, m.PresentationContentReplaced):
            checks.setdefault(event.check_id, []).append(event.content)
    return checks


@_need("checks-unasked", "A check starts by itself after open and replace.")
async def checks_unasked(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    await talk.finished("r1")
    await talk.open("r2", f"{FLAWED} More.", how="replaceDocument")
    await talk.finished("r2")


@_need("checks-after-apply", "The snapshot in a receipt is checked, with no replaceDocument.")
async def checks_after_apply(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    event = await talk.begin_apply((await talk.suggestions())[0])
    text = probe.present(edited(FLAWED, event.request.edits), "edits that find what they expect")
    talk.send(talk.receipt(event, "applied", text))
    await talk.finished("r2")


@_need("accepts-with-cause", "documentAccepted comes within 5 s, and names its command.")
async def accepts_with_cause(server: Live, probe: Probe) -> None:
    talk = await server.connect()
    async with probe.waiting_for("documentAccepted", 5):
        cause = await talk.open("r1", FLAWED)
    probe.equal(talk.events[-1].cause_command_id, cause, "causeCommandId")


@_need("steady-progress", "A check's total is fixed, and its progress and status never go back.")
async def makes_steady_progress(server: Live, probe: Probe) -> None:
    fresh = new_run()[:6]  # So that no cache can answer.
    talk = await server.opened("\n\n".join(f"Note {n} on {fresh} is teh end." for n in range(60)))
    await talk.check()
    for before, after in (pair for each in _checks(talk).values() for pair in pairwise(each)):
        is_forward = _STAGES[before.status] <= _STAGES[after.status]
        probe.expect(is_forward, "no step back", f"{before.status}, then {after.status}")
        if (was := before.progress) and after.status == "checking":
            now = probe.present(after.progress, "progress to stay")
            probe.equal(now.total_unit_count, was.total_unit_count, "the total")
            is_rising = now.completed_unit_count >= was.completed_unit_count
            probe.expect(is_rising, "progress that never falls", f"{was}, then {now}")


@_need("tidy-suggestions", "Suggestion IDs are unique, and highlights are sorted and disjoint.")
async def is_tidy(server: Live, probe: Probe) -> None:
    found = await (await server.opened(FLAWED, FLAWED)).suggestions()
    probe.equal(len({each.id for each in found}), len(found), "the number of different IDs")
    for each in found:
        is_tidy = all(a.end <= b.location for a, b in pairwise(each.highlight_ranges))
        probe.expect(is_tidy, "sorted, disjoint highlights", repr(each.highlight_ranges))


@_need("reopens", "After a reconnection, the same revision may be opened again.")
async def reopens(server: Live, probe: Probe) -> None:
    talk = await server.resumed(await server.opened())
    await talk.open("r1", FLAWED)
    await talk.finished("r1")


@_need("one-check-id", "One requestCheck has one check ID, and its presentations name it.")
async def has_one_check_id(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    await talk.finished("r1")
    earlier, cause = len(talk.events), talk.send(s.body("requestCheck", revision="r1"))
    await talk.finished("r1")
    seen = {
        (envelope.event.check_id, envelope.cause_command_id)
        for envelope in talk.events[earlier:]
        if isinstance(envelope.event, m.PresentationContentReplaced)
    }
    probe.equal([each[1] for each in seen], [cause], "the cause of each check ID")


@_need("dismissed-stays-out", "A dismissed suggestion stays out of later presentations.")
async def keeps_dismissals(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    unwanted = (await talk.suggestions())[0]
    talk.send(s.perform("dismiss", "away", unwanted.id))
    await talk.gets(m.ActionCompleted("away"))
    places = [each.activation_range for each in (await talk.check()).suggestions]
    probe.expect(unwanted.activation_range not in places, "no suggestion there", "the same again")


@_need("one-transaction", "An Apply that is asked for twice under one ID has one transaction.")
async def one_transaction(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    first = await talk.begin_apply(chosen := (await talk.suggestions())[0])
    talk.send(s.perform("apply", first.action_id, chosen.id, "r1"))
    again = await talk.reply("an answer to the repeat")
    probe.expect(again == first or not isinstance(again, m.ApplyRequested), "no other", repr(again))


@_need("unproven-apply", "A receipt whose text is not the edits' result still ends the action.")
async def unproven_apply(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    event = await talk.begin_apply((await talk.suggestions())[0])
    talk.send(talk.receipt(event, "applied", "Something else."))
    probe.equal((await talk.expect(m.ActionRejected)).action_id, event.action_id, "the action")
