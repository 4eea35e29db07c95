"""An engine that enforces a table of spellings, such as the user's `wrong -> right` lines."""

import functools
import re
from collections.abc import AsyncIterator, Callable, Mapping

from moorage.writing.blocks import Block
from moorage.writing.engine import Correction, Replacement

RULE = "Dictionary"


class ReplacementEngine:
    name = "Your dictionary"
    is_slow = False

    def __init__(self, table: Callable[[], Mapping[str, str]], *, stands_alone: bool = False):
        """Unless it `stands_alone`, prose in which it finds nothing does not count as checked."""
        self._table = table
        self._stands_alone = stands_alone

    def knows(self, language: str) -> bool:
        return self._stands_alone

    async def check(self, block: Block, language: str | None) -> list[Correction] | None:
        table = self._table()
        pattern, spelled = _compiled(tuple(table))
        corrections = []
        for match in pattern.finditer(block.prose) if table else ():
            wrong = match[0] if match[0] in table else spelled.get(match[0].lower())
            if wrong is None:
                continue
            right = table[wrong]
            if match[0][0].isupper() and wrong[0].islower():
                right = right[0].upper() + right[1:]
            message = f"The dictionary has “{right}” in place of “{match[0]}”."
            change = Replacement(*match.span(), right)
            corrections.append(Correction(change, message, "Any language", "grammar", RULE, "safe"))
        return corrections if corrections or self._stands_alone else None

    async def explain(self, prose: str, correction: Correction) -> AsyncIterator[str]:
        yield correction.message

    async def aclose(self) -> None:
        pass


@functools.lru_cache(maxsize=4)
def _compiled(phrases: tuple[str, ...]) -> tuple[re.Pattern[str], dict[str, str]]:
    choices = "|".join(map(re.escape, sorted(phrases, key=len, reverse=True)))
    pattern = re.compile(rf"(?<!\w)(?:{choices})(?!\w)", re.IGNORECASE)
    return pattern, {phrase.lower(): phrase for phrase in phrases}
