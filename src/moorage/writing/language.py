"""Sentences, and telling languages apart by their commonest words."""

import re
from collections import Counter
from itertools import islice

_SENTENCE_END = re.compile(r"[.!?][\"')\u2019\u201d]*\s+|[\u3002\uff01\uff1f]")
_WORD = re.compile(r"[^\W\d_]+")


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ENGLISH = word_set(
    "the of and to is are be been it its that this these those with for from by at on not have has"
    " had will would can could should you your they their them we our he she his him my but or"
    " if when which what who there than then about into some more very because were does people"
)
# German, French, Spanish, Italian, Portuguese, Dutch, Swedish, Danish, Polish, Czech, Indonesian
# and Turkish, without the words that English has too.
_OTHER = word_set(
    "der das und ist ein eine einen nicht ich wir sie mit auf für von zu den dem sich auch sind"
    " le la les et est une des du dans que qui nous vous je il elle pas sur avec ce au sont"
    " el los las es una del por para pero muy está como se lo su y en de un"
    " di che è sono della gli per questo não uma os com em são você"
    " het een niet zijn ik dat voor ook och att det är som inte jag og er ikke til på"
    " nie się jest że na jak jsem jsou ale yang dan ini itu tidak dengan bir ve bu için değil"
)
_NAMES = {
    "ar": "Arabic", "bg": "Bulgarian", "bn": "Bengali", "ca": "Catalan", "cs": "Czech",
    "da": "Danish", "de": "German", "el": "Greek", "en": "English", "es": "Spanish",
    "fa": "Persian", "fi": "Finnish", "fil": "Filipino", "fr": "French", "he": "Hebrew",
    "hi": "Hindi", "hu": "Hungarian", "id": "Indonesian", "is": "Icelandic", "it": "Italian",
    "ja": "Japanese", "ko": "Korean", "lt": "Lithuanian", "lv": "Latvian", "mk": "Macedonian",
    "nb": "Norwegian", "nl": "Dutch", "pl": "Polish", "pt": "Portuguese", "ro": "Romanian",
    "ru": "Russian", "sh": "Serbo-Croatian", "sk": "Slovak", "sl": "Slovenian", "sv": "Swedish",
    "ta": "Tamil", "tr": "Turkish", "uk": "Ukrainian", "ur": "Urdu", "vi": "Vietnamese",
    "zh": "Chinese",
}  # fmt: skip
# These are told by their scripts, since their words are not set apart by spaces alone.
_SCRIPTS = {"ko": r"[\uac00-\ud7af]", "ja": r"[\u3040-\u30ff]", "zh": r"[\u4e00-\u9fff]"}
_SAMPLE_WORDS = 2000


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


def has_english_words(prose: str) -> bool:
    """`is_english` gives a heading or a name the benefit of the doubt. This does not."""
    words = _WORD.findall(prose.lower())
    return sum((word in _ENGLISH) - (word in _OTHER) for word in words) > 0


def language_of(prose: str) -> str | None:
    """The tag of the language that most of it is in, if that is one of some forty."""
    import wordfreq

    letters = sum(map(str.isalpha, prose))
    for tag, script in _SCRIPTS.items():
        if 6 * len(re.findall(script, prose)) > letters:
            return tag
    # Marks belong to a word in the scripts of India, where `\w` would cut it up.
    found = re.finditer(r"(?:[^\W\d_]|[\u0900-\u0dff])+", prose.casefold())
    words = Counter(match[0] for match in islice(found, _SAMPLE_WORDS))

    def likelihood(tag: str) -> float:
        """Each word counts by its Zipf value: from about 3 for the rarest listed to 8 for "the"."""
        bands = enumerate(wordfreq.get_frequency_list(tag, "small"))
        return sum(
            (9 - rank / 100) * words[word] for rank, band in bands for word in words.keys() & band
        )

    score, best = max((likelihood(tag), tag) for tag in _NAMES if tag not in _SCRIPTS)
    return best if score > 2.5 * words.total() else None
