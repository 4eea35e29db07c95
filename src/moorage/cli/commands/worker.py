"""`worker`."""

import asyncio
import sys

import click

from moorage.app.cluster import configured
from moorage.app.opening import open_assembly
from moorage.cli.logs import log_option, log_progress, start_logging
from moorage.cli.options import Options, shared_options
from moorage.cli.running import asynchronous, on_interrupt
from moorage.cli.terminal import Terminal, print_json
from moorage.core.errors import UsageError
from moorage.gateways.listener import Address


@click.command("worker")
@click.option(
    "--concurrency",
    type=click.IntRange(1, 10_000),
    default=16,
    metavar="N",
    help="How many workspaces to work in at once (default: 16).",
)
@click.option(
    "--drain",
    type=click.FloatRange(0, 86_400),
    default=30,
    metavar="S",
    help="How long running turns may go on after SIGTERM (default: 30).",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="Answer /healthz, /readyz and /metrics on this port. 0 picks a free one.",
)
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Where that port is.")
@log_option
@shared_options("as_json", "model", "sandbox")
@asynchronous
async def worker_command(
    options: Options,
    concurrency: int,
    drain: float,
    port: int | None,
    host: str,
    log_format: str | None,
) -> None:
    """Run the turns that a cluster's `serve` nodes accept, until interrupted."""
    if configured() is None:
        raise UsageError(
            "A worker belongs to a cluster, and MOORAGE_STORE is not set.",
            "On one machine, `moorage serve` runs the turns itself.",
        )
    from moorage.app.working import WorkOptions, working

    start_logging(as_json=log_format != "text")
    wanted = WorkOptions(concurrency, drain, None if port is None else Address(host, port))
    stopped = asyncio.Event()
    async with open_assembly(None, options.settings(), log_progress, "worker") as assembly:
        with on_interrupt(stopped.set):
            async with working(assembly, wanted) as at_work:
                if options.as_json:
                    print_json(at_work)
                else:
                    probes = f" Probes: {at_work.monitor}/readyz" if at_work.monitor else ""
                    Terminal(sys.stdout).line(f"At work, in up to {concurrency} at once.{probes}")
                await stopped.wait()
