"""Choosing the wire scenarios that a target can play, and refusing those that make no sense."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import astuple

from moorage.conformance.nnrp.documents.base import (
    Artifacts,
    read,
    require,
    require_same,
    schema_url,
    within,
)
from moorage.conformance.nnrp.documents.routes import HostFixture, Provided, RouteExpectation
from moorage.conformance.nnrp.documents.wire import (
    Endpoint,
    Expectation,
    Offer,
    Scenario,
    ScenarioManifest,
    Target,
    WirePlan,
    WireSuite,
)

SECURITY_MODES = {
    "tcp": ("plain", "tls_server_auth", "mutual_tls"),
    "quic": ("tls_server_auth", "mutual_tls"),
    "ipc": ("plain",),
    "websocket": ("plain", "wss", "browser_host"),
}


def load_scenarios(suite: Path, only: Sequence[Path] = ()) -> tuple[WireSuite, list[Scenario]]:
    manifest, scenarios = read(suite, WireSuite), []
    for path in only or [suite.parent / name for name in manifest.scenario_manifests]:
        listed = read(path, ScenarioManifest)
        with within(path):
            require_same(manifest, listed, "protocol_version")
        scenarios += listed.scenarios
    return manifest, scenarios


def plan_wire(
    suite: Path, target_path: Path, artifacts: Artifacts, only: Sequence[Path] = ()
) -> WirePlan:
    (manifest, scenarios), target = load_scenarios(suite, only), read(target_path, Target)
    offer = target.wire_conformance
    with within(target_path):
        require_same(manifest, target, "protocol_version", "suite_version")
        _check_offer(offer)
    selected = [scenario for scenario in scenarios if can_play(offer, scenario)]
    for scenario in selected:
        with within(f"{', '.join(map(str, only or [suite]))}: the scenario {scenario.id}"):
            _check_scenario(scenario, offer)
    return WirePlan(
        target.protocol_version,
        target.suite_version,
        target.target_name,
        offer.host_route_providers,
        artifacts,
        selected,
        schema=schema_url("wire-conformance-execution-plan"),
    )


def can_play(offer: Offer, scenario: Scenario) -> bool:
    routes = scenario.host_route.routes if scenario.host_route else ()
    return (
        scenario.mode in offer.modes
        and scenario.transport in (None, *(endpoint.name for endpoint in offer.transports))
        and {route.key for route in routes} <= {each.key for each in offer.host_route_providers}
        and set(scenario.required_capabilities) <= set(offer.capabilities)
    )


def _check_offer(offer: Offer) -> None:
    for index, endpoint in enumerate(offer.transports):
        with within(f"`$.wire_conformance.transports[{index}]`"):
            _check_endpoint(endpoint)
    with within("`$.wire_conformance.host_route_providers`"):
        is_claimed = "host.routes" in offer.capabilities
        require(
            is_claimed == bool(offer.host_route_providers),
            "Providers and the capability host.routes come together or not at all.",
        )
        _require_distinct(offer.host_route_providers)


def _check_endpoint(endpoint: Endpoint) -> None:
    require(endpoint.endpoint, "The endpoint is empty.")
    needs_tls = {"quic": True, "ipc": False}.get(endpoint.name, endpoint.tls)
    if endpoint.name == "websocket":
        require(endpoint.endpoint.startswith(("ws://", "wss://")), "It must be ws:// or wss://.")
        needs_tls = endpoint.endpoint.startswith("wss://")
    require(endpoint.tls == needs_tls, f"`tls` must be {str(needs_tls).lower()} here.")
    require(endpoint.tls == (endpoint.security is not None), "`security` goes with `tls`.")
    require(not endpoint.security or all(astuple(endpoint.security)), "`security` has a blank.")


def _require_distinct(entries: Sequence[Provided]) -> None:
    require(len({each.transport for each in entries}) == len(entries), "A transport is repeated.")
    ids = {each.provider_id for each in entries if each.provider_id}
    require(len(ids) == len(entries), "A provider's id is empty or repeated.")


def _check_scenario(scenario: Scenario, offer: Offer) -> None:
    fixture, expect = scenario.host_route, scenario.expect
    require(bool(scenario.transport) != bool(fixture), "Give `transport` or `host_route`.")
    require(bool(fixture) == bool(expect.route), "`expect.route` goes with `host_route`.")
    if not (fixture and expect.route):
        _check_frames(expect)
        return
    only_routes = Expectation(expect.terminal, route=expect.route)
    require(expect == only_routes, "A host-route scenario expects nothing of frames.")
    mode = "suite_as_server" if fixture.role == "client" else "suite_as_client"
    require(scenario.mode == mode, f"A {fixture.role} is judged in the mode {mode}.")
    _check_fixture(fixture, expect.route, offer)


def _check_frames(expect: Expectation) -> None:
    require(expect.frames and expect.allowed_frames, "It needs `frames` and `allowed_frames`.")
    invariants = expect.frame_payload_invariants
    for name in (*expect.frames, *(each.frame for each in invariants)):
        require(name in expect.allowed_frames, f"It expects {name}, which it does not allow.")
    require(all(each.frame and each.fields for each in invariants), "An invariant is empty.")
    subjects = {(each.frame, each.direction) for each in invariants}
    require(len(subjects) == len(invariants), "Two invariants are about the same frames.")
    if (code := expect.result_drop_reason_code) is not None:
        is_sound = code and "RESULT_DROP_REASON" in expect.frames
        require(is_sound, "A drop code is not 0, and needs RESULT_DROP_REASON in `frames`.")


def _check_fixture(fixture: HostFixture, expect: RouteExpectation, offer: Offer) -> None:
    is_nnrp = fixture.application_endpoint.startswith(("nnrp://", "nnrps://"))
    require(is_nnrp, "The application's endpoint must be nnrp:// or nnrps://.")
    require(fixture.routes, "It has no route.")
    _require_distinct(fixture.routes)
    providers = {each.key: each for each in offer.host_route_providers}
    is_browser = fixture.platform == "browser"
    owners = {"plain": ["none"], "browser_host": ["host"] * is_browser}
    for route in fixture.routes:
        provider, mode = providers[route.key], route.security.mode
        with within(route.provider_id):
            require(route.locator, "The locator is empty.")
            require(fixture.platform in provider.platforms, f"It is not for {fixture.platform}.")
            require(mode in provider.security_modes, f"The target does not offer {mode} there.")
            require(mode in SECURITY_MODES[route.transport], f"{route.transport} has no {mode}.")
            require(
                not is_browser or route.transport == "websocket", "A browser has WebSocket only."
            )
            require(
                provider.installed or "local-unavailable" in expect.rejection_reasons,
                "It is not installed, so the scenario must expect local-unavailable.",
            )
            allowed = owners.get(mode, [] if is_browser else ["suite", "target"])
            require(route.security.credential_owner in allowed, "Its credentials' owner is wrong.")
