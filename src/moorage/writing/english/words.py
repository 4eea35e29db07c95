"""A word among its neighbours."""

import re
from typing import NamedTuple

from moorage.writing.blocks import OBJECT

_WORD = r"[^\W\d_]+(?:'[^\W\d_]+)?"
_BEFORE = re.compile(rf"({_WORD})[ -]+\Z")
_AFTER = re.compile(rf"[ -]+({_WORD})")
_LONG_WORDS = re.compile(r"[^\W\d_]{4,}")
_OPENING = re.compile(r"(?:\A|[.!?:]\W*\s|[\"\u201c\u2018|])[\W\d]*\Z")
_TITLE = re.compile(r"\b(?:Mrs?|Ms|Dr|Prof|St|[A-Z])\.? \Z")
_CITED = re.compile(
    rf" (?:et al|[(\[]?\d{{4}}|(?:and|&) [A-Z])|, (?:\d{{4}}|[A-Z])|'s\b| ?{OBJECT}"
)
_QUOTES = ('""', "''", "\u201c\u201d", "\u2018'")
_REACH = 40


class Occurrence(NamedTuple):
    """The words are in lower case. A neighbour is empty where there is none, as beside a comma."""

    word: str
    before: str
    after: str
    is_capitalised: bool
    is_first: bool  # In its sentence.
    needs_capital: bool  # It is first or in title case, so a capital does not mark a name.
    is_beside_name: bool
    is_hyphenated: bool
    is_quoted: bool  # Alone between quotation marks, as a word that is spoken of.


def neighbours(prose: str, start: int, end: int) -> tuple[str, str]:
    """The words on each side, as written. There is none across punctuation."""
    before = _BEFORE.search(prose, max(start - _REACH, 0), start)
    after = _AFTER.match(prose, end)
    return before[1] if before else "", after[1] if after else ""


def opens_sentence(prose: str, at: int) -> bool:
    # The start of this excerpt is no start of a sentence, unless it is the start of the prose.
    return bool(_OPENING.search("x" * (at > _REACH) + prose[max(at - _REACH, 0) : at]))


def occurrence(prose: str, start: int, end: int) -> Occurrence:
    word, (before, after) = prose[start:end], neighbours(prose, start, end)
    follows_title = bool(_TITLE.search(prose, max(start - 8, 0), start))
    opens_before = bool(before) and opens_sentence(prose, start - len(before) - 1)
    is_first = not follows_title and opens_sentence(prose, start)
    is_title = _is_title_case(prose)
    is_beside_capital = (before[:1].isupper() and not opens_before) or after[:1].isupper()
    return Occurrence(
        word.lower(),
        before.lower(),
        after.lower(),
        is_capitalised=word[0].isupper(),
        is_first=is_first,
        needs_capital=is_first or (is_title and not follows_title),
        is_beside_name=follows_title
        or bool(_CITED.match(prose, end))
        or (is_beside_capital and (len(word) < 5 or not is_title)),
        is_hyphenated="-" in prose[max(start - 1, 0) : start] + prose[end : end + 1],
        is_quoted=prose[max(start - 1, 0) : start] + prose[end : end + 1] in _QUOTES,
    )


def _is_title_case(prose: str) -> bool:
    """A list of names has capitals too, but also commas."""
    if len(prose) > 120 or "," in prose or prose.rstrip().endswith("."):
        return False
    words = _LONG_WORDS.findall(prose)
    return all(word[0].isupper() or word in ("with", "from", "into") for word in words)
