"""Applying changes through any store: whole or not at all where the store can promise that."""

import time
from collections.abc import Mapping, Sequence
from typing import Protocol, cast

from msgspec.structs import replace

from moorage.core.effects import Step, steps_of
from moorage.core.events import Event
from moorage.core.store import Commit, Moment, NotAppliedError, Obstacle, WorkspaceStore


class Applier(Protocol):
    """What an `AtomicStore` has beyond a `WorkspaceStore`."""

    async def now(self) -> Moment: ...

    async def review(
        self, steps: Sequence[Step], since: Moment | None, held: Mapping[str, bytes] | None = None
    ) -> list[Obstacle]: ...

    async def apply(self, commit: Commit, since: Moment | None) -> list[Event]: ...

    async def recover(self) -> list[str]: ...


def is_atomic(store: WorkspaceStore) -> bool:
    return hasattr(store, "review")


def applier_of(store: WorkspaceStore) -> Applier:
    return cast(Applier, store) if is_atomic(store) else _CheckThenCommit(store)


class _CheckThenCommit:
    """The best that any other store allows. It deals with an edit that comes between the two."""

    def __init__(self, store: WorkspaceStore) -> None:
        self._store = store

    async def now(self) -> Moment:
        return Moment(dict.fromkeys((root.name for root in self._store.roots), time.time_ns()))

    async def review(
        self, steps: Sequence[Step], since: Moment | None, held: Mapping[str, bytes] | None = None
    ) -> list[Obstacle]:
        since_ns = min(since.times_ns.values()) if since else None
        return [
            each
            for each in await self._store.check(steps, since_ns=since_ns)
            if each.kind != "expired"
            or not (each.step.after and each.step.after.digest in (held or ()))
        ]

    async def apply(self, commit: Commit, since: Moment | None) -> list[Event]:
        if (update := commit.files) is None or not (update.changes or update.kind != "command"):
            return await self._store.commit(replace(commit, files=None))
        update = replace(update, checked_ns=time.time_ns())
        if obstacles := await self.review([*steps_of(update.changes)], since, commit.blobs):
            raise NotAppliedError(obstacles)
        return await self._store.commit(replace(commit, files=update))

    async def recover(self) -> list[str]:
        await self._store.roll_forward()
        return []
