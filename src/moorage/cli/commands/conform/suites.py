"""The table of suites. A suite's module is loaded only when it is used."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol, cast

import click

from moorage.core.errors import UsageError

if TYPE_CHECKING:
    from moorage.conformance import Facts, Suite, Trial
    from moorage.conformance.reports.model import Requirement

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


def requirements_of(name: str) -> dict[str, Requirement]:
    """Those that the suites list, and those that the contract's own specs number."""
    from moorage.conformance.packages.layout import read_specs
    from moorage.conformance.packages.locate import contracts_folder
    from moorage.conformance.packages.prose import numbered_requirements

    found: dict[str, Requirement] = {}
    suites = load(name).suites()
    for version in dict.fromkeys(version for suite in suites for version in suite.versions):
        if (root := contracts_folder() / name / version).is_dir():
            found |= {each.id: each for each in numbered_requirements(read_specs(root))}
    for suite in suites:
        found |= suite.requirements
    return found
