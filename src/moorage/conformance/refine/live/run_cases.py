"""What a run remembers: over many revisions and actions, a reconnection and a restart."""

import re
from pathlib import Path

from moorage.conformance import Cases, Probe
from moorage.conformance.refine import samples as s
from moorage.conformance.refine.live.driver import FLAWED, RESTART, Live, new_run
from moorage.protocols.refine import messages as m
from moorage.protocols.refine.coordinates import edited
from moorage.protocols.refine.presentation import ExplanationStale, ExplanationUnavailable

cases = Cases[Live]("14 Reconnect")


@cases.add(
    "apply.every-suggestion",
    "Each suggestion's edits fit its source, and make its diff.",
    section="13 Apply",
    covers="F32 F38 F67 F68 F75 F81",
)
async def applies_each(server: Live, probe: Probe) -> None:
    text = "🙂 teh cat.\r\n\r\nWe 🙂 recieve it.\rSee teh dog.\n\n"
    text += "It is\u2028 teh end.\x85 In the the box."
    texts = {"document": FLAWED, "title": text}
    talk = await server.opened(*texts.values(), syntax="markdownDocumentHardLineBreaks")
    found, transactions = await talk.suggestions(), set()
    for suggestion in found:
        event = await talk.begin_apply(suggestion)
        transactions.add(event.transaction_id)
        probe.equal(event.request.source_id, suggestion.source_id, "the Apply's source")
        before = texts[suggestion.source_id]
        after = probe.present(
            edited(before, event.request.edits), "edits that find what they expect"
        )
        probe.equal(
            re.findall("\r\n|[\r\n]", after), re.findall("\r\n|[\r\n]", before), "the line endings"
        )
        old, new = (
            "".join(run.text for run in suggestion.diff if run.kind != left_out)
            for left_out in ("insert", "delete")
        )
        places = (at for at in range(len(before)) if before.startswith(old, at))
        is_whole = any(before[:at] + new + before[at + len(old) :] == after for at in places)
        probe.expect(is_whole, "a diff that shows the whole change", repr(suggestion.diff))
        talk.send(
            s.body(
                "completeApply",
                transactionId=event.transaction_id,
                outcome={"status": "unavailable"},
            )
        )
        await talk.expect(m.ActionRejected)
    probe.equal(len(transactions), len(found), "the number of different transaction IDs")


@cases.add(
    "apply.outcomes",
    "Every outcome but `applied` rejects the action.",
    section="13 Apply",
    covers="F76 F82",
)
async def takes_every_outcome(server: Live, probe: Probe) -> None:
    snapshot = {"snapshot": s.snapshot("r1", FLAWED)}
    outcomes: list[s.Json] = [
        {"status": "rejected", "reason": "textMismatch", **snapshot},
        {"status": "unsupported", "reason": "readOnly"},
        {"status": "unsupported", "reason": "nonAtomic", **snapshot},
        {"status": "unavailable", **snapshot},
        {"status": "indeterminate"},
    ]
    for outcome in outcomes:
        talk = await server.opened()
        event = await talk.begin_apply((await talk.suggestions())[0])
        talk.send(s.body("completeApply", transactionId=event.transaction_id, outcome=outcome))
        probe.equal((await talk.expect(m.ActionRejected)).action_id, event.action_id, "its action")
        talk.wire.stream.close()


@cases.add(
    "apply.receipt-revision",
    "The snapshot in a receipt binds its revision.",
    section="13 Apply",
    covers="F62 F82",
)
async def binds_receipts(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    event = await talk.begin_apply((await talk.suggestions())[0])
    text = probe.present(edited(FLAWED, event.request.edits), "edits that find what they expect")
    talk.send(talk.receipt(event, "applied", text))
    await talk.gets(m.ActionCompleted(event.action_id))
    talk.send(s.body("replaceDocument", snapshot=s.snapshot("r2", "Other.")))
    await talk.gets(m.ResyncRequired("conflictingRevision"))


@cases.add(
    "action.not-live",
    "No action is carried out on a suggestion that is not live.",
    section="12 Presentation",
    covers="F76 F77",
)
async def needs_a_live_suggestion(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    live = (await talk.suggestions())[0].id

    async def is_refused(kind: str, suggestion: str, revision: str) -> None:
        talk.send(s.perform(kind, action := new_run(), suggestion, revision))
        answer = await talk.reply("a refusal")
        is_stale = isinstance(answer, m.ExplanationReplaced) and isinstance(
            answer.update, ExplanationStale | ExplanationUnavailable
        )
        is_refusal = is_stale or isinstance(answer, m.ActionRejected | m.Fault | m.ResyncRequired)
        probe.expect(is_refusal, f"a refusal of {kind}", repr(answer))
        probe.equal(getattr(answer, "action_id", action), action, "its action")

    for kind in ("apply", "dismiss", "explain", "report"):
        await is_refused(kind, "no-such-suggestion", "r1")
        await is_refused(kind, live, "r0")
    talk.send(s.body("closeDocument"))
    await is_refused("apply", live, "r1")


@cases.add(
    "action.not-offered",
    "An action that a suggestion does not offer is refused.",
    section="12 Presentation",
    covers="F76 F77",
)
async def refuses_what_it_withholds(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    offering = (await talk.suggestions())[0]
    if "report" in offering.available_actions:
        probe.skip("The server offers Report, which would send text to its feedback service.")
    talk.send(s.perform("report", "unoffered", offering.id))
    probe.equal((await talk.expect(m.ActionRejected)).action_id, "unoffered", "its action")


@cases.add(
    "action.offered", "Dismiss ends under its own ID.", section="12 Presentation", covers="F76"
)
async def dismisses(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    offered = [each for each in await talk.suggestions() if "dismiss" in each.available_actions]
    if not offered:
        probe.skip("The server offers no Dismiss.")
    talk.send(s.perform("dismiss", "away", offered[-1].id))
    await talk.gets(m.ActionCompleted("away"))


@cases.add(
    "check.ids",
    "Each check of a run has its own ID, also after a reconnection.",
    section="6 Identifiers",
    covers="F31",
)
async def numbers_checks(server: Live, probe: Probe) -> None:
    talk, revisions = await server.opened(), dict[str, set[str]]()
    for number in range(2, 12):
        if number == 7:
            talk = await server.resumed(talk)
        await talk.open(
            revision := f"r{number}",
            f"{FLAWED} {number}",
            how="openDocument" if number == 7 else "replaceDocument",
        )
        await talk.check(revision)
        for event in (each.event for each in talk.events):
            if isinstance(event, m.PresentationContentReplaced):
                revisions.setdefault(event.check_id, set()).add(event.content.document_revision)
    shared = {name: sorted(each) for name, each in revisions.items() if len(each) > 1}
    probe.equal(shared, {}, "the check IDs with several revisions")


@cases.add(
    "document.history",
    "A revision is remembered after many others, and a reconnection.",
    covers="F46 F62 F63",
)
async def remembers_revisions(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    for number in range(2, 140):
        await talk.open(f"r{number}", "One.", f"{number}", how="replaceDocument")
    talk.send(s.body("replaceDocument", snapshot=s.snapshot("r139", "One.", "Other.")))
    await talk.gets(m.ResyncRequired("conflictingRevision"))
    if not (talk := await server.resumed(talk)).welcome.run_resumed:
        probe.skip("The server did not keep the run.")
    talk.send(s.body("openDocument", snapshot=s.snapshot("r1", "Other.")))
    await talk.gets(m.ResyncRequired("reusedRevision"))


@cases.add(
    "run.no-replay",
    "A resumed run replays no event, and a repeated receipt starts nothing.",
    covers="F86 F87 F93",
)
async def replays_nothing(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    event = await talk.begin_apply((await talk.suggestions())[0])
    text = probe.present(edited(FLAWED, event.request.edits), "edits that find what they expect")
    talk.send(receipt := talk.receipt(event, "applied", text))
    await talk.gets(m.ActionCompleted(event.action_id))
    for number in (3, 4):
        talk = await server.resumed(talk)
        talk.send(receipt)
        revision = f"r{number}"
        talk.texts[revision] = (revision,)
        talk.send(s.body("openDocument", snapshot=s.snapshot(revision, revision)))
        harmless = (m.ActionCompleted(event.action_id), m.Fault("malformedMessage", False))
        while (answer := await talk.reply("documentAccepted")) != m.DocumentAccepted(revision):
            probe.expect(answer in harmless, "no earlier event, and no new Apply", repr(answer))


@cases.add(
    "run.apart",
    "Runs that are connected together share no document or transaction.",
    covers="F46 F61 F93",
)
async def keeps_runs_apart(server: Live, probe: Probe) -> None:
    first = await server.opened()
    event = await first.begin_apply((await first.suggestions())[0])
    for number, run_id in enumerate((f"{first.run_id}x", first.run_id.upper(), "", "")):
        other = await server.connect(run_id)
        probe.equal(other.welcome.run_resumed, False, "runResumed")
        await other.open("r1", f"Text {number}.")
    other.send(
        s.body(
            "completeApply", transactionId=event.transaction_id, outcome={"status": "unavailable"}
        )
    )
    text = probe.present(edited(FLAWED, event.request.edits), "edits that find what they expect")
    first.send(first.receipt(event, "applied", text))
    await first.gets(m.ActionCompleted(event.action_id))


@cases.add("run.one-connection", "A run has one connection at a time.", covers="F49")
async def has_one_connection(server: Live, probe: Probe) -> None:
    first, second = await server.opened(), await server.dial()
    second.send(s.hello(first.run_id))
    if isinstance(answer := await second.message("an answer to the hello"), m.Rejected):
        probe.equal((answer.reason, answer.recovery), ("runUnavailable", "retry"), "the rejection")
        await first.open("r2", "Still here.", how="replaceDocument")
    else:
        while await first.next("the first connection to close"):
            pass


@cases.add(
    "run.restart",
    "A new launch has its own epoch and socket folder, and no old run.",
    covers="F6 F33 F46",
    hooks=RESTART,
    alone=True,
    timeout=120,
)
async def restarts(server: Live, probe: Probe) -> None:
    assert server.restart
    talk, before = await server.opened(), server.descriptor()
    talk.wire.stream.close()
    await server.restart()
    after = server.descriptor()
    probe.expect(after.server_epoch != before.server_epoch, "a new epoch", "the same")
    folders = {Path(each.socket_path).parent for each in (before, after)}
    probe.expect(len(folders) == 2, "a new folder for the socket", "the same")
    talk = await server.connect(talk.run_id)
    probe.equal(talk.welcome.run_resumed, False, "runResumed")
    await talk.open("r1", "Other.")
