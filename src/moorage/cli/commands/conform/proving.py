"""`self-test`."""

import functools
import sys

import click

from moorage.cli.commands.conform.output import STYLES, json_option, status_of
from moorage.cli.commands.conform.suites import SUITES, load
from moorage.cli.running import asynchronous
from moorage.cli.terminal import Terminal, print_json
from moorage.conformance.engine.selection import matches
from moorage.conformance.engine.self_test import FaultResult, SelfTestResult, self_test
from moorage.core.errors import NotFoundError
from moorage.core.text import counted

_REASON_WIDTH = 200


@click.command("self-test")
@click.argument("names", nargs=-1, metavar="[SUITE]...")
@click.option(
    "--fault", multiple=True, metavar="PATTERN", help="Only the faults so named. Repeatable."
)
@json_option
@asynchronous
async def self_test_command(names: tuple[str, ...], fault: tuple[str, ...], as_json: bool) -> int:
    """Run these suites (default: all) against subjects with one seeded fault each.

    Fails if a subject without a fault does not pass, or if a fault survives.
    """
    terminal = Terminal(sys.stderr if as_json else sys.stdout)
    results: dict[str, SelfTestResult] = {}
    for name, module in {name: load(name) for name in names or SUITES}.items():
        trials = module.trials()
        if fault and not any(matches(f.name, fault) for trial in trials for f in trial.faults):
            continue
        show = functools.partial(_show, terminal, name)
        results[name] = result = await self_test(*trials, patterns=fault, on_result=show)
        for problem in result.problems:
            terminal.line(f"{name}: {problem}", **STYLES["bad"])
        tally = f"{name}: caught {result.caught} of {counted(result.faults, 'fault')}."
        terminal.line(tally, **STYLES["good" if result.passed else "bad"])
    if not results:
        raise NotFoundError("No fault was selected, so the self-test shows nothing.")
    passed = all(result.passed for result in results.values())
    if as_json:
        print_json({"passed": passed, "suites": results})
    return status_of(passed)


def _show(terminal: Terminal, suite: str, result: FaultResult) -> None:
    subject = f"{suite} {result.role} {result.fault}"
    if result.case is None:
        terminal.line(f"SURVIVED {subject}: {result.reason}", **STYLES["bad"])
        return
    terminal.write(f"caught {subject} by {result.case}")
    terminal.write(f"  {result.kind}: {result.reason[:_REASON_WIDTH]}\n", dim=True)
