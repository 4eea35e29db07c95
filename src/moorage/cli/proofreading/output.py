"""Findings for a person to read."""

import re

from moorage.cli.proofreading.review import Review
from moorage.cli.terminal import Terminal
from moorage.core.text import inert_line

_CONTEXT = 40


def show(terminal: Terminal, name: str, review: Review) -> None:
    lines = re.split(r"\r\n|\r|\n", review.text)
    for finding in review.findings:
        terminal.write(f"{inert_line(name)}:{finding.line}:{finding.column}: ", bold=True)
        change = f'"{inert_line(finding.original)}" -> "{inert_line(finding.revised)}"'
        terminal.write(f"{finding.kind}: {change}\n")
        line, at = lines[finding.line - 1], finding.column - 1
        terminal.write("    " + inert_line(line[max(at - _CONTEXT, 0) : at].lstrip()), dim=True)
        for run in finding.diff:
            if run.kind == "delete":
                terminal.write(f"[-{inert_line(run.text)}-]", fg="red")
            elif run.kind == "insert":
                terminal.write(f"{{+{inert_line(run.text)}+}}", fg="green")
            else:
                terminal.write(inert_line(run.text), dim=True)
        if line.startswith(finding.original, at):
            terminal.write(inert_line(line[at + len(finding.original) :][:_CONTEXT]), dim=True)
        terminal.end_line()
        if finding.explanation:
            terminal.line(f"    {inert_line(finding.explanation)}")
    if review.coverage != "full":
        terminal.line(f"{inert_line(name)}: some of it was not checked.", fg="yellow")
