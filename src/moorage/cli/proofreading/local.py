"""Checking a text in this process, with the plan that the server would make for it."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import structs

from moorage.cli.proofreading.coverage import is_mostly_unread, unchecked
from moorage.cli.proofreading.findings import Choice, Review, Unchecked, findings_of
from moorage.core.errors import MoorageError
from moorage.gateways.refine.offers import Offer, OpenSource
from moorage.gateways.refine.plan import Plan
from moorage.protocols.refine import Coordinates, Intent
from moorage.protocols.refine.values import Source, Syntax
from moorage.writing.checker import Checker
from moorage.writing.details import Details
from moorage.writing.document import Document
from moorage.writing.edits import replaced
from moorage.writing.language import has_english_words

_MODEL_REMEDY = "To check another language, add --model MODEL, such as ollama:NAME."


class LocalDraft:
    def __init__(self, checker: Checker, text: str, syntax: Syntax, language: str | None = None):
        if language and not any(engine.knows(language) for engine in checker.engines):
            raise MoorageError(f"The built-in engine cannot check {language}.", _MODEL_REMEDY)
        self._checker = checker
        self._syntax = syntax
        self._language = language
        self._document = Document.scan(text, checker.scanner_for(syntax))
        self._outage: MoorageError | None = None

    @property
    def text(self) -> str:
        return self._document.text

    async def review(self, *, explain: bool = False) -> Review:
        plan = await self._finished_plan()
        read, unread = (
            [block.prose for block in plan.blocks(understood=each)] for each in (True, False)
        )
        offers, _ = plan.offers((), len(self.text))
        if is_mostly_unread(read, unread):
            offers = [
                each
                for each in offers
                if _needs_no_english(each) or has_english_words(each.block.prose)
            ]
        findings = findings_of(
            self.text, ((each.suggestion(()), Details.of(each.finding)) for each in offers)
        )
        for number, offer in enumerate(offers if explain else ()):
            pieces = offer.finding.engine.explain(offer.block.prose, offer.finding.correction)
            with suppress(MoorageError):
                explanation = "".join([piece async for piece in pieces])
                findings[number] = structs.replace(findings[number], explanation=explanation)
        if plan.is_covered:
            return Review(findings)
        if error := self._outage:
            reason = f"the model failed: {error.cause.rstrip('.')}"
            return Review(findings, Unchecked(plan.has_only_failed, None, reason, error.remedy))
        if any(engine.is_slow for engine in self._checker.engines):
            reason = "the model's reply was not a correction of it"
            return Review(findings, Unchecked(not read, None, reason, "Try another model."))
        return Review(findings, unchecked(read, unread, _MODEL_REMEDY))

    async def apply(self, choices: Sequence[Choice]) -> int:
        coordinates, old = Coordinates(self.text), self._document
        changes = [each.finding.replacement(coordinates, each.text) for each in choices]
        self._document = Document.scan(replaced(old.text, changes), old.scanner, old)
        return len(choices)

    async def _finished_plan(self) -> Plan:
        self._checker.refresh()
        source = OpenSource(0, Source("document", self.text, self._syntax), self._document)
        plan = Plan(self._checker, [source], Intent(forced_language_tag=self._language), None)
        self._outage = None
        while plan.remaining:
            try:
                await plan.advance()
            except MoorageError as error:
                self._outage = error
        return plan


def _needs_no_english(offer: Offer) -> bool:
    return not offer.finding.correction.language.startswith("English")
