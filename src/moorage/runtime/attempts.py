"""Trying one task several times at once, each on a branch of its own."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct

from moorage.core import events
from moorage.core.effects import Change
from moorage.core.errors import UsageError
from moorage.core.model import Usage
from moorage.core.records import TurnState
from moorage.core.results import BashResult
from moorage.core.scope import WHOLE, Scope
from moorage.runtime.diffs import FileDiff
from moorage.runtime.log.tool_results import is_housekeeping
from moorage.runtime.path_kinds import is_always_output
from moorage.runtime.session import Session

MOST_ATTEMPTS = 32


class Attempt(Struct, frozen=True):
    """`files`, `added` and `removed` leave out git's own files and what tools generate.

    There is no `check` if none was given, or if the turn did not complete. `error` says why not.
    """

    branch: str
    session: str
    state: TurnState
    check: BashResult | None
    files: int
    added: int
    removed: int
    usage: Usage
    error: str = ""

    @property
    def has_passed(self) -> bool:
        return self.state == "completed" and (self.check is None or self.check.exit_code == 0)


class Attempts(Struct, frozen=True):
    """`new_session` starts one on a branch, and its flag makes that session read-only."""

    new_session: Callable[[str, bool], Awaitable[Session]]
    diff: Callable[[Change], Awaitable[FileDiff]]
    images: Sequence[bytes]

    async def run(
        self, task: str, count: int, check: str | None, prefix: str | None, scope: Scope
    ) -> list[Attempt]:
        if not 1 <= count <= MOST_ATTEMPTS:
            raise UsageError(f"The number of attempts must be from 1 to {MOST_ATTEMPTS}.")
        prefix = prefix or f"attempt-{os.urandom(2).hex()}"
        names = [f"{prefix}-{number}" for number in range(1, count + 1)]
        tasks = [asyncio.create_task(self._one(name, task, check, scope)) for name in names]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for each in tasks:
                each.cancel()
            await asyncio.wait(tasks)

    async def _one(self, branch: str, task: str, check: str | None, scope: Scope) -> Attempt:
        session, error, result = await self.new_session(branch, False), "", None
        if scope != WHOLE:
            await session.set_scope(scope)
        turn = await session.start(task, images=self.images)
        try:
            async for event in turn.events():
                error = event.data.message if isinstance(event.data, events.TurnFailed) else error
        except asyncio.CancelledError:
            turn.cancel()
            raise
        finally:
            state = (await turn.wait()).state
        if check and state == "completed":
            # What the check writes is no part of the attempt. The agent's jobs still run for it.
            result = await (await self.new_session(branch, True)).bash(check, scope=scope)
        await session.stop_jobs()
        own = [c for c in await session.changes() if not _is_generated(c)]
        diffs = [await self.diff(change) for change in own]
        added, removed = sum(d.added for d in diffs), sum(d.removed for d in diffs)
        usage = (await session.info()).usage
        return Attempt(branch, session.id, state, result, len(own), added, removed, usage, error)


def _is_generated(change: Change) -> bool:
    is_directory = any(e and e.type == "directory" for e in (change.before, change.after))
    return is_directory or is_housekeeping(change) or is_always_output(change.exact_path)
