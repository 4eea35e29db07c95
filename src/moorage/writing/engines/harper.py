"""Harper, offline, for English. It reports errors and leaves matters of taste alone."""

import asyncio
import functools
from bisect import bisect_right
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor

import harper
from msgspec.structs import replace

from moorage.writing.blocks import OBJECT, Block
from moorage.writing.engine import Correction, Replacement
from moorage.writing.english.commas import INTRODUCTORY_COMMA, missing_commas
from moorage.writing.english.grammar import Judge
from moorage.writing.english.inflection import INFLECTION_RULES, wrong_forms
from moorage.writing.english.lexicon import Lexicon
from moorage.writing.english.rules import QUIET_RULES, is_matter_of_taste
from moorage.writing.english.spelling import SPELLING_RULES, Misspellings, Unknown
from moorage.writing.language import has_english_words, is_english, sentence_ends

DIALECTS = {
    "us": harper.Dialect.AMERICAN,
    "gb": harper.Dialect.BRITISH,
    "au": harper.Dialect.AUSTRALIAN,
    "ca": harper.Dialect.CANADIAN,
    "in": harper.Dialect.INDIAN,
}

_FLUENCY_KINDS = {"WordChoice", "Redundancy", "Usage"}
# Harper would end a word at a combining accent.
_AS_LETTERS = {ord(OBJECT): "X", **dict.fromkeys(range(0x300, 0x370), "é")}
_MOST_SLIPS = 8  # A sentence with more unknown words is not searched for misspellings.
_MAX_PROSE = 20_000


def rule_names() -> list[str]:
    own = (*SPELLING_RULES, *INFLECTION_RULES, INTRODUCTORY_COMMA)
    return sorted({*harper.get_default_lint_config(), *own} - {"SpellCheck"})


class HarperEngine:
    name = "Harper"
    is_slow = False

    def __init__(self, language: str = "en-US") -> None:
        self._language = language
        # A linter belongs to one thread. It releases the GIL, so the server stays responsive.
        self._thread = ThreadPoolExecutor(1, "harper")
        self._dialects: dict[harper.Dialect, _Dialect] = {}
        self._thread.submit(self._check, Block("", "A frist sentence.", ()), None)

    def knows(self, language: str) -> bool:
        return language.lower().partition("-")[0] == "en"

    async def check(self, block: Block, language: str | None) -> list[Correction] | None:
        if not self.knows(language or self._language) or len(block.prose) > _MAX_PROSE:
            return None
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, self._check, block, language)

    async def explain(self, prose: str, correction: Correction) -> AsyncIterator[str]:
        yield correction.message
        if correction.alternatives:
            yield f" It could also be “{'” or “'.join(correction.alternatives)}”."

    async def aclose(self) -> None:
        await asyncio.to_thread(self._thread.shutdown, cancel_futures=True)

    def _check(self, block: Block, forced: str | None) -> list[Correction] | None:
        region = (forced or self._language).lower().rpartition("-")[2]
        dialect = DIALECTS.get(region, harper.Dialect.AMERICAN)
        if dialect not in self._dialects:
            self._dialects[dialect] = _Dialect(dialect)
        return self._dialects[dialect].check(block, is_forced=forced is not None)


@functools.cache
def _lexicon() -> Lexicon:
    return Lexicon()


class _Dialect:
    def __init__(self, dialect: harper.Dialect) -> None:
        self._name = f"English ({dialect.name.title()})"
        with ThreadPoolExecutor(1) as loader:  # Each takes a second, and Harper needs no GIL.
            loader.submit(_lexicon)
            self._linter = harper.Linter(dialect)
        rules = self._linter.get_default_lint_config()
        self._linter.set_lint_config({name: False for name in rules if QUIET_RULES.fullmatch(name)})
        listed = functools.lru_cache(maxsize=10_000)(self._as_listed)
        self._misspellings = Misspellings(_lexicon(), listed, self._name)

    def check(self, block: Block, *, is_forced: bool) -> list[Correction] | None:
        prose = block.prose.replace("\u2019", "'")
        try:
            by_rule = self._lint(prose.translate(_AS_LETTERS))
        except BaseException:  # A panic in Rust is no `Exception`. It costs this block alone.
            return None
        unknown = {
            (lint.span.start, lint.span.end): [each.replacement_text for each in lint.suggestions]
            for lint in by_rule.pop("SpellCheck", ())
        }
        ends = sentence_ends(prose)
        english = [
            is_forced or self._is_english(prose, start, end, unknown)
            for start, end in zip([0, *ends], ends, strict=False)
        ]
        if not any(english):
            return None
        found = [
            *self._misspellings.find(prose, unknown),
            *self._grammar(block, prose, by_rule),
            *wrong_forms(_lexicon(), prose, self._name),
            *missing_commas(prose, self._name),
        ]
        return [
            _with_curly_apostrophes(each) if "\u2019" in block.prose else each
            for each in found
            if english[min(bisect_right(ends, each.replacement.start), len(ends) - 1)]
        ]

    def _is_english(self, prose: str, start: int, end: int, unknown: Unknown) -> bool:
        """Of the sentence from `start` to `end`."""
        sentence = prose[start:end]
        own = {span: guesses for span, guesses in unknown.items() if start <= span[0] < end}
        # With so few clues, "Funktion" or "Adresse" would pass for an English word, misspelled.
        if own and not has_english_words(sentence) and _lexicon().seems_foreign(sentence):
            return False
        if is_english(sentence, len(own)):
            return True
        if len(own) > _MOST_SLIPS or not is_english(sentence, 1):
            return False
        slips = sum(
            each.confidence != "guess" and start <= each.replacement.start < end
            for each in self._misspellings.find(prose, own)
        )
        return is_english(sentence, len(own) - slips)

    def _lint(self, text: str) -> dict[str, list[harper.Lint]]:
        # Of two that overlap, Harper might keep the one that is dropped here.
        return self._linter.organized_lints(text, language="plaintext", dedup=False)

    def _as_listed(self, word: str) -> str | None:
        """A word in lower case as this dialect's dictionary has it, if it does."""
        for lint in self._lint(word).get("SpellCheck", ()):
            forms = (each.replacement_text for each in lint.suggestions)
            return next((form for form in forms if form.lower() == word), None)
        return word

    def _grammar(
        self, block: Block, prose: str, by_rule: dict[str, list[harper.Lint]]
    ) -> Iterator[Correction]:
        judge = Judge(_lexicon(), block, prose)
        for rule, lints in by_rule.items():
            for lint in lints:
                if not lint.suggestions or is_matter_of_taste(rule, lint.lint_kind):
                    continue
                start, end = lint.span.start, lint.span.end
                texts = [_text(prose[start:end], each) for each in lint.suggestions]
                if verdict := judge.weigh(rule, start, end, texts):
                    confidence, (best, *others) = verdict
                    is_first = not prose[:start].strip()
                    yield Correction(
                        Replacement(start, end, best),
                        lint.message,
                        self._name,
                        "fluency" if lint.lint_kind in _FLUENCY_KINDS else "grammar",
                        rule,
                        confidence,
                        tuple(others),
                        needs_full_stop_before=is_first and rule == "SentenceCapitalization",
                    )


def _text(flagged: str, suggestion: harper.Suggestion) -> str:
    kept = flagged if suggestion.kind == harper.SuggestionKind.INSERT_AFTER else ""
    return kept + suggestion.replacement_text


def _with_curly_apostrophes(correction: Correction) -> Correction:
    first = correction.replacement
    text, *others = (each.replace("'", "\u2019") for each in (first.text, *correction.alternatives))
    return replace(correction, replacement=replace(first, text=text), alternatives=tuple(others))
