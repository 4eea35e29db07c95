"""One check, from its first presentation to its last."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Sequence

import msgspec

from moorage.core.errors import MoorageError
from moorage.gateways.refine.link import Link
from moorage.gateways.refine.offers import Offer, OpenSource
from moorage.gateways.refine.plan import Plan
from moorage.gateways.refine.settings import Settings
from moorage.protocols.refine import presentation as p
from moorage.protocols.refine.frames import MAX_FRAME_BYTES
from moorage.protocols.refine.messages import PresentationContentReplaced
from moorage.protocols.refine.values import Attention, Intent, new_id
from moorage.writing.checker import Checker

logger = logging.getLogger(__name__)

APPEARANCE = p.Appearance(
    p.Highlight("underline", "#E5484D", "#3E63DD"), p.DiffLook("#30A46C", "#E5484D", True)
)
INTERACTION = p.Interaction(True, p.QuickApply(True, "tab", "escape", "showTipAndHighlight"))

_FIRST_PAUSE = 0.2
_LONGEST_PAUSE = 10.0
_TURN_SECONDS = 0.005


class Check:
    def __init__(
        self,
        link: Link,
        cause: str,
        revision: str,
        dismissed: Collection[object],
        settings: Settings,
    ) -> None:
        self.offers: dict[str, Offer] = {}  # Those of its newest presentation.
        self._id = new_id()
        self._link = link
        self._cause = cause
        self._revision = revision
        self._dismissed = dismissed
        self._settings = settings
        self._attention: Attention | None = None
        self._plan: Plan | None = None
        self._is_over = False
        self._actions: tuple[p.ActionKind, ...] = ("apply", "dismiss", "explain")
        if settings.reports:
            self._actions += ("report",)

    def attend(self, attention: Attention | None) -> None:
        self._attention = attention
        if self._plan:
            self._plan.attend(attention)

    async def run(
        self,
        checker: Checker,
        sources: Callable[[], Sequence[OpenSource]],
        intent: Intent,
        delay: float,
    ) -> None:
        await asyncio.sleep(delay)
        language = intent.forced_language_tag
        if language and not any(engine.knows(language) for engine in checker.engines):
            self._fail("unsupportedSource")
            return
        try:
            checker.refresh()
            self._plan = Plan(checker, sources(), intent, self._attention)
            await self._work(self._plan)
            self._is_over = True
            self.present()
        except Exception as error:
            logger.error("A check failed with %s.", type(error).__name__)
            self._fail("checkFailed")

    def present(self) -> None:
        if (plan := self._plan) is None:
            return
        if self._is_over and plan.has_only_failed:
            self._fail("engineUnavailable")
            return
        limit = self._settings.max_suggestions
        while True:
            offers, is_cut = plan.offers(self._dismissed, limit)
            suggestions = tuple(offer.suggestion(self._actions) for offer in offers)
            if len(msgspec.json.encode(suggestions)) < MAX_FRAME_BYTES - 4096:
                break
            limit = len(offers) // 2
        self.offers = {offer.id: offer for offer in offers}
        self._send(self._content(plan, suggestions, is_cut))

    def _content(
        self, plan: Plan, suggestions: tuple[p.Suggestion, ...], is_cut: bool
    ) -> p.Presentation:
        shown = (suggestions, APPEARANCE, INTERACTION)
        if not self._is_over:
            progress = p.Progress(plan.total - plan.remaining, plan.total)
            return p.Presentation(self._revision, "checking", *shown, progress=progress)
        coverage: p.Coverage = "full" if plan.is_covered and not is_cut else "partial"
        return p.Presentation(self._revision, "complete", *shown, coverage=coverage)

    async def _work(self, plan: Plan) -> None:
        """Presentations are costly for a client, so each pause between two is longer than the last.

        Findings that are on the user's screen do not wait for that.
        """
        pause = _FIRST_PAUSE
        shown_at = rested_at = time.monotonic()
        has_news_in_view = has_waited = False
        while plan.remaining:
            is_in_view, is_slow = plan.is_next_in_view(), plan.is_next_slow()
            if is_slow and not has_waited:  # What is known so far must not wait for a model.
                self.present()
                has_waited = True
            try:
                has_news_in_view |= await plan.advance() and is_in_view
            except MoorageError as error:
                # The cause may quote the text that a provider was sent. The remedy does not.
                logger.warning("An engine is unavailable (%s). %s", error.code, error.remedy)
            now = time.monotonic()
            is_due = now - shown_at > pause or (
                has_news_in_view and (is_slow or not plan.is_next_in_view())
            )
            if is_due and plan.remaining:
                self.present()
                shown_at, has_news_in_view = time.monotonic(), False
                pause = min(3 * pause, _LONGEST_PAUSE)
            if now - rested_at > _TURN_SECONDS:  # An engine need not wait for anything.
                await asyncio.sleep(0)
                rested_at = time.monotonic()

    def _fail(self, reason: p.Outage) -> None:
        self._plan, self.offers = None, {}
        self._send(
            p.Presentation(self._revision, "unavailable", (), APPEARANCE, INTERACTION, None, reason)
        )

    def _send(self, content: p.Presentation) -> None:
        self._link.send(PresentationContentReplaced(self._id, content), self._cause)
