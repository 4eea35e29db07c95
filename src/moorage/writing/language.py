"""Sentences, and telling English from the rest by its commonest words."""

import re

_SENTENCE_END = re.compile(r"[.!?][\"')\u2019\u201d]*\s+|[\u3002\uff01\uff1f]")
_WORD = re.compile(r"[^\W\d_]+")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ENGLISH = _words(
    "the of and to is are be been it its that this these those with for from by at on not have has"
    " had will would can could should you your they their them we our he she his him my but or"
    " if when which what who there than then about into some more very because were does people"
)
# German, French, Spanish, Italian, Portuguese, Dutch, Swedish, Danish, Polish, Czech, Indonesian
# and Turkish, without the words that English has too.
_OTHER = _words(
    "der das und ist ein eine einen nicht ich wir sie mit auf für von zu den dem sich auch sind"
    " le la les et est une des du dans que qui nous vous je il elle pas sur avec ce au sont"
    " el los las es una del por para pero muy está como se lo su y en de un"
    " di che è sono della gli per questo não uma os com em são você"
    " het een niet zijn ik dat voor ook och att det är som inte jag og er ikke til på"
    " nie się jest że na jak jsem jsou ale yang dan ini itu tidak dengan bir ve bu için değil"
)
_NAMES = {
    "ar": "Arabic", "de": "German", "en": "English", "es": "Spanish", "fa": "Persian",
    "fr": "French", "he": "Hebrew", "it": "Italian", "ja": "Japanese", "ko": "Korean",
    "nl": "Dutch", "pt": "Portuguese", "ru": "Russian", "zh": "Chinese",
}  # fmt: skip


def display_name(tag: str | None) -> str:
    return _NAMES.get(tag.partition("-")[0].lower(), tag) if tag else "As written"


def sentence_ends(prose: str) -> list[int]:
    """The last is the end of the prose."""
    ends = [match.end() for match in _SENTENCE_END.finditer(prose) if match.end() < len(prose)]
    return [*ends, len(prose)]


def is_english(sentence: str, unknown_words: int) -> bool:
    """`unknown_words` is how many of its words an English dictionary lacks."""
    words = _WORD.findall(sentence.lower())
    english = sum(word in _ENGLISH for word in words)
    other = sum(word in _OTHER for word in words)
    other_script = sum(len(word) for word in words if max(word) > "\u024f")
    if not english and 2 * other_script > sum(map(len, words)):
        return False
    if other > english and unknown_words:
        return False
    return unknown_words < 3 or 5 * unknown_words < 2 * len(words) or 6 * english >= len(words)
