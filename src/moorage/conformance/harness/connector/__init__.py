"""The connector section: `connector-schema.md`, judged from the user's side and the sandbox's."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path

from moorage.conformance import Probe, Subject, Suite
from moorage.conformance.harness.connector import gateway, requests
from moorage.conformance.harness.connector.bench import Bench, Harness
from moorage.conformance.harness.connector.service import Service
from moorage.core.errors import MoorageError

__all__ = ["SUITE", "Harness", "connector_subject"]

SUITE = Suite(
    "harness",
    "connector",
    [*requests.cases, *gateway.cases],
    versions=["1", "2"],
    default_version="1",
    concurrency=2,
    closed_errors=(MoorageError,),
)


def connector_subject(
    name: str, harness_in: Callable[[Path], AbstractAsyncContextManager[Harness]]
) -> Subject[Bench]:
    """Each case gets a new harness, which keeps all its state in the empty directory given."""

    @asynccontextmanager
    async def open_bench(probe: Probe) -> AsyncIterator[Bench]:
        async with Service().running() as service, harness_in(probe.scratch()) as harness:
            yield Bench(probe, harness, service)

    return Subject(SUITE, name, open_bench)
