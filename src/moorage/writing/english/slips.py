"""How unlikely it is that someone who meant one word wrote another.

A cost is about the negative logarithm of the chance of that slip, given that there was one.
"""

import functools
import re
from itertools import accumulate

_VOWELS = frozenset("aeiouy")
_ALIKE = {"cs", "ck", "sz", "gj", "mn", "dt", "bp", "fv", "lr", "ts", "ct", "kq", "cq", "sx", "uw"}
_KEY_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_KEYS = {
    key: (row, at + row / 2) for row, keys in enumerate(_KEY_ROWS) for at, key in enumerate(keys)
}
_NEXT_KEYS = {
    a + b
    for a, (row, at) in _KEYS.items()
    for b, (other_row, other_at) in _KEYS.items()
    if abs(row - other_row) <= 1 and abs(at - other_at) <= 1
}
_SOUNDS = [
    (re.compile(spelling), sound)
    for spelling, sound in (
        (r"ph", "f"),
        (r"(?<=[aeiou])gh|^[kp](?=[ns])|^w(?=r)|'", ""),
        (r"(?<=.)(?:ss?|t|c)i(?=[aou])|t?ch|sh", "S"),
        (r"s?c(?=[eiy])|z", "s"),
        (r"d?g(?=[eiy])", "j"),
        (r"x", "ks"),
        (r"qu?|c", "k"),
        (r"^[aeiou]", "A"),
        (r"(?<=.)[aeiouyhw]", ""),
        (r"(.)\1+", r"\1"),
    )
]

# Fitted, like the other costs here, to rank the intended word first for real misspellings.
_SWAP, _SWAP_ACROSS_A_LETTER = 1.4, 2.2
_AT_THE_START, _AT_THE_END = 0.6, 0.2
_IF_IT_SOUNDS_RIGHT = 0.8


@functools.lru_cache(maxsize=4096)
def sound(word: str) -> str:
    """Its consonants as they are spoken, which a writer who spells by ear gets right."""
    for spelling, spoken in _SOUNDS:
        word = spelling.sub(spoken, word)
    return word


def cost(typed: str, meant: str) -> float:
    """An edit distance in which the errors that people make are cheap."""
    omissions = [_omission(meant, at) for at in range(len(meant))]
    rows = [list(accumulate(omissions, initial=0.0))]
    for i, letter in enumerate(typed):
        above, addition = rows[-1], _addition(typed, i)
        row = [above[0] + addition]
        for j, wanted in enumerate(meant):
            kept = above[j] + _mistake(letter, wanted)
            least = min(kept, above[j + 1] + addition, row[j] + omissions[j])
            if i and j and letter == meant[j - 1] and typed[i - 1] == wanted:
                least = min(least, rows[i - 1][j - 1] + _SWAP)
            elif i > 1 and j > 1 and typed[i - 2 : i + 1] == meant[j - 2 : j + 1][::-1]:
                least = min(least, rows[i - 2][j - 2] + _SWAP_ACROSS_A_LETTER)
            row.append(least)
        rows.append(row)
    ends = _AT_THE_START * (typed[0] != meant[0]) + _AT_THE_END * (typed[-1] != meant[-1])
    return (rows[-1][-1] + ends) * (_IF_IT_SOUNDS_RIGHT if sound(typed) == sound(meant) else 1)


def _omission(word: str, at: int) -> float:
    if word[at] == word[at - 1 : at]:
        return 0.7
    return {"'": 0.3, " ": 2.1}.get(word[at], 1.0 if word[at] in _VOWELS else 1.2)


def _addition(word: str, at: int) -> float:
    if word[at] == word[at - 1 : at]:
        return 1.4
    return 2.1 if word[at] in _VOWELS else 2.3


def _mistake(typed: str, meant: str) -> float:
    if typed == meant:
        return 0.0
    if typed in _VOWELS and meant in _VOWELS:
        return 1.7
    if typed + meant in _ALIKE or meant + typed in _ALIKE:
        return 1.9
    return 2.3 if typed + meant in _NEXT_KEYS else 3.5
