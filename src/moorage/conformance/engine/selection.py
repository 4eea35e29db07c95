"""Which cases run: the user's patterns, the subject's claims, and the failures already known."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msgspec import Struct

from moorage.conformance.engine.cases import Case, Subject
from moorage.conformance.files import read_json, read_text
from moorage.conformance.reports.model import Level
from moorage.core.errors import UsageError
from moorage.core.text import listed

_KNOWN_FAILURE = re.compile(r"([^\s#]+)\s*(?:#\s*(.*))?")


class Claims(Struct, frozen=True, forbid_unknown_fields=True):
    """A capability manifest: what an implementation says that it does, and of which version."""

    contract: str
    version: str
    capabilities: tuple[str, ...]
    implementation: str = ""
    v: int = 1


@dataclass(frozen=True, kw_only=True)
class Selection:
    patterns: Sequence[str] = ()
    excluded: Sequence[str] = ()
    levels: Sequence[Level] = ()
    version: str | None = None
    claims: Claims | None = None
    known_failures: Mapping[str, str] = field(default_factory=dict)  # Case ID to reason.
    timeout: float | None = None
    jobs: int | None = None  # Never raises a suite's own concurrency.

    def includes(self, case: Case[Any]) -> bool:
        return (
            (not self.patterns or matches(case.id, self.patterns))
            and not matches(case.id, self.excluded)
            and (not self.levels or case.level in self.levels)
        )

    def version_for(self, subject: Subject[Any]) -> str:
        suite, claimed = subject.suite, self.claims.version if self.claims else None
        remedy = f"Give --contract-version with one of: {', '.join(suite.versions)}."
        stated = {version for version in (self.version, claimed, subject.version) if version}
        if len(stated) > 1:
            raise UsageError(f"The versions {' and '.join(sorted(stated))} disagree.", "Give one.")
        if not (stated or suite.default_version) and len(suite.versions) > 1:
            raise UsageError(f"The {suite.contract} suite has several versions.", remedy)
        version = stated.pop() if stated else suite.default_version or suite.versions[0]
        if version not in suite.versions:
            raise UsageError(f"The {suite.contract} suite has no version {version}.", remedy)
        return version

    def capabilities_for(self, subject: Subject[Any]) -> frozenset[str]:
        claimed = self.claims.capabilities if self.claims else subject.capabilities
        return frozenset(claimed).intersection(subject.suite.capabilities)

    def check_claims(self, subjects: Sequence[Subject[Any]]) -> None:
        contract = subjects[0].suite.contract
        if self.claims and self.claims.contract.strip().lower() != contract:
            raise UsageError(f"The manifest is for {self.claims.contract}, not for {contract}.")
        known = {name for subject in subjects for name in subject.suite.capabilities}
        own = [name for subject in subjects for name in subject.capabilities]
        if unknown := set(self.claims.capabilities if self.claims else own) - known:
            raise UsageError(
                f"The {contract} suite knows no capability {listed(sorted(unknown))}.",
                f"It knows: {listed(sorted(known), 50) or 'none'}.",
            )


def matches(case_id: str, patterns: Iterable[str]) -> bool:
    """A pattern is an ID, or a glob. Neither minds letter case."""
    return any(fnmatchcase(case_id.lower(), pattern.lower()) for pattern in patterns)


def read_claims(path: Path) -> Claims:
    claims = read_json(path, Claims)
    if claims.v != 1:
        raise UsageError(f"{path} has format {claims.v}, and this kit reads format 1.")
    if not claims.version:
        raise UsageError(f"{path} names no version.", "Set `version` to the one implemented.")
    return claims


def read_known_failures(path: Path) -> dict[str, str]:
    """One case ID a line, with an optional `# reason`."""
    entries: dict[str, str] = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not (line := line.strip()) or line.startswith("#"):
            continue
        if not (match := _KNOWN_FAILURE.fullmatch(line)):
            raise UsageError(
                f"{path}, line {number}, is not a case ID.", "Put a reason after a # sign."
            )
        entries[match[1]] = match[2] or ""
    return entries
