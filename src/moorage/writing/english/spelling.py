"""The misspellings in a block, as corrections.

Good prose is full of names and jargon that no dictionary has. So the words that might have been
meant are ranked first, and then the evidence for a slip is weighed.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from rapidfuzz.distance import OSA

from moorage.writing.blocks import OBJECT
from moorage.writing.engine import Confidence, Correction, Doubt, Replacement
from moorage.writing.english.candidates import Candidate, Candidates
from moorage.writing.english.evidence import chance_of_slip, is_coined
from moorage.writing.english.lexicon import Lexicon
from moorage.writing.english.words import Occurrence, occurrence

# The places of the words that Harper lacks, and its guesses for each.
Unknown = Mapping[tuple[int, int], Sequence[str]]

SPELLING, PROPER_NOUN = SPELLING_RULES = ("Spelling", "ProperNoun")

_WORD = re.compile(rf"[\w\u0300-\u036f{OBJECT}]+(?:'[\w{OBJECT}]+)*")
# A word with an accent, a digit or a capital inside is a name or a symbol. So is a short acronym.
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{2,29}(?:'[a-z]+)?|[A-Z]{6,30}")
_INSIDE_WORD = re.compile(r"\w[(\[\])]\Z")  # As in "[U]pdate" and "priority(ies)".
_ALTERNATIVES = 4
_UNLIKELY = 2  # A candidate that is a hundred times less likely than the first is not shown.


class _Bar(NamedTuple):
    """The least chance that a word is a slip: to report it, to fix it, and to fix it as safe."""

    reported: float
    clear: float
    safe: float = math.inf


_ORDINARY = _Bar(0.8, 0.8, 0.98)
_SHORT = _Bar(0.8, 0.85)  # Any four letters are near some word, and may be an abbreviation.
_COINED = _Bar(0.8, 0.93, 0.99)
_LONG_NAME = _Bar(0.78, 0.9)
_SHORT_NAME = _Bar(0.88, 0.98)
_SYMBOL = _Bar(0.97, 0.99)  # In capitals, or quoted.

# Below each chance, a word that a document uses this often is taken for a term.
_USES_OF_A_TERM = ((0.85, 2), (0.97, 3), (0.995, 5))
# The least chance that the first candidate is the one meant.
_CLEAR_SHARE, _SAFE_SHARE = 0.8, 0.98


class Misspellings:
    def __init__(self, lexicon: Lexicon, as_listed: Callable[[str], str | None], language: str):
        """`as_listed` gives a word as the dialect spells it, with a name's capital, or `None`."""
        self._lexicon = lexicon
        self._candidates = Candidates(lexicon)
        self._as_listed = as_listed
        self._language = language

    def find(self, prose: str, unknown: Unknown) -> Iterator[Correction]:
        for match in _WORD.finditer(prose):
            word, start = match[0].removesuffix("'s"), match.start()
            end, guesses = start + len(word), unknown.get(match.span())
            right = self._lexicon.misspellings.get(word.lower())
            if (guesses is None and not right) or not _PLAIN_WORD.fullmatch(word):
                continue
            if _INSIDE_WORD.search(prose, max(start - 2, 0), start) or prose.startswith("+", end):
                continue
            at = occurrence(prose, start, end)
            if right:
                correction = self._listed(at, word, Replacement(start, end, right))
            elif self._lexicon.is_word_or_variant(at.word):
                correction = self._proper_noun(at, start, guesses or ())
            else:
                correction = self._unlisted(at, word, start, guesses or ())
            if correction:
                yield correction

    def _listed(self, at: Occurrence, word: str, change: Replacement) -> Correction | None:
        may_be_name = at.is_capitalised and not at.is_first and change.text.islower()
        if may_be_name and at.is_beside_name and not at.needs_capital and len(word) < 5:
            return None
        confidence: Confidence = "clear" if may_be_name or at.is_quoted else "safe"
        return self._correction(word, change.start, [change.text], confidence)

    def _proper_noun(self, at: Occurrence, start: int, guesses: Sequence[str]) -> Correction | None:
        name, lexicon = at.word.capitalize(), self._lexicon
        if at.is_capitalised or name not in guesses[:1] or at.is_hyphenated:
            return None
        if lexicon.zipf(at.word) < 4.2 or at.word in lexicon.terms or len(name) < 5:
            return None
        change = Replacement(start, start + len(name), name)
        return Correction(
            change, "This name takes a capital letter.", self._language, rule=PROPER_NOUN
        )

    def _unlisted(
        self, at: Occurrence, word: str, start: int, guesses: Sequence[str]
    ) -> Correction | None:
        hints = tuple(each.lower().removesuffix("'s") for each in guesses if each.isascii())
        ranked = [] if at.word in hints else self._candidates.ranked(at, hints)
        if not ranked:
            return None
        chance, bar = chance_of_slip(self._lexicon, at, ranked[0]), self._bar(at, word, ranked[0])
        if chance < bar.reported or self._is_deliberate(at.word, ranked[0].text):
            return None
        likely = self._in_dialect(ranked)
        share = 1 / sum(10 ** (each.score - likely[0].score) for each in likely)
        doubt = next((Doubt(word, uses) for below, uses in _USES_OF_A_TERM if chance < below), None)
        texts = [each.text for each in likely]
        if chance >= bar.safe and share >= _SAFE_SHARE:
            return self._correction(word, start, texts, "safe", doubt)
        is_clear = chance >= bar.clear and share >= _CLEAR_SHARE
        return self._correction(word, start, texts, "clear" if is_clear else "guess", doubt)

    def _is_deliberate(self, word: str, meant: str) -> bool:
        """A rare plural, speech as it sounds, or a coinage that is not very like `meant`."""
        if (word == f"{meant}s" and len(meant) > 6) or ("'" in word and "'" not in meant):
            return True
        return OSA.distance(word, meant) > 1 and ("'" in word or is_coined(self._lexicon, word))

    def _bar(self, at: Occurrence, word: str, meant: Candidate) -> _Bar:
        if at.is_quoted or word.isupper():
            return _SYMBOL
        if at.is_capitalised and (at.is_beside_name or not at.is_first):
            return _LONG_NAME if len(word) > 6 else _SHORT_NAME
        # A first letter is seldom dropped or added by mistake: "omic", "xterm".
        differs_in_front = meant.text.endswith(at.word) or at.word.endswith(meant.text)
        if differs_in_front or is_coined(self._lexicon, at.word):
            return _COINED
        return _ORDINARY if len(word) > 4 else _SHORT

    def _in_dialect(self, ranked: list[Candidate]) -> list[Candidate]:
        """The likely ones, without another dialect's spellings unless there is nothing else."""
        listed = []
        for each in ranked[: _ALTERNATIVES + 1]:
            if each.score > ranked[0].score - _UNLIKELY:
                text = each.text if each.text in self._lexicon.terms else self._as_listed(each.text)
                listed += [each._replace(text=text)] if text else []
        return listed or ranked[:1]

    def _correction(
        self,
        word: str,
        start: int,
        texts: Sequence[str],
        confidence: Confidence,
        doubt: Doubt | None = None,
    ) -> Correction:
        best, *others = (_in_case_of(word, text) for text in texts)
        message = f"“{word}” is not in the dictionary. It looks like a slip for “{best}”."
        return Correction(
            Replacement(start, start + len(word), best),
            message,
            self._language,
            rule=SPELLING,
            confidence=confidence,
            alternatives=tuple(others),
            doubt=doubt,
        )


def _in_case_of(word: str, text: str) -> str:
    if word.isupper():
        return text.upper()
    return text[0].upper() + text[1:] if word[0].isupper() else text
