"""Engines behind a cache of their findings for each block."""

from collections import OrderedDict
from collections.abc import Callable, Sequence

from msgspec import Struct

from moorage.protocols.refine.values import Syntax
from moorage.writing.blocks import Block
from moorage.writing.dictionary import UserDictionary
from moorage.writing.edits import source_edits
from moorage.writing.engine import Correction, Engine, Replacement
from moorage.writing.syntax.scanner import Scanner, scanner_for

# Two sources of the largest size, made of short paragraphs, fit several times.
_CACHED_REVIEWS = 200_000


class Finding(Struct, frozen=True):
    """A correction that can be made. `edits` are in the coordinates of its block's source."""

    engine: Engine
    correction: Correction
    edits: tuple[Replacement, ...]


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
    ) -> None:
        self.engines = engines
        self.scanner_for = scanners
        self._dictionary = dictionary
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
        findings = tuple(
            Finding(job.engine, correction, tuple(edits))
            for correction in corrections or ()
            if (edits := source_edits(job.block, correction.replacement, job.scanner))
            and not self._drops_a_users_word(job.block, edits)
        )
        self._reviews[job] = review = Review(findings, corrections is not None)
        if len(self._reviews) > _CACHED_REVIEWS:
            self._reviews.popitem(last=False)
        return review

    async def aclose(self) -> None:
        for engine in self.engines:
            await engine.aclose()

    def _drops_a_users_word(self, block: Block, edits: list[Replacement]) -> bool:
        return self._dictionary is not None and any(
            self._dictionary.has(block.source[edit.start : edit.end])
            and not self._dictionary.has(edit.text)
            for edit in edits
        )
