"""Asking a model again, whatever its API, for as long as that is safe."""

import asyncio
import random
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from msgspec.structs import replace

from moorage.core.errors import ModelError
from moorage.core.images import images_of, without_images
from moorage.core.model import ModelEvent, ModelRequest, Retrying, TextPiece
from moorage.models.hosted.failures import ConcededError, RejectedError, TransientError

FIRST_DELAY = 0.5
LONGEST_WAIT = 120.0
_ABOUT_IMAGES = re.compile(r"image|\bvision|multi.?modal", re.IGNORECASE)
_NO_IMAGES = "this model takes no images, or refused this one"


class Retrier:
    def __init__(self, attempt: Callable[[ModelRequest], AsyncGenerator[ModelEvent, None]]) -> None:
        self._attempt = attempt
        self._refused_images: set[int] = set()

    async def decide(self, request: ModelRequest) -> AsyncGenerator[ModelEvent, None]:
        attempt, left_out = 1, set(self._refused_images)
        while True:
            request, has_text = _without(left_out, request), False
            try:
                async with aclosing(self._attempt(request)) as events:
                    async for event in events:
                        has_text |= isinstance(event, TextPiece)
                        yield event
                self._refused_images |= left_out  # Only now is it known that they were the cause.
                return
            except ConcededError as conceded:
                if conceded.notice:
                    yield Retrying(attempt, 0, conceded.notice)
                continue
            except ModelError as failure:
                if has_text and not request.can_restart:
                    raise
                if suspects := _suspect_images(failure, request):
                    left_out |= suspects
                    yield Retrying(attempt, 0, f"{failure.cause} The images are left out.")
                    continue
                if not isinstance(failure, TransientError) or attempt > failure.retries:
                    raise
                if failure.needs_restart and not request.can_restart:
                    raise
                retrying = Retrying(attempt, _delay(failure, attempt), failure.cause)
            yield retrying
            await asyncio.sleep(retrying.delay)
            attempt += 1


def _suspect_images(failure: ModelError, request: ModelRequest) -> set[int]:
    """No API says whether a model takes images, and a refusal may only complain of their form."""
    said = failure.cause.partition(" It said: ")[2]
    if not (isinstance(failure, RejectedError) or _ABOUT_IMAGES.search(said)):
        return set()
    return {hash(image) for message in request.messages for image in images_of(message)}


def _without(images: set[int], request: ModelRequest) -> ModelRequest:
    if not images:
        return request
    messages = (
        without_images(message, _NO_IMAGES, lambda image: hash(image) in images)
        for message in request.messages
    )
    return replace(request, messages=tuple(messages))


def _delay(failure: TransientError, attempt: int) -> float:
    if failure.wait is None:
        return round(FIRST_DELAY * 2.0 ** (attempt - 1) * random.uniform(0.75, 1), 2)
    if failure.wait > LONGEST_WAIT:
        raise ModelError(failure.cause, f"Try again in {failure.wait / 60:,.0f} minutes.") from None
    return failure.wait
