"""The work of one check: its units, their order, and the offers that they have led to so far."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from moorage.gateways.refine.offers import Offer, OpenSource
from moorage.protocols.refine.values import Attention, Intent
from moorage.writing.blocks import Block
from moorage.writing.checker import Checker, Job, Review, is_wanted


@dataclass(slots=True)
class Passage:
    source: OpenSource
    start: int
    block: Block
    reviews: list[Review | None]  # One for each engine.


class Plan:
    """A unit is one engine's review of one passage. Those in the cache are done from the start."""

    def __init__(
        self,
        checker: Checker,
        sources: Sequence[OpenSource],
        intent: Intent,
        attention: Attention | None,
    ) -> None:
        self._checker = checker
        self._language = intent.forced_language_tag
        self._selected: tuple[int, int] | None = None
        self._attention: Attention | None = None
        self._passages: list[Passage] = []
        self._waiting: list[tuple[int, Passage]] = []  # The next is the last.
        self._is_working = self._has_failed = False
        for source in sources:
            if intent.selection and intent.selection.source_id == source.id:
                self._selected = source.coordinates.span(intent.selection.range)
                self._add(source, *self._selected)
            elif not intent.selection and source.id in (intent.source_ids or [source.id]):
                self._add(source, 0, len(source.document.text))
        self.total = len(self._passages) * len(checker.engines)
        self.attend(attention)

    @property
    def remaining(self) -> int:
        return len(self._waiting) + self._is_working

    @property
    def is_covered(self) -> bool:
        return not self._has_failed and all(map(_is_understood, self._passages))

    @property
    def has_only_failed(self) -> bool:
        return self._has_failed and not any(map(_is_understood, self._passages))

    def blocks(self, *, understood: bool) -> list[Block]:
        return [each.block for each in self._passages if _is_understood(each) == understood]

    def attend(self, attention: Attention | None) -> None:
        """Slow engines last. Otherwise what is on the screen, outward from the caret."""
        self._attention = attention
        slow = [engine.is_slow for engine in self._checker.engines]
        self._waiting.sort(key=lambda unit: (slow[unit[0]], self._distance(unit[1])), reverse=True)

    def is_next_in_view(self) -> bool:
        return bool(self._waiting) and self._distance(self._waiting[-1][1])[0] == 0

    def is_next_slow(self) -> bool:
        return bool(self._waiting) and self._checker.engines[self._waiting[-1][0]].is_slow

    async def advance(self) -> bool:
        """Do the next unit. Gives whether it found anything."""
        engine, passage = self._waiting.pop()
        self._is_working = True
        try:
            review = await self._checker.review(self._job(engine, passage))
        except Exception:
            # It would most likely fail on every other block too, each after its own retries.
            self._waiting = [unit for unit in self._waiting if unit[0] != engine]
            self._has_failed = True
            raise
        finally:
            self._is_working = False
        passage.reviews[engine] = review
        return bool(review.findings)

    def offers(self, dismissed: Container[object], limit: int) -> tuple[list[Offer], bool]:
        """In the document's order, and whether any were left out, far from the user's eye."""
        found = [offer for passage in self._passages for offer in self._offers(passage, dismissed)]
        if len(found) <= limit:
            return found, False
        nearest = sorted(found, key=self._distance_of_offer)[:limit]
        return sorted(nearest, key=lambda o: (o.source.number, o.origin + o.start)), True

    def _add(self, source: OpenSource, start: int, end: int) -> None:
        engines = range(len(self._checker.engines))
        for origin, block in source.document.blocks():
            if origin < end and origin + len(block.source) > start:
                self._passages.append(passage := Passage(source, origin, block, []))
                for engine in engines:
                    passage.reviews.append(
                        review := self._checker.cached(self._job(engine, passage))
                    )
                    if review is None:
                        self._waiting.append((engine, passage))

    def _job(self, engine: int, passage: Passage) -> Job:
        scanner = passage.source.document.scanner
        return Job(self._checker.engines[engine], scanner, passage.block, self._language)

    def _offers(self, passage: Passage, dismissed: Container[object]) -> Iterator[Offer]:
        kept: list[Offer] = []
        for review in passage.reviews:
            for finding in review.findings if review else ():
                offer = Offer(passage.source, passage.start, passage.block, finding)
                is_clear = all(offer.end <= o.start or o.end <= offer.start for o in kept)
                document = passage.source.document
                if (
                    is_clear
                    and self._is_selected(offer)
                    and is_wanted(finding, document, passage.start)
                ):
                    kept.append(offer)
        kept.sort(key=lambda offer: offer.start)
        return (offer for offer in kept if not dismissed or offer.dismissal not in dismissed)

    def _is_selected(self, offer: Offer) -> bool:
        if self._selected is None:
            return True
        edits, (start, end) = offer.finding.edits, self._selected
        return start <= offer.origin + edits[0].start and offer.origin + edits[-1].end <= end

    def _distance_of_offer(self, offer: Offer) -> tuple[int, int]:
        return self._distance(Passage(offer.source, offer.origin, offer.block, []))

    def _distance(self, passage: Passage) -> tuple[int, int]:
        attention, source = self._attention, passage.source
        if attention is None or attention.source_id != source.id:
            return 2 + source.number, passage.start
        start = source.coordinates.offset(passage.start)
        end = source.coordinates.offset(passage.start + len(passage.block.source))
        visible, caret = attention.visible_ranges, attention.caret_offset
        if caret is None:
            caret = visible[0].location if visible else 0
        away = max(start - caret, caret - end, 0)
        is_seen = any(each.location < end and start < each.end for each in visible)
        return (0 if is_seen or not away else 1), away


def _is_understood(passage: Passage) -> bool:
    return any(review and review.is_understood for review in passage.reviews)
