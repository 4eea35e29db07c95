"""The part of a `Workspace` that reads its turns and changes, and applies those that were kept."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from typing import TypeVar

from moorage.core.effects import Change
from moorage.core.errors import UsageError
from moorage.core.events import CommandFinished
from moorage.core.records import TurnInfo, TurnState
from moorage.core.results import Revision
from moorage.core.text import valid_text
from moorage.core.text_merge import Keep
from moorage.runtime.assembly import Runtime
from moorage.runtime.control import requests
from moorage.runtime.diffs import FileDiff, diff_of
from moorage.runtime.history import journal
from moorage.runtime.history.kept import KeptChanges, find_kept, kept_changes
from moorage.runtime.history.selection import Hunks, Only, PathName, label_within
from moorage.runtime.undoable import Undoable

T = TypeVar("T")


class WorkspaceHistory(Undoable):
    _runtime: Runtime

    async def turns(
        self,
        session: str | None = None,
        limit: int | None = None,
        *,
        states: Sequence[TurnState] | None = None,
        path: PathName | None = None,
        branch: str | None = None,
        in_folder: bool = False,
    ) -> list[TurnInfo]:
        """Newest first. With `path`, those that changed that file, or a file in that directory.

        With `branch`, only those on it, and with `in_folder`, only those that are on none.
        """
        store, ids = await self._runtime.branches.store_for(session, branch), None
        if path is not None:
            label = label_within(self._store.roots[0].place, path)
            ids = journal.turns_touching(await store.journal(), label)

        def is_wanted(turn: TurnInfo) -> bool:
            is_there = turn.branch == branch or not (branch or in_folder)
            return is_there and (ids is None or turn.id in ids)

        return await newest_wanted(
            lambda n: store.turns(session, states=states, limit=n), is_wanted, limit
        )

    async def turn(self, id: str) -> TurnInfo:
        return await journal.find_turn(self._store, valid_text(id))

    async def exit_code(self, turn: str) -> int | None:
        """That of the turn's last command, if it has one that exited."""
        info, types = await self.turn(turn), [CommandFinished.type]
        found = await self._store.read_events(info.session, info.first_seq, turn=turn, types=types)
        last = found[-1].data if found else None
        return last.exit_code if isinstance(last, CommandFinished) else None

    async def last_changed_turn(self, session: str | None = None) -> TurnInfo | None:
        """The turn that `undo` would take back."""
        return await journal.turn_to_undo(await self._runtime.branches.store_for(session), session)

    async def changes(self, turn: str) -> list[Change]:
        """What a turn's commands changed in all."""
        info = await self.turn(turn)
        return await journal.turn_changes(
            await self._runtime.branches.store_for(info.session), info.id
        )

    async def changes_since(self, turn: str, session: str | None = None) -> list[Change]:
        """What later turns and undos changed in all, which is what `restore` would revert."""
        store = await self._runtime.branches.store_for((info := await self.turn(turn)).session)
        return journal.net_changes(await journal.entries_since(store, info, session))

    async def diff(self, change: Change) -> FileDiff:
        return await diff_of(self._store, change)

    def patch(self, changes: Iterable[Change]) -> AsyncIterator[str]:
        """The pieces of a patch for `git apply`, without git's own files or empty directories."""
        from moorage.runtime.history.patch import patch_of

        return patch_of(self._store, changes)

    async def kept_changes(self, session: str | None = None) -> list[KeptChanges]:
        """Those of the commands that conflicted, timed out or were denied, newest first."""
        return await kept_changes(self._store, session)

    async def kept(self, id: str) -> KeptChanges:
        """By the ID of the command's result, or of its turn."""
        return await find_kept(self._store, valid_text(id))

    async def apply(
        self,
        id: str,
        *,
        only: Only = None,
        hunks: Hunks = None,
        keep: Keep | None = None,
        force: bool = False,
        dry_run: bool = False,
    ) -> Revision:
        """Apply `kept` changes as a new turn. `force` is `keep="incoming"`. See `approve`.

        A `dry_run` also takes the ID of a pending approval.
        """
        if force and keep not in (None, "incoming"):
            raise UsageError(f"Forcing keeps the incoming side, so it cannot keep {keep}.")
        selection = self._selection(only, hunks, "incoming" if force else keep)
        return await self._router.submit(requests.Apply(valid_text(id), selection, dry_run))

    async def read_blob(self, digest: str, offset: int = 0, size: int | None = None) -> bytes:
        """Content named by a change or by a result's spill."""
        return await self._store.read_blob(digest, offset, size)


async def newest_wanted(
    read: Callable[[int | None], Awaitable[list[T]]],
    is_wanted: Callable[[T], bool],
    limit: int | None,
) -> list[T]:
    """The first `limit` that are wanted. Usually those are the first of all, so try them first."""
    found = [*filter(is_wanted, first := await read(limit))]
    if limit is None or len(found) == len(first):
        return found
    return [*filter(is_wanted, await read(None))][:limit]
