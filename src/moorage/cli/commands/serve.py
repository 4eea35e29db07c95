"""`serve`."""

import asyncio
import sys
from pathlib import Path

import click
from click.core import ParameterSource

from moorage.app.cluster import configured
from moorage.app.opening import open_assembly
from moorage.app.serving import Endpoints, ServeOptions, serving
from moorage.cli.logs import log_option, log_progress, start_logging
from moorage.cli.options import Options, shared_options
from moorage.cli.progress import ProgressDisplay
from moorage.cli.running import asynchronous, on_interrupt
from moorage.cli.terminal import Terminal, print_json
from moorage.core.errors import UsageError
from moorage.gateways.listener import Address, Tls
from moorage.gateways.ripdock.service import RipDockOptions

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("serve")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8470,
    metavar="N",
    help="The API's port (default: 8470). 0 picks a free one.",
)
@click.option(
    "--host",
    default="127.0.0.1",
    metavar="ADDRESS",
    help="Where the API listens. Beyond loopback it needs TLS.",
)
@click.option(
    "--allow-host",
    "hosts",
    multiple=True,
    metavar="NAME",
    help="Another name by which clients reach the API.",
)
@click.option("--tls-cert", type=_FILE, help="Serve the API over TLS, with this PEM certificate.")
@click.option("--tls-key", type=_FILE, help="The certificate's key, if it is in a file of its own.")
@click.option("--no-tls", is_flag=True, help="Allow plain HTTP beyond loopback, as behind a proxy.")
@click.option(
    "--ripdock-port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="RipDock's port (default: 8471, or a free one if that is taken or --port is 0).",
)
@click.option(
    "--ripdock-host",
    default="127.0.0.1",
    metavar="ADDRESS",
    help="Where RipDock listens, such as this machine's address in your network.",
)
@click.option("--ripdock-url", metavar="URL", help="Where Devices reach it, as through a tunnel.")
@click.option("--ripdock-cert", type=_FILE, help="A PEM certificate, in place of a self-made one.")
@click.option("--ripdock-key", type=_FILE, help="Its key, if that is in a file of its own.")
@click.option(
    "--drain",
    type=click.FloatRange(0, 3600),
    default=0,
    metavar="S",
    help="After SIGTERM, fail /readyz but go on answering for so long (default: 0).",
)
@log_option
@shared_options("mode", "model", "sandbox")
@asynchronous
async def serve_command(
    options: Options,
    port: int,
    host: str,
    hosts: tuple[str, ...],
    tls_cert: Path | None,
    tls_key: Path | None,
    no_tls: bool,
    ripdock_port: int | None,
    ripdock_host: str,
    ripdock_url: str | None,
    ripdock_cert: Path | None,
    ripdock_key: Path | None,
    drain: float,
    log_format: str | None,
) -> None:
    """Serve the page and the HTTP API for this folder and every other workspace, until interrupted.

    --mode and --model are the defaults of new sessions.
    """
    if tls_key and not tls_cert:
        raise UsageError("--tls-key needs --tls-cert.")
    address = Address(host, port, Tls(tls_cert, tls_key or tls_cert) if tls_cert else None)
    if not (address.is_loopback or address.tls or no_tls):
        raise UsageError(
            f"On {host}, plain HTTP would show the token and your files to the network.",
            "Give --tls-cert and --tls-key, or --no-tls if something else protects it.",
        )
    if ripdock_key and not ripdock_cert:
        raise UsageError("--ripdock-key needs --ripdock-cert.")
    ripdock = RipDockOptions(
        ripdock_host,
        (ripdock_port,) if ripdock_port is not None else (8471, 0) if port else (0,),
        ripdock_url,
        Tls(ripdock_cert, ripdock_key or ripdock_cert) if ripdock_cert else None,
    )
    folder = options.folder if _was_given("folder") else None
    wanted = ServeOptions(folder, address, hosts, ripdock, options.workspace_id, drain)
    as_json = log_format == "json" or (log_format is None and configured() is not None)
    start_logging(as_json=as_json)
    stopped = asyncio.Event()
    with ProgressDisplay() as progress:
        show = log_progress if as_json else progress.show
        async with open_assembly(None, options.settings(), show, "front") as assembly:
            with on_interrupt(stopped.set):
                async with serving(assembly, wanted) as endpoints:
                    _announce(options, endpoints, is_node=assembly.cluster is not None)
                    await stopped.wait()


def _was_given(option: str) -> bool:
    return click.get_current_context().get_parameter_source(option) is not ParameterSource.DEFAULT


def _announce(options: Options, endpoints: Endpoints, *, is_node: bool) -> None:
    if options.as_json:
        print_json(endpoints)
        return
    terminal = Terminal(sys.stdout)
    terminal.line(f"Page   {endpoints.page}")
    terminal.line(f"API    {endpoints.api}  (described at /openapi.json)")
    terminal.line(f"Token  {endpoints.token}")
    terminal.line(f"Apps   {endpoints.ripdock}  (RipDock: pair one with `moorage device pair`)")
    turns = (
        "Turns are run by `moorage worker`."
        if is_node
        else "Running turns go on at its next start."
    )
    terminal.line(f"Ctrl-C stops the server. {turns}", dim=True)
