"""The JSON report. Every other form is drawn from it."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, get_args

from msgspec import Struct

from moorage.conformance.engine.failures import Finding as Finding
from moorage.conformance.engine.failures import FindingKind as FindingKind
from moorage.conformance.files import read_json

Level = Literal["mandatory", "optional", "experimental", "deprecated"]
Verdict = Literal["pass", "fail", "warning", "not_claimed", "skipped", "error"]
RequirementLevel = Literal["must", "should", "may"]

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
EXERCISED: tuple[Verdict, ...] = ("pass", "fail", "warning")


class Requirement(Struct, frozen=True, kw_only=True):
    id: str
    level: RequirementLevel
    section: str
    role: str
    summary: str
    cases: tuple[str, ...] = ()
    reason: str | None = None  # Why no case covers it.

    def __str__(self) -> str:
        return f"{self.id} ({self.level.upper()}, {self.section}): {self.summary}"


class CaseResult(Struct, frozen=True, kw_only=True):
    id: str
    verdict: Verdict
    level: Level
    section: str
    rule: str
    role: str = ""
    covers: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    blocks: bool = False
    is_known: bool = False
    reason: str = ""  # Why it did not run, or why its failure is tolerated.
    failure: Finding | None = None
    warnings: tuple[Finding, ...] = ()
    trace: tuple[str, ...] = ()
    stderr: str = ""
    rerun: str = ""
    seconds: float = 0.0
    requirements: tuple[Requirement, ...] = ()  # What it covers, if it failed or warned.


class Judged(Struct, frozen=True):
    """One subject of a run."""

    name: str
    role: str
    version: str
    capabilities: tuple[str, ...] = ()
    details: dict[str, str] = {}


class Report(Struct, frozen=True, kw_only=True):
    v: Literal[1] = 1
    suite: str
    kit: str
    started_at: str
    seconds: float
    passed: bool
    counts: dict[Verdict, int]
    subjects: tuple[Judged, ...]
    problems: tuple[str, ...]  # What fails the run, apart from its cases.
    cases: tuple[CaseResult, ...]
    # Those of the judged roles, each with the cases that judged it in this run.
    requirements: tuple[Requirement, ...] = ()

    @property
    def subject_names(self) -> str:
        return ", ".join(dict.fromkeys(subject.name for subject in self.subjects))


def count_verdicts(cases: Iterable[CaseResult]) -> dict[Verdict, int]:
    counts = Counter(case.verdict for case in cases)
    return {verdict: counts[verdict] for verdict in VERDICTS}


def read_report(path: Path) -> Report:
    return read_json(path, Report)
