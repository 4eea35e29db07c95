"""Faulty host-route drivers: Moorage's own, with one thing left out or made up."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from msgspec.structs import replace

from moorage.conformance import Faults, Probe, Subject, Trial
from moorage.conformance.nnrp.cases import routes
from moorage.conformance.nnrp.documents.base import read, write
from moorage.conformance.nnrp.documents.routes import HostFixture, RouteEvidence, SessionEvidence
from moorage.conformance.nnrp.documents.wire import WIRE_VERSION, Scenario, WireResult, WireResults
from moorage.conformance.nnrp.subject.driver import drive
from moorage.conformance.nnrp.wire.hosts import Driver, DriverCall
from moorage.protocols.nnrp.raw import listen_for_channels

faults = Faults[Driver]()


async def _sound(call: DriverCall, probe: Probe) -> None:
    await drive(call)


def _fixture(call: DriverCall) -> HostFixture:
    fixture = read(call.resolved_scenario, Scenario).host_route
    assert fixture is not None
    return fixture


def _only(role: str) -> Driver:
    async def driver(call: DriverCall, probe: Probe) -> None:
        if _fixture(call).role == role:
            await drive(call)
            return
        result = WireResult(
            read(call.scenario, Scenario).id, "failed", "error", message=f"A {role} only."
        )
        write(
            call.output, WireResults(WIRE_VERSION, call.suite_version, call.target_name, [result])
        )

    return driver


def _misreporting(change: Callable[[RouteEvidence], RouteEvidence]) -> Driver:
    async def driver(call: DriverCall, probe: Probe) -> None:
        await drive(call)
        report = read(call.output, WireResults)
        (result,) = report.results
        assert result.route_evidence is not None
        results = [replace(result, route_evidence=change(result.route_evidence))]
        write(call.output, replace(report, results=results))

    return driver


def _setting(**members: Any) -> Driver:
    return _misreporting(lambda evidence: replace(evidence, **members))


def _other_route(evidence: RouteEvidence) -> RouteEvidence:
    """A story that is consistent in itself, so only the suite's own listeners can refute it."""
    candidates = [replace(each, selected=not each.selected) for each in evidence.candidates]
    sessions = [SessionEvidence(*each.key, each.transport) for each in candidates if each.selected]
    return replace(evidence, candidates=candidates, accepted_sessions=sessions)


def _no_reasons(evidence: RouteEvidence) -> RouteEvidence:
    return replace(
        evidence, candidates=[replace(c, rejection_reason=None) for c in evidence.candidates]
    )


@faults.add(
    "keeps-a-listener", breaks="A rollback closes listeners.", caught_by="routes.server.rollback"
)
async def _keeps_a_listener(call: DriverCall, probe: Probe) -> None:
    await drive(call)
    await probe.cleanup.enter_async_context(
        await listen_for_channels(_fixture(call).routes[0].locator)
    )


@faults.add("reports-nothing", breaks="A driver writes a report.", caught_by="routes.client.*")
async def _reports_nothing(call: DriverCall, probe: Probe) -> None:
    await drive(call)
    call.output.unlink()


@faults.add(
    "driver-silent", breaks="A driver ends.", caught_by="routes.server.every-listener", timeout=0.4
)
async def _silent(call: DriverCall, probe: Probe) -> None:
    await asyncio.Event().wait()


for _name, _rule, _case, _driver in (
    ("client-only", "A host can serve.", "server.*", _only("client")),
    ("server-only", "A host can connect.", "client.*", _only("server")),
    (
        "names-the-other-route",
        "Evidence is true.",
        "client.one-of-two",
        _misreporting(_other_route),
    ),
    ("gives-no-reason", "Rejections are named.", "client.secure-only", _misreporting(_no_reasons)),
    (
        "hides-sessions",
        "Sessions are reported.",
        "server.every-listener",
        _setting(accepted_sessions=[]),
    ),
    (
        "shrinks-its-set",
        "Listeners end together.",
        "server.lost-listener",
        _setting(logical_set_closed=False),
    ),
    (
        "moves-the-endpoint",
        "The endpoint stays.",
        "client.*",
        _setting(application_endpoint="tcp://a:1"),
    ),
):
    faults.add(_name, breaks=_rule, caught_by=f"routes.{_case}")(_driver)


def _subject(driver: Driver | None) -> AbstractAsyncContextManager[Subject[Driver]]:
    return nullcontext(routes.subject("moorage", driver or _sound))


TRIAL = Trial(_subject, [*faults], concurrency=4)
