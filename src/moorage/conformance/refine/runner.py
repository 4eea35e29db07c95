"""The makers' `socket` and `server` modes, and a suite that holds server adapters to the latter."""

import os
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

from moorage.conformance import Cases, Failure, Fault, Probe, Subject, Suite
from moorage.conformance.engine.trace import Secrets
from moorage.conformance.refine.client.adapters import CommandAdapter, resolved, result_of
from moorage.conformance.refine.client.playing import Play
from moorage.conformance.refine.client.scripts import write_scripts
from moorage.conformance.refine.package.scenario import Scenario, runnable_scenario
from moorage.conformance.refine.package.transcripts import check_scenario
from moorage.core.errors import MoorageError
from moorage.core.text import listed

_SERVER_SECONDS = 300.0


async def run_socket(root: Path, name: str, command: Sequence[str]) -> None:
    scenario = _legal(root, name)
    await _alone(lambda probe: Play(probe, CommandAdapter(command), root, scenario).run())


async def run_server(root: Path, name: str, command: Sequence[str]) -> None:
    _legal(root, name)
    await _alone(lambda probe: _host_adapter(probe, root, name, command))


def _legal(root: Path, name: str) -> Scenario:
    check_scenario(scenario := runnable_scenario(root, name))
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


async def _host_adapter(probe: Probe, root: Path, name: str, command: Sequence[str]) -> None:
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


_cases = Cases[Sequence[str]]("Runner")


@_cases.add("adapter.publishes", "A server adapter uses its folder, and leaves it empty.")
async def publishes(command: Sequence[str], probe: Probe) -> None:
    await _host_adapter(probe, write_scripts(probe.scratch()), "base-handshake", command)


ADAPTER_SUITE = Suite("refine", "server-adapter", [*_cases], versions=["1.0"])

_OK = """'{"status":"ok","scenario":"base-handshake"}'"""
_LITTER = f"import sys; open(sys.argv[-1] + '/endpoint.json', 'w'); print({_OK})"

ADAPTER_FAULTS: list[Fault[Sequence[str]]] = [
    Fault(name, command, breaks=breaks, caught_by=("adapter.publishes",))
    for name, command, breaks in (
        ("adapter-only-echoes", ("sh", "-c", f"echo {_OK}"), "It starts a server."),
        ("adapter-leaves-files", (sys.executable, "-IS", "-c", _LITTER), "It cleans up."),
    )
]


def adapter_subject(command: Sequence[str]) -> Subject[Sequence[str]]:
    return Subject(ADAPTER_SUITE, command[0], lambda _: nullcontext(command))
