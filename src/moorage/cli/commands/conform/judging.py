"""What every suite's command shares: selection, progress, reports and the exit status."""

import functools
import shlex
import sys
from collections.abc import Callable, Collection, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import click

from moorage.cli.commands.conform.output import (
    FILE,
    Outputs,
    html_option,
    json_option,
    junit_option,
    status_of,
)
from moorage.cli.running import asynchronous
from moorage.cli.terminal import Terminal
from moorage.conformance import CaseResult, Level, Report, Selection, Subject, run
from moorage.conformance.engine.runner import OnResult
from moorage.conformance.engine.selection import read_claims, read_known_failures
from moorage.conformance.reports.summary import label

case_option = click.option(
    "--case",
    multiple=True,
    metavar="PATTERN",
    help="Only the cases whose ID matches, such as 'framing.*'. Repeatable.",
)
level_option = click.option(
    "--level",
    multiple=True,
    type=click.Choice(get_args(Level), case_sensitive=False),
    help="Only the cases of this level. Repeatable.",
)
_OPTIONS = {
    "case": case_option,
    "exclude": click.option(
        "--exclude", multiple=True, metavar="PATTERN", help="Leave these cases out. Repeatable."
    ),
    "level": level_option,
    "capabilities": click.option(
        "--capabilities", type=FILE, help="The subject's capability manifest."
    ),
    "contract_version": click.option(
        "--contract-version", metavar="VERSION", help="The version of the contract to judge by."
    ),
    "known_failures": click.option(
        "--known-failures", type=FILE, help="Case IDs that may fail. A stale entry fails the run."
    ),
    "case_timeout": click.option(
        "--case-timeout",
        type=click.FloatRange(0, 86_400, min_open=True),
        metavar="SECONDS",
        help="How long each case may take.",
    ),
    "jobs": click.option(
        "--jobs", type=click.IntRange(1), metavar="N", help="Run at most N cases at once."
    ),
    "report": click.option("--report", type=FILE, help="Write the JSON report to this file."),
    "junit": junit_option,
    "html": html_option,
    "report_dir": click.option(
        "--report-dir",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        envvar="MOORAGE_REPORT_DIR",
        help="Write report.json, junit.xml and report.html to this folder.",
    ),
    "as_json": json_option,
}
# A rerun selects its own case, shows its failure, and overwrites no report.
_NOT_RERUN = ("case", "exclude", "level", "known_failures", *Outputs.__struct_fields__)


@dataclass(frozen=True)
class Judge:
    selection: Selection
    outputs: Outputs
    rerun: Callable[[str], str]

    async def run(self, *subjects: Subject[Any]) -> int:
        """Judge, report, and give the exit status."""
        return self.publish(await self.examine(*subjects))

    async def examine(self, *subjects: Subject[Any]) -> Report:
        with _progress() as on_result:
            return await run(
                *subjects, selection=self.selection, on_result=on_result, rerun=self.rerun
            )

    def publish(self, *reports: Report) -> int:
        self.outputs.print(reports)
        self.outputs.write_files(reports)
        return status_of(all(report.passed for report in reports))


def judging(
    *, without: Collection[str] = ()
) -> Callable[[Callable[..., Coroutine[Any, Any, int | None]]], Callable[..., None]]:
    """Make a click callback of a coroutine function whose first argument is a `Judge`.

    `without` names shared options that the command defines for itself, such as "capabilities".
    """

    def decorate(function: Callable[..., Coroutine[Any, Any, int | None]]) -> Callable[..., None]:
        shared = [name for name in _OPTIONS if name not in without]

        @asynchronous
        @functools.wraps(function)
        async def callback(**given: Any) -> int | None:
            return await function(_judge({name: given.pop(name) for name in shared}), **given)

        for name in reversed(shared):
            _OPTIONS[name](callback)
        return callback

    return decorate


def _judge(given: dict[str, Any]) -> Judge:
    manifest, known = given.get("capabilities"), given.get("known_failures")
    selection = Selection(
        patterns=given.get("case", ()),
        excluded=given.get("exclude", ()),
        levels=given.get("level", ()),
        version=given.get("contract_version"),
        claims=read_claims(manifest) if manifest else None,
        known_failures=read_known_failures(known) if known else {},
        timeout=given.get("case_timeout"),
        jobs=given.get("jobs"),
    )
    outputs = Outputs(**{name: given[name] for name in Outputs.__struct_fields__ if name in given})
    return Judge(selection, outputs, _rerun(given))


def _rerun(given: dict[str, Any]) -> Callable[[str], str]:
    """The command as typed. `--case` goes first, since a subject's own command may come last."""
    context = click.get_current_context()
    words, start = sys.argv[1:], 0
    for name in context.command_path.split(" conform ", 1)[-1].split():
        start = words.index(name, start) + 1 if name in words[start:] else start
    uses = {
        f"--{name.removeprefix('as_').replace('_', '-')}": len(value) if type(value) is tuple else 1
        for name, value in given.items()
        if name in _NOT_RERUN
        and context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
    }
    kept, rest = [], iter(words[start:])
    for word in rest:
        flag, equals, _ = word.partition("=")
        if not uses.get(flag):
            kept.append(word)
            continue
        uses[flag] -= 1
        if not equals and flag != "--json":
            next(rest, None)
    return lambda case_id: shlex.join(["moorage", *words[:start], "--case", case_id, *kept])


@contextmanager
def _progress() -> Iterator[OnResult]:
    """A bar on a terminal. Elsewhere a line for each tenth, and for each case that blocks."""
    if not sys.stderr.isatty():
        terminal = Terminal(sys.stderr)

        def write(result: CaseResult, done: int, total: int) -> None:
            if result.blocks or done * 10 // total > (done - 1) * 10 // total:
                terminal.line(f"[{done}/{total}] {label(result)} {result.id}")

        yield write
        return

    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda result, done, total: bar.update(
            task, description=f"{label(result)} {result.id}", completed=done, total=total
        )
