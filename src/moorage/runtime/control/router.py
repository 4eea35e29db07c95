"""Where a request is carried out. On one machine that is always here."""

from functools import partial
from typing import TypeVar

from moorage.runtime.control.requests import Cancel, Control, Request
from moorage.runtime.control.turn_handle import Turn, TurnSegment

R = TypeVar("R")


class Router:
    def __init__(self, control: Control) -> None:
        self._control = control

    async def submit(self, request: Request[R]) -> R:
        return await request.carry_out(self._control)

    async def start(self, request: Request[TurnSegment]) -> Turn:
        """Submit a request that sets a turn going, and return the handle of that turn."""
        segment, store = await self.submit(request), self._control.store
        if active := segment.run:
            return Turn(store, segment, partial(active.token.cancel, "cancelled"))
        cancel = Cancel(segment.session, segment.turn)
        return Turn(store, segment, lambda: self._control.scheduler.keep(self.submit(cancel)))
