"""`acp`."""

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from moorage.cli.logs import start_logging
from moorage.cli.options import Options, shared_options
from moorage.cli.running import asynchronous
from moorage.runtime.workspace import Workspace


@click.command("acp")
@shared_options("mode", "model", "sandbox", branch=True)
@asynchronous
async def acp_command(options: Options) -> None:
    """Be an editor's agent, speaking the Agent Client Protocol on standard input and output.

    The editor names the folder of each session.
    """
    from acp import run_agent

    from moorage.gateways.acp.agent import Agent

    start_logging(as_json=options.as_json)
    async with AsyncExitStack() as stack:
        opened: dict[Path, Workspace] = {}
        opening = asyncio.Lock()

        async def workspace_of(folder: Path | None) -> Workspace:
            folder = (folder or options.folder).resolve()
            async with opening:
                if folder not in opened:
                    chosen = replace(options, folder=folder)
                    opened[folder] = await stack.enter_async_context(chosen.workspace())
            return opened[folder]

        agent: Any = Agent(workspace_of, options.branch)  # It has only the methods that it claims.
        await run_agent(agent)
