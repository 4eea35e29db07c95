"""The JSON report. Every other form is drawn from it."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, get_args

from msgspec import Struct

from moorage.conformance.files import read_json

Level = Literal["mandatory", "optional", "experimental", "deprecated"]
Verdict = Literal["pass", "fail", "warning", "not_claimed", "skipped", "error"]
FindingKind = Literal["mismatch", "hang", "crash", "flood", "closed", "unexercised", "kit"]

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
EXERCISED: tuple[Verdict, ...] = ("pass", "fail", "warning")


class Finding(Struct, frozen=True):
    kind: FindingKind
    expected: str
    seen: str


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

    @property
    def subject_names(self) -> str:
        return ", ".join(dict.fromkeys(subject.name for subject in self.subjects))


def count_verdicts(cases: Iterable[CaseResult]) -> dict[Verdict, int]:
    counts = Counter(case.verdict for case in cases)
    return {verdict: counts[verdict] for verdict in VERDICTS}


def read_report(path: Path) -> Report:
    return read_json(path, Report)
