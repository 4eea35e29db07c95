"""The comma after a phrase that introduces a sentence, where style guides agree on it."""

import re
from collections.abc import Iterator

from moorage.writing.engine import Correction, Replacement

INTRODUCTORY_COMMA = "IntroductoryComma"

# After "Thus", "Therefore" or "So" it is a matter of taste. The subject must follow at once, since
# "However hard it is" and "In addition to this" need none.
_INTRODUCTION = re.compile(
    r"(?:\A\s*|(?<=[a-z]{2}[.!?]) +)(?P<phrase>(?i:however|moreover|furthermore"
    r"|additionally|also|unfortunately|personally|nowadays"
    r"|firstly|second(?:ly)?|third(?:ly)?|lastly|first of all|all in all|to sum up|as a result"
    r"|for (?:example|instance)|on the (?:other hand|contrary)"
    r"|in (?:addition|conclusion|summary|contrast|fact|my opinion|other words|short)))"
    r"(?= (?:[iI]|we|you|he|she|it|they|there|the|an?|this|these|my|our|their|if|when|some|many"
    r"|most|people)\b(?!-))"
)


def missing_commas(prose: str, language: str) -> Iterator[Correction]:
    for match in _INTRODUCTION.finditer(prose):
        message = f"A comma sets “{match['phrase']}” off from the rest of the sentence."
        yield Correction(
            Replacement(match.end(), match.end(), ","), message, language, rule=INTRODUCTORY_COMMA
        )
