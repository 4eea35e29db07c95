"""Everything that `moorage serve` runs, put together."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from msgspec import Struct

from moorage.app.opening import Assembly
from moorage.app.token import api_token
from moorage.gateways.api import Api
from moorage.gateways.listener import Address, listening
from moorage.runtime.pool import WorkspacePool


class ServeOptions(Struct, frozen=True):
    """`folder` is attached at the start. `hosts` are more names that the API answers to."""

    folder: Path
    api: Address
    hosts: tuple[str, ...] = ()


class Endpoints(Struct, frozen=True):
    api: str
    token: str
    workspace: str


@asynccontextmanager
async def serving(assembly: Assembly, options: ServeOptions) -> AsyncIterator[Endpoints]:
    """On the way out, running turns become `interrupted`, and the next start resumes them."""
    async with AsyncExitStack() as stack:
        pool = WorkspacePool(assembly.catalog, assembly.workspace)
        stack.push_async_callback(pool.close)
        workspace = await pool.attach(options.folder)
        token = api_token(assembly.home, os.environ)
        api = Api(pool, token, (options.api.host, *options.hosts))
        url = await stack.enter_async_context(listening(api, options.api))
        stack.callback(api.end_streams)
        stack.callback(asyncio.create_task(pool.resume_interrupted()).cancel)
        yield Endpoints(url, token, workspace.id)
