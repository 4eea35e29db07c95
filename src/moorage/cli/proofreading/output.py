"""Results as text for a person, as JSON, or as a patch."""

import difflib
import os
import re
import sys
from collections.abc import Sequence
from io import BytesIO
from typing import NamedTuple, Protocol

import click

from moorage.cli.proofreading.files import TextFile
from moorage.cli.proofreading.findings import LINE_ENDING, Finding, Review, Unchecked
from moorage.cli.terminal import Terminal, print_json
from moorage.core.text import counted, inert_line

_CONTEXT = 40


class Result(NamedTuple):
    name: str
    text: str  # What the findings' places refer to.
    review: Review
    fixed: int = 0
    patch: bytes | None = None


class Failure(NamedTuple):
    name: str
    error: str


class Output(Protocol):
    def add(self, result: Result) -> None:
        """Called as soon as a file is done."""

    def finish(self, outcomes: Sequence[Result | Failure]) -> None: ...


class TextOutput:
    def __init__(self, *, counts_fixes: bool) -> None:
        self._terminal = Terminal(sys.stdout)
        self._counts_fixes = counts_fixes

    def add(self, result: Result) -> None:
        lines = LINE_ENDING.split(result.text)
        for finding in result.review.findings:
            show_finding(self._terminal, result.name, finding, lines)
        _show_gap(self._terminal, result)

    def finish(self, outcomes: Sequence[Result | Failure]) -> None:
        results = [each for each in outcomes if isinstance(each, Result)]
        if outcomes and not results:
            return
        gaps = [each.review.unchecked for each in results]
        skipped = sum(gap.is_everything for gap in gaps if gap)
        findings = [finding for each in results for finding in each.review.findings]
        guesses = sum(each.confidence == "guess" for each in findings)
        parts = [f"Fixed {sum(each.fixed for each in results):,}."] * self._counts_fixes
        if skipped < len(results) or not results:
            parts += [
                f"{counted(len(findings), 'finding')} in {counted(len(results) - skipped, 'file')}."
            ]
        if skipped:
            parts += [f"{counted(skipped, 'file')} could not be checked."]
        if guesses and self._counts_fixes:
            parts += ["Guesses are left for you to decide, as with --interactive."]
        self._terminal.line(" ".join(parts))


class JsonOutput:
    def add(self, result: Result) -> None:
        pass

    def finish(self, outcomes: Sequence[Result | Failure]) -> None:
        print_json({"files": [*map(_as_json, outcomes)]})


class PatchOutput:
    """Only the patch goes to standard output, so that `git apply` can take it."""

    def __init__(self) -> None:
        self._errors = Terminal(sys.stderr)

    def add(self, result: Result) -> None:
        patch = result.patch or b""
        if sys.stdout.isatty():
            terminal = Terminal(sys.stdout)
            for line in BytesIO(patch):
                colour = {b"-": "red", b"+": "green"}.get(line[:1])
                terminal.write(line.decode(errors="replace"), fg=colour)
        else:
            sys.stdout.buffer.write(patch)
            sys.stdout.buffer.flush()
        _show_gap(self._errors, result)

    def finish(self, outcomes: Sequence[Result | Failure]) -> None:
        fixes = [each.fixed for each in outcomes if isinstance(each, Result) and each.fixed]
        self._errors.line(
            f"Would fix {counted(sum(fixes), 'finding')} in {counted(len(fixes), 'file')}."
        )


def patch_of(name: str, file: TextFile, text: str) -> bytes:
    old, new = file.data, file.encode(text) if text != file.text else file.data
    if b"\0" in old:  # UTF-16 or UTF-32, which no tool patches, is shown as UTF-8.
        old, new = file.text.encode(), text.encode()
    source, target = (_in_patch(f"{side}/{name.lstrip('/')}") for side in "ab")
    before, after = BytesIO(old).readlines(), BytesIO(new).readlines()
    lines = difflib.diff_bytes(difflib.unified_diff, before, after, source, target)
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for line in lines
    )


def _in_patch(name: str) -> bytes:
    """Quoted as git quotes it, unless it is plain."""
    plain = os.fsencode(name)
    escaped = re.sub(rb'[^!-~]|["\\]', lambda odd: b"\\%03o" % odd[0][0], plain)
    return plain if escaped == plain else b'"%s"' % escaped


def headline(finding: Finding) -> str:
    texts = [f'"{inert_line(each)}"' for each in (finding.revised, *finding.alternatives)]
    if finding.confidence == "guess":
        return f'"{inert_line(finding.original)}" -> {" or ".join(texts)}?'
    return f'"{inert_line(finding.original)}" -> {texts[0]}'


def gap_message(gap: Unchecked) -> str:
    what = "Nothing was checked" if gap.is_everything else "Some of it was not checked"
    return f"{what}: {gap.reason}. {gap.remedy}".strip()


def show_finding(terminal: Terminal, name: str, finding: Finding, lines: Sequence[str]) -> None:
    terminal.write(f"{inert_line(name)}:{finding.line}:{finding.column}: ", bold=True)
    terminal.write(f"{finding.kind}: {headline(finding)} ")
    terminal.write(f"[{inert_line(finding.rule)}]\n", dim=True)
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


def _show_gap(terminal: Terminal, result: Result) -> None:
    if gap := result.review.unchecked:
        terminal.line(f"{inert_line(result.name)}: {gap_message(gap)}", fg="yellow")


def _as_json(outcome: Result | Failure) -> dict[str, object]:
    path = click.format_filename(outcome.name)
    if isinstance(outcome, Failure):
        return {"path": path, "error": click.format_filename(outcome.error)}
    gap = outcome.review.unchecked
    facts: dict[str, object] = {
        "path": path,
        "coverage": "partial" if gap else "full",
        "fixed": outcome.fixed if outcome.patch is None else 0,
        "findings": outcome.review.findings,
    }
    if gap:
        facts["unchecked"] = {
            "everything": gap.is_everything,
            "language": gap.language,
            "message": gap_message(gap),
        }
    if outcome.patch is not None:
        facts["patch"] = outcome.patch.decode(errors="replace")
    return facts
