"""The table of suites. A suite's module is loaded only when it is used."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol, cast

import click

from moorage.core.errors import UsageError

if TYPE_CHECKING:
    from moorage.conformance import Facts, Suite, Trial

# Each suite's module, which has the members of `SuiteModule`, and its summary.
SUITES: dict[str, tuple[str, str]] = {
    "refine": ("moorage.cli.commands.conform.refine", "Judge a Refine client or server."),
    "harness": ("moorage.cli.commands.conform.harness", "Judge Moorage, or a server like it."),
    "ripdock": ("moorage.cli.commands.conform.ripdock", "Judge a RipDock Runtime or App."),
    "nnrp": ("moorage.cli.commands.conform.nnrp", "Judge an implementation of NNRP/1."),
}


class SuiteModule(Protocol):
    """A contract with a package in `contracts/` may also have `facts(version) -> Facts`."""

    command: click.Command

    def suites(self) -> Sequence[Suite[Any]]: ...

    def trials(self) -> Sequence[Trial[Any]]: ...


def load(name: str) -> SuiteModule:
    if name not in SUITES:
        raise UsageError(f"There is no suite {name}.", f"Choose from: {', '.join(SUITES)}.")
    return cast(SuiteModule, import_module(SUITES[name][0]))


def facts_of(name: str, version: str) -> Facts:
    from moorage.conformance import Facts

    if name not in SUITES:
        return Facts()
    module = load(name)
    return module.facts(version) if hasattr(module, "facts") else Facts(suites=module.suites())
