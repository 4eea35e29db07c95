"""How a case says that its subject broke a rule."""

from dataclasses import dataclass
from typing import Literal

from moorage.core.errors import MoorageError, UsageError

FindingKind = Literal["mismatch", "hang", "crash", "flood", "closed", "unexercised", "kit"]


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    expected: str
    seen: str


class Skipped(Exception):
    """The subject gave the case nothing to judge, and broke no rule by that."""


class Failure(MoorageError):
    """The subject is at fault. Any other exception from a case is an error of the kit."""

    code = "nonconforming"

    def __init__(self, expected: str, seen: str, kind: FindingKind = "mismatch") -> None:
        super().__init__(f"expected {expected}; saw {seen}")
        self.finding = Finding(kind, expected, seen)


class SubjectUnusable(UsageError):
    """The user's description of the subject is wrong, so no case can judge it. It ends the run."""
