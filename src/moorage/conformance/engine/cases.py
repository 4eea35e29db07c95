"""Cases, the suite that holds them, and the subject that they judge."""

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import KW_ONLY, dataclass, field
from typing import Generic, TypeAlias, TypeVar

from moorage.conformance.engine.probe import Probe
from moorage.conformance.reports.model import Level as Level
from moorage.conformance.reports.model import Requirement

# What a case holds to drive its subject: a connection, a store, a process.
S = TypeVar("S")
Check: TypeAlias = Callable[[S, Probe], Awaitable[None]]

# No space and no wildcard, so an ID is also the pattern that selects it.
_CASE_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._/:+-]*")


@dataclass(frozen=True)
class Case(Generic[S]):
    id: str
    check: Check[S]
    _: KW_ONLY
    section: str
    rule: str
    level: Level = "mandatory"
    covers: tuple[str, ...] = ()  # Numbered requirements.
    needs: tuple[str, ...] = ()  # Capabilities.
    hooks: tuple[str, ...] = ()
    versions: tuple[str, ...] = ()  # Empty for all of the suite's.
    timeout: float | None = None
    alone: bool = False  # No other case may run beside it.


class Cases(Generic[S]):
    """The cases of one module, in the order in which they are written."""

    def __init__(self, section: str = "", *, hooks: str | Iterable[str] = ()) -> None:
        """`section` is each case's default, and every case needs `hooks`."""
        self._section, self._hooks = section, names(hooks)
        self._cases: list[Case[S]] = []

    def __iter__(self) -> Iterator[Case[S]]:
        return iter(self._cases)

    def add(
        self,
        id: str,
        rule: str,
        *,
        section: str = "",
        level: Level = "mandatory",
        covers: str | Iterable[str] = (),
        needs: str | Iterable[str] = (),
        hooks: str | Iterable[str] = (),
        versions: str | Iterable[str] = (),
        timeout: float | None = None,
        alone: bool = False,
    ) -> Callable[[Check[S]], Check[S]]:
        def decorate(check: Check[S]) -> Check[S]:
            case = Case(
                id,
                check,
                section=section or self._section,
                rule=rule,
                level=level,
                covers=names(covers),
                needs=names(needs),
                hooks=(*self._hooks, *names(hooks)),
                versions=names(versions),
                timeout=timeout,
                alone=alone,
            )
            self._cases.append(case)
            return check

        return decorate


@dataclass(frozen=True)
class Suite(Generic[S]):
    """The cases for one role in one contract, such as the server of `refine`."""

    contract: str
    role: str
    cases: Sequence[Case[S]]
    _: KW_ONLY
    versions: Sequence[str]
    # What a subject that names no version is judged by. Without it, one of several must be named.
    default_version: str | None = None
    capabilities: Collection[str] = ()
    timeout: float = 30.0
    concurrency: int = 1
    # Exceptions that mean the subject hung up, besides `ConnectionError` and `EOFError`.
    closed_errors: tuple[type[Exception], ...] = ()
    # Members, headers and query parameters to keep out of reports, besides the usual ones.
    secret_names: Collection[str] = ()
    # The contract's requirements by ID, for every role. A case's `covers` names them.
    requirements: Mapping[str, Requirement] = field(default_factory=dict)

    def __post_init__(self) -> None:
        uses = Counter(case.id for case in self.cases)
        for case in self.cases:
            if not _CASE_ID.fullmatch(case.id) or uses[case.id] > 1:
                raise ValueError(f"The case ID {case.id!r} is malformed or used twice.")
            if not (case.section and case.rule):
                raise ValueError(f"{case.id} needs a section and a rule.")
            unknown = set(case.needs).difference(self.capabilities)
            if unknown := unknown | set(case.versions).difference(self.versions):
                raise ValueError(f"{case.id} names {sorted(unknown)}, which its suite lacks.")

    def cases_of(self, version: str) -> list[Case[S]]:
        return [case for case in self.cases if not case.versions or version in case.versions]


@dataclass(frozen=True)
class Subject(Generic[S]):
    """An implementation to judge. `open` is entered once for each case, within its timeout."""

    suite: Suite[S]
    name: str
    open: Callable[[Probe], AbstractAsyncContextManager[S]]
    _: KW_ONLY
    version: str | None = None
    capabilities: Collection[str] = ()  # A capability manifest takes the place of these.
    hooks: Collection[str] = ()
    details: Mapping[str, str] = field(default_factory=dict)
    secrets: Collection[str] = ()


def names(given: str | Iterable[str]) -> tuple[str, ...]:
    """Names from a sequence, or from one string with spaces between them."""
    return tuple(given.split() if isinstance(given, str) else given)
