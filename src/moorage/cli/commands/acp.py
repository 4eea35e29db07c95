"""`acp`."""

import asyncio
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from moorage.cli.commands.wrap import missing_program, profile_option
from moorage.cli.logs import start_logging
from moorage.cli.options import Options, shared_options
from moorage.cli.running import asynchronous
from moorage.core.errors import NotFoundError
from moorage.core.text import inert
from moorage.gateways.stdin_lines import stdin_lines
from moorage.runtime.workspace import Workspace

_SECONDS_TO_LEAVE = 2


@click.command("acp", context_settings={"allow_interspersed_args": False})
@click.argument("program", nargs=-1)
@profile_option
@shared_options("mode", "model", "sandbox", branch=True)
@asynchronous
async def acp_command(options: Options, program: tuple[str, ...], profile: str | None) -> int:
    """Be an editor's agent, speaking the Agent Client Protocol on standard input and output.

    With a PROGRAM, as in `acp -- opencode acp`, that is the agent. It runs in the sandbox as with
    `wrap`, and each prompt is one turn. Otherwise the agent is Moorage's own, and works in the
    folder that the editor names.
    """
    start_logging(as_json=options.as_json)
    if program:
        return await _relay(options, program, profile)
    if profile:
        raise click.UsageError("--profile goes with a PROGRAM.")
    await _serve(options)
    return 0


async def _serve(options: Options) -> None:
    from acp import run_agent

    from moorage.gateways.acp.agent import Agent
    from moorage.gateways.acp.lines import LineTransport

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
        await run_agent(agent, LineTransport(stdin_lines(), _to_editor))


async def _relay(options: Options, arguments: Sequence[str], profile: str | None) -> int:
    from moorage.gateways.acp.relay import Relay

    async with options.workspace() as workspace, AsyncExitStack() as stack:
        session = await options.chosen_or_new_session(workspace)
        try:
            program = await stack.enter_async_context(session.wrap(arguments, profile=profile))
        except NotFoundError:
            return missing_program(arguments[0], workspace)
        agent = await program.streams()
        relay = Relay(workspace, session, program, _to_editor, agent.stdin.write)

        async def until_the_editor_leaves() -> None:
            await relay.from_editor(stdin_lines())
            agent.stdin.close()
            await asyncio.sleep(_SECONDS_TO_LEAVE)
            program.terminate()

        stack.callback(asyncio.create_task(until_the_editor_leaves()).cancel)
        await asyncio.gather(relay.from_agent(agent.stdout), _pass_on_errors(agent.stderr))
        return await program.wait()


def _to_editor(line: bytes) -> None:
    with suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
        stdout.write(line)


async def _pass_on_errors(stream: asyncio.StreamReader) -> None:
    while data := await stream.read(1 << 16):
        click.echo(inert(data.decode(errors="replace")), nl=False, err=True)
