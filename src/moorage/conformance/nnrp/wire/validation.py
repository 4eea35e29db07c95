"""Whether a wire result that is reported as passed bears out its scenario."""

from collections import Counter
from collections.abc import Sequence

from moorage.conformance.nnrp.documents.base import (
    Refused,
    paired,
    require,
    require_same,
    same_json,
    within,
)
from moorage.conformance.nnrp.documents.routes import (
    HostFixture,
    HostProvider,
    RouteEvidence,
    RouteExpectation,
)
from moorage.conformance.nnrp.documents.wire import (
    Expectation,
    Invariant,
    ObservedFrame,
    Scenario,
    WirePlan,
    WireResult,
    WireResults,
)
from moorage.conformance.nnrp.gate import Reported, Tally, tally


def validate_wire(plan: WirePlan, report: WireResults) -> Tally:
    require_same(plan, report, "protocol_version", "suite_version", "target_name")
    pairs = paired(plan.scenarios, report.results)
    for index, (scenario, result) in enumerate(pairs):
        if result.outcome == "passed":
            with within(f"`$.results[{index}]` ({result.id})"):
                check_result(scenario, result, plan.host_route_providers)
    labels = {name: name for name in ("passed", "failed", "skipped")}
    return tally("scenarios", labels, (Reported(s.id, s.status, r.outcome) for s, r in pairs))


def check_result(scenario: Scenario, result: WireResult, providers: Sequence[HostProvider]) -> None:
    expect, evidence = scenario.expect, result.route_evidence
    require(
        result.terminal == expect.terminal,
        f"It ends in {result.terminal}, and must end in {expect.terminal}.",
    )
    _check_frames(expect, result.observed_frames)
    if expect.route is None:
        require(evidence is None, "It has route evidence, but the scenario has no routes.")
    elif evidence is None or scenario.host_route is None:
        raise Refused("It needs route evidence, and its scenario a `host_route`.")
    else:
        _check_candidates(scenario.host_route, evidence, providers)
        _check_sessions(scenario.host_route, evidence)
        _check_expected_routes(expect.route, evidence)


def _check_frames(expect: Expectation, observed: Sequence[ObservedFrame]) -> None:
    names = [each.frame for each in observed]
    for name in names:
        require(name in expect.allowed_frames, f"It has {name}, which is not allowed.")
    rest = iter(names)
    for name in expect.frames:
        require(name in rest, f"{name} is missing or out of order in {', '.join(names) or 'none'}.")
    invariants = list(expect.frame_payload_invariants)
    if (code := expect.result_drop_reason_code) is not None:
        invariants.append(Invariant("RESULT_DROP_REASON", {"drop_reason_code": code}))
    for invariant in invariants:
        payloads = [
            each.payload
            for each in observed
            if each.frame == invariant.frame and invariant.direction in (None, each.direction)
        ]
        require(payloads, f"No {invariant.frame} was {invariant.direction or 'seen'}.")
        for payload in payloads:
            require(isinstance(payload, dict), f"{invariant.frame} has no payload.")
            for name, value in invariant.fields.items():
                require(
                    name in payload and same_json(payload[name], value),
                    f"{invariant.frame} has `{name}` {payload.get(name)!r}, not {value!r}.",
                )


def _check_candidates(
    fixture: HostFixture, evidence: RouteEvidence, providers: Sequence[HostProvider]
) -> None:
    require(
        evidence.application_endpoint == fixture.application_endpoint,
        f"The application's endpoint must stay {fixture.application_endpoint}.",
    )
    routes = {(route.key, route.locator) for route in fixture.routes}
    candidates = {(each.key, each.requested_locator) for each in evidence.candidates}
    is_one_each = len(evidence.candidates) == len(fixture.routes) == len(candidates)
    require(is_one_each and candidates == routes, "The candidates are not the scenario's routes.")
    listeners = {(each.key, each.requested_locator) for each in evidence.listeners}
    require(listeners <= routes, "A listener is on none of the scenario's routes.")
    is_installed = {each.key: each.installed for each in providers}
    for each in evidence.candidates:
        require(each.key in is_installed, f"The target does not declare {each.provider_id}.")
        is_usable = each.locator_resolved and each.security_satisfied and not each.rejection_reason
        require(is_usable or not each.selected, f"{each.provider_id} is selected, yet unusable.")
        require(
            is_installed[each.key] or each.rejection_reason == "local-unavailable",
            f"{each.provider_id} is not installed, so it must be local-unavailable.",
        )


def _check_sessions(fixture: HostFixture, evidence: RouteEvidence) -> None:
    sessions = evidence.accepted_sessions
    accepted = {each.key for each in sessions}
    require(len(accepted) == len(sessions), "A session is reported twice.")
    require(accepted <= {route.key for route in fixture.routes}, "A session is on no given route.")
    for each in sessions:
        problem = f"A session on {each.transport} says that it is on {each.active_transport}."
        require(each.transport == each.active_transport, problem)
    if fixture.role == "client":
        selected = {each.key for each in evidence.candidates if each.selected}
        require(len(selected) <= 1, "A client selects one route at most.")
        require(accepted == selected, "The session is not on the selected route.")


def _check_expected_routes(expect: RouteExpectation, evidence: RouteEvidence) -> None:
    selected = [each.transport for each in evidence.candidates if each.selected]
    require(
        expect.selected_count in (None, len(selected)),
        f"It selects {len(selected)} routes, not {expect.selected_count}.",
    )
    wanted = expect.selected_transport
    require(wanted in (None, *selected), f"It does not select {wanted}.")
    rejections = [each.rejection_reason for each in evidence.candidates if each.rejection_reason]
    require(
        Counter(rejections) == Counter(expect.rejection_reasons),
        f"Its rejections are {rejections}, not {list(expect.rejection_reasons)}.",
    )
    bound = {each.transport for each in evidence.listeners if each.bound_endpoint is not None}
    for transport in expect.bound_transports:
        require(transport in bound, f"No listener is bound on {transport}.")
    accepted = {each.active_transport for each in evidence.accepted_sessions}
    for transport in expect.accepted_transports:
        require(transport in accepted, f"No session was accepted on {transport}.")
    for name in ("atomic_rollback", "logical_set_closed", "terminal_failure"):
        value, seen = getattr(expect, name), getattr(evidence, name)
        require(value in (None, seen), f"`route_evidence.{name}` is {seen!r}, not {value!r}.")
