"""`conform refine`. Each subcommand loads only its own part, so that `verify` starts quickly."""

import gc
import json
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from moorage.app.home import find_home
from moorage.cli.commands.conform.judging import Judge, judging, makers_root
from moorage.cli.running import asynchronous
from moorage.conformance import Suite, Trial
from moorage.conformance.packages.upstream import cached_root

_FILE = click.Path(dir_okay=False, path_type=Path)

_scenario = click.option("--scenario", default="base-handshake", show_default=True, metavar="ID")
_always_json = click.option("--json", is_flag=True, hidden=True, expose_value=False)


class _EndsWithCommand(click.Command):
    """Everything after `--client` or `--adapter` is the adapter's, as in the makers' runner."""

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


@click.group("refine")
@click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="The makers' package (default: the one from `moorage conform pull refine`).",
)
def command(root: Path | None) -> None:
    """Judge a client or a server of the Refine protocol, or verify the makers' package."""
    click.get_current_context().meta[__name__] = root


def _given_root() -> Path | None:
    root: Path | None = click.get_current_context().meta[__name__]
    return root


def _print(result: dict[str, object]) -> None:
    click.echo(json.dumps(result, sort_keys=True, separators=(",", ":")))


@command.command("verify")
@click.option("--data-only", is_flag=True, help="Accept a copy with only the JSON files.")
@click.option("--pin", type=_FILE, help="A JSON file with the three digests that it must have.")
@_always_json
def verify_command(data_only: bool, pin: Path | None) -> None:
    """Check the package's files, digests, vectors and transcripts."""
    gc.freeze()  # Collecting among the imports, now and at exit, would be a tenth of this run.
    from moorage.conformance.refine.package.verify import verify

    _print(verify(makers_root("refine", _given_root()), data_only=data_only, pin=pin))


@command.command("socket", cls=_EndsWithCommand)
@_scenario
@_always_json
@_adapter_command("--client")
@asynchronous
async def socket_command(scenario: str, adapter: tuple[str, ...]) -> None:
    """Play one of the makers' scenarios against a client."""
    from moorage.conformance.refine.runner import run_socket

    await run_socket(makers_root("refine", _given_root()), scenario, adapter)
    _print({"status": "ok", "scenario": scenario, "transport": "AF_UNIX"})


@command.command("server", cls=_EndsWithCommand)
@_scenario
@_always_json
@_adapter_command("--adapter")
@asynchronous
async def server_command(scenario: str, adapter: tuple[str, ...]) -> None:
    """Run an adapter that starts and drives its own server."""
    from moorage.conformance.refine.runner import run_server

    await run_server(makers_root("refine", _given_root()), scenario, adapter)
    _print({"status": "ok", "scenario": scenario, "transport": "AF_UNIX", "role": "server"})


@command.command("client", cls=_EndsWithCommand)
@click.option("--rich", is_flag=True, help="The adapter also has --drive: test Apply and more.")
@_adapter_command("--client")
@judging()
async def client_command(judge: Judge, rich: bool, adapter: tuple[str, ...]) -> int:
    """Judge a client: scenarios, odd framing, bad descriptors and corrupted frames.

    An adapter that has its own copy of the makers' scenarios needs their package. Without the
    package, the kit puts its own scenarios in the adapter's working directory.
    """
    from moorage.conformance.refine.client.adapters import CommandAdapter
    from moorage.conformance.refine.client.scripts import SHARED
    from moorage.conformance.refine.client.suite import subject
    from moorage.conformance.refine.package.scenario import runnable_scenario

    pulled = cached_root(find_home(), "refine")
    if package := _given_root() or (pulled if pulled.is_dir() else None):
        for name in SHARED:
            runnable_scenario(package, name)
    return await judge.run(subject(shlex.join(adapter), CommandAdapter(adapter), package, rich))


@command.command("live")
@click.option("--descriptor", type=_FILE, help="Its endpoint.json (default: where editors look).")
@judging()
async def live_command(judge: Judge, descriptor: Path | None) -> int:
    """Judge a running server on the wire.

    The optional `editors.*` cases are what real editors need beyond the spec.
    """
    from moorage.conformance.refine.live.suite import subject
    from moorage.core.errors import NotFoundError
    from moorage.protocols.refine.discovery import default_descriptor

    if not (path := descriptor or default_descriptor()).exists():
        raise NotFoundError(f"There is no {path}.", "Start the server, or give --descriptor.")
    return await judge.run(subject(path.absolute()))


@command.command("adapter")
@click.option("--scenario", metavar="ID")
@click.option("--descriptor", type=_FILE, help="Play the scenario as a client.")
@click.option("--descriptor-dir", type=Path, help="Start Moorage's server here, and drive it.")
@click.option("--drive", is_flag=True, help="Answer the richer contract on standard input.")
@asynchronous
async def adapter_command(
    scenario: str | None, descriptor: Path | None, descriptor_dir: Path | None, drive: bool
) -> None:
    """Moorage's own adapter, for this runner or the makers'."""
    from moorage.conformance.refine.client.own_adapter import answer_lines, play_script

    if drive:
        await answer_lines()
        return
    if scenario and descriptor:
        await play_script(descriptor, scenario, _given_root() or Path.cwd())
    elif scenario and descriptor_dir:
        from moorage.cli.commands.conform.refine_subjects import drive_own_server

        await drive_own_server(descriptor_dir, scenario)
    else:
        raise click.UsageError("Give --drive, or --scenario with --descriptor or --descriptor-dir.")
    _print({"status": "ok", "scenario": scenario})


def suites() -> Sequence[Suite[Any]]:
    from moorage.conformance.refine import runner
    from moorage.conformance.refine.client import suite as client
    from moorage.conformance.refine.live import suite as live

    return [client.SUITE, live.SUITE, runner.ADAPTER_SUITE]


def trials() -> Sequence[Trial[Any]]:
    from moorage.cli.commands.conform.refine_subjects import TRIALS

    return TRIALS
