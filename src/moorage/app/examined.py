"""Moorage itself, put together as the subject of its own conformance suite."""

import os
import secrets
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from moorage.app.home import find_home
from moorage.app.opening import Assembly, new_provider
from moorage.app.settings import load_settings
from moorage.core.catalog import Catalog
from moorage.core.effects import FOLDER, Root
from moorage.core.model import ModelAdapter
from moorage.core.progress import ignore_progress
from moorage.core.sandbox import SandboxSpec
from moorage.core.settings import Settings
from moorage.gateways.api import Api
from moorage.gateways.listener import Address, listening
from moorage.runtime.pool import WorkspacePool


def catalog_in(home: Path) -> Catalog:
    return Assembly(home, Settings(), ignore_progress).catalog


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
    """The URL and the token of a server with default settings and a home that is thrown away."""
    async with AsyncExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="moorage-"))).resolve()
        assembly = Assembly(home, Settings(sandbox=sandbox), ignore_progress)
        pool = WorkspacePool(assembly.catalog, partial(assembly.workspace, model=model))
        stack.push_async_callback(pool.close)
        token = secrets.token_urlsafe()
        api = Api(pool, token)
        url = await stack.enter_async_context(listening(api, Address()))
        stack.callback(api.end_streams)
        yield url, token
