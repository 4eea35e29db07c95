"""The upstream runner's `socket` and `server` modes. Each gives the object that it prints."""

import os
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from moorage.conformance.engine.failures import Failure
from moorage.conformance.engine.probe import Probe
from moorage.conformance.engine.trace import Secrets
from moorage.conformance.refine.client.adapters import CommandAdapter, resolved, result_of
from moorage.conformance.refine.client.playing import Play
from moorage.conformance.refine.package.judge import Judge
from moorage.conformance.refine.package.scenario import Scenario, runnable_scenario
from moorage.conformance.refine.package.transcripts import check_scenario
from moorage.core.errors import MoorageError
from moorage.core.text import listed

_SERVER_SECONDS = 300.0


async def run_socket(root: Path, name: str, command: Sequence[str]) -> dict[str, object]:
    scenario = _legal(root, name)
    await _alone(lambda probe: Play(probe, CommandAdapter(command), root, scenario).run())
    return {"status": "ok", "scenario": name, "transport": "AF_UNIX"}


async def run_server(root: Path, name: str, command: Sequence[str]) -> dict[str, object]:
    _legal(root, name)
    await _alone(lambda probe: host_adapter(probe, root, name, command))
    return {"status": "ok", "scenario": name, "transport": "AF_UNIX", "role": "server"}


def _legal(root: Path, name: str) -> Scenario:
    scenario = runnable_scenario(root, name)
    check_scenario(scenario, Judge(root) if (root / "schema").is_dir() else None)
    return scenario


async def _alone(work: Callable[[Probe], Awaitable[None]]) -> None:
    probe = Probe(secrets=(secrets := Secrets()))
    try:
        async with probe.cleanup:
            await work(probe)
    except Failure as failure:
        said = "".join(process.stderr for process in probe.processes).strip()
        finding = failure.finding
        text = f"Expected {finding.expected}, but saw {finding.seen}."
        raise MoorageError(secrets.clean(f"{text}\n{said}")) from None


async def host_adapter(probe: Probe, root: Path, name: str, command: Sequence[str]) -> None:
    folder = probe.scratch()
    os.utime(folder, (0, 0))  # Making any file in it moves this time.
    arguments = ("--scenario", name, "--descriptor-dir", str(folder))
    process = await probe.spawn([*resolved(command, root), *arguments], cwd=root)
    async with probe.waiting_for("the adapter to end", _SERVER_SECONDS):
        result = await result_of(process)
    probe.equal(result, {"status": "ok", "scenario": name}, "the adapter's result")
    probe.expect(folder.is_dir(), "the descriptor folder to stay", "none")
    left = sorted(path.name for path in folder.iterdir())
    probe.expect(not left, "an empty descriptor folder", listed(left))
    probe.expect(folder.stat().st_mtime, "an endpoint to be published", "a folder never used")
