"""Going back and forth in the history, alike for the folder, a branch and one session."""

from moorage.core import events
from moorage.core.results import Revision
from moorage.core.store import WorkspaceStore
from moorage.core.text import valid_text
from moorage.core.text_merge import Keep
from moorage.runtime.control import requests
from moorage.runtime.control.router import Router
from moorage.runtime.history.selection import Hunks, Only, Selection, selection_of


class Undoable:
    """Each method merges with the edits made since, or raises `ConflictError` and changes nothing.

    `keep` settles a conflict instead. A `dry_run` gives the result without changing anything. On a
    session, only that session's turns count, unless one is named.
    """

    _store: WorkspaceStore
    _router: Router
    _reach: str | None = None
    _branch: str | None = None

    async def undo(
        self,
        turn: str | None = None,
        *,
        only: Only = None,
        keep: Keep | None = None,
        dry_run: bool = False,
    ) -> events.EffectsUndone:
        """Take back a turn, or `only` some of its paths. By default, the newest with changes."""
        selection = self._selection(only, None, keep)
        if turn is None and selection == Selection() and not (dry_run or self._branch):
            return await self._router.submit(requests.Undo(self._reach))
        request = requests.UndoSelected(
            self._reach, self._branch, turn and valid_text(turn), selection, dry_run
        )
        return await self._router.submit(request)

    async def redo(
        self, turn: str | None = None, *, keep: Keep | None = None
    ) -> events.EffectsRedone:
        """Take back the newest undo, or the newest undo of `turn`."""
        if turn is None and keep is None and not self._branch:
            return await self._router.submit(requests.Redo(self._reach))
        keep = self._selection(None, None, keep).keep
        request = requests.RedoSelected(self._reach, self._branch, turn and valid_text(turn), keep)
        return await self._router.submit(request)

    async def restore(
        self, turn: str, *, keep: Keep | None = None, dry_run: bool = False
    ) -> Revision:
        """Revert every later turn, as one new turn that `undo` takes back."""
        keep = self._selection(None, None, keep).keep
        request = requests.Restore(self._reach, self._branch, valid_text(turn), keep, dry_run)
        return await self._router.submit(request)

    def _selection(self, only: Only, hunks: Hunks, keep: Keep | None) -> Selection:
        return selection_of(self._store.roots[0].place, only, hunks, keep)
