"""What a finding has beyond the protocol's suggestion: its rule, confidence and alternatives.

The protocol allows no new member without a registered capability, but a server chooses its
suggestions' IDs. So the details travel in the ID, where `refine check` reads them and other clients
see only an ID.
"""

from typing import NamedTuple, Self, cast, get_args
from urllib.parse import quote, unquote

from moorage.writing.checker import Finding
from moorage.writing.engine import Confidence

_MARK = ";moorage;"
_LONGEST_ID = 128


class Details(NamedTuple):
    rule: str
    confidence: Confidence
    alternatives: tuple[str, ...] = ()

    @classmethod
    def of(cls, finding: Finding) -> Self:
        return cls(finding.correction.rule, finding.correction.confidence, finding.alternatives)

    @classmethod
    def found_in(cls, suggestion_id: str) -> Self | None:
        match suggestion_id.partition(_MARK)[2].split(";"):
            case [confidence, rule, *alternatives] if confidence in get_args(Confidence):
                return cls(rule, cast(Confidence, confidence), tuple(map(unquote, alternatives)))
        return None

    def added_to(self, suggestion_id: str) -> str:
        """With as many alternatives as fit."""
        whole = f"{suggestion_id}{_MARK}{self.confidence};{self.rule}"[:_LONGEST_ID]
        for each in self.alternatives:
            if len(longer := f"{whole};{quote(each)}") <= _LONGEST_ID:
                whole = longer
        return whole
