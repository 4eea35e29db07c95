"""Whether an unknown word is a slip for a known one, or a name or term in its own right."""

import math
import re

from rapidfuzz.distance import OSA

from moorage.writing.english.candidates import Candidate
from moorage.writing.english.lexicon import UNSEEN, Lexicon
from moorage.writing.english.slips import sound
from moorage.writing.english.words import Occurrence

# A logistic regression. It was fitted to tell real misspellings, seeded into edited books and
# manuals, from the unknown words that those texts already had. docs/performance.md names them.
_WEIGHTS = {
    "constant": -6.55,
    "meant is common": 1.49,
    "meant fits": 1.35,
    "meant is two words": -1.71,
    "cost": -0.52,
    "cost per letter": -3.11,
    "one edit": 1.15,
    "same sound": -0.65,
    "same letters": 1.39,
    "other first letter": -0.46,
    "ends with meant": -2.28,
    "length": 2.37,
    "shortness": 2.01,
    "ever written": -0.81,
    "often written": -1.62,
    "too often for a slip": -3.92,
    "foreign": -0.08,
    "capitalised": 0.44,
    "capitalised by choice": -1.99,
    "beside a name": -0.48,
    "hyphenated": -1.01,
    "prefixed": -2.05,
    "suffixed": -1.49,
    "plural": -1.82,
    "compound": -0.69,
}
# A slip is seldom written more than once for every 150 uses of the word that was meant.
_SLIP_RATE = 2.2
_PREFIX = re.compile(
    r"un|non?|re|pre|post|sub|super|multi|inter|intra|over|under|de|co|auto|meta|mis|semi|anti"
    r"|in|bio?|hyper|micro|mono|poly|pseudo|quasi|endo|iso|up|out"
)
_SUFFIX = re.compile(
    r"(?:abl[ey]|ability|ers?|wise|less|like|ish|ness|i[sz](?:e[ds]?|ing|ations?)|ity|ful|ic|al"
    r"|ian)\Z"
)


def chance_of_slip(lexicon: Lexicon, at: Occurrence, meant: Candidate) -> float:
    odds = sum(_WEIGHTS[name] * value for name, value in evidence(lexicon, at, meant).items())
    return 1 / (1 + math.exp(-odds))


def evidence(lexicon: Lexicon, at: Occurrence, meant: Candidate) -> dict[str, float]:
    word, written = at.word, lexicon.zipf(at.word)
    return {
        "constant": 1,
        "meant is common": min(meant.zipf, 5),
        "meant fits": meant.fit,
        "meant is two words": " " in meant.text,
        "cost": meant.cost,
        "cost per letter": meant.cost / len(word),
        "one edit": OSA.distance(word, meant.text) == 1,
        "same sound": sound(word) == sound(meant.text),
        "same letters": set(word) == set(meant.text),
        "other first letter": word[0] != meant.text[0],
        "ends with meant": word.endswith(meant.text),
        "length": math.log(min(len(word), 11)),
        "shortness": max(5 - len(word), 0),
        "ever written": written > UNSEEN,
        "often written": written - UNSEEN,
        "too often for a slip": max(written - max(meant.zipf - _SLIP_RATE, UNSEEN), 0),
        "foreign": max(lexicon.foreign_zipf(word) - max(written, 2), 0),
        "capitalised": at.is_capitalised,
        "capitalised by choice": at.is_capitalised and not at.needs_capital,
        "beside a name": at.is_capitalised and at.is_beside_name,
        "hyphenated": at.is_hyphenated,
        "prefixed": _has_prefix(lexicon, word),
        "suffixed": _has_suffix(lexicon, word),
        "plural": word.endswith("s") and lexicon.is_word(word[:-1]),
        "compound": " " not in meant.text and _is_compound(lexicon, word),
    }


def is_coined(lexicon: Lexicon, word: str) -> bool:
    """Made from a known word, as "unpapered" and "caseful" are."""
    return _has_prefix(lexicon, word) or _has_suffix(lexicon, word)


def _has_prefix(lexicon: Lexicon, word: str) -> bool:
    cuts = (at for at in range(2, 7) if _PREFIX.fullmatch(word, 0, at))
    return any(_is_stem(lexicon, word[at:]) for at in cuts)


def _has_suffix(lexicon: Lexicon, word: str) -> bool:
    stem = _SUFFIX.sub("", word)
    return stem != word and (_is_stem(lexicon, stem) or _is_stem(lexicon, f"{stem}e"))


def _is_stem(lexicon: Lexicon, text: str) -> bool:
    return len(text) > 3 and lexicon.is_word(text) and lexicon.zipf(text) > 2


def _is_compound(lexicon: Lexicon, word: str) -> bool:
    def is_part(text: str) -> bool:  # Almost any three letters are a rare word.
        return lexicon.is_word(text) and lexicon.zipf(text) > (3.2 if len(text) > 3 else 4.1)

    return any(is_part(word[:at]) and is_part(word[at:]) for at in range(3, len(word) - 2))
