"""Which of Harper's grammar findings to pass on, and how far to trust each."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise

from moorage.writing.blocks import OBJECT, Block
from moorage.writing.engine import Confidence
from moorage.writing.english.lexicon import Lexicon
from moorage.writing.english.rules import CONFUSIONS, is_misreading
from moorage.writing.english.words import neighbours, opens_sentence
from moorage.writing.language import word_set

_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]+")
_SINGLE_LETTER = re.compile(r"(?<![\w'])[B-HJ-Zb-z](?![\w'])")
# A letter after one of these is a label or a variable.
_LABELS = word_set(
    "the let letter variable vitamin appendix annex exhibit option item parameter argument index"
    " row column element node vertex constant coefficient each every"
)
# No article comes before these, so an "a" that does is a label or a variable.
_NEVER_AFTER_ARTICLE = word_set(
    "a an and are as at if in into is it its of on onto or our out over under unless until up"
    " upon us about above across after again against all along also although always among another"
    " any around either else ever every except instead itself only"
)
_VERB_AFTER_LETTER = re.compile(
    rf" (?:\w+[^\Wsui]s\b(?!')|(?:equal|exceed|approach) (?:[b-z]\b|\d|zero|{OBJECT}))"
)
# Speakers differ on how these begin, or Harper mishears them.
_EITHER_ARTICLE = re.compile(r"h(?:istor|erb|otel|abitu|ero|omage|ypoth|umb|orr|armon|onour)|ubu")
_NEVER_DOUBLED = word_set("the an of and")
_SMALL_WORDS = word_set("a to for with from by be are was were this it we you will can")
_DOUBLED_ON_PURPOSE = word_set("that had very no so do bye long far many really well there now her")
_ABBREVIATIONS = word_set(
    "etc eg ie vs cf al no pp approx resp incl fig figs sec vol eds min max def var misc ref est"
    " cent viz"
)
_FULL_STOP = re.compile(r"(?<![\w.])([a-z]{2,})\. +\Z")
# A sentence about one of these commands starts with it, in lower case.
_COMMANDS = word_set(
    "cat cd cut date echo exit export find head help kill less man set sort tail test top touch"
    " type"
)
_STRAY_SPACE = re.compile(r"[a-z]  [a-z]|[a-z] (?:, |\. [A-Z]|\.\Z)")

# Values of `Lexicon.fit`. Any correction may fit its neighbours a little worse than the original.
_MARGIN = 0.3
_LOOKS_RIGHT = 0.4
_CLEAR_LEAD = 1.0


class Judge:
    """For one block. Harper's rules see few words each, and know nothing of technical prose."""

    def __init__(self, lexicon: Lexicon, block: Block, prose: str) -> None:
        self._lexicon = lexicon
        self._block = block
        self._prose = prose
        self._checks: dict[str, Callable[[int, int], Confidence | None]] = {
            "AnA": self._article,
            "Cant": lambda start, end: "clear",
            "CapitalizePersonalPronouns": self._pronoun,
            "CommaFixes": self._comma,
            "RepeatedWords": self._repetition,
            "SentenceCapitalization": self._capital,
            "Spaces": self._spaces,
        }

    def weigh(
        self, rule: str, start: int, end: int, texts: Sequence[str]
    ) -> tuple[Confidence, list[str]] | None:
        """`texts` are for the prose from `start` to `end`. They come back, the likeliest first."""
        # What a word should be beside code or math depends on how that is read aloud.
        if OBJECT in self._prose[max(start - 2, 0) : end + 2]:
            return None
        if check := self._checks.get(rule):
            confidence = check(start, end)
            text = "An" if texts[0] == "AN" else texts[0]  # Harper takes a lone "A" for capitals.
            return (confidence, [text]) if confidence else None
        if self._is_symbol(start, end) or is_misreading(rule, self._prose, end):
            return None
        flagged = self._prose[start:end]
        # Harper also offers a contraction spelled out, which is no other correction.
        texts = [each for each in texts if each.replace("'", "") == flagged][:1] or texts
        written = self._fit(start, end, flagged)
        fits = {text: self._fit(start, end, text) for text in texts}
        best, *others = sorted(fits, key=lambda text: -fits[text])
        others = [each for each in others if each.strip() != best.strip()]
        if CONFUSIONS.fullmatch(rule):
            is_better = written < _LOOKS_RIGHT and fits[best] > max(written, 0) + _MARGIN
        else:
            # Hundreds of rules fire too seldom to be measured. Where each word is at home beside
            # the next, such a rule has most likely matched a phrase that it was not written for.
            looks_right = (
                min(map(self._lexicon.fit, pairwise(self._words(start, end, flagged))), default=0)
                > 0
            )
            is_better = fits[best] > written + (_CLEAR_LEAD if looks_right else -_MARGIN)
        has_rival = any(fits[each] > fits[best] - _CLEAR_LEAD for each in others)
        return ("guess" if has_rival else "clear", [best, *others]) if is_better else None

    def _is_symbol(self, start: int, end: int) -> bool:
        """A letter, an acronym or a part of a compound."""
        flagged = self._prose[start:end]
        is_acronym = flagged.isupper() and len(flagged) > 1
        return is_acronym or bool(_SINGLE_LETTER.search(flagged)) or self._is_joined(start, end)

    def _is_joined(self, start: int, end: int) -> bool:
        return "-" in self._prose[max(start - 1, 0) : start] + self._prose[end : end + 1]

    def _fit(self, start: int, end: int, text: str) -> float:
        return self._lexicon.fit(self._words(start, end, text))

    def _words(self, start: int, end: int, text: str) -> list[str]:
        """Those that a change touches, with one more on each side."""
        left = re.search(r"(?:[\w']+ +)?[\w']*\Z", self._prose[max(start - 60, 0) : start])
        right = re.match(r"[\w']*(?: +[\w']+)?", self._prose[end : end + 60])
        assert left and right
        around = f"{left[0]}{text}{right[0]}".lower()
        return re.findall(r"[\w']+|[^\w\s-]", around)

    def _article(self, start: int, end: int) -> Confidence | None:
        lexicon, after = self._lexicon, neighbours(self._prose, start, end)[1]
        word, right = after.lower(), "an" if end - start == 1 else "a"
        is_plain = _PLAIN_WORD.fullmatch(after) and lexicon.is_word(word)
        if not is_plain or word in lexicon.terms or _EITHER_ARTICLE.match(word):
            return None
        if self._is_label(start, end):
            return None
        if lexicon.is_pair(right, word) and lexicon.fit([right, word]) > _MARGIN:
            return "safe" if self._prose[start].islower() and after.islower() else "clear"
        return "clear" if lexicon.zipf(word) > 2.5 and len(word) > 2 else None

    def _is_label(self, start: int, end: int) -> bool:
        """As in "Vitamin A is", "the a option", "-a" and "A applies"."""
        prose = self._prose
        before, after = (word.lower() for word in neighbours(prose, start, end))
        starts_compound = prose.startswith("-", end + 1 + len(after))
        return (
            (prose[start].isupper() and not opens_sentence(prose, start))
            or before in _LABELS
            or prose[max(start - 1, 0) : start] not in ' "\u201c('
            or prose[end] != " "
            or (after in _NEVER_AFTER_ARTICLE and not starts_compound)
            or (end - start == 1 and bool(_VERB_AFTER_LETTER.match(prose, end)))
        )

    def _pronoun(self, start: int, end: int) -> Confidence | None:
        """A lone "i" is as often an index or a numeral."""
        if end - start > 1:
            return "clear"
        before, after = (word.lower() for word in neighbours(self._prose, start, end))
        fit = self._lexicon.fit
        is_subject = "'" in after or after.endswith("ed") or fit(["i", after]) > 0
        is_label = before in _LABELS or fit([before, "i"]) < -0.6
        return "clear" if is_subject and not is_label else None

    def _repetition(self, start: int, end: int) -> Confidence | None:
        prose = self._prose
        first, *_, second = prose[start:end].split()
        is_same = first == second or (first.lower() == second and opens_sentence(prose, start))
        if not is_same or not second.islower() or second in _DOUBLED_ON_PURPOSE:
            return None
        # Markup around one of the two shows that it is a word spoken of, not a word used.
        unmarked = rf"{re.escape(first)}(?:[\s>~]|&#?\w+;)+{re.escape(second)}"
        if self._is_joined(start, end) or not re.search(unmarked, self._block.source):
            return None
        if second in _NEVER_DOUBLED:
            return "safe"
        is_common = len(second) > 1 and self._lexicon.zipf(second) > 4
        is_sentence = prose.rstrip()[-1] in ".!?:"
        return "clear" if second in _SMALL_WORDS or (is_common and is_sentence) else None

    def _capital(self, start: int, end: int) -> Confidence | None:
        prose, lexicon = self._prose, self._lexicon
        word = next(iter(prose[start : start + 60].split()), "").rstrip(",")
        is_name = word in lexicon.terms or word in _COMMANDS or (len(word) == 1 and word != "a")
        if is_name or lexicon.zipf(word) < 4:
            return None
        if prose[:start].strip():
            stop = _FULL_STOP.search(prose, max(start - 40, 0), start)
            is_stop = stop and stop[1] not in _ABBREVIATIONS and lexicon.zipf(stop[1]) > 3
            return "clear" if is_stop else None
        is_sentence = not self._block.is_fragment and prose.rstrip()[-1] in ".!?"
        return "clear" if is_sentence and prose.count(" ") > 3 else None

    def _spaces(self, start: int, end: int) -> Confidence | None:
        """Other runs of spaces are most likely alignment."""
        prose = self._prose
        stray = _STRAY_SPACE.search(prose[max(start - 1, 0) : end + 3])
        is_aligned = "   " in prose or OBJECT in prose or prose.count("  ") > 2
        return "clear" if stray and stray[0] in self._block.source and not is_aligned else None

    def _comma(self, start: int, end: int) -> Confidence | None:
        """Not in a formula or a list of options, and not where a comment was left out."""
        prose = self._prose
        is_as_written = prose[max(start - 1, 0) : end + 1] in self._block.source
        is_list = len(re.findall(r"\w,\w", prose[max(start - 20, 0) : end + 20])) > 1
        has_digit = bool(re.search(r"\d", prose[max(start - 3, 0) : end + 3]))
        is_code = (
            "=" in prose or has_digit or is_list or self._is_symbol(max(start - 2, 0), end + 2)
        )
        return "clear" if is_as_written and not is_code else None
