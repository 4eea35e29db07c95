"""Faulty reports: real results of Moorage's, each altered in one way, before the validators."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, TypeVar

import msgspec

from moorage.conformance import Cases, Fault, Probe, Subject, Suite, Trial
from moorage.conformance.nnrp.baseline import validate_adapter
from moorage.conformance.nnrp.cases.scenarios import STEERING
from moorage.conformance.nnrp.documents import baseline, profile, wire
from moorage.conformance.nnrp.documents.base import Artifacts, Refused
from moorage.conformance.nnrp.gate import Tally
from moorage.conformance.nnrp.profile import PROFILE, SCHEMA_VERSION, validate_profile
from moorage.conformance.nnrp.subject import adapter, chat, target
from moorage.conformance.nnrp.wire.endpoints import Place
from moorage.conformance.nnrp.wire.steps import Play
from moorage.conformance.nnrp.wire.validation import validate_wire
from moorage.protocols import nnrp

P = TypeVar("P")
R = TypeVar("R")
Alter = Callable[[Any], object]
"""Changes a report's JSON in place."""

cases = Cases[Alter](section="Reports")

_NOWHERE = Artifacts("", "")


def _check(
    probe: Probe, validate: Callable[[P, R], Tally], plan: P, report: R, alter: Alter
) -> None:
    alter(document := msgspec.json.decode(msgspec.json.encode(report)))
    try:
        failures = validate(plan, msgspec.convert(document, type(report))).failures
    except Refused as error:
        probe.fail("a report that bears out its plan", str(error))
    probe.equal([each.outcome for each in failures], [], "the outcomes that are not a pass")


@cases.add("report.adapter", "An adapter's report has one passing result for each planned case.")
async def adapter_report(alter: Alter, probe: Probe) -> None:
    names = ("l0.header.roundtrip.basic", "l0.header.invalid_length.reject")
    planned = [baseline.ProtocolCase(name, "L0", "mandatory", "", [], "") for name in names]
    plan = baseline.AdapterPlan(wire.WIRE_VERSION, "1", "moorage", _NOWHERE, planned)
    _check(probe, validate_adapter, plan, await adapter.run_adapter(plan), alter)


@cases.add("report.wire", "A wire result that has passed shows the scenario's frames.")
async def wire_report(alter: Alter, probe: Probe) -> None:
    names = (wire.WIRE_VERSION, "1", "moorage")
    async with await nnrp.serve(target.answer, "tcp://127.0.0.1:0") as server:
        result = await Play(STEERING[0], Place(server.urls[0]), probe).run()
    plan = wire.WirePlan(*names, (), _NOWHERE, [STEERING[0]])
    _check(probe, validate_wire, plan, wire.WireResults(*names, [result]), alter)


@cases.add("report.api", "An API result that has passed shows the recipe's events.")
async def api_report(alter: Alter, probe: Probe) -> None:
    body = {"model": "any", "messages": [{"role": "user", "content": "Hi."}], "stream": True}
    events = [
        profile.ExpectedEvent("response.output_text.delta"),
        profile.ExpectedEvent("response.usage", fields={"usage": {"input_tokens": 1}}),
    ]
    asked = (profile.ApiRequest(body), profile.ApiExpectation(events, "success"))
    case = profile.ApiCase("chat", "chat.completions.create", "mandatory", [], *asked)
    plan = profile.ApiPlan(PROFILE, SCHEMA_VERSION, "moorage", _NOWHERE, [], [case])
    _check(probe, validate_profile, plan, await chat.run_recipes(plan), alter)


def _first(report: Any) -> Any:
    return report["results"][0]


def _frames(report: Any) -> Any:
    return _first(report)["observed_frames"]


_FAULTS: tuple[tuple[str, str, str, Alter], ...] = (
    ("omits-a-case", "Every case is reported.", "adapter", lambda r: r["results"].pop()),
    (
        "repeats-a-case",
        "A case is reported once.",
        "adapter",
        lambda r: r["results"].append(_first(r)),
    ),
    (
        "invents-a-case",
        "Only planned cases are.",
        "adapter",
        lambda r: r["results"].append(_first(r) | {"id": "x"}),
    ),
    ("other-version", "Versions agree.", "adapter", lambda r: r.update(protocol_version="nnrp-2")),
    ("other-name", "Names agree.", "adapter", lambda r: r.update(implementation_name="other")),
    (
        "skips-a-case",
        "A claimed case is run.",
        "adapter",
        lambda r: _first(r).update(outcome="skip"),
    ),
    (
        "other-terminal",
        "The ending is as expected.",
        "wire",
        lambda r: _first(r).update(terminal="success"),
    ),
    ("reorders-frames", "Frames are in order.", "wire", lambda r: _frames(r).reverse()),
    (
        "adds-a-frame",
        "Only allowed frames occur.",
        "wire",
        lambda r: _frames(r).append(_frames(r)[0] | {"frame": "PING"}),
    ),
    (
        "false-for-zero",
        "Invariants hold exactly.",
        "wire",
        lambda r: _frames(r)[2]["payload"].update(frame_id=False),
    ),
    ("omits-an-event", "Expected events occur.", "api", lambda r: _first(r)["events"].pop(0)),
    ("reorders-events", "Events are in order.", "api", lambda r: _first(r)["events"].reverse()),
    (
        "other-usage",
        "Events hold their fields.",
        "api",
        lambda r: _first(r)["events"][1].update(usage={}),
    ),
)
_SUITE = Suite("nnrp", "report", [*cases], versions=[wire.WIRE_VERSION])


def _subject(alter: Alter | None) -> AbstractAsyncContextManager[Subject[Alter]]:
    chosen: Alter = alter or (lambda _: None)
    return nullcontext(Subject(_SUITE, "moorage", lambda _: nullcontext(chosen)))


TRIAL = Trial(
    _subject,
    [
        Fault(name, alter, breaks=rule, caught_by=(f"report.{case}",))
        for name, rule, case, alter in _FAULTS
    ],
)
