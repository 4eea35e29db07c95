"""Selecting a baseline's cases for an implementation, and checking its adapter's results."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, get_args

from moorage.conformance.nnrp.documents import baseline as documents
from moorage.conformance.nnrp.documents.base import (
    Artifacts,
    Refused,
    paired,
    read,
    require,
    require_same,
    schema_url,
    within,
)
from moorage.conformance.nnrp.documents.baseline import Capabilities, ProtocolCase, Selection
from moorage.conformance.nnrp.documents.profile import ApiCase
from moorage.conformance.nnrp.gate import Reported, Tally, tally
from moorage.conformance.reports.model import Level

RUNNABLE = ("mandatory", "optional")


class Baseline(NamedTuple):
    manifest: documents.ProtocolManifest
    cases: list[ProtocolCase]
    is_one_file: bool


def load_baseline(protocol: Path, only: Path | None = None) -> Baseline:
    manifest = read(protocol, documents.ProtocolManifest)
    paths = [only] if only else [protocol.parent / name for name in manifest.case_manifests]
    cases = []
    for path in paths:
        listed = read(path, documents.CaseManifest)
        with within(path):
            require_same(manifest, listed, "protocol_version")
        cases += listed.cases
    return Baseline(manifest, cases, len(paths) == 1)


def load_claims(path: Path, baseline: Baseline, *, must_be_complete: bool = False) -> Capabilities:
    claims = read(path, Capabilities)
    with within(path):
        require_same(baseline.manifest, claims, "protocol_version")
        # One file of cases cannot tell an unknown token from another file's.
        if not baseline.is_one_file:
            require_known(claims, baseline.cases)
        if must_be_complete:
            needed = tokens_of(case for case in baseline.cases if case.status in RUNNABLE)
            missing = sorted(needed.difference(claims.supports))
            require(not missing, f"`$.supports` is incomplete: it lacks {', '.join(missing)}.")
    return claims


def require_known(claims: Capabilities, cases: Iterable[ProtocolCase]) -> None:
    known = tokens_of(cases)
    for index, token in enumerate(claims.supports):
        if token not in known:
            raise Refused(
                f"`$.supports[{index}]` is {token!r}, an unknown capability.",
                f"The baseline knows: {', '.join(sorted(known)) or 'none'}.",
            )


def tokens_of(cases: Iterable[ProtocolCase | ApiCase]) -> set[str]:
    return {token for case in cases for token in case.required_capabilities}


def selection_of(case: ProtocolCase | ApiCase, claimed: set[str]) -> Selection:
    if case.status not in RUNNABLE:
        return "informational"
    return "selected" if claimed.issuperset(case.required_capabilities) else "not_claimed"


def matrix(cases: Sequence[ProtocolCase | ApiCase], claimed: set[str]) -> list[documents.MatrixRow]:
    by_feature = defaultdict(list)
    for case in cases:
        by_feature[case.feature].append(case)
    return [
        documents.MatrixRow(
            feature,
            sorted(tokens_of(group)),
            _count_selections(group, claimed),
            documents.StatusCounts(*_count((case.status for case in group), get_args(Level))),
            sorted({case.id for case in group}),
        )
        for feature, group in sorted(by_feature.items())
    ]


def summarise(baseline: Baseline, claims: Capabilities | None) -> documents.Summary:
    claimed = set(claims.supports if claims else ())
    return documents.Summary(
        baseline.manifest.protocol_version,
        claims.implementation_name if claims else "unclaimed",
        _count_selections(baseline.cases, claimed),
        matrix(baseline.cases, claimed),
        [
            documents.SelectedCase(case.id, case.feature, case.status, selection_of(case, claimed))
            for case in baseline.cases
        ],
    )


def plan_adapter(
    baseline: Baseline, claims: Capabilities, artifacts: Artifacts
) -> documents.AdapterPlan:
    claimed = set(claims.supports)
    return documents.AdapterPlan(
        baseline.manifest.protocol_version,
        baseline.manifest.suite_version,
        claims.implementation_name,
        artifacts,
        [case for case in baseline.cases if selection_of(case, claimed) == "selected"],
        schema=schema_url("adapter-execution-plan"),
    )


def validate_adapter(plan: documents.AdapterPlan, report: documents.AdapterResults) -> Tally:
    require_same(plan, report, "protocol_version", "implementation_name")
    pairs = paired(plan.cases, report.results)
    labels = {"pass": "pass", "fail": "fail", "skip": "skipped", "error": "error"}
    return tally("cases", labels, (Reported(c.id, c.status, result.outcome) for c, result in pairs))


def _count_selections(
    cases: Iterable[ProtocolCase | ApiCase], claimed: set[str]
) -> documents.SelectionCounts:
    selections = (selection_of(case, claimed) for case in cases)
    return documents.SelectionCounts(*_count(selections, get_args(Selection)))


def _count(values: Iterable[str], order: Collection[str]) -> list[int]:
    counts = Counter(values)
    return [counts[name] for name in order]
