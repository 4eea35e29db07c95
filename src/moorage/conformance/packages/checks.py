"""Verifying a contract package, offline."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import Struct

from moorage.conformance.engine.cases import Suite
from moorage.conformance.files import read_json
from moorage.conformance.packages import prose
from moorage.conformance.packages.layout import (
    CONTRACT,
    MANIFEST,
    Contract,
    Digests,
    Manifest,
    read_documents,
    read_specs,
)
from moorage.conformance.packages.sealing import seal_problems
from moorage.core.errors import UsageError


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What the code really has, for a package to be held to. `None` leaves a check undone."""

    suites: Sequence[Suite[Any]] | None = None
    event_types: Collection[str] | None = None
    routes: Collection[str] | None = None  # Such as "GET /sessions/{id}".
    is_newest: bool = True  # An earlier version need not know what was added since.


class Verification(Struct, kw_only=True):
    root: str
    name: str = ""
    version: str = ""
    passed: bool = False
    digests: Digests | None = None
    checked: list[str] = []
    not_checked: list[str] = []
    problems: list[str] = []

    def check(self, name: str, problems: Iterable[str] | None) -> None:
        (self.not_checked if problems is None else self.checked).append(name)
        try:
            self.problems.extend(problems or ())
        except UsageError as error:
            if str(error) not in self.problems:
                self.problems.append(str(error))
        self.passed = not self.problems


def verify(root: Path, facts_of: Callable[[str, str], Facts] = lambda *_: Facts()) -> Verification:
    """`facts_of` is given the package's name and version."""
    result = Verification(root=str(root))
    try:
        manifest = read_json(root / MANIFEST, Manifest)
        result.name, result.version = manifest.name, manifest.version
        result.digests = manifest.digests
        result.check("manifest", seal_problems(root, manifest))
        _check_content(root, manifest, facts_of(manifest.name, manifest.version), result)
    except UsageError as error:
        result.problems = list(dict.fromkeys([*result.problems, str(error)]))
        result.passed = False
    return result


def _check_content(root: Path, manifest: Manifest, facts: Facts, result: Verification) -> None:
    from moorage.conformance.packages.fixtures import Schemas, event_problems, fixture_problems

    contract = read_json(root / CONTRACT, Contract)
    documents, specs = read_documents(root), read_specs(root)
    schemas = Schemas(root)
    result.check("schemas", schemas.problems)
    result.check("fixtures", fixture_problems(root, schemas))
    result.check("terms", prose.term_problems(documents, contract.terms))
    types, routes, suites = facts.event_types, facts.routes, facts.suites
    schema, is_newest = contract.event_schema, facts.is_newest
    result.check(
        "event types", None if types is None else event_problems(root, schema, types, is_newest)
    )
    result.check(
        "routes", None if routes is None else prose.route_problems(specs, routes, is_newest)
    )
    result.check(
        "requirements", None if suites is None else _suite_problems(specs, manifest, suites)
    )


def _suite_problems(
    specs: prose.Documents, manifest: Manifest, suites: Sequence[Suite[Any]]
) -> Iterator[str]:
    ours = [suite for suite in suites if manifest.version in suite.versions]
    cases = [case for suite in ours for case in suite.cases_of(manifest.version)]
    yield from prose.requirement_problems(specs, cases)
    for name in sorted(
        {name for case in cases for name in case.needs} - set(manifest.capabilities)
    ):
        yield f"A case needs the capability {name}, which is not in the registry."
