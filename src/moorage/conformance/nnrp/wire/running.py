"""Running a wire plan, one scenario after another, and keeping the evidence."""

import asyncio
import re
from collections.abc import Awaitable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import msgspec
from msgspec.structs import replace

from moorage.conformance.engine.failures import Failure
from moorage.conformance.engine.probe import Probe
from moorage.conformance.nnrp.documents.base import (
    Refused,
    read,
    require,
    require_same,
    schema_url,
    within,
    write,
)
from moorage.conformance.nnrp.documents.routes import HostProvider
from moorage.conformance.nnrp.documents.wire import (
    Scenario,
    Target,
    WirePlan,
    WireResult,
    WireResults,
)
from moorage.conformance.nnrp.wire.endpoints import Place, place_of, throwaway_identity
from moorage.conformance.nnrp.wire.hosts import Driver, HostPlay, prepare_call
from moorage.conformance.nnrp.wire.steps import Play, check_steps
from moorage.conformance.nnrp.wire.validation import check_result
from moorage.core.errors import MoorageError

# Seconds that a scenario gets beyond its longest step, as under the makers' runner.
_FRAME_GRACE, _DRIVER_GRACE = 5, 15
_CARRIERS = ("quic", "websocket")


async def run_wire(plan: WirePlan, target_path: Path, driver: Driver | None) -> WireResults:
    places = _prepare(plan, target_path, driver)
    results = []
    # Loading overlaps the plain scenarios that come first, and is on no scenario's clock.
    with ThreadPoolExecutor(1) as loader:
        loading = asyncio.get_running_loop().run_in_executor(loader, _load, plan, places)
        for scenario in plan.scenarios:
            if not _is_plain(scenario, places):
                await loading
            results.append(await _run(plan, scenario, places, driver))
    return WireResults(
        plan.protocol_version,
        plan.suite_version,
        plan.target_name,
        results,
        schema=schema_url("wire-conformance-case-results"),
    )


async def judged(
    scenario: Scenario, playing: Awaitable[WireResult], providers: Sequence[HostProvider] = ()
) -> WireResult:
    """The result, which fails if it contradicts the scenario."""
    result = await playing
    try:
        if result.outcome == "passed":
            check_result(scenario, result, providers)
    except Refused as error:
        return replace(result, outcome="failed", message=str(error))
    return result


def _is_plain(scenario: Scenario, places: dict[str, Place]) -> bool:
    """Whether it needs nothing that `_load` loads. Two threads must not race to import that."""
    transport = str(scenario.transport)
    return not (scenario.host_route or transport in _CARRIERS or places[transport].trust)


def _load(plan: WirePlan, places: dict[str, Place]) -> None:
    """The packages that take longer to import than the scenarios take to play."""
    routes = [r for s in plan.scenarios if s.host_route for r in s.host_route.routes]
    if any(place.trust for place in places.values()):
        throwaway_identity()
    for name in _CARRIERS:
        if name in places or any(route.transport == name for route in routes):
            import_module(f"moorage.protocols.nnrp.carriers.{name}")


def _prepare(plan: WirePlan, target_path: Path, driver: Driver | None) -> dict[str, Place]:
    target = read(target_path, Target)
    with within(target_path):
        require_same(plan, target, "protocol_version", "suite_version", "target_name")
    offered = {each.name: each for each in reversed(target.wire_conformance.transports)}
    places: dict[str, Place] = {}
    for scenario in plan.scenarios:
        with within(f"The scenario {scenario.id}"):
            if scenario.host_route:
                require(driver, "It needs --host-route-target.")
            elif scenario.transport is None or scenario.transport not in offered:
                raise Refused(f"{target_path} has no endpoint for {scenario.transport}.")
            else:
                check_steps(scenario)
                places[scenario.transport] = place_of(
                    offered[scenario.transport], target_path.parent
                )
    return places


async def _run(
    plan: WirePlan, scenario: Scenario, places: dict[str, Place], driver: Driver | None
) -> WireResult:
    probe, folder = Probe(), plan.artifacts.evidence_dir
    play: Play | HostPlay
    if scenario.host_route and driver:
        home = Path(folder, re.sub(r"[^A-Za-z0-9_-]", "-", scenario.id) or "-")
        call = prepare_call(home, plan.suite_version, plan.target_name)
        play, evidence = (
            HostPlay(scenario, driver, call, probe),
            str(home / "runner-evidence.jsonl"),
        )
        seconds = scenario.longest_step + _DRIVER_GRACE
    else:
        name = re.sub(r"[/\\:\x00]", "_", scenario.id)
        play, evidence = (
            Play(scenario, places[str(scenario.transport)], probe),
            f"{folder}/{name}.jsonl",
        )
        seconds = scenario.longest_step + _FRAME_GRACE
    async with probe.cleanup:
        try:
            async with asyncio.timeout(seconds):
                result = await judged(scenario, play.run(), plan.host_route_providers)
        except (MoorageError, TimeoutError) as error:
            late = Failure(probe.awaited, f"nothing within {seconds:g} s")
            observed = tuple(play.observed) if isinstance(play, Play) else ()
            message = str(late if isinstance(error, TimeoutError) else error)
            result = WireResult(scenario.id, "failed", "error", observed, message=message)
    record = {
        "scenario_id": result.id,
        "outcome": result.outcome,
        "terminal": result.terminal,
        "observed_frames": result.observed_frames,
        "message": result.message,
        "trace": probe.trace.lines(),
    }
    write(Path(evidence), msgspec.json.encode(record) + b"\n")
    return replace(result, evidence_paths=(evidence,))
