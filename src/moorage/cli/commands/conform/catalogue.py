"""`list` and `show`."""

import sys
from collections.abc import Iterable

import click
from msgspec import Struct

from moorage.cli.commands.conform.judging import case_option, level_option
from moorage.cli.commands.conform.output import json_option
from moorage.cli.commands.conform.suites import SUITES, load, requirements_of
from moorage.cli.terminal import Terminal, print_json
from moorage.conformance import Level, Selection
from moorage.conformance.reports.model import Requirement
from moorage.core.errors import NotFoundError


class _Entry(Struct, frozen=True):
    id: str
    suite: str
    role: str
    level: Level
    section: str
    rule: str
    covers: tuple[str, ...]
    needs: tuple[str, ...]
    hooks: tuple[str, ...]
    versions: tuple[str, ...]
    requirements: tuple[Requirement, ...]


@click.command("list")
@click.argument("names", nargs=-1, metavar="[SUITE]...")
@case_option
@level_option
@json_option
def list_command(
    names: tuple[str, ...], case: tuple[str, ...], level: tuple[Level, ...], as_json: bool
) -> None:
    """List the cases of these suites (default: all)."""
    entries = _entries(names or SUITES, Selection(patterns=case, levels=level))
    if as_json:
        print_json({"cases": entries})
        return
    terminal, heading = Terminal(sys.stdout), ""
    if not entries:
        terminal.line("No case matches.")
    width = max((len(entry.id) for entry in entries), default=0)
    for entry in entries:
        if heading != (heading := f"{entry.suite} {entry.role}"):
            terminal.line(heading, bold=True)
        terminal.line(f"  {entry.id:<{width}}  {entry.level:<12}  {entry.rule}")


@click.command("show")
@click.argument("words", nargs=-1, required=True, metavar="[SUITE] CASE")
@json_option
def show_command(words: tuple[str, ...], as_json: bool) -> None:
    """Show a case's rule, requirements and needs. CASE is an ID or a pattern."""
    *names, pattern = words
    if not (entries := _entries(names or SUITES, Selection(patterns=[pattern]))):
        raise NotFoundError(f"No case matches {pattern}.", "`moorage conform list` shows the IDs.")
    if as_json:
        print_json({"cases": entries})
        return
    terminal = Terminal(sys.stdout)
    for entry in entries:
        terminal.line(entry.id, bold=True)
        for name in _Entry.__struct_fields__[1:-1]:
            if value := getattr(entry, name):
                text = value if isinstance(value, str) else ", ".join(value)
                terminal.line(f"  {name.capitalize():<10}{text}")
        for requirement in entry.requirements:
            terminal.line(f"  {requirement}")


def _entries(names: Iterable[str], selection: Selection) -> list[_Entry]:
    return [
        _Entry(
            case.id,
            name,
            suite.role,
            case.level,
            case.section,
            case.rule,
            case.covers,
            case.needs,
            case.hooks,
            case.versions or tuple(suite.versions),
            tuple(requirements[each] for each in case.covers if each in requirements),
        )
        for name, requirements in ((name, requirements_of(name)) for name in names)
        for suite in load(name).suites()
        for case in suite.cases
        if selection.includes(case)
    ]
