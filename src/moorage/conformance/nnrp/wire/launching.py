"""The whole wire check: start a target, play every scenario, validate, and see the target go."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from moorage.conformance import Failure, Process, Subject, supervise
from moorage.conformance.nnrp.documents.base import Artifacts, Refused, read, write
from moorage.conformance.nnrp.documents.wire import Target, WireResult, WireResults
from moorage.conformance.nnrp.reporting import Entry, as_subject
from moorage.conformance.nnrp.wire.endpoints import place_of
from moorage.conformance.nnrp.wire.hosts import DRIVER_FILE, program_driver
from moorage.conformance.nnrp.wire.planning import load_scenarios, plan_wire
from moorage.conformance.nnrp.wire.running import run_wire
from moorage.conformance.nnrp.wire.validation import validate_wire
from moorage.core.errors import MoorageError
from moorage.protocols.nnrp import ConnectionClosedError
from moorage.protocols.nnrp.raw import open_channel

# As the makers' reference target has them. A manifest has room for one provider of each transport.
PROFILES = ("native", "uninstalled-quic")
_START_SECONDS, _EXIT_SECONDS = 60, 10


async def check_wire(
    suite: Path, command: Sequence[str], driver: Path | None, folder: Path, profiles: Sequence[str]
) -> Subject[None]:
    described, scenarios = load_scenarios(suite)
    results: dict[str, WireResult] = {}
    entries, name = [], ""
    for profile in profiles:
        home = folder / profile
        manifest = home / "target.json"
        home.mkdir(parents=True, exist_ok=True)
        manifest.unlink(missing_ok=True)
        async with supervise(
            [*command, "--manifest", str(manifest), "--profile", profile]
        ) as target:
            await _await_manifest(target, manifest)
            report = await _play(suite, manifest, driver or home / DRIVER_FILE)
            failure = await _linger(target, manifest)
        results, name = (
            {each.id: each for each in report.results} | results,
            name or report.target_name,
        )
        rule = "The target ends by itself, with status 0, and leaves no listener behind."
        notes = target.stderr.splitlines()[-20:]
        entries.append(
            Entry(f"wire.target.gone.{profile}", "mandatory", "target", rule, (), failure, notes)
        )
    for scenario in scenarios:
        result = results.get(scenario.id)
        about = (scenario.status, scenario.feature, scenario.description)
        if result is None:
            routes = scenario.host_route.routes if scenario.host_route else ()
            needs = [
                scenario.mode,
                *scenario.required_capabilities,
                *(r.provider_id for r in routes),
            ]
            entries.append(Entry(scenario.id, *about, needs))
        else:
            failure = Failure(
                f"it to end in {scenario.expect.terminal}", result.message or result.outcome
            )
            notes = [f"Evidence: {path}" for path in result.evidence_paths]
            entries.append(
                Entry(
                    scenario.id, *about, (), None if result.outcome == "passed" else failure, notes
                )
            )
    if not results:
        raise Refused(f"The target can play no scenario of {suite}.")
    return as_subject(
        name, "target", described.protocol_version, entries, (), {"artifacts": str(folder)}
    )


async def _await_manifest(target: Process, manifest: Path) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_START_SECONDS):
            while not manifest.exists() and target.status is None:
                await asyncio.sleep(0.01)
    if not manifest.exists():
        await target.settle()
        raise MoorageError(f"The target wrote no {manifest}: {target.ending}. {target.stderr}")


async def _play(suite: Path, manifest: Path, driver: Path) -> WireResults:
    home = manifest.parent
    plan = plan_wire(suite, manifest, Artifacts(str(home / "results.json"), str(home / "evidence")))
    write(home / "plan.json", plan)
    report = await run_wire(
        plan, manifest, program_driver([str(driver)]) if driver.exists() else None
    )
    write(Path(plan.artifacts.results_path), report)
    validate_wire(plan, report)
    return report


async def _linger(target: Process, manifest: Path) -> Failure | None:
    """What is wrong with the way that it ends. Call this before its process group is ended."""
    await target.settle(_EXIT_SECONDS)
    if target.status != 0:
        return Failure(
            "it to end with status 0", target.ending, "crash" if target.status else "hang"
        )
    for endpoint in read(manifest, Target).wire_conformance.transports:
        with suppress(ConnectionClosedError):
            (await open_channel(place_of(endpoint, manifest.parent).to_dial, timeout=0.3)).abort()
            return Failure(f"nothing to listen on {endpoint.endpoint}", "a connection")
    return None
