"""Whether a word that Harper does not know is a slip, and for what.

Technical prose is full of such words, so one counts as a slip only when a likely error leads to it
from a common word. Word counts come from the English list that symspellpy ships.
"""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib.resources import files
from string import ascii_lowercase

_VOWELS = frozenset("aeiouy")
_ALIKE = {frozenset(pair) for pair in ("cs", "ck", "sz", "gj", "mn", "dt", "bp", "fv", "lr", "ts")}
_PREFIX = re.compile(r"un|non|re|pre|sub|multi|inter|over|under|de|co|auto|meta|mis|semi")
_SUFFIX = re.compile(r"(?:abl[ey]|ers?|wise|less|like|ish|ness)$")
_SOUND_ALIKE = str.maketrans("kzqx", "cscc", "aeiouyh'")
_COMMON_WORDS = 30_000

# A candidate's score is its Zipf frequency, less this much for each unit of edit cost.
_COST_WEIGHT = 3.0
_LEAST_SCORE = 1.9
# In a long word, a chance likeness to another is rare.
_SCORE_PER_LETTER = 0.3


class Speller:
    def __init__(self) -> None:
        listing = files("symspellpy") / "frequency_dictionary_en_82_765.txt"
        fields = listing.read_text("utf-8-sig").split()
        self._counts = dict(zip(fields[::2], map(int, fields[1::2]), strict=True))
        self._total = sum(self._counts.values())
        # The list's contractions were added to it with a token count.
        self._counts |= {word: self._total // 20_000 for word in self._counts if "'" in word}
        self._by_sound: defaultdict[str, list[str]] = defaultdict(list)
        for word in fields[: 2 * _COMMON_WORDS : 2]:
            self._by_sound[_sound(word)].append(word)
        self.intended = functools.lru_cache(maxsize=10_000)(self._intended)

    def is_word(self, word: str) -> bool:
        return word in self._counts

    def zipf(self, word: str) -> float:
        """The logarithm of how often it occurs in a billion words."""
        return math.log10(self._counts.get(word, 1) * 1e9 / self._total)

    def _intended(self, word: str, hints: tuple[str, ...]) -> str | None:
        """For a word in lower case. `hints` are other guesses to weigh."""
        if self.is_word(word) or not 3 <= len(word) <= 30:
            return None
        candidates = {*hints, *_neighbours(word), *self._by_sound.get(_sound(word), ())}
        best = max(self._scored(word, candidates), default=None)
        needed = _LEAST_SCORE - _SCORE_PER_LETTER * (min(len(word), 10) - 6)
        if best is None or best[0] < needed:
            return None
        return None if self._is_coined(word) and _cost(word, best[1]) > 0.5 else best[1]

    def _scored(self, word: str, candidates: Iterable[str]) -> Iterator[tuple[float, str]]:
        for each in candidates:
            if each in self._counts:
                yield self.zipf(each) - _COST_WEIGHT * _cost(word, each), each

    def _is_coined(self, word: str) -> bool:
        """Made of known parts, as in "unoffered" or "representable"."""
        stems = [word[match.end() :] for match in [_PREFIX.match(word)] if match]
        stems += [word[: m.start()] + end for m in [_SUFFIX.search(word)] if m for end in ("", "e")]
        return any(len(stem) > 3 and self.zipf(stem) > 3 for stem in stems)


def _sound(word: str) -> str:
    consonants = word[1:].replace("ph", "f").translate(_SOUND_ALIKE)
    return word[0] + "".join(
        a for a, b in zip(consonants, consonants[1:] + " ", strict=False) if a != b
    )


def _neighbours(word: str) -> Iterator[str]:
    for at in range(len(word) + 1):
        head, tail = word[:at], word[at:]
        yield head + tail[1:]
        yield head + tail[1:2] + tail[:1] + tail[2:]
        for letter in ascii_lowercase + "'":
            yield head + letter + tail
            yield head + letter + tail[1:]


def _cost(typed: str, meant: str) -> float:
    """An edit distance in which the errors that people make are cheap."""
    table = [[0.0] * (len(meant) + 1) for _ in range(len(typed) + 1)]
    for i in range(len(typed) + 1):
        for j in range(len(meant) + 1):
            ways = [] if i or j else [0.0]
            if i:
                ways.append(table[i - 1][j] + _letter_cost(typed, i - 1) + 0.15)
            if j:
                ways.append(table[i][j - 1] + _letter_cost(meant, j - 1))
            if i and j:
                ways.append(table[i - 1][j - 1] + _swap_cost(typed[i - 1], meant[j - 1]))
            if i > 1 and j > 1 and typed[i - 2 : i] == meant[j - 2 : j][::-1]:
                ways.append(table[i - 2][j - 2] + 0.45)
            table[i][j] = min(ways)
    return table[-1][-1] + 0.4 * (typed[0] != meant[0])


def _letter_cost(word: str, at: int) -> float:
    if word[at] == "'" or word[at] == word[at - 1 : at]:
        return 0.3
    return 0.55 if word[at] in _VOWELS else 0.7


def _swap_cost(typed: str, meant: str) -> float:
    if typed == meant:
        return 0.0
    if typed in _VOWELS and meant in _VOWELS:
        return 0.6
    return 0.7 if frozenset((typed, meant)) in _ALIKE else 1.1
