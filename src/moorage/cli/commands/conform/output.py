"""Where a report goes, and `report`, which sends saved ones there again."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click
from msgspec import Struct

from moorage.cli import flags
from moorage.cli.status import Status
from moorage.cli.terminal import Terminal, print_json
from moorage.conformance.files import json_bytes, write_file
from moorage.conformance.reports.junit import junit_xml
from moorage.conformance.reports.model import Report, read_report
from moorage.conformance.reports.page import html_page
from moorage.conformance.reports.summary import Tone, conclusion, label, summary

Callback = TypeVar("Callback", bound=Callable[..., Any])

FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
STYLES: dict[Tone, dict[str, Any]] = {
    "plain": {},
    "good": {"fg": "green"},
    "bad": {"fg": "red", "bold": True},
    "noted": {"fg": "yellow"},
}


def json_option(function: Callback) -> Callback:
    return flags.unused_folder_option(flags.json_option(function))


junit_option = click.option("--junit", type=FILE, help="Write JUnit XML to this file.")
html_option = click.option("--html", type=FILE, help="Write a self-contained page to this file.")


class Outputs(Struct, frozen=True):
    as_json: bool = False
    report: Path | None = None
    junit: Path | None = None
    html: Path | None = None
    report_dir: Path | None = None

    def write_files(self, reports: Sequence[Report]) -> None:
        for chosen, name, render in (
            (self.report, "report.json", lambda each: json_bytes(_one_or_all(each))),
            (self.junit, "junit.xml", junit_xml),
            (self.html, "report.html", html_page),
        ):
            for path in filter(None, (chosen, self.report_dir and self.report_dir / name)):
                write_file(path, render(reports))

    def print(self, reports: Sequence[Report]) -> None:
        if self.as_json:
            print_json(_one_or_all(reports))
            return
        terminal = Terminal(sys.stdout)
        for report in reports:
            for tone, line in summary(report):
                terminal.line(line, **STYLES[tone])


def _one_or_all(reports: Sequence[Report]) -> object:
    return reports[0] if len(reports) == 1 else reports


def status_of(passed: bool) -> int:
    return Status.DONE if passed else Status.FAILED


@click.command("report")
@click.argument("files", nargs=-1, required=True, type=FILE)
@junit_option
@html_option
@json_option
def report_command(
    files: tuple[Path, ...], junit: Path | None, html: Path | None, as_json: bool
) -> None:
    """Render saved JSON reports. With several, compare them: the page gets a column for each."""
    reports = [read_report(path) for path in files]
    outputs = Outputs(as_json=as_json, junit=junit, html=html)
    outputs.write_files(reports)
    if as_json or len(reports) == 1:
        outputs.print(reports)
    else:
        _print_differences(reports)


def _print_differences(reports: Sequence[Report]) -> None:
    terminal = Terminal(sys.stdout)
    rows: dict[str, list[str]] = {}
    for column, report in enumerate(reports):
        style = STYLES["good" if report.passed else "bad"]
        terminal.line(f"{column + 1}  {report.subject_names}: {conclusion(report)}", **style)
        for case in report.cases:
            rows.setdefault(case.id, ["not run"] * len(reports))[column] = label(case)
    terminal.line()
    if not (rows := {name: cells for name, cells in rows.items() if len(set(cells)) > 1}):
        terminal.line("Every case has the same verdict in each.")
        return
    width = max(map(len, ["Case", *rows]))
    for name, cells in {"Case": [str(n + 1) for n in range(len(reports))], **rows}.items():
        terminal.line("  ".join([name.ljust(width), *(c.ljust(19) for c in cells)]).rstrip())
