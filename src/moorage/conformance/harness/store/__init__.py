"""The store section: `workspace-format.md`, judged through `Catalog` and `WorkspaceStore`."""

from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import cast

from moorage.conformance import Probe, Subject, Suite
from moorage.conformance.harness.store import atomic, compact, directory, files, log, transfer
from moorage.conformance.harness.store.bench import Bench
from moorage.conformance.harness.wrapping import Blamed
from moorage.core.catalog import Catalog
from moorage.core.errors import MoorageError

CatalogMaker = Callable[[Path], Catalog | AbstractAsyncContextManager[Catalog]]

CAPABILITIES = ("portable", "fork", "gc", "directory", "atomic", "compact")

SUITE = Suite(
    "harness",
    "store",
    [*log.cases, *files.cases, *atomic.cases, *transfer.cases, *directory.cases, *compact.cases],
    versions=["1", "2"],
    default_version="1",
    capabilities=CAPABILITIES,
    concurrency=2,
    closed_errors=(MoorageError,),
)


def store_subject(
    name: str, catalog_in: CatalogMaker, capabilities: Collection[str] = ()
) -> Subject[Bench]:
    """`catalog_in` makes an empty catalog for each case, and is given a directory for its state.

    It may return an async context manager, which is left at the end of the case.
    """

    @asynccontextmanager
    async def open_bench(probe: Probe) -> AsyncIterator[Bench]:
        home = probe.scratch()
        if isinstance(catalog := catalog_in(home), AbstractAsyncContextManager):
            catalog = await probe.cleanup.enter_async_context(catalog)
        yield await Bench.open(probe, cast(Catalog, Blamed(catalog)), home)

    return Subject(SUITE, name, open_bench, capabilities=capabilities, details={"store": name})
