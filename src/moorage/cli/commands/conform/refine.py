"""`conform refine`. Each subcommand loads only its own part, so that `verify` starts quickly."""

from __future__ import annotations

import gc
import json
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from moorage.cli.commands.conform.roots import upstream_root
from moorage.cli.groups import LazyGroup

if TYPE_CHECKING:
    from moorage.conformance import Suite, Trial

FILE = click.Path(dir_okay=False, path_type=Path)
always_json = click.option("--json", is_flag=True, hidden=True, expose_value=False)

# Each command's module, where it is `NAME_command`, and its summary.
_JUDGING = f"{__name__}_judging"
_COMMANDS = {
    "client": (_JUDGING, "Judge a client."),
    "live": (_JUDGING, "Judge a running server on the wire."),
    "socket": (_JUDGING, "Play one of the upstream scenarios against a client."),
    "server": (_JUDGING, "Run an adapter that starts and drives its own server."),
    "adapter": (_JUDGING, "Moorage's own adapter, for this runner or the upstream one."),
    "verify": (__name__, "Check the package's files, digests, vectors and transcripts."),
    "bundle": (__name__, "Write verify, socket and server as one file that needs only Python."),
}


def _load(name: str, module: str) -> click.Command:
    found: click.Command = getattr(import_module(module), f"{name}_command")
    return found


@click.group("refine", cls=LazyGroup, sections={"Commands": _COMMANDS}, load=_load)
@click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    metavar="DIR",
    help="The upstream package (default: the one from `moorage conform pull refine`).",
)
def command(root: Path | None) -> None:
    """Judge a client or a server of the Refine protocol, or verify the upstream package."""
    click.get_current_context().meta[__name__] = root


def given_root() -> Path | None:
    root: Path | None = click.get_current_context().meta[__name__]
    return root


def print_result(result: dict[str, object]) -> None:
    click.echo(json.dumps(result, sort_keys=True, separators=(",", ":")))


@click.command("verify")
@click.option("--data-only", is_flag=True, help="Accept a copy with only the JSON files.")
@click.option("--pin", type=FILE, help="A JSON file with the three digests that it must have.")
@always_json
def verify_command(data_only: bool, pin: Path | None) -> None:
    """Check the package's files, digests, vectors and transcripts."""
    gc.freeze()  # Collecting among the imports, now and at exit, would be a tenth of this run.
    from moorage.conformance.refine.package.verify import verify

    print_result(verify(upstream_root("refine", given_root()), data_only=data_only, pin=pin))


@click.command("bundle")
@click.argument("file", type=FILE)
@click.option("--json", "as_json", is_flag=True, help="Print the file's path and SHA-256 as JSON.")
def bundle_command(file: Path, as_json: bool) -> None:
    """Write verify, socket and server as one file that needs only Python."""
    import hashlib

    from moorage.conformance.files import write_file
    from moorage.conformance.refine.bundle.build import bundle
    from moorage.core.text import inert_line

    write_file(file, content := bundle().encode())
    if as_json:
        print_result({"path": str(file.absolute()), "sha256": hashlib.sha256(content).hexdigest()})
    else:
        click.echo(
            inert_line(f"Wrote {file}. Run it with: python3 {file} --root PACKAGE verify"), err=True
        )


def suites() -> Sequence[Suite[Any]]:
    from moorage.conformance.refine import adapter_suite
    from moorage.conformance.refine.client import suite as client
    from moorage.conformance.refine.live import suite as live

    return [client.SUITE, live.SUITE, adapter_suite.ADAPTER_SUITE]


def trials() -> Sequence[Trial[Any]]:
    from moorage.cli.commands.conform.refine_subjects import TRIALS

    return TRIALS
