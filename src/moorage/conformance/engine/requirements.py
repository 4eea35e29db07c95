"""A contract's requirements, and which cases cover each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from moorage.conformance.engine.cases import Case, Suite
from moorage.conformance.reports.model import Requirement, RequirementLevel


class _Entry(Struct, frozen=True, forbid_unknown_fields=True):
    """One of the three levels holds the summary."""

    must: str = ""
    should: str = ""
    may: str = ""
    reason: str = ""


def read_requirements(path: Path) -> dict[str, Requirement]:
    """The file has a table for each role and section, such as `[server."4 Framing"]`."""
    roles = msgspec.toml.decode(path.read_bytes(), type=dict[str, dict[str, dict[str, _Entry]]])
    found: dict[str, Requirement] = {}
    for role, sections in roles.items():
        for section, entries in sections.items():
            for name, entry in entries.items():
                summaries: dict[RequirementLevel, str]
                summaries = {"must": entry.must, "should": entry.should, "may": entry.may}
                levels = [level for level, summary in summaries.items() if summary]
                if name in found or len(levels) != 1:
                    raise ValueError(f"{name} in {path} needs one entry, with one level.")
                found[name] = Requirement(
                    id=name,
                    level=levels[0],
                    section=section,
                    role=role,
                    summary=summaries[levels[0]],
                    reason=entry.reason or None,
                )
    return found


def with_cases(
    requirements: Iterable[Requirement], cases: Sequence[Case[Any]]
) -> tuple[Requirement, ...]:
    covering: dict[str, list[str]] = {}
    for case in cases:
        for name in case.covers:
            covering.setdefault(name, []).append(case.id)
    return tuple(replace(each, cases=tuple(covering.get(each.id, ()))) for each in requirements)


def coverage_problems(
    requirements: Mapping[str, Requirement], suites: Sequence[Suite[Any]]
) -> Iterator[str]:
    """Whatever keeps a pass from meaning that the requirements are met."""
    cases = [case for suite in suites for case in suite.cases]
    for case in cases:
        levels = {requirements[name].level for name in case.covers if name in requirements}
        if unknown := [name for name in case.covers if name not in requirements]:
            yield f"The case {case.id} covers {', '.join(unknown)}, which is not a requirement."
        elif not levels:
            yield f"The case {case.id} covers no requirement."
        elif case.level == "mandatory" and "must" not in levels:
            yield f"The case {case.id} is mandatory, but covers no MUST."
    for each in with_cases(requirements.values(), cases):
        if each.level == "must" and not (each.cases or each.reason):
            yield f"{each.id} is a MUST with neither a case nor a reason."
        elif each.cases and each.reason:
            yield f"{each.id} has a case, so its reason for having none is out of date."
