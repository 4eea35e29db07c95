"""The commands for the kit's own NNRP cases, which need no checkout."""

from pathlib import Path

import click

from moorage.cli.commands.conform.judging import Judge, judging
from moorage.conformance.nnrp.cases import client, routes, server
from moorage.conformance.nnrp.wire.endpoints import Place
from moorage.conformance.nnrp.wire.hosts import program_driver
from moorage.protocols.nnrp import ClientTls


@click.command("server")
@click.argument("url")
@click.option(
    "--certificate",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The certificate to trust, as PEM or DER.",
)
@click.option("--server-name", help="The name in it, if that is not the URL's host.")
@judging()
async def server_command(
    judge: Judge, url: str, certificate: Path | None, server_name: str | None
) -> int:
    """Judge a running server on packets, sessions, operations and its cache."""
    trusted = certificate.read_bytes() if certificate else None
    trust = ClientTls(trusted, server_name) if certificate or server_name else None
    if trust:
        trust.trusted_pem()  # A certificate that cannot be read is not the server's fault.
    return await judge.run(server.subject(Place(url, trust)))


@click.command("client")
@click.argument("command", nargs=-1, required=True)
@judging()
async def client_command(judge: Judge, command: tuple[str, ...]) -> int:
    """Judge a client on packets, credit, and which request gets which result.

    COMMAND, after `--`, gets a tcp:// URL as its last argument. It opens one session there, and
    submits three requests without waiting for their results. If it also follows NNRP_TASK and
    prints each request's outcome, as the manual describes, every case can run.
    """
    return await judge.run(client.subject(command[0], client.program(command)))


@click.command("routes")
@click.argument("command", nargs=-1, required=True)
@judging()
async def routes_command(judge: Judge, command: tuple[str, ...]) -> int:
    """Judge a host-route driver on TCP and Unix sockets."""
    return await judge.run(routes.subject(command[0], program_driver(command)))
