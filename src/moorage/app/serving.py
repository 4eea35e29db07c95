"""Everything that `moorage serve` runs, put together."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from msgspec import Struct

from moorage.app.devices import open_registry, ripdock_folder
from moorage.app.opening import Assembly
from moorage.app.token import api_token
from moorage.gateways.api import Api
from moorage.gateways.listener import Address, listening
from moorage.gateways.page import Page, sign_in_link
from moorage.gateways.ripdock.operations import device_operations
from moorage.gateways.ripdock.service import RipDockOptions, ripdock_service
from moorage.gateways.ripdock.trust.operator import Operator
from moorage.runtime.pool import WorkspacePool


class ServeOptions(Struct, frozen=True):
    """`folder` is attached at the start. `hosts` are more names that the API answers to."""

    folder: Path
    api: Address
    hosts: tuple[str, ...] = ()
    ripdock: RipDockOptions = RipDockOptions()


class Endpoints(Struct, frozen=True):
    api: str
    token: str
    workspace: str
    page: str
    ripdock: str
    certificate: str


@asynccontextmanager
async def serving(assembly: Assembly, options: ServeOptions) -> AsyncIterator[Endpoints]:
    """On the way out, running turns become `interrupted`, and the next start resumes them."""
    async with AsyncExitStack() as stack:
        pool = WorkspacePool(assembly.catalog, assembly.workspace)
        stack.push_async_callback(pool.close)
        workspace = await pool.attach(options.folder)
        token = api_token(assembly.home, os.environ)
        registry = await stack.enter_async_context(open_registry(assembly.home))
        mode, state = assembly.settings.mode, ripdock_folder(assembly.home)
        ripdock = await stack.enter_async_context(
            ripdock_service(registry, workspace, mode, state, options.ripdock)
        )
        devices = device_operations(Operator(registry), ripdock.listener)
        api = Api(pool, token, (options.api.host, *options.hosts), devices)
        url = await stack.enter_async_context(listening(Page(api), options.api))
        stack.callback(api.end_streams)
        stack.callback(asyncio.create_task(pool.resume_interrupted()).cancel)
        page = sign_in_link(url, token, workspace.id)
        yield Endpoints(url, token, workspace.id, page, ripdock.url, str(ripdock.certificate))
