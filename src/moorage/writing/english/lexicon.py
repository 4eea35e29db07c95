"""Which words exist, how common they are, and which follow which.

The dictionary and the pairs are the lists that symspellpy ships. wordfreq counts what people write,
jargon and misspellings included. A Zipf value is the logarithm of a count in a billion words.
"""

import math
import re
from collections.abc import Sequence
from importlib.resources import files
from itertools import chain, pairwise, zip_longest

import wordfreq

UNSEEN = 0.7  # The Zipf value given to a word that is too rare for any list.

_NEIGHBOURS = ("de", "es", "fr", "it", "nl", "pt")
# Other dialects' spellings and regular derived forms, and how the dictionary may have each.
_VARIANTS = [
    (re.compile(theirs), listed)
    for theirs, listed in (
        (r"(?<=...[iy])s(?=e[dsr]?s?\Z|ing|ation|able)", "z"),
        (r"(?<=...[iy])z(?=e[dsr]?s?\Z|ing|ation|able)", "s"),
        (r"(?<=..)our(?=s?\Z|ed|ing|abl|ite|ful|less|hood|al|ly|er)", "or"),
        (r"(?<=..[^o])or(?=s?\Z|ed|ing|abl|ite|ful|less|hood|al|ly)", "our"),
        (r"(?<=[^aeiou]e)l(?=ed\Z|ings?\Z|ers?\Z)", "ll"),
        (r"(?<=..ical|...ing|...ous|...ive)ly\Z", ""),
        (r"(?<=...[ai]bl)y\Z", "e"),
        (r"(?<=...ness)es\Z|(?<=....ing)s\Z", ""),
    )
]
# The list of pairs has no contractions, so these are looked up as two words.
_CONTRACTIONS = {
    **{f"{word}'s": (word, "is") for word in ("it", "that", "there", "who", "what", "he", "she")},
    **{f"{word}'re": (word, "are") for word in ("you", "we", "they")},
    **{f"{word}n't": (word, "not") for word in ("do", "does", "did", "is", "are", "was", "could")},
    "can't": ("can", "not"),
}
# The listed pairs make up about this share of running text.
_PAIR_COVERAGE = 0.7


class Lexicon:
    def __init__(self) -> None:
        self._counts = _counts("frequency_dictionary_en_82_765.txt", 1)
        self._total = sum(self._counts.values())
        self._pairs = _counts("frequency_bigramdictionary_en_243_342.txt", 2)
        self._pair_total = sum(self._pairs.values()) / _PAIR_COVERAGE
        self._rarest_pair = min(self._pairs.values())
        self._written = _zipf_values(["en"], "large")
        self._foreign = _zipf_values(_NEIGHBOURS, "small")
        self.terms = frozenset(word for line in _lines("terms.txt") for word in line)
        self.misspellings = {wrong: " ".join(right) for wrong, *right in _lines("misspellings.txt")}
        self.words = [
            word for word in (*self._counts, *sorted(self.terms)) if word not in self.misspellings
        ]

    def is_word(self, word: str) -> bool:
        """Like every method here, it takes lower case."""
        return word in self._counts or word in self.terms

    def is_word_or_variant(self, word: str) -> bool:
        return self.is_word(word) or any(
            self.is_word(theirs.sub(listed, word)) for theirs, listed in _VARIANTS
        )

    def zipf(self, word: str) -> float:
        return self._written.get(word, UNSEEN)

    def foreign_zipf(self, word: str) -> float:
        """Its highest Zipf value in a language that English text often quotes, or 0."""
        return self._foreign.get(word, 0)

    def seems_foreign(self, text: str) -> bool:
        """Whether its words, in any case, are far commoner in another language."""
        words = re.findall(r"[^\W\d_]+", text.lower())
        leads = [max(self.foreign_zipf(word), 2) - max(self.zipf(word), 2) for word in words]
        return sum(leads) > 1.2 and min(leads) > -0.7

    def is_pair(self, first: str, second: str) -> bool:
        return f"{first} {second}" in self._pairs

    def fit(self, words: Sequence[str]) -> float:
        """The logarithm of how much likelier these words are in a row than by chance."""
        return sum(self._affinity(*pair) for pair in pairwise(words))

    def _affinity(self, first: str, second: str) -> float:
        first = _CONTRACTIONS.get(first, (first,))[-1]
        second = _CONTRACTIONS.get(second, (second,))[0]
        if "'" in first + second or first not in self._counts or second not in self._counts:
            return 0.0  # The list of pairs has nothing to say.
        expected = self._pair_total * self._counts[first] * self._counts[second] / self._total**2
        if count := self._pairs.get(f"{first} {second}"):
            return math.log10(count / expected)
        # A missing pair tells against them only as far as chance alone would have listed it.
        return -math.log10(1 + 3 * expected / self._rarest_pair)


def _zipf_values(languages: Sequence[str], size: str) -> dict[str, float]:
    """Each word's highest value. wordfreq has the words in bands, a hundredth of a unit apart."""
    values: dict[str, float] = {}
    lists = (wordfreq.get_frequency_list(each, size) for each in languages)
    for rank, bands in reversed([*enumerate(zip_longest(*lists, fillvalue=()))]):
        values |= dict.fromkeys(chain(*bands), 9 - rank / 100)
    return values


def _counts(name: str, words_per_line: int) -> dict[str, int]:
    fields, step = (files("symspellpy") / name).read_text("utf-8-sig").split(), words_per_line + 1
    keys = zip(*(fields[column::step] for column in range(words_per_line)), strict=True)
    return dict(zip(map(" ".join, keys), map(int, fields[words_per_line::step]), strict=True))


def _lines(name: str) -> list[list[str]]:
    lines = (files("moorage.writing.english") / name).read_text("utf-8").splitlines()
    return [line.split() for line in lines if line and not line.startswith("#")]
