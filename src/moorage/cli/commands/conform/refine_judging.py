"""The subcommands of `conform refine` that run a client or a server."""

import asyncio
import shlex
import sys
from collections.abc import Callable
from pathlib import Path

import click

from moorage.cli.commands.conform.judging import Judge, judging
from moorage.cli.commands.conform.refine import FILE, always_json, given_root, print_result
from moorage.cli.commands.conform.roots import pulled_root, upstream_root
from moorage.cli.running import asynchronous

_scenario = click.option(
    "--scenario", default="base-handshake", metavar="ID", help="Default: base-handshake."
)


class _EndsWithCommand(click.Command):
    """Everything after `--client` or `--adapter` is the adapter's, as in the upstream runner."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        flag = "--adapter" if self.name == "server" else "--client"
        for at, word in enumerate(args):
            name, equals, value = word.partition("=")
            if name == flag:
                args = [*args[:at], "--", *[value] * bool(equals), *args[at + 1 :]]
                break
        return super().parse_args(ctx, args)


def _adapter_command(flag: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.argument("adapter", nargs=-1, required=True, metavar=f"{flag} COMMAND...")


@click.command("socket", cls=_EndsWithCommand)
@_scenario
@always_json
@_adapter_command("--client")
@asynchronous
async def socket_command(scenario: str, adapter: tuple[str, ...]) -> None:
    """Play one of the upstream scenarios against a client."""
    from moorage.conformance.refine.runner import run_socket

    print_result(await run_socket(upstream_root("refine", given_root()), scenario, adapter))


@click.command("server", cls=_EndsWithCommand)
@_scenario
@always_json
@_adapter_command("--adapter")
@asynchronous
async def server_command(scenario: str, adapter: tuple[str, ...]) -> None:
    """Run an adapter that starts and drives its own server."""
    from moorage.conformance.refine.runner import run_server

    print_result(await run_server(upstream_root("refine", given_root()), scenario, adapter))


@click.command("client", cls=_EndsWithCommand)
@click.option("--rich", is_flag=True, help="The adapter also has --drive: test Apply and more.")
@_adapter_command("--client")
@judging()
async def client_command(judge: Judge, rich: bool, adapter: tuple[str, ...]) -> int:
    """Judge a client: scenarios, odd framing, bad descriptors and corrupted frames.

    An adapter that has its own copy of the upstream scenarios needs their package. Without the
    package, the kit puts its own scenarios in the adapter's working directory.
    """
    from moorage.conformance.refine.client.adapters import CommandAdapter
    from moorage.conformance.refine.client.scripts import SHARED
    from moorage.conformance.refine.client.suite import subject
    from moorage.conformance.refine.package.scenario import runnable_scenario

    if package := given_root() or pulled_root("refine"):
        for name in SHARED:
            runnable_scenario(package, name)
    return await judge.run(subject(shlex.join(adapter), CommandAdapter(adapter), package, rich))


@click.command("live")
@click.option("--descriptor", type=FILE, help="Its endpoint.json (default: where editors look).")
@click.option(
    "--restart",
    metavar="COMMAND",
    help="A shell command that restarts the server, and ends once it is published again.",
)
@judging()
async def live_command(judge: Judge, descriptor: Path | None, restart: str | None) -> int:
    """Judge a running server on the wire.

    The optional `editors.*` cases are what real editors need beyond the spec.
    """
    from moorage.conformance.engine.failures import SubjectUnusable
    from moorage.conformance.refine.live.suite import subject
    from moorage.core.errors import NotFoundError
    from moorage.protocols.refine.discovery import default_descriptor

    if not (path := descriptor or default_descriptor()).exists():
        raise NotFoundError(f"There is no {path}.", "Start the server, or give --descriptor.")

    async def run_restart() -> None:
        # The new server must outlive the case, so this is not a supervised process.
        shell = await asyncio.create_subprocess_shell(str(restart), stdout=sys.stderr)
        if status := await shell.wait():
            raise SubjectUnusable(f"The --restart command ended with status {status}.")

    return await judge.run(subject(path.absolute(), run_restart if restart else None))


@click.command("adapter")
@click.option("--scenario", metavar="ID", help="The scenario to play.")
@click.option("--descriptor", type=FILE, help="Play the scenario as a client.")
@click.option("--descriptor-dir", type=Path, help="Start Moorage's server here, and drive it.")
@click.option("--drive", is_flag=True, help="Answer the richer contract on standard input.")
@asynchronous
async def adapter_command(
    scenario: str | None, descriptor: Path | None, descriptor_dir: Path | None, drive: bool
) -> None:
    """Moorage's own adapter, for this runner or the upstream one."""
    from moorage.conformance.refine.client.own_adapter import answer_lines, play_script

    if drive:
        await answer_lines()
        return
    if scenario and descriptor:
        await play_script(descriptor, scenario, given_root() or Path.cwd())
    elif scenario and descriptor_dir:
        from moorage.cli.commands.conform.refine_subjects import drive_own_server

        await drive_own_server(descriptor_dir, scenario)
    else:
        raise click.UsageError("Give --drive, or --scenario with --descriptor or --descriptor-dir.")
    print_result({"status": "ok", "scenario": scenario})
