"""How a case says that its subject broke a rule."""

from moorage.conformance.reports.model import Finding, FindingKind
from moorage.core.errors import MoorageError


class Failure(MoorageError):
    """The subject is at fault. Any other exception from a case is an error of the kit."""

    code = "nonconforming"

    def __init__(self, expected: str, seen: str, kind: FindingKind = "mismatch") -> None:
        super().__init__(f"expected {expected}; saw {seen}")
        self.finding = Finding(kind, expected, seen)
