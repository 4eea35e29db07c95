"""Harper, offline, for English. It reports errors and leaves matters of taste alone."""

import asyncio
import re
from bisect import bisect_right
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import harper

from moorage.writing.blocks import OBJECT, Block
from moorage.writing.engine import Correction, Replacement
from moorage.writing.engines.spelling import Speller
from moorage.writing.language import is_english, sentence_ends

DIALECTS = {
    "us": harper.Dialect.AMERICAN,
    "gb": harper.Dialect.BRITISH,
    "au": harper.Dialect.AUSTRALIAN,
    "ca": harper.Dialect.CANADIAN,
    "in": harper.Dialect.INDIAN,
}

# House style, or rules that were wrong more often than right on edited and learner prose.
_QUIET_RULES = re.compile(
    r"Expand\w+|UseTitleCase|(?:No)?OxfordComma|OrthographicConsistency|LongSentences|SplitWords"
    r"|PhrasalVerbAsCompoundNoun|MissingTo|WrongNegative|DisjointPrefixes|UseEllipsisCharacter"
    r"|EllipsisLength|Excellent|AvoidAndAlso|Dashes|NumericRangeEnDash|MergeWords|Overall"
    r"|NoFrenchSpaces|QuoteSpacing|AvoidCurses|FillerWords|Hedging|CompoundNouns|SingleBe"
    r"|OkToOkay"
)
_QUIET_KINDS = {"Style", "Enhancement", "Readability", "Regionalism"}
_KEPT_RULES = {"DiscourseMarkers", "Cant"}
_FLUENCY_KINDS = {"WordChoice", "Redundancy", "Usage"}
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]*(?:'[a-z]+)?")
_ABBREVIATION = re.compile(r"(?:\b(?:etc|vs|cf|al|approx|resp|incl|\w)|\.)\.[\"')]*\s+\Z")
# Harper would end a word at a combining accent.
_AS_LETTERS = {ord(OBJECT): "X", **dict.fromkeys(range(0x300, 0x370), "é")}
# Other runs of spaces are most likely alignment.
_STRAY_SPACE = re.compile(r"[a-z]  [a-z]|[a-z] [,.](?: |\Z)")
# Where a rule mistakes a noun for something else. `|` marks the end of the words that it flagged.
_MISREADINGS = {
    "ThatThan": re.compile(r"\b(?:an?|the|each|any|every|one) \w+ that\|", re.IGNORECASE),
    "MassNouns": re.compile(r"ing\|"),
    "MissingDeterminer": re.compile(r"\b(?:an?|the|each|any|every) \w+ \|", re.IGNORECASE),
    "SimplePastToPastParticiple": re.compile(r"\bbit\|"),
}
_MAX_PROSE = 20_000


class HarperEngine:
    name = "Harper"
    is_slow = False

    def __init__(self, language: str = "en-US") -> None:
        self._language = language
        # A linter belongs to one thread. It releases the GIL, so the server stays responsive.
        self._thread = ThreadPoolExecutor(1, "harper")
        self._linters: dict[harper.Dialect, harper.Linter] = {}
        self._thread.submit(self._warm_up)

    def knows(self, language: str) -> bool:
        return language.lower().partition("-")[0] == "en"

    async def check(self, block: Block, language: str | None) -> list[Correction] | None:
        if not self.knows(language or self._language) or len(block.prose) > _MAX_PROSE:
            return None
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, self._check, block, language)

    async def explain(self, prose: str, correction: Correction) -> AsyncIterator[str]:
        yield correction.message

    async def aclose(self) -> None:
        await asyncio.to_thread(self._thread.shutdown, cancel_futures=True)

    @cached_property
    def _speller(self) -> Speller:
        return Speller()

    def _warm_up(self) -> None:
        self._check(Block("", "A frist sentence.", ()), None)

    def _linter(self, language: str) -> harper.Linter:
        dialect = DIALECTS.get(language.lower().rpartition("-")[2], harper.Dialect.AMERICAN)
        if dialect not in self._linters:
            self._linters[dialect] = linter = harper.Linter(dialect)
            rules = linter.get_default_lint_config()
            linter.set_lint_config({name: False for name in rules if _QUIET_RULES.fullmatch(name)})
        return self._linters[dialect]

    def _check(self, block: Block, forced: str | None) -> list[Correction] | None:
        prose, linter = block.prose, self._linter(forced or self._language)
        try:
            by_rule = linter.organized_lints(prose.translate(_AS_LETTERS), language="plaintext")
        except BaseException:  # A panic in Rust is no `Exception`. It costs this block alone.
            return None
        ends = sentence_ends(prose)
        unknown = [bisect_right(ends, lint.span.start) for lint in by_rule.get("SpellCheck", ())]
        spans = list(zip([0, *ends], ends, strict=False))
        english = [
            forced is not None or is_english(prose[start:end], unknown.count(number))
            for number, (start, end) in enumerate(spans)
        ]
        if not any(english):
            return None
        language = f"English ({linter.dialect.name.title()})"
        corrections = []
        for rule, lints in by_rule.items():
            for lint in lints:
                sentence = min(bisect_right(ends, lint.span.start), len(ends) - 1)
                if english[sentence] and lint.suggestion_count:
                    opens = not prose[spans[sentence][0] : lint.span.start].strip(" \"'(")
                    if correction := self._judge(block, rule, lint, opens, language):
                        corrections.append(correction)
        return sorted(corrections, key=lambda each: each.replacement.start)

    def _judge(
        self, block: Block, rule: str, lint: harper.Lint, opens_sentence: bool, language: str
    ) -> Correction | None:
        prose, start, end = block.prose, lint.span.start, lint.span.end
        if rule == "SpellCheck":
            return self._spelling(prose, lint, opens_sentence, language)
        if lint.lint_kind in _QUIET_KINDS and rule not in _KEPT_RULES:
            return None
        # What a word should be beside code or math depends on how that is read aloud.
        reach = 0 if lint.lint_kind == "Typo" else 2
        if OBJECT in prose[max(start - reach, 0) : end + reach]:
            return None
        if rule == "SentenceCapitalization" and not self._needs_capital(block, start, end):
            return None
        if rule == "Spaces" and not _STRAY_SPACE.search(prose[max(start - 1, 0) : end + 2]):
            return None
        if rule == "AnA" and not _PLAIN_WORD.fullmatch(_next_word(prose, end).rstrip(".,;:")):
            return None
        misreading = _MISREADINGS.get(rule)
        if misreading and misreading.search(" ".join(f"{prose[max(end - 60, 0) : end]}|".split())):
            return None
        suggestion = lint.suggestions[0]
        if suggestion.kind == harper.SuggestionKind.INSERT_AFTER:
            start = end
        replacement = Replacement(start, end, suggestion.replacement_text)
        if lint.lint_kind in _FLUENCY_KINDS:
            return Correction(replacement, lint.message, language, "fluency")
        return Correction(replacement, lint.message, language)

    def _needs_capital(self, block: Block, start: int, end: int) -> bool:
        prose = block.prose
        if not prose[:start].strip() and (block.is_fragment or prose.rstrip()[-1] not in ".!?"):
            return False
        word = _next_word(prose, start).rstrip(",")
        return self._speller.zipf(word) > 3.5 and not _ABBREVIATION.search(prose[:start][-12:])

    def _spelling(
        self, prose: str, lint: harper.Lint, opens_sentence: bool, language: str
    ) -> Correction | None:
        start, end = lint.span.start, lint.span.end
        word, guesses = prose[start:end], [each.replacement_text for each in lint.suggestions]
        neighbours = prose[max(start - 1, 0) : start] + prose[end : end + 1]
        is_joined = OBJECT in neighbours or ("-" in neighbours and len(word) < 5)
        if is_joined or not _PLAIN_WORD.fullmatch(word):
            return None
        meant: str | None
        if word.capitalize() == guesses[0] != word and self._speller.zipf(word) > 4:
            meant, message = guesses[0], "This name takes a capital letter."
        elif word[0].isupper() and not opens_sentence:
            return None  # Most likely a name.
        else:
            stem = word.removesuffix("'s")
            meant = self._speller.intended(stem.lower(), tuple(map(str.lower, guesses)))
            if meant is None:
                return None
            is_name = word[0].isupper() or (meant.capitalize() in guesses and meant not in guesses)
            meant = (meant.capitalize() if is_name else meant) + word[len(stem) :]
            message = f"“{word}” is not in the dictionary. It looks like a slip for “{meant}”."
        return Correction(Replacement(start, end, meant), message, language)


def _next_word(prose: str, at: int) -> str:
    return next(iter(prose[at : at + 60].split()), "")
