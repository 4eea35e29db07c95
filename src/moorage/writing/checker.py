"""Engines behind a cache of their findings for each block."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from moorage.protocols.refine.values import Syntax
from moorage.writing.blocks import Block
from moorage.writing.dictionary import UserDictionary
from moorage.writing.document import Document
from moorage.writing.edits import differences, replaced, source_edits, source_span
from moorage.writing.engine import Correction, Engine, Replacement
from moorage.writing.switches import rule_key
from moorage.writing.syntax.scanner import Scanner, scanner_for

# Two sources of the largest size, made of short paragraphs, fit several times.
_CACHED_REVIEWS = 200_000


class Finding(Struct, frozen=True):
    """A correction that can be made. Its places are those of its block's source."""

    engine: Engine
    correction: Correction
    edits: tuple[Replacement, ...]
    start: int
    end: int
    alternatives: tuple[str, ...]  # Other texts for the source from `start` to `end`.


class Review(Struct, frozen=True):
    findings: tuple[Finding, ...] = ()
    is_understood: bool = True


class Job(Struct, frozen=True):
    """One engine's look at one block."""

    engine: Engine
    scanner: Scanner
    block: Block
    language: str | None


class Checker:
    """Where findings overlap, the earlier engine's is shown. So list the quick ones first."""

    def __init__(
        self,
        engines: Sequence[Engine],
        dictionary: UserDictionary | None = None,
        scanners: Callable[[Syntax], Scanner] = scanner_for,
        disabled: Iterable[str] = (),
    ) -> None:
        self.engines = engines
        self.scanner_for = scanners
        self._dictionary = dictionary
        self._disabled = frozenset(map(rule_key, disabled))
        self._reviews: OrderedDict[Job, Review] = OrderedDict()

    def refresh(self) -> None:
        """Take up a dictionary that the user has changed."""
        if self._dictionary and self._dictionary.reload():
            self._reviews.clear()

    def cached(self, job: Job) -> Review | None:
        if (review := self._reviews.get(job)) is not None:
            self._reviews.move_to_end(job)
        return review

    async def review(self, job: Job) -> Review:
        if (review := self.cached(job)) is not None:
            return review
        corrections = await job.engine.check(job.block, job.language)
        findings = tuple(filter(None, (self._finding(job, each) for each in corrections or ())))
        self._reviews[job] = review = Review(findings, corrections is not None)
        if len(self._reviews) > _CACHED_REVIEWS:
            self._reviews.popitem(last=False)
        return review

    async def aclose(self) -> None:
        for engine in self.engines:
            await engine.aclose()

    def _finding(self, job: Job, correction: Correction) -> Finding | None:
        block, change = job.block, correction.replacement
        if rule_key(correction.rule) in self._disabled:
            return None
        edits = source_edits(block, change, job.scanner)
        if not edits or self._drops_a_users_word(block, change):
            return None
        others = [
            (other, its_edits)
            for other in (replace(change, text=text) for text in correction.alternatives)
            if (its_edits := source_edits(block, other, job.scanner))
        ]
        starts, ends = zip(
            *(source_span(block, *each) for each in [(change, edits), *others]), strict=True
        )
        start, end = min(starts), max(ends)
        alternatives = tuple(replaced(block.source[:end], each)[start:] for _, each in others)
        return Finding(job.engine, correction, tuple(edits), start, end, alternatives)

    def _drops_a_users_word(self, block: Block, change: Replacement) -> bool:
        return self._dictionary is not None and any(
            self._dictionary.has(block.prose[each.start : each.end])
            and not self._dictionary.has(each.text)
            for each in differences(block.prose, change)
        )


def is_wanted(finding: Finding, document: Document, origin: int) -> bool:
    """What only the whole document can tell of a finding whose block starts at `origin`."""
    correction = finding.correction
    if document.is_off(correction.rule, origin + finding.start):
        return False
    if correction.needs_full_stop_before and not document.starts_sentence(origin):
        return False
    if correction.doubt is None:
        return True
    # A writer who slips also gets the word right. One who keeps using it means it.
    uses = document.count(correction.doubt.word)
    return uses < correction.doubt.uses or uses <= document.count(correction.replacement.text)
