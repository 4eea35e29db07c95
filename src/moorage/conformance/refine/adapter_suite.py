"""A suite that holds server adapters to the contract of the runner's `server` mode."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext

from moorage.conformance import Cases, Fault, Probe, Subject, Suite
from moorage.conformance.refine.client.scripts import write_scripts
from moorage.conformance.refine.requirements import REQUIREMENTS
from moorage.conformance.refine.runner import host_adapter

_cases = Cases[Sequence[str]]("Runner")


@_cases.add(
    "adapter.publishes", "A server adapter uses its folder, and leaves it empty.", covers="F101"
)
async def publishes(command: Sequence[str], probe: Probe) -> None:
    await host_adapter(probe, write_scripts(probe.scratch()), "base-handshake", command)


ADAPTER_SUITE = Suite(
    "refine", "server-adapter", [*_cases], versions=["1.0"], requirements=REQUIREMENTS
)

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
