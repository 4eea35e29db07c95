"""Everything that `moorage worker` runs, put together."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager

from msgspec import Struct
from prometheus_client import Gauge

from moorage.app.assembly import Assembly, new_provider
from moorage.app.metrics import Backlog, TurnMetrics
from moorage.app.token import api_token
from moorage.core.errors import MoorageError
from moorage.core.model import ModelAdapter
from moorage.core.progress import ignore_progress
from moorage.core.records import TurnInfo
from moorage.core.text import listed
from moorage.core.threads import run_to_end
from moorage.gateways.api.gate import Gate
from moorage.gateways.api.tokens import Tokens
from moorage.gateways.listener import Address, listening
from moorage.gateways.monitoring import Monitor
from moorage.runtime.cluster.worker import Worker
from moorage.runtime.dependencies import Dependencies
from moorage.store.postgres import cache, queue
from moorage.store.postgres.catalog import PostgresCatalog
from moorage.store.postgres.documents import reseal

_UNUSED_CACHE_SECONDS = 3 * 24 * 3600
_LEAVING_SECONDS = 5  # For telling the queue, which does without if it must.

_log = logging.getLogger("moorage.worker")


class WorkOptions(Struct, frozen=True):
    """`monitor` is where to answer probes. `drain` is in seconds."""

    concurrency: int = 16
    drain: float = 30
    monitor: Address | None = None
    model: ModelAdapter | None = None


class AtWork(Struct, frozen=True):
    concurrency: int
    monitor: str | None


@asynccontextmanager
async def working(assembly: Assembly, options: WorkOptions) -> AsyncIterator[AtWork]:
    """On exit it waits for running turns. Another worker continues any that take too long."""
    cluster, catalog = assembly.cluster, assembly.catalog
    assert cluster is not None and isinstance(catalog, PostgresCatalog)
    new_provider(assembly.settings.sandbox, ignore_progress)  # A wrong name would stop every turn.
    gate = Gate(api_token(assembly.cabinet, os.environ), (), Tokens(assembly.cabinet))
    if unread := await run_to_end(lambda: reseal(cluster.database)):
        _log.warning("No key in MOORAGE_KEY opens %s.", listed(unread))
    monitor = Monitor(gate, cluster.check)
    metrics = TurnMetrics(monitor.metrics)

    async def open_dependencies(id: str, branch: str | None) -> Dependencies:
        store = await catalog.open(id, branch)
        try:
            return await assembly.dependencies(store, options.model)
        except BaseException:
            await store.close()
            raise

    def on_rest(workspace: str, turn: TurnInfo, seconds: float) -> None:
        metrics.add(turn, seconds)
        place = {"workspace": workspace, "session": turn.session, "turn": turn.id}
        fields = {**place, "state": turn.state, "seconds": round(seconds, 4)}
        _log.info("A turn ended or paused", extra={"fields": fields})

    async def advance(workspace: str, branch: str | None) -> None:
        try:
            await worker.advance(workspace, branch)
        except MoorageError as error:
            metrics.setbacks.labels(error.code).inc()
            fields = {"workspace": workspace, "branch": branch, "code": error.code}
            _log.warning("Left a workspace for later: %s", error, extra={"fields": fields})
        except Exception:
            metrics.setbacks.labels("internal").inc()
            fields = {"workspace": workspace, "branch": branch, "code": "internal"}
            _log.exception("Left a workspace for later", extra={"fields": fields})

    worker = Worker(open_dependencies, on_rest)
    monitor.metrics.register(Backlog(cluster.database))
    busy = Gauge("moorage_workspaces_held", "Folders and branches held.", registry=monitor.metrics)
    busy.set_function(lambda: worker.busy)
    # Each workspace may have a thread that waits for the bucket.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(options.concurrency + 8))
    async with AsyncExitStack() as stack:
        url = None
        if options.monitor:
            url = await stack.enter_async_context(listening(monitor, options.monitor))
        stack.callback(asyncio.create_task(_keep_tidy(assembly)).cancel)
        # In a group, so that the worker ends with it: one that takes no jobs must not look alive.
        group = await stack.enter_async_context(asyncio.TaskGroup())
        taking = group.create_task(queue.work(cluster.database, advance, options.concurrency))
        try:
            yield AtWork(options.concurrency, url)
        finally:
            monitor.is_draining = True
            taking.cancel()
            asyncio.get_running_loop().call_later(options.drain, cluster.database.stop_waiting)
            await worker.drain(options.drain)
            while not (await asyncio.wait([taking], timeout=_LEAVING_SECONDS))[0]:
                taking.cancel()


async def _keep_tidy(assembly: Assembly) -> None:
    while True:
        await asyncio.to_thread(cache.remove_unused, assembly.home / "cache", _UNUSED_CACHE_SECONDS)
        await asyncio.sleep(3600)
