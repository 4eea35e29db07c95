"""What a real editor shows, and the actions other than Apply."""

import asyncio
from typing import get_args

from moorage.conformance import Cases, Probe
from moorage.conformance.refine import samples as s
from moorage.conformance.refine.client.stage import FIXED, TEXT, Stage
from moorage.conformance.refine.client.subject import RICH, ClientUnderTest
from moorage.protocols.refine import messages as m

cases = Cases[ClientUnderTest]("12 Presentation", hooks=RICH)

_SHOWING_PAUSE = 0.2
_ATTRIBUTION = {"languageDisplayName": "English", "textDirection": "ltr", "modelDisplayName": "Kit"}


def _update(action_id: str, status: str, **members: object) -> s.Json:
    return s.body("explanationReplaced", actionId=action_id, update={"status": status, **members})


@cases.add("presentation.replaced", "It shows only the newest suggestions.", covers="F78")
async def replaced(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe, needs="act")
    for places in ((3, 15), (15,), (), (3,)):
        shown = [s.suggestion(place) for place in places]
        stage.emit(s.presentation("checking", stage.revision, suggestions=shown) | {"checkId": "k"})
        await stage.reports(shown=[each["id"] for each in shown])


@cases.add("action.kinds", "Each action is sent as asked, once.", covers="F72 F79 F102")
async def kinds(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe, needs="act")
    for count, kind in enumerate(("dismiss", "report", "dismiss"), 1):
        stage.emit(s.body("actionCompleted", actionId=await stage.asked_to(kind)))
        await stage.reports(endings=["completed"] * count)
    await stage.synchronise()  # Which fails at any action that nobody asked for.


@cases.add("action.explain", "Each explanation takes the place of the last.", covers="F102")
async def explain(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe, needs="act")
    action_id = await stage.asked_to("explain")
    stage.emit(_update(action_id, "started", attribution=_ATTRIBUTION))
    for text in ("It", "It is 🙂 a typo", "A"):
        stage.emit(_update(action_id, "streaming", text=text))
        stage.emit(_update("another-action", "completed", text="Not this."))
        await stage.reports(explanation=text, endings=[None])
    stage.emit(_update(action_id, "completed", text="A typo."))
    await stage.reports(explanation="A typo.", endings=["completed"])


@cases.add(
    "action.endings", "Many actions, ended in reverse, each get their own end.", covers="F102"
)
async def endings(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe, needs="act")
    reasons = get_args(m.Refusal)
    events = [
        s.body("actionRejected", actionId=await stage.asked_to("report"), reason=reason)
        for reason in reasons
    ]
    events += [
        _update(await stage.asked_to("explain"), "stale"),
        _update(await stage.asked_to("explain"), "unavailable", reason="engineUnavailable"),
        s.body("actionCompleted", actionId=await stage.asked_to("dismiss")),
    ]
    await stage.asked_to("dismiss")  # This one is left open.
    for event in reversed(events):
        stage.emit(event)
    await stage.reports(endings=[*reasons, "stale", "engineUnavailable", "completed", None])


@cases.add("action.lost", "An action is not sent again on a new connection.", covers="F79 F88")
async def lost(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe, needs="act")
    for kind in ("report", "explain"):
        await stage.asked_to(kind)
    await stage.reconnect(s.welcome(True))
    await stage.opening()
    await stage.synchronise()
    await stage.reports(endings=["disconnected"] * 2)


# Optional because the spec calls these invalid, and does not say what a client then does.
@cases.add(
    "presentation.outside",
    "A suggestion that lies outside its source, or splits a pair, is not shown.",
    covers="F38 F39",
    level="optional",
)
async def outside(client: ClientUnderTest, probe: Probe) -> None:
    last = s.suggestion(s.units(TEXT) - 3)
    changes: list[s.Json] = [
        {"sourceId": "title"},
        {"activationRange": s.span(s.units(TEXT), 1)},
        {"highlightRanges": [s.span(3, 3), s.span(1, 1)]},
    ]
    for change in changes:
        stage = await Stage.set(client, probe, needs="act")
        for shown in (last, s.suggestion(3) | change):
            event = s.presentation("checking", stage.revision, suggestions=[shown])
            stage.emit(event | {"checkId": "k"})
            if shown is last:
                await stage.reports(shown=[last["id"]])
        await asyncio.sleep(_SHOWING_PAUSE)
        probe.expect(
            "s3" not in (await stage.ask("state"))["shown"], f"nothing with {change}", "it"
        )


@cases.add(
    "presentation.stale",
    "Suggestions for an earlier text are not shown on the new one.",
    covers="F36 F78",
    level="optional",
)
async def stale(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe, needs="act")
    late = s.presentation("checking", stage.revision, suggestions=[s.suggestion(3)])
    await stage.ask("edit", text=FIXED)
    await stage.opening(FIXED)
    stage.emit(late | {"checkId": "late"})
    await stage.synchronise(FIXED)
    await stage.reports(shown=[])


@cases.add(
    "fault.caused",
    "A nonfatal fault that answers a check or an action ends nothing else.",
    covers="F94 F102",
    section="15 Faults",
)
async def caused_fault(client: ClientUnderTest, probe: Probe) -> None:
    stage, fault = await Stage.set(client, probe, needs="act"), s.body("fault", fatal=False)
    await stage.ask("check")
    await stage.expect(m.RequestCheck)
    stage.emit(fault | {"code": "unsupportedSource"}, stage.cause)
    open_action = await stage.asked_to("dismiss")
    await stage.asked_to("report")
    stage.emit(fault | {"code": "engineUnavailable"}, stage.cause)
    stage.emit(s.body("actionCompleted", actionId=open_action))
    await stage.synchronise()
    probe.equal((await stage.ask("state"))["endings"][:1], ["completed"], "the first action's end")


@cases.add(
    "attention.sent",
    "The caret that the user moves is passed on, in UTF-16 units.",
    covers="F38 F72",
    section="11 Documents",
    level="optional",
    timeout=5,
)
async def attention(client: ClientUnderTest, probe: Probe) -> None:
    stage = await Stage.set(client, probe)
    await stage.ask("attend", caret=7)
    while (await stage.expect(m.UpdateAttention)).attention.caret_offset != 7:
        pass
