"""Everything that `moorage serve` runs, put together."""

import asyncio
import os
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from msgspec import Struct

from moorage.app.assembly import Assembly
from moorage.app.devices import open_registry, ripdock_folder
from moorage.app.token import api_token
from moorage.gateways.api import Api
from moorage.gateways.api.tokens import Tokens
from moorage.gateways.listener import Address, listening
from moorage.gateways.mcp.http import mcp_operations
from moorage.gateways.monitoring import Monitor
from moorage.gateways.page import Page, sign_in_link
from moorage.gateways.ripdock.operations import device_operations
from moorage.gateways.ripdock.service import RipDockOptions, ripdock_service
from moorage.gateways.ripdock.trust.operator import Operator
from moorage.runtime.pool import WorkspacePool
from moorage.runtime.workspace import Workspace
from moorage.runtime.workspace_labels import WorkspaceLabels
from moorage.store.sqlite.catalog import SqliteCatalog

# By default, a few exports or slow downloads would leave none for a probe or a named token.
_THREADS = 64


class ServeOptions(Struct, frozen=True):
    """The page and RipDock begin in `workspace`, or else `folder`, or else the default one.

    `hosts` are more names that the API answers to. `drain` is how many seconds it goes on answering
    after it has said that it is not ready.
    """

    folder: Path | None
    api: Address
    hosts: tuple[str, ...] = ()
    ripdock: RipDockOptions = RipDockOptions()
    workspace: str | None = None
    drain: float = 0


class Endpoints(Struct, frozen=True):
    api: str
    token: str
    workspace: str
    page: str
    ripdock: str
    certificate: str


@asynccontextmanager
async def serving(assembly: Assembly, options: ServeOptions) -> AsyncIterator[Endpoints]:
    """On one machine, running turns become `interrupted` on the way out, and the next start
    resumes them. In a cluster they are the workers' business."""
    cluster = assembly.cluster
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
    async with AsyncExitStack() as stack:
        pool = WorkspacePool(assembly.catalog, assembly.workspace)
        stack.push_async_callback(pool.close)
        workspace = await _first_workspace(assembly, pool, options)
        stack.enter_context(pool.keeping(workspace.id))
        token, labels = api_token(assembly.cabinet, os.environ), WorkspaceLabels(assembly.cabinet)
        registry = await stack.enter_async_context(open_registry(assembly.home, cluster))
        mode, state = assembly.settings.mode, ripdock_folder(assembly.home)
        find = partial(pool.get, workspace.id)
        ripdock = await stack.enter_async_context(
            ripdock_service(registry, workspace, mode, state, options.ripdock, find_workspace=find)
        )
        await asyncio.to_thread(labels.change, workspace.id, forgotten=False)
        devices = device_operations(Operator(registry), ripdock.listener, workspace.id)
        hosts = (options.api.host, *options.hosts)
        more = [*devices, *mcp_operations(assembly.settings.limits)]
        api = Api(pool, token, hosts, more, Tokens(assembly.cabinet), labels)
        monitor = Monitor(api.gate, cluster.check if cluster else lambda: None, Page(api))
        url = await stack.enter_async_context(listening(monitor, options.api))
        stack.callback(api.end_streams)
        if cluster:
            from moorage.app.metrics import Backlog

            monitor.metrics.register(Backlog(cluster.database))
        else:
            stack.callback(asyncio.create_task(pool.resume_interrupted()).cancel)
        page = sign_in_link(url, token, workspace.id)
        yield Endpoints(url, token, workspace.id, page, ripdock.url, str(ripdock.certificate))
        monitor.is_draining = True
        await asyncio.sleep(options.drain)
        if cluster:
            cluster.database.stop_waiting()


async def _first_workspace(
    assembly: Assembly, pool: WorkspacePool, options: ServeOptions
) -> Workspace:
    if options.workspace:
        return await pool.get(options.workspace)
    if options.folder or isinstance(assembly.catalog, SqliteCatalog):
        return await pool.attach(options.folder or Path())
    return await pool.adopt(assembly.catalog.default)
