"""The sandbox section: parts 2 to 4 of `bash-tool.md`, judged through `SandboxProvider`."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import cast

from moorage.conformance import Probe, Subject, Suite
from moorage.conformance.harness.sandbox import reporting, running
from moorage.conformance.harness.sandbox.bench import Bench
from moorage.conformance.harness.wrapping import Blamed
from moorage.core.effects import FOLDER, Root
from moorage.core.errors import MoorageError
from moorage.core.sandbox import SandboxProvider, SandboxSpec

CAPABILITIES = ("real-paths",)

SUITE = Suite(
    "harness",
    "sandbox",
    [*running.cases, *reporting.cases],
    versions=["1", "2"],
    default_version="1",
    capabilities=CAPABILITIES,
    concurrency=2,
    closed_errors=(MoorageError,),
)


def sandbox_subject(new_provider: Callable[[], SandboxProvider]) -> Subject[Bench]:
    """Each case gets a new provider. What it claims is read from its `capabilities`."""

    @asynccontextmanager
    async def open_bench(probe: Probe) -> AsyncIterator[Bench]:
        folder, state = probe.scratch() / "folder", probe.scratch()
        for directory in (folder, state / "scratch"):
            directory.mkdir()
        spec = SandboxSpec((Root(FOLDER, str(folder)),), str(state / "scratch"), (str(state),))
        provider = cast(SandboxProvider, Blamed(new_provider()))
        try:
            yield Bench(probe, provider, folder, state, spec)
        finally:
            await provider.destroy()

    sample = new_provider()
    claimed = sample.capabilities.intersection(CAPABILITIES)
    return Subject(
        SUITE, sample.name, open_bench, capabilities=claimed, details={"provider": sample.name}
    )
