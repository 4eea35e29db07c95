"""Which runs exist. A run outlives its connection for a while, so that it can be resumed."""

import asyncio
from contextlib import suppress

from moorage.gateways.refine.run import Run
from moorage.gateways.refine.settings import Settings
from moorage.protocols.refine.messages import VERSION, Hello, Rejected
from moorage.writing.checker import Checker

_HANDOVER_SECONDS = 0.5


class Runs:
    def __init__(self, checker: Checker, settings: Settings) -> None:
        self._checker = checker
        self._settings = settings
        self._attached: dict[str, tuple[Run, asyncio.Event]] = {}
        self._retained: dict[str, tuple[Run, asyncio.TimerHandle]] = {}  # Oldest first.

    async def admit(self, hello: Hello) -> tuple[Run, bool] | Rejected:
        """The run, and whether it was retained."""
        run_id = hello.run_id
        keys = frozenset(hello.host_capabilities.interceptable_suggestion_action_keys)
        identity = (hello.client, hello.frontend, keys)
        if attached := self._attached.get(run_id):
            # A client may be back before the end of its last connection has been read.
            with suppress(TimeoutError):
                await asyncio.wait_for(attached[1].wait(), _HANDOVER_SECONDS)
        known = self._attached.get(run_id) or self._retained.get(run_id)
        if known and known[0].identity != identity:
            return Rejected("runUnavailable", "newRun", VERSION)
        if run_id in self._attached:
            return Rejected("runUnavailable", "retry", VERSION)
        if len(self._attached) >= self._settings.max_clients:
            return Rejected("serverBusy", "retry", VERSION)
        run = known[0] if known else Run(run_id, identity, self._checker, self._settings)
        self._forget(run_id)
        self._attached[run_id] = (run, asyncio.Event())
        return run, known is not None

    def release(self, run: Run) -> None:
        run.detach()
        self._attached.pop(run.id)[1].set()
        loop = asyncio.get_running_loop()
        expiry = loop.call_later(self._settings.retention_seconds, self._forget, run.id)
        self._retained[run.id] = (run, expiry)
        if len(self._retained) > self._settings.max_retained_runs:
            self._forget(next(iter(self._retained)))

    def clear(self) -> None:
        for run_id in list(self._retained):
            self._forget(run_id)

    def _forget(self, run_id: str) -> None:
        if retained := self._retained.pop(run_id, None):
            retained[1].cancel()
