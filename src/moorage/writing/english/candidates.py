"""The words that a misspelling may stand for, ranked with the help of its neighbours."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA

from moorage.writing.english.lexicon import Lexicon
from moorage.writing.english.slips import cost, sound
from moorage.writing.english.words import Occurrence
from moorage.writing.language import word_set

# Only these are taken for a word that was run into its neighbour: "filesystem" is no slip.
_SMALL_WORDS = word_set(
    "a an and at be each every for has have in is it more no not of on that the to we"
)
_SHORTLIST, _SHORTLIST_IF_SAME_SOUND = 12, 80
_CONTEXT_WEIGHT = 0.8


class Candidate(NamedTuple):
    text: str
    zipf: float
    cost: float
    fit: float

    @property
    def score(self) -> float:
        """The logarithm of how likely it is, to compare with the other candidates."""
        return self.zipf - self.cost + _CONTEXT_WEIGHT * self.fit


class Candidates:
    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._by_length: defaultdict[int, list[str]] = defaultdict(list)
        for word in lexicon.words:
            self._by_length[len(word)].append(word)
        self._shortlist = functools.lru_cache(maxsize=10_000)(self._find_shortlist)

    def ranked(self, at: Occurrence, hints: tuple[str, ...] = ()) -> list[Candidate]:
        """The likeliest first. `hints` are more words to weigh."""
        found = [
            each._replace(fit=self._fit(at, each.text)) for each in self._shortlist(at.word, hints)
        ]
        return sorted(found, key=lambda each: -each.score)

    def _find_shortlist(self, word: str, hints: tuple[str, ...]) -> list[Candidate]:
        # The true cost is slow to work out, so only those that do well by a rough one get it.
        rough = {
            each: self._zipf(each) - 1.6 * OSA.distance(word, each) - (each[0] != word[0])
            for each in (*self._similar(word), *self._splits(word), *hints)
        }
        likely = sorted(rough, key=lambda each: -rough[each])
        alike = [
            each
            for each in likely[_SHORTLIST:_SHORTLIST_IF_SAME_SOUND]
            if sound(each) == sound(word)
        ]
        return [
            Candidate(each, self._zipf(each), cost(word, each), 0)
            for each in likely[:_SHORTLIST] + alike
        ]

    def _similar(self, word: str) -> Iterator[str]:
        edits = 1 + sum(len(word) >= length for length in (4, 6, 10))
        for length in range(len(word) - min(edits, 2), len(word) + min(edits, 3) + 1):
            words = self._by_length.get(length, ())
            near = process.extract(word, words, scorer=OSA.distance, score_cutoff=edits, limit=None)
            yield from (each for each, _, _ in near)

    def _splits(self, word: str) -> Iterator[str]:
        for at in range(1, len(word)):
            pair = word[:at], word[at:]
            if not _SMALL_WORDS.isdisjoint(pair) and self._lexicon.is_pair(*pair):
                yield " ".join(pair)

    def _zipf(self, text: str) -> float:
        if " " not in text:
            return self._lexicon.zipf(text)
        words = text.split()
        return sum(self._lexicon.zipf(each) - 9 for each in words) + 9 + self._lexicon.fit(words)

    def _fit(self, at: Occurrence, text: str) -> float:
        words, fit = text.split(), self._lexicon.fit
        # A writer who got the word wrong may have got its article wrong too.
        before = ("a", "an") if at.before in ("a", "an") else (at.before,)
        return max(fit([each, words[0]]) for each in before) + fit([words[-1], at.after])
