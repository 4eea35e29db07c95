"""`mcp`."""

from functools import partial

import click

from moorage.cli.logs import start_logging
from moorage.cli.options import Options, shared_options
from moorage.cli.running import asynchronous
from moorage.gateways.mcp.sessions import Sessions
from moorage.gateways.mcp.tools import Caller


@click.command("mcp")
@shared_options("mode", "sandbox", "newest", "session", branch=True)
@asynchronous
async def mcp_command(options: Options) -> None:
    """Be an MCP server on standard input and output, with the tools bash, diff, history and undo.

    An agent's settings start this command. A change that needs approval is put to you through
    that agent's interface, or else waits for `moorage approve`.
    """
    from moorage.gateways.mcp.stdio import serve_stdio

    start_logging(as_json=options.as_json)
    async with options.workspace() as workspace:
        # A wrong name or session is reported now, rather than to the model at each call.
        branch = options.branch and workspace.branch(options.branch).name
        if chosen := await options.chosen_session(workspace):
            branch = (await chosen.info()).branch
        start = partial(options.chosen_or_new_session, workspace)
        session = partial(Sessions().of, None, workspace, start)
        await serve_stdio(Caller(workspace, session, options.settings().limits, branch))
