"""`coverage`."""

import sys

import click

from moorage.cli.commands.conform.output import STYLES, json_option, status_of
from moorage.cli.commands.conform.suites import load, requirements_of
from moorage.cli.terminal import Terminal, print_json
from moorage.conformance.engine.requirements import coverage_problems, with_cases
from moorage.conformance.reports.model import Requirement
from moorage.core.text import listed


@click.command("coverage")
@click.argument("name", metavar="SUITE")
@click.option("--uncovered", is_flag=True, help="Show only the requirements that have no case.")
@json_option
def coverage_command(name: str, uncovered: bool, as_json: bool) -> None:
    """List a suite's requirements, with the cases that cover each or the reason that none does.

    Fails if a MUST has neither, or if a mandatory case covers no MUST.
    """
    suites, known = load(name).suites(), requirements_of(name)
    requirements = with_cases(known.values(), [case for suite in suites for case in suite.cases])
    problems = list(coverage_problems(known, suites))
    shown = [each for each in requirements if not (uncovered and each.cases)]
    if as_json:
        print_json({"suite": name, "requirements": shown, "problems": problems})
    else:
        terminal = Terminal(sys.stdout)
        _show(terminal, shown)
        for level in ("must", "should"):
            if group := [each for each in requirements if each.level == level]:
                covered = sum(bool(each.cases) for each in group)
                share = f"{covered} of {len(group)} ({100 * covered // len(group)}%)"
                terminal.line(f"{level.upper()}: {share} have a case.", bold=True)
        for problem in problems:
            terminal.line(problem, **STYLES["bad"])
    click.get_current_context().exit(status_of(not problems))


def _show(terminal: Terminal, requirements: list[Requirement]) -> None:
    width, heading = max((len(each.id) for each in requirements), default=0), ""
    indent = " " * (width + 12)
    for each in requirements:
        if heading != (heading := f"{each.role}: {each.section}"):
            terminal.line(heading, bold=True)
        terminal.line(f"  {each.id:<{width}}  {each.level.upper():<6}  {each.summary}")
        if each.cases:
            terminal.line(f"{indent}Cases: {listed([*each.cases], 4)}")
        else:
            terminal.line(f"{indent}No case. {each.reason or ''}".rstrip(), **STYLES["noted"])
