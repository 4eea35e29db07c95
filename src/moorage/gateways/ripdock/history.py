"""Fitting a conversation's past into RipDock's answers, which have no pages (§11)."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from moorage.core.text import inert
from moorage.gateways.ripdock.transcript import Whole
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock.codec import encode
from moorage.protocols.ripdock.times import nanoseconds, written

M = TypeVar("M", bound=m.Model)

ROOM = m.MAX_MESSAGE_BYTES - 8192
_SURE_TO_FIT = ROOM // 6 - 512  # Characters, of which the longest escape has six bytes.
_TITLE = 60


def slices(text: str) -> list[str]:
    return [text[at : at + _SURE_TO_FIT] for at in range(0, len(text), _SURE_TO_FIT)]


def synced(messages: Iterable[Whole]) -> Iterator[tuple[Whole, m.SyncedMessage]]:
    """Each message is dated by its end, and later than the one before, so no cursor can skip one.

    One that is too long for an event goes on under further IDs.
    """
    moment = 0
    for whole in messages:
        is_long = len(whole.content) > _SURE_TO_FIT and _size(m.MessageDelta(whole.content)) > (
            ROOM - 512
        )
        for n, part in enumerate(slices(whole.content) if is_long else [whole.content]):
            moment = max(moment + 1000, nanoseconds(whole.at))
            if part:
                id = f"{whole.id}+{n}" if n else whole.id
                yield whole, m.SyncedMessage(id, whole.role, part, written(moment))


def first_that_fit(items: Sequence[M]) -> tuple[M, ...]:
    room = ROOM
    for count, item in enumerate(items):
        if (room := room - _size(item) - 1) < 0:
            return tuple(items[:count])
    return tuple(items)


def title_from(sources: Sequence[m.TitleSource]) -> str:
    """The start of what the user asked, as bare words."""
    text = next((s.content for s in sources if s.role == "user"), sources[0].content)
    # Without the boundary, one long word would take quadratic time.
    words = re.sub(r"\b\w+://\S+|[*_`#>\"“”\ufeff]", " ", text).split()
    line = inert(" ".join(words)).strip("'")
    if len(line) > _TITLE:
        line = line[:_TITLE].rsplit(" ", 1)[0] + "…"
    return line.strip() or "Conversation"


def _size(model: m.Model) -> int:
    return len(encode(model).encode())
