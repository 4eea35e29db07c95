"""The flags that the runner's commands share, and how failures become an exit status."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from moorage.conformance.files import json_bytes
from moorage.conformance.nnrp.gate import Gate, Tally, blocks
from moorage.core.errors import MoorageError
from moorage.core.text import inert_line, listed

F = TypeVar("F", bound=Callable[..., Any])

# Unchecked, since a path that cannot be used is status 1, not 2.
PATH = click.Path(readable=False, path_type=Path)


def path_option(name: str, help: str, *, required: bool = True, **more: Any) -> Callable[[F], F]:
    return click.option(f"--{name}", type=PATH, required=required, help=help, **more)


def gate_option(default: Gate | None) -> Callable[[F], F]:
    return click.option(
        "--gate",
        type=click.Choice(get_args(Gate), case_sensitive=False),
        default=default,
        help=f"Whose failures and skips fail the command.  [default: {default or 'none'}]",
    )


def show(document: object) -> None:
    click.echo(json_bytes(document), nl=False)


def conclude(
    tally: Tally, gate: Gate | None, remedy: str = "Use --gate all to fail on them."
) -> None:
    show(tally.counts)
    blocking = [f"{f.id} ({f.outcome})" for f in tally.failures if blocks(f.level, gate)]
    if ungated := [f"{f.id} ({f.outcome})" for f in tally.failures if not blocks(f.level, gate)]:
        warning = f"Warning: these did not pass, and are let through: {listed(ungated)}. {remedy}"
        click.echo(inert_line(warning), err=True)
    if blocking:
        raise MoorageError(f"These did not pass: {listed(blocking)}.")
