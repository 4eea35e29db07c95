"""A report as lines of text."""

from collections.abc import Iterator
from typing import Literal

from moorage.conformance.reports.model import CaseResult, Finding, FindingKind, Report, Verdict
from moorage.core.text import counted, listed

Tone = Literal["plain", "good", "bad", "noted"]

VERDICT_NAMES: dict[Verdict, str] = {
    "pass": "passed",
    "fail": "failed",
    "warning": "with warnings",
    "not_claimed": "not claimed",
    "skipped": "skipped",
    "error": "not judged for an error of the kit",
}
_CAUSES: dict[FindingKind, str] = {
    "hang": "the subject hung",
    "crash": "the subject crashed",
    "flood": "the subject flooded its output",
    "closed": "the subject closed the exchange",
    "unexercised": "a claimed feature could not be exercised",
    "kit": "an error of the kit, not of the subject",
}
_SHOWN_LINES = 12


def summary(report: Report) -> Iterator[tuple[Tone, str]]:
    for subject in report.subjects:
        # A detail can repeat the role and the name, as that of a store does.
        facts = dict.fromkeys([(subject.role, subject.name), *subject.details.items()])
        described = ", ".join(f"{name}: {value}" for name, value in facts)
        yield "plain", f"{report.suite} {subject.version} {described}"
    for case in report.cases:
        if case.failure or case.warnings:
            yield "plain", ""
            yield "bad" if case.blocks else "noted", f"{label(case).upper()} {case.id}"
            for line in explanation(case, _SHOWN_LINES):
                yield "plain", f"  {line}"
    yield "plain", ""
    skipped = [case for case in report.cases if case.verdict == "skipped"]
    for reason in dict.fromkeys(case.reason for case in skipped):
        ids = [case.id for case in skipped if case.reason == reason]
        yield "noted", f"Skipped {listed(ids, 3)}. {reason}"
    if extent := extent_of(report):
        yield "plain", extent
    for problem in report.problems:
        yield "bad", problem
    yield "good" if report.passed else "bad", conclusion(report)


def extent_of(report: Report) -> str:
    """How much of the contract the run speaks for."""
    if not (musts := [each for each in report.requirements if each.level == "must"]):
        return ""
    judged = sum(bool(each.cases) for each in musts)
    extent = f"This run judged {judged} of the role's {counted(len(musts), 'MUST')}."
    if hidden := sum(bool(each.reason) for each in musts):
        extent += f" `moorage conform coverage {report.suite}` explains the {hidden} with no case."
    return extent


def label(case: CaseResult) -> str:
    if case.verdict == "fail" and not case.blocks:
        return "fail (known)" if case.is_known else f"fail ({case.level})"
    return case.verdict.replace("_", " ")


def conclusion(report: Report) -> str:
    parts = [f"{n:,} {VERDICT_NAMES[verdict]}" for verdict, n in report.counts.items() if n]
    tally = f": {', '.join(parts)}" if parts else ""
    outcome = "Passed" if report.passed else "Failed"
    return f"{outcome}. {counted(len(report.cases), 'case')} in {report.seconds:.1f} s{tally}."


def explanation(case: CaseResult, tail: int | None = None) -> list[str]:
    """All that is known of a case, with the last `tail` lines of its trace and standard error."""
    rows = [("Rule", f"{case.rule} ({', '.join([case.section, *case.covers])})")]
    rows += [("Covers", "\n".join(map(str, case.requirements)))]
    for finding in filter(None, (case.failure, *case.warnings)):
        rows += [("Cause", _CAUSES.get(finding.kind, ""))]
        rows += [("Expected", finding.expected), ("Seen", finding.seen)]
    rows += [
        ("Note", case.reason),
        ("Trace", _last(list(case.trace), tail)),
        ("Stderr", _last(case.stderr.splitlines(), tail)),
        ("Rerun", case.rerun),
    ]
    return [
        f"{'' if index else name:<10}{line}"
        for name, text in rows
        for index, line in enumerate(text.splitlines())
    ]


def one_line(finding: Finding) -> str:
    return " ".join(f"expected {finding.expected}; saw {finding.seen}".split())


def _last(lines: list[str], count: int | None) -> str:
    if count is not None and len(lines) > count:
        lines = [f"({counted(len(lines) - count, 'earlier line')})", *lines[-count:]]
    return "\n".join(lines)
