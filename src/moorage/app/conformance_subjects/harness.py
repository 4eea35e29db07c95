"""Moorage itself, put together as the subject of its own conformance suite."""

import asyncio
import os
import secrets
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from moorage.app.assembly import Assembly, catalog_of, new_provider
from moorage.app.cluster import configured, joined
from moorage.app.home import find_home
from moorage.app.settings import load_settings
from moorage.core.catalog import Catalog
from moorage.core.effects import FOLDER, Root
from moorage.core.model import ModelAdapter
from moorage.core.progress import ignore_progress
from moorage.core.records import new_id
from moorage.core.sandbox import SandboxSpec
from moorage.core.settings import Settings
from moorage.gateways.api import Api
from moorage.gateways.listener import Address, listening
from moorage.runtime.pool import WorkspacePool

if TYPE_CHECKING:
    from moorage.store.postgres.cluster import Cluster


async def store_name() -> str:
    """That of the configured store. Raises `StoreError` if it does not answer."""
    async with trial_cluster() as cluster:
        if cluster is None:
            return "sqlite"
        await asyncio.to_thread(cluster.check)
    return "postgres"


@asynccontextmanager
async def trial_cluster() -> AsyncIterator["Cluster | None"]:
    """The configured cluster's servers, with a schema and a key that are thrown away."""
    if config := configured():
        config = replace(config, schema=new_id("moorage_trial"), keys=(secrets.token_hex(32),))
    async with joined(config) as cluster:
        try:
            yield cluster
        finally:
            if cluster:
                await asyncio.to_thread(cluster.discard)


@asynccontextmanager
async def catalog_in(home: Path) -> AsyncIterator[Catalog]:
    async with trial_cluster() as cluster:
        yield catalog_of(home, cluster)


async def provider_name(choice: str | None) -> str:
    """The provider that a command would get, which only starting one can tell."""
    provider = new_provider(
        choice or load_settings(find_home(), os.environ).sandbox, ignore_progress
    )
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as scratch:
        spec = SandboxSpec((Root(FOLDER, os.path.realpath(folder)),), os.path.realpath(scratch))
        try:
            await (await provider.acquire(spec)).release()
        finally:
            await provider.destroy()
    return provider.name


@asynccontextmanager
async def private_server(sandbox: str, model: ModelAdapter) -> AsyncIterator[tuple[str, str]]:
    """The URL and the token of a server with default settings and state that is thrown away.

    On a cluster's store it has a worker beside it, which it reaches only through the database.
    """
    async with AsyncExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="moorage-"))).resolve()
        cluster = await stack.enter_async_context(trial_cluster())
        assemble = partial(Assembly, home, Settings(sandbox=sandbox), ignore_progress, cluster)
        if cluster:
            from moorage.app.working import WorkOptions, working

            options = WorkOptions(drain=0, model=model)
            await stack.enter_async_context(working(assemble("worker"), options))
        assembly = assemble("front")
        pool = WorkspacePool(assembly.catalog, partial(assembly.workspace, model=model))
        stack.push_async_callback(pool.close)
        token = secrets.token_urlsafe()
        api = Api(pool, token)
        url = await stack.enter_async_context(listening(api, Address()))
        stack.callback(api.end_streams)
        yield url, token
