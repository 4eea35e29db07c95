"""`conform nnrp`: the upstream runner, flag for flag, and what the kit adds to it."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import click

from moorage.conformance import Suite, Trial

# Each command's module beside this one. A driver starts once for each scenario, so load little.
_SECTIONS = {
    "The upstream runner": {
        "summary": "planning",
        "adapter-plan": "planning",
        "benchmark-plan": "planning",
        "api-profile-plan": "planning",
        "wire-plan": "planning",
        "wire-run": "playing",
        "generate-vectors": "checking",
        "verify-vectors": "checking",
        "compare-vector-manifests": "checking",
        "validate-adapter-results": "checking",
        "validate-benchmark-results": "checking",
        "validate-api-profile-results": "checking",
        "validate-wire-results": "checking",
        "validate-public-json": "checking",
    },
    "Whole flows, with the kit's reports": {"run": "flows", "wire-check": "flows"},
    "The kit's own cases": {"server": "own", "client": "own", "routes": "own"},
    "Moorage under any runner": {"subject": "subject"},
}
_MODULES = {name: module for table in _SECTIONS.values() for name, module in table.items()}


class _Nnrp(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in _MODULES else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for section, table in _SECTIONS.items():
            with formatter.section(section):
                formatter.write_dl(
                    [(n.ljust(width), _load(n).get_short_help_str(70)) for n in table]
                )


def _load(name: str) -> click.Command:
    module = import_module(f"{__name__}.{_MODULES[name]}")
    found: click.Command = getattr(module, f"{name.replace('-', '_')}_command")
    return found


@click.group("nnrp", cls=_Nnrp)
def command() -> None:
    """Judge an implementation of NNRP/1. This takes the place of nnrp-conformance-runner."""


def suites() -> Sequence[Suite[Any]]:
    from moorage.conformance.nnrp.cases import client, routes, server

    return [server.SUITE, client.SUITE, routes.SUITE]


def trials() -> Sequence[Trial[Any]]:
    from moorage.conformance.nnrp.cases import driver_faults, report_faults, wire_faults

    return [*wire_faults.TRIALS, driver_faults.TRIAL, report_faults.TRIAL]
