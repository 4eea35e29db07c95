"""`conform`: the kit's own commands, and one for each suite."""

from importlib import import_module

import click

from moorage.cli.commands.conform.suites import SUITES, load
from moorage.cli.groups import LazyGroup

# Each command's module beside this one, where it is `NAME_command`, and its summary.
_KIT = {
    "list": ("catalogue", "List the cases."),
    "show": ("catalogue", "Show one case's rule and what it needs."),
    "coverage": ("coverage", "List a suite's requirements, and the cases that cover each."),
    "report": ("output", "Render saved reports, or compare several."),
    "self-test": ("proving", "Prove that the suites catch seeded faults."),
    "verify": ("packages", "Check contract packages, offline."),
    "seal": ("packages", "Write a contract package's manifest."),
    "pull": ("packages", "Fetch a protocol's upstream package at its pinned commit."),
}


def _load(name: str, module: str) -> click.Command:
    if name in SUITES:
        return load(name).command
    loaded = import_module(f"{__name__}.{module}")
    command: click.Command = getattr(loaded, f"{name.replace('-', '_')}_command")
    return command


@click.group("conform", cls=LazyGroup, sections={"Suites": SUITES, "The kit": _KIT}, load=_load)
def conform_command() -> None:
    """Judge an implementation of a protocol or of Moorage's own specs."""
