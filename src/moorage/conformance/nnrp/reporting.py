"""The makers' cases as a suite of the kit, so that their results get the kit's reports."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import NamedTuple

from msgspec.structs import replace

from moorage.conformance import Case, Failure, Level, Probe, Report, Subject, Suite
from moorage.conformance.nnrp.gate import Gate, blocks


class Entry(NamedTuple):
    """A case that has been run already, or that is not claimed."""

    id: str
    level: Level
    feature: str
    description: str
    needs: Sequence[str]
    failure: Failure | None = None
    notes: Sequence[str] = ()


def as_subject(
    name: str,
    role: str,
    version: str,
    entries: Sequence[Entry],
    claimed: Iterable[str],
    details: Mapping[str, str],
) -> Subject[None]:
    claims = set(claimed)
    # The makers' runner lets an implementation claim what none of its selected cases needs.
    shown = {need for each in entries if claims.issuperset(each.needs) for need in each.needs}
    known = {need for each in entries for need in each.needs}
    cases = list({case.id: case for case in (_case(version, each) for each in entries)}.values())
    suite = Suite("nnrp", role, cases, versions=[version], capabilities=known)
    return Subject(suite, name, lambda _: nullcontext(), capabilities=shown, details=details)


def case_id(version: str, name: str) -> str:
    """Baselines reuse IDs, so the kit's own begin with the version."""
    return re.sub(r"[^A-Za-z0-9._/:+-]", "-", f"{version}/{name}")


def concluded(report: Report, gate: Gate, seconds: float) -> Report:
    """The report under `gate`, with the time of the work that came before it."""
    cases = tuple(
        replace(case, blocks=True)
        if case.verdict == "fail" and not case.is_known and blocks(case.level, gate)
        else case
        for case in report.cases
    )
    return replace(
        report,
        cases=cases,
        seconds=round(seconds, 3),
        passed=report.passed and not any(c.blocks for c in cases),
    )


def _case(version: str, entry: Entry) -> Case[None]:
    async def check(_: None, probe: Probe) -> None:
        for note in entry.notes:
            probe.note(note)
        if entry.failure:
            raise entry.failure

    return Case(
        case_id(version, entry.id),
        check,
        section=entry.feature or "other",
        rule=entry.description or entry.id,
        level=entry.level,
        needs=tuple(entry.needs),
    )
